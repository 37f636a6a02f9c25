//! One API request: its URL, its body, and how a message speaks of it.

use bytes::Bytes;
use http::Method;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::FIELD_MANAGER;
use crate::objects::Address;
use crate::objects::kind::{Kind, SECRET};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone)]
pub(crate) enum Filter {
    Name(String),
    Labels(String),
    Fields(String),
}

pub(super) struct Request {
    method: Method,
    url: String,
    content: Option<(&'static str, Bytes)>,
    carries_secret: bool,
    /// The RBAC verb and its object, as in "get secret/a in namespace b".
    pub(super) action: String,
}

impl Request {
    pub(super) fn on(method: Method, verb: &str, address: &Address) -> Self {
        let url = format!(
            "{}/{}",
            collection(address.kind, &address.namespace),
            utf8_percent_encode(&address.name, RESERVED)
        );
        Self {
            method,
            url,
            content: None,
            carries_secret: address.kind.is(SECRET),
            action: format!("{verb} {}", address.located()),
        }
    }

    pub(super) fn create(address: &Address) -> Self {
        Self { url: collection(address.kind, &address.namespace), ..Self::on(Method::POST, "create", address) }
    }

    pub(super) fn eviction(pod: &Address) -> Self {
        let request = Self::on(Method::POST, "create pods/eviction for", pod);
        Self { url: format!("{}/eviction", request.url), ..request }
    }

    pub(super) fn over(verb: &str, kind: &Kind, namespace: &str, filter: &Filter) -> Self {
        let place = if kind.namespaced { format!(" in namespace {namespace}") } else { String::new() };
        let request =
            Self { action: format!("{verb} {}{place}", kind.plural), ..Self::discovery(collection(kind, namespace)) };
        match filter {
            Filter::Name(name) => {
                let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                request.query("fieldSelector", &format!("metadata.name={escaped}"))
            }
            Filter::Labels(selector) => request.query("labelSelector", selector),
            Filter::Fields(selector) => request.query("fieldSelector", selector),
        }
    }

    pub(super) fn discovery(url: String) -> Self {
        Self { method: Method::GET, action: format!("get {url}"), url, content: None, carries_secret: false }
    }

    /// Adds a parameter, unless it is empty.
    pub(super) fn query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let joint = if self.url.contains('?') { '&' } else { '?' };
            self.url = format!("{}{joint}{name}={}", self.url, utf8_percent_encode(value, RESERVED));
        }
        self
    }

    pub(super) fn managed(self) -> Self {
        self.query("fieldManager", FIELD_MANAGER)
    }

    pub(super) fn body(self, content_type: &'static str, body: &Value) -> Self {
        Self { content: Some((content_type, body.to_string().into())), ..self }
    }

    pub(super) fn build(&self) -> Result<http::Request<Body>, http::Error> {
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header("accept", "application/json")
            .header("user-agent", concat!("keystrap/", env!("CARGO_PKG_VERSION")));
        match &self.content {
            Some((content_type, bytes)) => request.header("content-type", *content_type).body(bytes.clone().into()),
            None => request.body(Body::empty()),
        }
    }

    /// What of this request must not show if the server or a webhook quotes it back.
    pub(super) fn secret_values(&self) -> Vec<Value> {
        let body = self
            .content
            .as_ref()
            .filter(|_| self.carries_secret)
            .and_then(|(_, bytes)| serde_json::from_slice::<Value>(bytes).ok());
        match body {
            Some(Value::Array(operations)) => operations.iter().map(|operation| operation["value"].clone()).collect(),
            Some(object) => vec![object["data"].clone(), object["stringData"].clone()],
            None => Vec::new(),
        }
    }
}

fn collection(kind: &Kind, namespace: &str) -> String {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let scope = if kind.namespaced {
        format!("/namespaces/{}", utf8_percent_encode(namespace, RESERVED))
    } else {
        String::new()
    };
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural)
}
