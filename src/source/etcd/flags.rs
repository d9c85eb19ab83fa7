//! The command-line counterpart of a ConnectionSync's Secret.

use std::{collections::BTreeMap, fs::File, io::Read, path::PathBuf};

use anyhow::{Context, ensure};

use crate::source::credentials::Credentials;

/// Not a flag, since every process can read another's arguments.
const PASSWORD_VARIABLE: &str = "HALLSYNC_ETCD_PASSWORD";
/// The most that a Secret holds.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct CredentialFlags {
    /// The authority that signed etcd's certificates [default: the system's]
    #[arg(long = "etcd-cacert", env = "HALLSYNC_ETCD_CACERT", value_name = "FILE")]
    authority: Option<PathBuf>,

    /// A client certificate for etcd
    #[arg(long = "etcd-cert", env = "HALLSYNC_ETCD_CERT", value_name = "FILE", requires = "key")]
    certificate: Option<PathBuf>,

    /// The client certificate's private key
    #[arg(long = "etcd-key", env = "HALLSYNC_ETCD_KEY", value_name = "FILE")]
    #[arg(requires = "certificate")]
    key: Option<PathBuf>,

    /// The etcd user to log in as
    #[arg(long = "etcd-user", env = "HALLSYNC_ETCD_USER", value_name = "NAME")]
    user: Option<String>,

    #[arg(help = format!("That user's password [default: the variable {PASSWORD_VARIABLE}]"))]
    #[arg(long = "etcd-password-file", env = "HALLSYNC_ETCD_PASSWORD_FILE", value_name = "FILE")]
    #[arg(requires = "user")]
    password_file: Option<PathBuf>,
}

impl CredentialFlags {
    pub fn load(&self) -> anyhow::Result<Credentials> {
        let mut data = BTreeMap::new();
        if let Some(user) = &self.user {
            let password = std::env::var_os(PASSWORD_VARIABLE);
            ensure!(
                password.is_some() || self.password_file.is_some(),
                "--etcd-user needs --etcd-password-file or the variable {PASSWORD_VARIABLE}"
            );
            data.insert(Credentials::USERNAME.to_owned(), user.clone().into_bytes());
            let password = password.unwrap_or_default().into_encoded_bytes();
            data.insert(Credentials::PASSWORD.to_owned(), password);
        }
        for (key, path) in [
            (Credentials::CA, &self.authority),
            (Credentials::CERTIFICATE, &self.certificate),
            (Credentials::KEY, &self.key),
            (Credentials::PASSWORD, &self.password_file),
        ] {
            let Some(path) = path else { continue };
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
                .with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!bytes.is_empty(), "{} is empty", path.display());
            data.insert(key.to_owned(), bytes);
        }
        Ok(Credentials::new(data, "the flags --etcd-cert, --etcd-key and --etcd-cacert"))
    }
}
