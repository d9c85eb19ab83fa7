//! What a peer's kubeconfig says beside the way to its API server.

use std::path::Path;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use kube::config::Kubeconfig;
use serde_json::Value as Json;

use crate::{api::LINK_EXTENSION, support::clock::Timestamp};

pub struct PeerAccess {
    /// The namespaces to read, where none means all. `None` if the kubeconfig does not say.
    pub namespaces: Option<Vec<String>>,
    pub token_expires_at: Option<Timestamp>,
}

impl PeerAccess {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        // The parser's message is dropped, since it may quote a token.
        let file =
            Kubeconfig::read_from(path).map_err(|_| anyhow::anyhow!("it is no kubeconfig"))?;
        let named = file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref());
        let context = named.and_then(|it| it.context.clone()).unwrap_or_default();
        let extension =
            context.extensions.into_iter().flatten().find(|it| it.name == LINK_EXTENSION);
        let listed = extension
            .and_then(|it| serde_json::from_value(it.extension["namespaces"].clone()).ok());
        let own =
            context.namespace.filter(|it| !matches!(&**it, "" | "default")).map(|it| vec![it]);
        let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());
        let user = serde_json::to_value(user.map(|it| &it.auth_info))?;
        Ok(Self {
            namespaces: listed.or(own),
            token_expires_at: user["token"].as_str().and_then(expiry_of),
        })
    }
}

/// A service account's token is a JSON web token, whose middle part has its claims.
fn expiry_of(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_timestamp(serde_json::from_slice::<Json>(&claims).ok()?["exp"].as_i64()?, 0)
}
