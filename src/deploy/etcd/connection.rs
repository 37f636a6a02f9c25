//! Unary gRPC calls on one HTTP/2 connection. etcd's JSON gateway refuses certificate users once
//! authentication is on, so there is no simpler way.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::time::timeout;

use super::api;
use super::tls::{self, Credentials};
use crate::error::with_causes;

const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 4 << 20;

pub(super) const PERMISSION_DENIED: u8 = 7;
const FAILED_PRECONDITION: u8 = 9;
pub(super) const UNIMPLEMENTED: u8 = 12;
const UNAVAILABLE: u8 = 14;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct CallError {
    /// The gRPC status.
    pub(super) code: u8,
    pub(super) message: String,
}

impl CallError {
    pub(super) fn unavailable(message: String) -> Self {
        Self {
            code: UNAVAILABLE,
            message,
        }
    }
}

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    authority: String,
}

impl Connection {
    pub(super) async fn open(
        endpoint: &(String, u16),
        credentials: &Credentials,
    ) -> Result<Self, CallError> {
        let stream = tls::connect(endpoint, credentials.config.clone())
            .await
            .map_err(CallError::unavailable)?;
        let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .map_err(|error| CallError::unavailable(with_causes(&error)))?;
        tokio::spawn(driver);
        let (host, port) = endpoint;
        Ok(Self {
            sender,
            authority: if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{host}:{port}")
            },
        })
    }

    /// `method` is `Service/Method` in the package `etcdserverpb`.
    pub(super) async fn call<Answer: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Answer, CallError> {
        let exchanged = timeout(
            CALL_TIMEOUT,
            self.exchange(method, &request.encode_to_vec()),
        )
        .await;
        let exchanged = exchanged.map_err(|_| {
            CallError::unavailable(format!(
                "no answer to {method} within {}s",
                CALL_TIMEOUT.as_secs()
            ))
        })?;
        let (status, frame) =
            exchanged.map_err(|error| CallError::unavailable(with_causes(error.as_ref())))?;
        let field = |name: &str| {
            status.get(name).map(|value| {
                percent_encoding::percent_decode(value.as_bytes())
                    .decode_utf8_lossy()
                    .into_owned()
            })
        };
        match field("grpc-status").and_then(|code| code.parse().ok()) {
            Some(0) => Answer::decode(frame.get(5..).unwrap_or_default())
                .map_err(|error| CallError::unavailable(error.to_string())),
            Some(code) => Err(CallError {
                code,
                message: field("grpc-message").unwrap_or_default(),
            }),
            None => Err(CallError::unavailable("the answer is not gRPC".to_owned())),
        }
    }

    /// A user or a role.
    pub(super) async fn find<T: Message + Default>(
        &mut self,
        method: &str,
        name: &str,
    ) -> Result<Option<T>, CallError> {
        match self
            .call(
                method,
                &api::Named {
                    name: name.to_owned(),
                },
            )
            .await
        {
            Err(error)
                if error.code == FAILED_PRECONDITION && error.message.contains("not found") =>
            {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// A change to the authentication, which another run may have made already.
    pub(super) async fn change(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<(), CallError> {
        let is_removal = method.contains("Revoke") || method.ends_with("Delete");
        match self.call::<api::Empty>(method, request).await {
            Err(error)
                if error.code == FAILED_PRECONDITION
                    && (is_removal || error.message.contains("already exists")) =>
            {
                Ok(())
            }
            done => done.map(drop),
        }
    }

    /// The status comes in the trailers, or in the headers if there is no body.
    async fn exchange(
        &mut self,
        method: &str,
        message: &[u8],
    ) -> Result<(http::HeaderMap, Bytes), tower::BoxError> {
        // A frame is a flag for compression, a length and the message.
        let frame = [
            &[0][..],
            &u32::try_from(message.len())?.to_be_bytes(),
            message,
        ]
        .concat();
        let request =
            http::Request::post(format!("https://{}/etcdserverpb.{method}", self.authority))
                .header("content-type", "application/grpc")
                .header("te", "trailers");
        let (head, body) = self
            .sender
            .send_request(request.body(Full::from(frame))?)
            .await?
            .into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await?;
        Ok((
            body.trailers().cloned().unwrap_or(head.headers),
            body.to_bytes(),
        ))
    }
}
