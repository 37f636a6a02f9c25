//! Helm's post-renderer, which makes one object the owner of all that a chart renders.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::ReleaseError;
use crate::cluster::{Access, Cluster};
use crate::error::Result;
use crate::json::{self, Fields};
use crate::objects::Address;
use crate::objects::kind::{CRD, KindRef};
use crate::plan::manifest;

/// The hidden command by which Helm calls back, and the variable that tells it what to do.
pub(crate) const COMMAND: &str = "post-render";
pub(super) const BRIEF_VARIABLE: &str = "KEYSTRAP_POST_RENDER";

/// On an object that can't carry the reference: `kind/namespace/name/uid` of the owner.
const ANNOTATION: &str = "keystrap/owned-by";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owner {
    reference: Value,
    /// Empty if the owner is cluster-wide.
    namespace: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) owner: Owner,
    /// The release's, which Helm doesn't tell a post-renderer.
    pub(super) namespace: String,
    pub(super) access: Access,
}

impl Owner {
    pub(super) fn new((address, object): (Address, Value)) -> Result<Self> {
        if object.is_terminating() {
            return Err(ReleaseError::OwnerDeleted(address).into());
        }
        let reference = json!({"apiVersion": address.kind.api_version(), "kind": address.kind.kind, "name": address.name, "uid": object.uid()});
        Ok(Self {
            reference,
            namespace: address.namespace,
        })
    }

    /// Whether a stored manifest was rendered for this very owner, or has nothing to own.
    pub(super) fn is_in(&self, manifest: &str) -> bool {
        manifest.contains(self.reference.text("/uid")) || !manifest.contains("apiVersion")
    }

    /// The collector deletes at once what an owner in another namespace claims, and ignores Helm's `keep`.
    fn mark(&self, object: &mut Value, namespace: Option<&str>) {
        let may_own = self.namespace.is_empty() || namespace == Some(&self.namespace);
        if may_own && object.annotation("helm.sh/resource-policy") != "keep" {
            let others = object
                .items("/metadata/ownerReferences")
                .iter()
                .filter(|other| other["uid"] != self.reference["uid"]);
            let references = others.chain([&self.reference]).cloned().collect();
            json::set(object, &["metadata", "ownerReferences"], references);
        } else {
            let [kind, name, uid] =
                ["/kind", "/name", "/uid"].map(|field| self.reference.text(field));
            json::set(
                object,
                &["metadata", "annotations", ANNOTATION],
                format!("{kind}/{}/{name}/{uid}", self.namespace).into(),
            );
        }
    }
}

/// Each object comes out as one JSON document, which no YAML parser can misread.
pub(crate) async fn post_render(input: &str) -> Result<String> {
    let brief = std::env::var(BRIEF_VARIABLE)
        .ok()
        .and_then(|text| serde_json::from_str::<Brief>(&text).ok());
    let brief = brief.ok_or(ReleaseError::NotCalledByHelm)?;
    let cluster = Cluster::new(brief.access.config()?)?;
    let objects = manifest::rendered(input).map_err(ReleaseError::UnreadableManifest)?;
    let mut output = String::from("# Rendered for an owner.\n");
    for object in &objects {
        let api_version = object.text("/apiVersion");
        let kind = object.text("/kind");
        let defines = |crd: &&Value| {
            crd["kind"] == CRD.kind
                && crd.text("/spec/names/kind") == kind
                && api_version.split('/').next() == Some(crd.text("/spec/group"))
        };
        let is_namespaced = match objects.iter().find(defines) {
            Some(crd) => crd.text("/spec/scope") == "Namespaced",
            None => cluster
                .resolve(&KindRef::typed(api_version, kind))
                .await?
                .is_some_and(|kind| kind.namespaced),
        };
        let namespace = Some(object.text("/metadata/namespace"))
            .filter(|stated| !stated.is_empty())
            .unwrap_or(&brief.namespace);
        let mut marked = object.clone();
        brief
            .owner
            .mark(&mut marked, is_namespaced.then_some(namespace));
        output += &format!("---\n{marked}\n");
    }
    Ok(output)
}
