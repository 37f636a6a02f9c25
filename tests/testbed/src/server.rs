//! A small HTTP server on loopback, for the proxy, a webhook and a chart repository.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::RUNTIME;

pub type Response = http::Response<BoxBody<Bytes, hyper::Error>>;

/// Asked for each new connection. None means plain HTTP.
pub type TlsSource = Box<dyn Fn() -> Option<ServerConfig> + Send + Sync>;

pub struct Server {
    pub port: u16,
    task: JoinHandle<()>,
}

impl Server {
    /// An answer of None drops the connection.
    pub fn start<F>(
        tls: TlsSource,
        answer: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Response>> + Send + 'static,
    {
        let listener = RUNTIME
            .block_on(TcpListener::bind(("127.0.0.1", 0)))
            .unwrap();
        let port = listener.local_addr().unwrap().port();
        let answer = Arc::new(answer);
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body
                    .collect()
                    .await
                    .map_err(std::io::Error::other)?
                    .to_bytes();
                answer(http::Request::from_parts(head, body))
                    .await
                    .ok_or_else(|| std::io::Error::other("dropped"))
            }
        });
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let config = tls();
                let service = service.clone();
                let http = hyper::server::conn::http1::Builder::new();
                connections.spawn(async move {
                    match config {
                        Some(config) => http
                            .serve_connection(
                                TokioIo::new(
                                    TlsAcceptor::from(Arc::new(config))
                                        .accept(socket)
                                        .await
                                        .ok()?,
                                ),
                                service,
                            )
                            .await
                            .ok(),
                        None => http
                            .serve_connection(TokioIo::new(socket), service)
                            .await
                            .ok(),
                    }
                });
            }
        });
        Self { port, task }
    }

    /// Serves the files of a folder over plain HTTP.
    pub fn files(folder: std::path::PathBuf) -> Self {
        Self::start(Box::new(|| None), move |request| {
            let file = std::fs::read(
                folder.join(request.uri().path().rsplit('/').next().unwrap_or_default()),
            );
            std::future::ready(Some(file.map_or_else(
                |_| respond(404, "no such file"),
                |bytes| respond(200, bytes),
            )))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn respond(status: u16, body: impl Into<Bytes>) -> Response {
    let response = http::Response::builder()
        .status(status)
        .header("content-type", "application/json");
    response
        .body(
            Full::new(body.into())
                .map_err(|never| match never {})
                .boxed(),
        )
        .unwrap()
}
