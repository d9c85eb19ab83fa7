//! The controller's own certificate, for the ConnectionSyncs that name no Secret.
//!
//! It is read afresh for each reconcile and handed to the clients like a Secret's data. So a rotation
//! starts a new client at once, where the library would reread its files only twice a day.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use crate::{
    source::credentials::Credentials,
    support::{mount::files_in, text::kubernetes_name},
};

#[derive(clap::Args)]
pub struct OwnCertificate {
    /// A mounted Secret with the certificate for FoundationDB, for ConnectionSyncs that name none
    /// [default: the files that FDB_TLS_CERTIFICATE_FILE and its like name]
    #[arg(long, env = "HALLSYNC_FDB_TLS_DIRECTORY", value_name = "DIR")]
    #[expect(clippy::doc_markdown, reason = "this is the flag's help")]
    fdb_tls_directory: Option<PathBuf>,

    /// Present that certificate only for ConnectionSyncs in this namespace; repeatable [default: in all]
    #[arg(long = "fdb-tls-namespace", env = "HALLSYNC_FDB_TLS_NAMESPACE", value_delimiter = ',', value_name = "NS", value_parser = kubernetes_name)]
    fdb_tls_namespaces: Vec<String>,
}

impl OwnCertificate {
    pub fn serves(&self, namespace: &str) -> bool {
        let allowed = &self.fdb_tls_namespaces;
        allowed.is_empty() || allowed.iter().any(|it| it == namespace)
    }

    /// The credentials for a ConnectionSync in `namespace`, and if they have no certificate although
    /// the controller has one, why. That is no error, since the database may not use TLS.
    pub fn for_namespace(&self, namespace: &str) -> (Credentials, Option<String>) {
        let loaded = if self.serves(namespace) {
            self.load()
        } else {
            Err(format!(
                "the controller's certificate is not presented for namespace {namespace}; name a \
                 Secret in spec.source.foundationDB.secretName, or list the namespace in the \
                 chart's foundationdb.tls.namespaces"
            ))
        };
        loaded.map_or_else(|why| (Credentials::without_a_certificate(), Some(why)), |it| (it, None))
    }

    fn load(&self) -> Result<Credentials, String> {
        let (files, origin) = match &self.fdb_tls_directory {
            // The chart names the directory after the Secret.
            Some(directory) => {
                let name = directory.file_name().unwrap_or_default().display();
                let origin = format!("the controller's Secret {name}");
                (
                    files_in(directory)
                        .map_err(|error| format!("{origin} cannot be read: {error}"))?,
                    origin,
                )
            }
            None => (files_of_variables(), "the controller's FDB_TLS_* files".to_owned()),
        };
        if files.is_empty() && self.fdb_tls_directory.is_none() {
            return Ok(Credentials::default());
        }
        let mut data = BTreeMap::new();
        for (name, path) in files {
            let read = fs::read(&path)
                .map_err(|error| format!("{} cannot be read: {error}", path.display()));
            data.insert(name, read?);
        }
        if let Some(password) = env::var_os("FDB_TLS_PASSWORD") {
            data.entry(Credentials::KEY_PASSWORD.to_owned())
                .or_insert(password.into_encoded_bytes());
        }
        let credentials = Credentials::recognize(data, &origin);
        credentials.require_one_of(&[Credentials::CERTIFICATE])?;
        credentials.for_foundationdb()
    }
}

fn files_of_variables() -> Vec<(String, PathBuf)> {
    let variables = [
        (Credentials::CERTIFICATE, "FDB_TLS_CERTIFICATE_FILE"),
        (Credentials::KEY, "FDB_TLS_KEY_FILE"),
        (Credentials::CA, "FDB_TLS_CA_FILE"),
    ];
    let file = |(name, variable): (&str, _)| {
        Some((name.to_owned(), env::var_os(variable).filter(|it| !it.is_empty())?.into()))
    };
    variables.into_iter().filter_map(file).collect()
}
