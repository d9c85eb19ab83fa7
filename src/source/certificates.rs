//! Telling a Secret's key, certificate and authority apart, and explaining why TLS fails.

use std::collections::BTreeMap;

use chrono::Utc;
use tokio_rustls::rustls::{
    self,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{Certificate, der::Decode};

use super::credentials::Credentials;
use crate::support::{
    clock::Timestamp,
    text::{pem_certificate, printable},
};

/// Why a TLS handshake failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TlsFault {
    /// The server refused hallsync's certificate, with this alert.
    OursRefused(String),
    /// hallsync refused the server's certificate, for this reason.
    TheirsRefused(String),
    /// The server took the connection, and closed it before the handshake was done.
    Dropped,
}

impl TlsFault {
    pub fn explain(&self, credentials: &Credentials) -> String {
        let origin = credentials.origin();
        let expired_at = credentials.certificate_expiry().filter(|at| *at < Utc::now());
        match (self, expired_at) {
            (Self::OursRefused(_) | Self::Dropped, Some(at)) => format!(
                "TLS fails: the certificate in {origin} expired at {}; renew it",
                at.format("%FT%TZ")
            ),
            (Self::OursRefused(_), None) if credentials.get(Credentials::CERTIFICATE).is_none() => {
                format!(
                    "TLS fails: the server wants a client certificate, and there is none in {origin}"
                )
            }
            (Self::OursRefused(alert), None) => format!(
                "TLS fails: the server refuses the certificate in {origin} ({}); replace it with \
                 one that the server trusts",
                printable(alert, 100)
            ),
            (Self::TheirsRefused(why), _) => format!(
                "TLS fails: hallsync refuses the server's certificate ({}); see whether it is \
                 valid, and signed by the authority in {origin}",
                printable(why, 150)
            ),
            (Self::Dropped, None) => format!(
                "TLS fails: the server closes each connection during the handshake, as \
                 FoundationDB does after a refused certificate; check those in {origin}, and any \
                 proxy on the way"
            ),
        }
    }
}

pub fn crypto_provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring has no post-quantum exchange, but is what kube uses here")]
    rustls::crypto::ring::default_provider()
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

fn first_certificate(pem: &[u8]) -> Option<Certificate> {
    Certificate::from_der(certificates(pem).first()?).ok()
}

/// `None` if that cannot be told, as for a key with a password.
fn is_key_of(key: &[u8], certificate: &[u8]) -> Option<bool> {
    let key = PrivateKeyDer::from_pem_slice(key).ok()?;
    match CertifiedKey::from_der(certificates(certificate), key, &crypto_provider()) {
        Ok(_) => Some(true),
        Err(rustls::Error::InconsistentKeys(_)) => Some(false),
        Err(_) => None,
    }
}

impl Credentials {
    /// Finds the key, the certificate and the authorities by their contents, where they are not under
    /// the usual names. cert-manager calls them `tls.key`, `tls.crt` and `ca.crt`, and the manual of
    /// FoundationDB's operator `key.pem` and `cert.pem`.
    pub fn recognize(mut data: BTreeMap<String, Vec<u8>>, origin: &str) -> Self {
        let has = |pem: &[u8], mark: &str| String::from_utf8_lossy(pem).contains(mark);
        let usual = |name: &str| data.get(name).filter(|it| !it.is_empty());
        let holding = |mark| data.iter().filter(move |(_, pem)| has(pem, mark));
        let key = usual(Self::KEY).or_else(|| Some(holding("PRIVATE KEY-----").next()?.1));
        let certificate = usual(Self::CERTIFICATE).or_else(|| {
            let key = key?;
            let fits =
                |(name, pem): &(&String, &Vec<u8>)| (is_key_of(key, pem), !name.starts_with("ca"));
            Some(holding("CERTIFICATE-----").max_by_key(fits)?.1)
        });
        let authorities = usual(Self::CA).cloned().or_else(|| {
            let others = holding("CERTIFICATE-----").map(|it| it.1);
            let others = others.filter(|pem| Some(*pem) != certificate && !has(pem, "PRIVATE KEY"));
            Some(others.cloned().collect::<Vec<_>>().join(&b'\n'))
        });
        let found = [
            (Self::KEY, key.cloned()),
            (Self::CERTIFICATE, certificate.cloned()),
            (Self::CA, authorities),
        ];
        for (name, pem) in found {
            data.extend(pem.filter(|it| !it.is_empty()).map(|pem| (name.to_owned(), pem)));
        }
        Self::new(data, origin)
    }

