//! A TCP or TLS stream to one member.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, CertificateError, ClientConfig, RootCertStore,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

use crate::{source::credentials::Credentials, value::Endpoint};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// A bare `host:port` is dialled with TLS when there are certificates to use.
pub fn uses_tls(endpoint: &Endpoint, credentials: &Credentials) -> bool {
    endpoint.uses_tls().unwrap_or_else(|| has_certificates(credentials))
}

pub fn has_certificates(credentials: &Credentials) -> bool {
    credentials.get(Credentials::CA).or(credentials.get(Credentials::CERTIFICATE)).is_some()
}

/// Names under `.localhost` are loopback, and are never sent to a name server (RFC 6761).
pub async fn resolve(endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    let Endpoint { host, port, .. } = endpoint;
    if host.ends_with(".localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, *port).into(), (Ipv6Addr::LOCALHOST, *port).into()]);
    }
    Ok(tokio::net::lookup_host((host.as_str(), *port)).await?.collect())
}

pub async fn connect(
    endpoint: &Endpoint,
    credentials: &Credentials,
    protocol: &str,
) -> Result<TokioIo<Box<dyn Stream>>, String> {
    let addresses = resolve(endpoint).await.map_err(|error| format!("cannot resolve: {error}"))?;
    let tcp = TcpStream::connect(&*addresses)
        .await
        .map_err(|error| format!("cannot connect: {error}"))?;
    let _ = tcp.set_nodelay(true);
    if !uses_tls(endpoint, credentials) {
        return Ok(TokioIo::new(Box::new(tcp)));
    }
    let mut config = tls_config(credentials)
        .map_err(|error| format!("the TLS settings are unusable: {error:#}"))?;
    config.alpn_protocols = vec![protocol.into()];
    let name = ServerName::try_from(endpoint.host.clone())
        .map_err(|error| format!("TLS fails: {error}"))?;
    let tls = TlsConnector::from(Arc::new(config)).connect(name, tcp).await;
    Ok(TokioIo::new(Box::new(tls.map_err(|error| explain(&error))?)))
}

fn explain(error: &io::Error) -> String {
    let hint = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::AlertReceived(_)) => {
            "; the client certificate may be missing, expired or not trusted"
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "; ca.crt must hold the authority that signed etcd's certificate"
        }
        Some(rustls::Error::InvalidMessage(_)) | None => "; it may expect plain http",
        Some(_) => "",
    };
    format!("TLS fails: {error}{hint}")
}

fn tls_config(credentials: &Credentials) -> anyhow::Result<ClientConfig> {
    use anyhow::Context;
    let certificates = |key: &'static str| {
        let parse = |pem| {
            CertificateDer::pem_slice_iter(pem)
                .collect::<Result<Vec<_>, _>>()
                .ok()
                .filter(|all| !all.is_empty())
        };
        credentials
            .get(key)
            .map(|pem| parse(pem).with_context(|| format!("{key} holds no PEM certificate")))
            .transpose()
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        certificates(Credentials::CA)?
            .unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
    );
    #[expect(deprecated, reason = "ring has no post-quantum exchange, but is what kube uses here")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some(chain) = certificates(Credentials::CERTIFICATE)? else {
        anyhow::ensure!(credentials.get(Credentials::KEY).is_none(), "tls.key has no tls.crt");
        return Ok(builder.with_no_client_auth());
    };
    let key =
        credentials.get(Credentials::KEY).and_then(|pem| PrivateKeyDer::from_pem_slice(pem).ok());
    Ok(builder.with_client_auth_cert(chain, key.context("tls.key holds no PEM private key")?)?)
}
