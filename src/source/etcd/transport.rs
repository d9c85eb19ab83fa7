//! A TCP or TLS stream to one member.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, ClientConfig, RootCertStore,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

use crate::{
    source::{
        certificates::{TlsFault, crypto_provider},
        credentials::Credentials,
    },
    value::Endpoint,
};

/// How long a server has to refuse a certificate.
const VERDICT_DEADLINE: Duration = Duration::from_secs(2);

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
    let name = ServerName::try_from(endpoint.host.clone())
        .map_err(|error| format!("TLS fails: {error}"))?;
    let tls = tls_connector(credentials, protocol)?.connect(name, tcp).await;
    Ok(TokioIo::new(Box::new(tls.map_err(|error| explain(&error, credentials))?)))
}

fn explain(error: &io::Error, credentials: &Credentials) -> String {
    match (fault_in(error), error.get_ref().and_then(|inner| inner.downcast_ref())) {
        (Some(fault), _) => fault.explain(credentials),
        (None, Some(rustls::Error::InvalidMessage(_)) | None) => {
            format!("TLS fails: {error}; it may expect plain http")
        }
        (None, Some(_)) => format!("TLS fails: {error}"),
    }
}

fn fault_in(error: &io::Error) -> Option<TlsFault> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::AlertReceived(alert) => Some(TlsFault::OursRefused(format!("{alert:?}"))),
        rustls::Error::InvalidCertificate(why) => Some(TlsFault::TheirsRefused(why.to_string())),
        _ => None,
    }
}

/// Why no TLS connection can be made to a member that is listening. Under TLS 1.3 its refusal of our
/// certificate comes after the handshake, where an HTTP client sees only a closed connection.
pub async fn tls_fault(endpoint: &Endpoint, credentials: &Credentials) -> Option<String> {
    let attempt = async {
        let tcp = TcpStream::connect(&*resolve(endpoint).await.ok()?).await.ok()?;
        let connector = match tls_connector(credentials, "h2") {
            Ok(connector) => connector,
            Err(why) => return Some(why),
        };
        let name = ServerName::try_from(endpoint.host.clone()).ok()?;
        let error = match connector.connect(name, tcp).await {
            Ok(mut tls) => tls.read_u8().await.err()?,
            Err(error) => error,
        };
        Some(fault_in(&error)?.explain(credentials))
    };
    if !uses_tls(endpoint, credentials) {
        return None;
    }
    tokio::time::timeout(VERDICT_DEADLINE, attempt).await.ok()?
}

fn tls_connector(credentials: &Credentials, protocol: &str) -> Result<TlsConnector, String> {
    let mut config = tls_config(credentials)
        .map_err(|error| format!("TLS cannot be used with {}: {error:#}", credentials.origin()))?;
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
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
    let builder = ClientConfig::builder_with_provider(crypto_provider().into())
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
