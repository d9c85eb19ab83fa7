//! Throw-away certificates.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Site, random_name, replace_file};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate, its key and its authority's certificate, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, random_name("authority"));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Good for both ends of a connection. `hosts` are IP addresses or DNS names.
    pub fn issue(&self, common_name: &str, hosts: &[String]) -> Identity {
        self.sign(common_name, CertificateParams::new(hosts).unwrap())
    }

    pub fn issue_expired(&self, common_name: &str) -> Identity {
        self.issue_until(common_name, 2020)
    }

    /// It expires as `year` begins.
    pub fn issue_until(&self, common_name: &str, year: i32) -> Identity {
        let mut params = CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        self.sign(common_name, params)
    }

    fn sign(&self, common_name: &str, mut params: CertificateParams) -> Identity {
        params.distinguished_name.push(DnType::CommonName, common_name);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap().pem();
        Identity { ca: self.0.pem(), certificate, key: key.serialize_pem() }
    }
}

impl Identity {
    /// The paths of the authority's certificate, the certificate and the key.
    pub fn save(&self, site: &Site) -> [PathBuf; 3] {
        self.named().map(|(name, contents)| site.file(name, contents))
    }

    /// Writes it into `directory`, under the names that the manual of FoundationDB's operator uses.
    pub fn mount(&self, directory: &Path) {
        for (name, pem) in
            [("root.pem", &self.ca), ("cert.pem", &self.certificate), ("key.pem", &self.key)]
        {
            replace_file(&directory.join(name), pem);
        }
    }

    /// The `stringData` of a Secret.
    pub fn secret_data(&self) -> serde_json::Value {
        self.named().into_iter().collect()
    }

    fn named(&self) -> [(&'static str, &str); 3] {
        [("ca.crt", &self.ca), ("tls.crt", &self.certificate), ("tls.key", &self.key)]
    }
}