    /// When the certificate that hallsync presents ceases to be valid.
    pub fn certificate_expiry(&self) -> Option<Timestamp> {
        let certificate = first_certificate(self.get(Self::CERTIFICATE)?)?;
        Some(certificate.tbs_certificate.validity.not_after.to_system_time().into())
    }

    /// Checks what FoundationDB's client would fail on with no explanation, and adds the authorities
    /// if there are none: the client has no default.
    pub(super) fn for_foundationdb(self) -> Result<Self, String> {
        let origin = self.origin();
        let own = match (self.get(Self::CERTIFICATE), self.get(Self::KEY)) {
            (None, None) => return Ok(self),
            (None, Some(_)) => {
                return Err(format!("{origin} has a private key, and no certificate"));
            }
            (Some(_), None) => {
                return Err(format!("{origin} has a certificate, and no private key"));
            }
            (Some(own), Some(key)) if is_key_of(key, own) == Some(false) => {
                return Err(format!(
                    "the private key in {origin} does not belong to its certificate"
                ));
            }
            (Some(own), Some(_)) => own,
        };
        let Some(Certificate { tbs_certificate: fields, .. }) = first_certificate(own) else {
            return Err(format!("the certificate in {origin} is not a PEM certificate"));
        };
        if self.get(Self::CA).is_some() {
            return Ok(self);
        }
        // In the operator's sample, every process has one self-signed certificate.
        let authorities = if fields.issuer == fields.subject {
            own.to_vec()
        } else {
            let system = rustls_native_certs::load_native_certs().certs;
            system.iter().map(|der| pem_certificate(der)).collect::<String>().into_bytes()
        };
        Ok(self.with(Self::CA, authorities))
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertifiedKey, generate_simple_self_signed};

    use super::*;

    fn pair() -> [String; 2] {
        let CertifiedKey { cert, signing_key } = generate_simple_self_signed([]).unwrap();
        [cert.pem(), signing_key.serialize_pem()]
    }

    fn secret(data: &[(&str, &str)]) -> Result<[Option<String>; 3], String> {
        let data = data.iter().map(|(name, pem)| ((*name).to_owned(), pem.as_bytes().to_vec()));
        let found = Credentials::recognize(data.collect(), "the Secret s").for_foundationdb()?;
        let text = |name| found.get(name).map(|it| String::from_utf8_lossy(it).into_owned());
        Ok([Credentials::CERTIFICATE, Credentials::KEY, Credentials::CA].map(text))
    }

    #[test]
    fn the_files_are_found_whatever_they_are_called() {
        let ([own, key], [authority, _]) = (pair(), pair());
        let all = Ok([&own, &key, &authority].map(|it| Some(it.clone())));
        assert_eq!(secret(&[("tls.crt", &own), ("tls.key", &key), ("ca.crt", &authority)]), all);
        assert_eq!(secret(&[("cert.pem", &own), ("key.pem", &key), ("root.pem", &authority)]), all);
        assert_eq!(secret(&[("a", &own), ("b", &key), ("c", &authority)]), all);
        let trusted = secret(&[("tls.crt", &own), ("tls.key", &key), ("ca.crt", "")]).unwrap();
        assert_eq!(trusted[2], Some(own));
    }

    #[test]
    fn a_missing_or_mismatched_file_is_named() {
        let ([own, key], [_, other_key]) = (pair(), pair());
        for (data, fault) in [
            (&[("tls.crt", &*own)][..], "no private key"),
            (&[("key.pem", &*key)], "no certificate"),
            (&[("cert.pem", &*own), ("key.pem", &*other_key)], "does not belong"),
            (&[("tls.crt", "text"), ("tls.key", &*key)], "not a PEM certificate"),
        ] {
            let error = secret(data).unwrap_err();
            assert!(error.contains(fault) && error.contains("the Secret s"), "{error}");
        }
    }
}
