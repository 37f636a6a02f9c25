//! The wait that follows a bundle's `deploy`, which reads no object again whose health is known.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use crate::deploy::rollout::waiting::{self, Target};
use crate::engine::status::Status;
use crate::error::Result;
use crate::lifecycle::{Component, Context};
use crate::objects::ObjectRef;
use crate::objects::kind::KindRef;
use crate::plan::manifest::Manifest;

/// The targets of the objects that have been seen.
pub(super) type Seen = BTreeMap<ObjectRef, Target>;

pub(super) struct Outstanding(pub(super) Vec<Target>);

impl Outstanding {
    pub(super) fn of(manifests: &[Manifest], mut seen: Seen) -> Self {
        let target = |manifest: &Manifest| {
            seen.remove(&manifest.object)
                .unwrap_or_else(|| Target::of(manifest))
        };
        Self(manifests.iter().map(target).collect())
    }
}

/// Whether no later write to another object can change this one's health. A custom object may yet gain a status.
pub(super) fn has_lasting_health(manifest: &Manifest, object: &Value) -> bool {
    matches!(manifest.object.kind, KindRef::BuiltIn(_)) && object["status"].is_null()
}

#[async_trait(?Send)]
impl Component for Outstanding {
    async fn wait(&self, context: &Context) -> Result<Status> {
        waiting::until_ready(&self.0, context).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn health_lasts_only_for_a_built_in_kind_without_a_status() {
        for (api_version, kind, live, expected) in [
            ("v1", "ConfigMap", json!({}), true),
            ("apps/v1", "Deployment", json!({"status": {}}), false),
            ("example.com/v1", "Widget", json!({}), false),
        ] {
            let body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
            let manifest = Manifest::from_document(body, "ns").unwrap().remove(0);
            assert_eq!(has_lasting_health(&manifest, &live), expected, "{kind}");
        }
    }
}
