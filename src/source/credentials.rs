//! The certificates and passwords with which hallsync authenticates to a database.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    rc::Rc,
};

/// The data of a Secret, by key. It is not `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Credentials {
    data: Rc<BTreeMap<String, Vec<u8>>>,
    /// Where they come from, such as "the Secret client". It is only for messages, so two Secrets
    /// with the same data share their connections.
    origin: Rc<str>,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}

impl Eq for Credentials {}

impl Hash for Credentials {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.data.hash(state);
    }
}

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

    pub fn new(data: BTreeMap<String, Vec<u8>>, origin: &str) -> Self {
        Self { data: Rc::new(data), origin: origin.into() }
    }

    /// No certificate at all. The default, in contrast, leaves FoundationDB's client to find one.
    pub(super) fn without_a_certificate() -> Self {
        Self::new([(Self::CERTIFICATE.to_owned(), Vec::new())].into(), "")
    }

    pub(super) fn origin(&self) -> &str {
        if self.origin.is_empty() { "hallsync's TLS settings" } else { &self.origin }
    }

    /// Fails unless one of `keys` has a value. Otherwise a Secret with misnamed keys would count as
    /// no credentials, and hallsync would connect anonymously or with its own certificate.
    pub(super) fn require_one_of(&self, keys: &[&str]) -> Result<(), String> {
        if keys.iter().filter_map(|key| self.get(key)).any(|value| !value.trim_ascii().is_empty()) {
            return Ok(());
        }
        Err(format!("{} has a value for none of the keys {}", self.origin(), keys.join(", ")))
    }

    pub(super) fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    /// The value as text, without the final line break that `echo` leaves in a Secret.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.get(key)?).trim_end_matches(['\r', '\n']).to_owned())
    }

    pub(super) fn with(mut self, key: &str, value: Vec<u8>) -> Self {
        Rc::make_mut(&mut self.data).insert(key.to_owned(), value);
        self
    }
}
