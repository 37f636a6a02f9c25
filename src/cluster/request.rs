//! One API request, built by kube, and how a message speaks of it.

use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use kube::client::Body;
use kube::core::params::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams,
};
use kube::core::{ApiResource, DynamicObject, Resource, request};
use serde_json::{Value, json};

use crate::objects::kind::{Kind, SECRET};
use crate::objects::{Address, PatchType};

pub(crate) const FIELD_MANAGER: &str = "keystrap";
const PAGE_SIZE: u32 = 100;

#[derive(Clone)]
pub(crate) enum Filter {
    Name(String),
    Labels(String),
    Fields(String),
    Both { labels: String, fields: String },
}

impl Filter {
    /// The label selector and the field selector.
    fn selectors(&self) -> (Option<String>, Option<String>) {
        match self {
            Self::Name(name) => {
                let escaped = name
                    .replace('\\', r"\\")
                    .replace(',', r"\,")
                    .replace('=', r"\=");
                (None, Some(format!("metadata.name={escaped}")))
            }
            Self::Labels(selector) => (Some(selector.clone()), None),
            Self::Fields(selector) => (None, Some(selector.clone())),
            Self::Both { labels, fields } => (Some(labels.clone()), Some(fields.clone())),
        }
    }
}

type Built = Result<http::Request<Vec<u8>>, request::Error>;

pub(super) struct Request {
    built: Built,
    pub(super) is_for_secret: bool,
    /// The RBAC verb and its object, as in "get secret/a in namespace b".
    pub(super) action: String,
}

impl Request {
    pub(super) fn get(address: &Address) -> Self {
        Self::on("get", address, |api| {
            api.get(&address.name, &GetParams::default())
        })
    }

    pub(super) fn create(address: &Address, object: &Value) -> Self {
        Self::on("create", address, |api| {
            api.create(&post_params(), object.to_string().into())
        })
    }

    pub(super) fn replace(address: &Address, object: &Value) -> Self {
        Self::on("update", address, |api| {
            api.replace(&address.name, &post_params(), object.to_string().into())
        })
    }

    pub(super) fn patch(address: &Address, kind: PatchType, patch: &Value) -> Self {
        let params = PatchParams::apply(FIELD_MANAGER);
        Self::on("patch", address, |api| match kind {
            PatchType::Merge => api.patch(&address.name, &params, &Patch::Merge(patch)),
            PatchType::Strategic => api.patch(&address.name, &params, &Patch::Strategic(patch)),
            // kube's own variant takes parsed operations. A user's go as typed, for the API server to judge.
            PatchType::Json => {
                let mut built = api.patch(&address.name, &params, &Patch::Merge(patch))?;
                built.headers_mut().insert(
                    CONTENT_TYPE,
                    HeaderValue::from_static("application/json-patch+json"),
                );
                Ok(built)
            }
        })
    }

    pub(super) fn apply(address: &Address, object: &Value, dry_run: bool) -> Self {
        let params = PatchParams {
            dry_run,
            ..PatchParams::apply(FIELD_MANAGER).force()
        };
        Self::on("patch", address, |api| {
            api.patch(&address.name, &params, &Patch::Apply(object))
        })
    }

    pub(super) fn delete(address: &Address, params: &DeleteParams) -> Self {
        Self::on("delete", address, |api| api.delete(&address.name, params))
    }

    pub(super) fn evict(pod: &Address, uid: &str) -> Self {
        let eviction = Eviction {
            metadata: ObjectMeta {
                name: Some(pod.name.clone()),
                ..ObjectMeta::default()
            },
            delete_options: Some(DeleteOptions {
                preconditions: Some(Preconditions {
                    uid: Some(uid.to_owned()),
                    resource_version: None,
                }),
                ..DeleteOptions::default()
            }),
        };
        let body = json!(eviction).to_string().into();
        Self::on("create pods/eviction for", pod, |api| {
            api.create_subresource("eviction", &pod.name, &PostParams::default(), body)
        })
    }

    pub(super) fn list(
        kind: &Kind,
        namespace: &str,
        filter: &Filter,
        continue_token: Option<String>,
    ) -> Self {
        let (label_selector, field_selector) = filter.selectors();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector = label_selector;
        params.field_selector = field_selector;
        params.continue_token = continue_token;
        Self::over("list", kind, namespace, |api| api.list(&params))
    }

    pub(super) fn watch(
        kind: &Kind,
        namespace: &str,
        filter: &Filter,
        version: &str,
        seconds: u32,
    ) -> Self {
        let mut params = WatchParams::default().timeout(seconds).disable_bookmarks();
        (params.label_selector, params.field_selector) = filter.selectors();
        Self::over("watch", kind, namespace, |api| api.watch(&params, version))
    }

    pub(super) fn discovery(path: &str) -> Self {
        let built = http::Request::get(path)
            .body(Vec::new())
            .map_err(request::Error::BuildRequest);
        Self {
            built,
            is_for_secret: false,
            action: format!("get {path}"),
        }
    }

    fn on(verb: &str, address: &Address, build: impl FnOnce(request::Request) -> Built) -> Self {
        Self {
            built: build(collection(address.kind, &address.namespace)),
            is_for_secret: address.kind.is(SECRET),
            action: format!("{verb} {}", address.located()),
        }
    }

    fn over(
        verb: &str,
        kind: &Kind,
        namespace: &str,
        build: impl FnOnce(request::Request) -> Built,
    ) -> Self {
        let place = if kind.namespaced {
            format!(" in namespace {namespace}")
        } else {
            String::new()
        };
        let action = format!("{verb} {}{place}", kind.plural);
        Self {
            built: build(collection(kind, namespace)),
            is_for_secret: false,
            action,
        }
    }

    /// A copy for one try.
    pub(super) fn to_http(&self) -> Result<http::Request<Body>, &request::Error> {
        let mut request = self.built.as_ref()?.clone().map(Body::from);
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("keystrap/", env!("CARGO_PKG_VERSION"))),
        );
        Ok(request)
    }

    /// The body, which has values if the request is for a Secret.
    pub(super) fn body(&self) -> Value {
        let body = self.built.as_ref().map_or(&[][..], |built| built.body());
        serde_json::from_slice(body).unwrap_or_default()
    }
}

fn post_params() -> PostParams {
    PostParams {
        dry_run: false,
        field_manager: Some(FIELD_MANAGER.to_owned()),
    }
}

fn collection(kind: &Kind, namespace: &str) -> request::Request {
    let resource = ApiResource {
        group: kind.group.to_owned(),
        version: kind.version.to_owned(),
        api_version: kind.api_version(),
        kind: kind.kind.to_owned(),
        plural: kind.plural.to_owned(),
    };
    request::Request::new(DynamicObject::url_path(
        &resource,
        kind.namespaced.then_some(namespace),
    ))
}
