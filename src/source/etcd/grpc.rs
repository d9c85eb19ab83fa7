//! Unary gRPC calls on one HTTP/2 connection, which is all that hallsync asks of etcd.

use bytes::{BufMut, Bytes};
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::TokioExecutor;
use prost::Message;

use super::{
    messages::{AuthenticateRequest, AuthenticateResponse},
    transport,
};
use crate::{
    source::credentials::Credentials,
    support::{
        task::Task,
        text::{error_chain, printable},
    },
    value::Endpoint,
};

const MAX_REPLY_BYTES: usize = 1 << 20;
/// A compression flag and a length.
const FRAME_HEADER_BYTES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// etcd answered with an error. Many errors share a gRPC code, so they are told apart by their
    /// text, as etcd's own clients do.
    #[error("{0}")]
    Refused(String),
    /// The call failed before etcd answered, or the reply made no sense.
    #[error("{0}")]
    Broken(String),
}

impl CallError {
    pub fn is_permission_denied(&self) -> bool {
        self.says("etcdserver: permission denied")
    }

    pub fn is_wrong_password(&self) -> bool {
        self.says("etcdserver: authentication failed")
    }

    pub fn is_from_a_learner(&self) -> bool {
        self.says("not supported for learner")
    }

    fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }

    fn broken(error: &dyn std::error::Error) -> Self {
        Self::Broken(error_chain(error))
    }
}

pub struct Channel {
    sender: http2::SendRequest<Full<Bytes>>,
    origin: String,
    uses_tls: bool,
    token: Option<HeaderValue>,
    _driver: Task,
}

impl Channel {
    pub async fn open(endpoint: &Endpoint, credentials: &Credentials) -> Result<Self, CallError> {
        let stream =
            transport::connect(endpoint, credentials, "h2").await.map_err(CallError::Broken)?;
        let uses_tls = transport::uses_tls(endpoint, credentials);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream)
            .await
            .map_err(|error| connection_closed(&error, uses_tls))?;
        let scheme = if uses_tls { "https" } else { "http" };
        let mut channel = Self {
            sender,
            origin: format!("{scheme}://{}", endpoint.authority()),
            uses_tls,
            token: None,
            _driver: Task::spawn(async { drop(connection.await) }),
        };
        if let Some(name) = credentials.text(Credentials::USERNAME) {
            if !uses_tls && transport::has_certificates(credentials) {
                let why = "there are certificates, so the password is not sent over plain http";
                return Err(CallError::Broken(why.to_owned()));
            }
            let password = credentials.text(Credentials::PASSWORD).unwrap_or_default();
            channel.token = channel.log_in(&AuthenticateRequest { name, password }).await?;
        }
        Ok(channel)
    }

    async fn log_in(
        &self,
        request: &AuthenticateRequest,
    ) -> Result<Option<HeaderValue>, CallError> {
        match self.call::<AuthenticateResponse>("Auth/Authenticate", request).await {
            Ok(response) => {
                response.token.parse().map(Some).map_err(|error| CallError::broken(&error))
            }
            Err(error) if error.says("authentication is not enabled") => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn call<R: Message + Default>(
        &self,
        method: &str,
        message: &impl Message,
    ) -> Result<R, CallError> {
        let payload = message.encode_to_vec();
        let mut frame = vec![0];
        frame.put_u32(payload.len().try_into().map_err(|error| CallError::broken(&error))?);
        frame.extend(payload);
        let mut request = Request::post(format!("{}/etcdserverpb.{method}", self.origin))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if let Some(token) = &self.token {
            request = request.header("token", token);
        }
        let request = request.body(Full::from(frame)).map_err(|error| CallError::broken(&error))?;
        let response = self.sender.clone().send_request(request).await;
        let response = response.map_err(|error| connection_closed(&error, self.uses_tls))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES)
            .collect()
            .await
            .map_err(|error| CallError::broken(&*error))?;
        // An error with no body comes in the headers.
        check_grpc_status(body.trailers().unwrap_or(&head.headers))?;
        let frame = body.to_bytes();
        let payload = frame
            .get(FRAME_HEADER_BYTES..)
            .ok_or_else(|| CallError::Broken("its reply is empty".to_owned()))?;
        R::decode(payload).map_err(|error| CallError::broken(&error))
    }
}

/// One fixed message for a closed connection. hyper's own error varies with timing, and a message
/// that changed each time would cause a status write each time.
fn connection_closed(error: &hyper::Error, uses_tls: bool) -> CallError {
    tracing::debug!(error = error_chain(error), "the connection to etcd ended");
    let hint = if uses_tls {
        "the client certificate may be missing, expired or not trusted"
    } else {
        "it may expect https, or not be etcd's client port"
    };
    CallError::Broken(format!("it closed the connection; {hint}"))
}

fn check_grpc_status(headers: &HeaderMap) -> Result<(), CallError> {
    let text = |name| {
        headers.get(name).map(|value| printable(&String::from_utf8_lossy(value.as_bytes()), 200))
    };
    match text("grpc-status") {
        Some(code) if code == "0" => Ok(()),
        Some(code) => Err(CallError::Refused(
            text("grpc-message").unwrap_or_else(|| format!("gRPC status {code}")),
        )),
        None => Err(CallError::Broken("it does not speak etcd's gRPC API".to_owned())),
    }
}
