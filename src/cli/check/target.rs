//! `--target`: a copy that the user names.

use std::str::FromStr;

use crate::{
    model::{Kind, Place},
    support::text::kubernetes_name,
};

/// The value of `--target`, written like a copy's name in status. The kind may be left out.
#[derive(Clone)]
pub struct TargetFlag {
    kind: Kind,
    pub namespace: Option<String>,
    name: String,
    pub key: Option<String>,
}

impl FromStr for TargetFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, key) = text.split_once(':').map_or((text, None), |(it, key)| (it, Some(key)));
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if key.is_some_and(|key| key.is_empty() || !key.bytes().all(fits)) {
            return Err("expected a key of letters, digits, -, . and _ after the colon".to_owned());
        }
        let (kind, path) = match path.split_once('/') {
            Some(("secret" | "secrets", rest)) => (Kind::Secret, rest),
            Some(("configmap" | "configmaps" | "cm", rest)) => (Kind::ConfigMap, rest),
            _ => (Kind::ConfigMap, path),
        };
        if kind == Kind::Secret && key.is_none() {
            return Err("a Secret needs a key: secret/NAME:KEY".to_owned());
        }
        let (namespace, name) = path.split_once('/').map_or((None, path), |it| (Some(it.0), it.1));
        let namespace = namespace.map(kubernetes_name).transpose()?;
        Ok(Self { kind, namespace, name: kubernetes_name(name)?, key: key.map(Into::into) })
    }
}

impl TargetFlag {
    pub fn place(&self, namespace: &str) -> Place {
        Place::new(self.kind, namespace, &self.name, self.key.as_deref())
    }
}
