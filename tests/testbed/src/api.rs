//! A plain client for the API server, which shares no code with keystrap's.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::{RUNTIME, items, text, tls};

#[derive(Clone)]
pub struct Api {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    address: SocketAddr,
    token: String,
}

impl Api {
    /// With no connection yet.
    pub fn new(port: u16, bundle: &str, token: &str) -> Self {
        Self::at(Ipv4Addr::LOCALHOST.into(), port, bundle, token)
    }

    /// For a server at another address of this machine, with the control plane's certificate.
    pub(crate) fn at(address: IpAddr, port: u16, bundle: &str, token: &str) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls::client(bundle, None))
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(
                IpAddr::from(Ipv4Addr::LOCALHOST).into(),
            ))
            .enable_http1()
            .wrap_connector(tcp);
        Self {
            client: Client::builder(TokioExecutor::new()).build(https),
            address: SocketAddr::new(address, port),
            token: token.to_owned(),
        }
    }

    /// The status and the answer. The status is 0 if there was none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        RUNTIME.block_on(self.call_async(method, path, body))
    }

    /// Makes the requests, so many at a time, and returns their statuses.
    pub fn call_all(&self, requests: &[(&str, String, Value)], at_a_time: usize) -> Vec<u16> {
        use futures::StreamExt;
        let calls = futures::stream::iter(requests)
            .map(async |(method, path, body)| self.call_async(method, path, body).await.0);
        RUNTIME.block_on(calls.buffer_unordered(at_a_time).collect())
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, answer) = self.call(method, path, body);
        assert!(
            (200..300).contains(&status),
            "{method} {path}: {status} {answer}"
        );
        answer
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        let (status, answer) = self.call("GET", path, &Value::Null);
        (status == 200).then_some(answer)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).unwrap_or_default()["items"]).to_vec()
    }

    /// Hands over each object of a collection whenever it changes, and whether it is gone, until `stop` is set.
    pub(crate) fn watch(&self, path: &str, stop: &AtomicBool, mut each: impl FnMut(Value, bool)) {
        while !stop.load(Ordering::Relaxed) {
            let Ok(mut response) = RUNTIME.block_on(self.send(self.request(
                "GET",
                &format!("{path}?watch=true"),
                &Value::Null,
            ))) else {
                std::thread::sleep(Duration::from_millis(200));
                continue;
            };
            let mut buffer = Vec::new();
            while !stop.load(Ordering::Relaxed) {
                match RUNTIME.block_on(async {
                    tokio::time::timeout(Duration::from_millis(200), response.frame()).await
                }) {
                    Ok(Some(Ok(frame))) => buffer.extend(frame.into_data().unwrap_or_default()),
                    Ok(_) => break,
                    Err(_) => {}
                }
                while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let event: Value =
                        serde_json::from_slice(buffer.drain(..=end).as_slice()).unwrap();
                    if ["ADDED", "MODIFIED", "DELETED"].contains(&text(&event["type"])) {
                        each(event["object"].clone(), event["type"] == "DELETED");
                    }
                }
            }
        }
    }

    /// The events of one watch, up to its end or until it breaks off.
    pub(crate) fn events(&self, path: &str) -> Vec<Value> {
        let mut bytes = Vec::new();
        let opened = RUNTIME.block_on(self.send(self.request("GET", path, &Value::Null)));
        if let Some(mut response) = opened.ok().filter(|response| response.status() == 200) {
            while let Some(Ok(frame)) = RUNTIME.block_on(response.frame()) {
                bytes.extend(frame.into_data().unwrap_or_default());
            }
        }
        bytes
            .split(|byte| *byte == b'\n')
            .map_while(|line| serde_json::from_slice(line).ok())
            .collect()
    }

    /// Sends someone else's request, with its own credentials.
    pub(crate) async fn send(
        &self,
        mut request: http::Request<Full<Bytes>>,
    ) -> Result<http::Response<Incoming>, Error> {
        *request.uri_mut() = format!(
            "https://{}{}",
            self.address,
            request.uri().path_and_query().unwrap()
        )
        .parse()
        .unwrap();
        self.client.request(request).await
    }

    async fn call_async(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let Ok(response) = self.send(self.request(method, path, body)).await else {
            return (0, Value::Null);
        };
        let status = response.status().as_u16();
        (
            status,
            response
                .collect()
                .await
                .ok()
                .and_then(|body| serde_json::from_slice(&body.to_bytes()).ok())
                .unwrap_or_default(),
        )
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> http::Request<Full<Bytes>> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {}", self.token));
        let request = request.header(
            "content-type",
            if method == "PATCH" {
                "application/merge-patch+json"
            } else {
                "application/json"
            },
        );
        request
            .body(if body.is_null() {
                Full::default()
            } else {
                body.to_string().into()
            })
            .unwrap()
    }
}
