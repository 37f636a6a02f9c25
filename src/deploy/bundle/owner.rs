//! A bundle as the owner of objects.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::claims::{self, PlanClaims};
use super::error::OtherOwner;
use super::{fields, inventory};
use crate::json::Fields;
use crate::objects::{Address, Malformed, typed};
use crate::plan::BundleSpec;

/// On each object: the bundle that owns it, as `namespace/plan/component`.
pub(super) const OWNER: &str = "keystrap/bundle";

const RELEASE: &str = "meta.helm.sh/release-name";

pub(crate) struct Bundle {
    pub(super) spec: BundleSpec,
    pub(super) id: String,
    pub(super) inventory: Address,
    pub(super) claims: Rc<PlanClaims>,
}

impl Bundle {
    pub(crate) fn new(
        spec: BundleSpec,
        plan: &str,
        component: &str,
        claims: Rc<PlanClaims>,
    ) -> Self {
        Self {
            id: claims::bundle_id(&spec.namespace, plan, component),
            inventory: inventory::address(&spec.namespace, plan, component),
            spec,
            claims,
        }
    }

    /// Whether an object with this mark is the bundle's, or has been given up by another bundle of the plan.
    pub(super) fn owns(&self, mark: &str, object: &Address) -> bool {
        mark == self.id || self.claims.former_inventory(mark, object).is_some()
    }

    /// Who keeps the bundle from making this object its own.
    pub(super) fn rival(
        &self,
        object: &Address,
        live: &Value,
    ) -> Result<Option<OtherOwner>, Malformed> {
        let mark = live.annotation(OWNER);
        if self.owns(mark, object) {
            return Ok(
                taken_by_release(live).map(|release| OtherOwner::Release(release.to_owned()))
            );
        }
        let metadata: ObjectMeta = typed(&live["metadata"])?;
        let mut owners = metadata.owner_references.into_iter().flatten();
        let release = live.annotation(RELEASE);
        let plan = live.annotation("keystrap/owner");
        Ok(Some(
            if self.claims.bundles.iter().any(|bundle| bundle.id == mark) {
                OtherOwner::Sibling(mark.to_owned())
            } else if !mark.is_empty() {
                OtherOwner::Bundle(mark.to_owned())
            } else if !release.is_empty() {
                OtherOwner::Release(release.to_owned())
            } else if !plan.is_empty() {
                OtherOwner::Plan(plan.to_owned())
            } else if let Some(controller) = owners.find(|owner| owner.controller == Some(true)) {
                OtherOwner::Controller {
                    kind: controller.kind,
                    name: controller.name,
                }
            } else if self.spec.adopt {
                return Ok(None);
            } else {
                OtherOwner::Unknown
            },
        ))
    }
}

/// The Helm release that has marked an object as its own, unless the mark came with the bundle's manifest.
pub(super) fn taken_by_release(live: &Value) -> Option<&str> {
    let is_stated = fields::applied(live)
        .is_some_and(|set| set["f:metadata"]["f:annotations"][format!("f:{RELEASE}")].is_object());
    Some(live.annotation(RELEASE)).filter(|release| !release.is_empty() && !is_stated)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::FIELD_MANAGER;
    use crate::objects::kind::CONFIG_MAP;
    use crate::plan::Body;
    use crate::plan::tests::plan;

    /// The bundle `base`. It lists the ConfigMap `a`, and so does its sibling.
    fn bundle(adopts: bool) -> Bundle {
        let objects = "[{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]";
        let mut plan = plan(&format!(
            "- {{name: base, bundle: {{adopt: {adopts}, objects: {objects}}}}}\n- {{name: sibling, bundle: {{objects: {objects}}}}}"
        ))
        .unwrap();
        let claims = Rc::new(PlanClaims::of(&plan, &[].into()));
        let Body::Bundle(spec) = plan.components.remove(0).body else {
            unreachable!()
        };
        Bundle::new(spec, "p", "base", claims)
    }

    #[test]
    fn adopt_takes_only_an_object_that_nobody_owns() {
        let marked = |key: &str, value: &str| json!({"annotations": {key: value}});
        let owned = |controls: bool| json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1", "controller": controls}]});
        let taken = json!({"annotations": {OWNER: "ns/p/base", RELEASE: "app"}});
        let mut stated = taken.clone();
        let set = json!({"f:metadata": {"f:annotations": {format!("f:{RELEASE}"): {}}}});
        stated["managedFields"] =
            json!([{"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": set}]);
        let controller = OtherOwner::Controller {
            kind: "Pod".into(),
            name: "p".into(),
        };
        for (metadata, adopts, expected) in [
            (json!({}), false, Some(OtherOwner::Unknown)),
            (json!({}), true, None),
            (marked(OWNER, "ns/p/base"), false, None),
            (marked(OWNER, "ns/p/gone"), false, None),
            (
                marked(OWNER, "ns/p/sibling"),
                true,
                Some(OtherOwner::Sibling("ns/p/sibling".into())),
            ),
            (
                marked(OWNER, "ns/q/base"),
                true,
                Some(OtherOwner::Bundle("ns/q/base".into())),
            ),
            (
                marked(RELEASE, "app"),
                true,
                Some(OtherOwner::Release("app".into())),
            ),
            (
                marked("keystrap/owner", "q"),
                true,
                Some(OtherOwner::Plan("q".into())),
            ),
            (owned(true), true, Some(controller)),
            (owned(false), true, None),
            (taken, true, Some(OtherOwner::Release("app".into()))),
            (stated, false, None),
        ] {
            let object = Address::new(CONFIG_MAP, "ns", "a");
            let rival = bundle(adopts)
                .rival(&object, &json!({"metadata": metadata}))
                .unwrap();
            assert_eq!(
                rival.as_ref().map(ToString::to_string),
                expected.as_ref().map(ToString::to_string),
                "{metadata}"
            );
        }
    }
}
