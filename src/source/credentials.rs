//! What hallsync shows a database to be let in.

use std::{collections::BTreeMap, rc::Rc};

/// The keys of a Secret. Not `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials(Rc<BTreeMap<String, Vec<u8>>>);

impl Credentials {
    pub const CA: &str = "ca.crt";
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const KEY_PASSWORD: &str = "tls-password";
    pub const VERIFY_PEERS: &str = "verify-peers";
    pub const USERNAME: &str = "username";
    pub const PASSWORD: &str = "password";

    pub(super) const OF_FOUNDATIONDB: &[&str] =
        &[Self::CERTIFICATE, Self::KEY, Self::CA, Self::KEY_PASSWORD, Self::VERIFY_PEERS];
    pub(super) const OF_ETCD: &[&str] =
        &[Self::CERTIFICATE, Self::KEY, Self::CA, Self::USERNAME, Self::PASSWORD];

    pub fn new(data: BTreeMap<String, Vec<u8>>) -> Self {
        Self(Rc::new(data))
    }

    /// Whoever names a Secret means it to be used, so a useless one must not pass for none.
    pub(super) fn require_one_of(&self, keys: &[&str], secret: &str) -> Result<(), String> {
        if keys.iter().filter_map(|key| self.get(key)).any(|value| !value.trim_ascii().is_empty()) {
            return Ok(());
        }
        Err(format!("the Secret {secret} has a value for none of the keys {}", keys.join(", ")))
    }

    pub(super) fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    /// Without the line break that `echo` leaves.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.get(key)?).trim_end_matches(['\r', '\n']).to_owned())
    }
}
