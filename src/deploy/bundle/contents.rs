//! What deleting a Namespace or a CRD would take along that is not the plan's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::owner::OWNER;
use crate::cluster::{Cluster, Failure, Filter};
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::Permissions;
use crate::objects::Address;
use crate::objects::kind::{
    CLAIM, CRD, CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, Kind, KindRef, NAMESPACE, POD, SECRET,
    STATEFUL_SET,
};
use crate::plan::manifest::Manifest;

/// On a Namespace or CRD: the user's word that it may go with all that it holds.
pub(super) const DELETE_CONTENTS: &str = "keystrap/delete-contents";

const IN_A_NAMESPACE: [&Kind; 7] = [
    CLAIM,
    STATEFUL_SET,
    DEPLOYMENT,
    DAEMON_SET,
    CRON_JOB,
    JOB,
    POD,
];

/// What goes anyway.
pub(super) struct Going<'a> {
    pub(super) uids: BTreeSet<&'a str>,
    /// The ids of the bundles that this run destroys.
    pub(super) bundles: Vec<&'a str>,
}

pub(super) fn permissions(manifest: &Manifest, permissions: &mut Permissions) {
    if manifest.object.kind.is(NAMESPACE) {
        IN_A_NAMESPACE
            .iter()
            .for_each(|kind| permissions.over(kind, &manifest.object.name, &["list"]));
    } else if manifest.object.kind.is(CRD) {
        let body = &manifest.body;
        permissions.allow(
            "",
            body.text("/spec/group"),
            body.text("/spec/names/plural"),
            None,
            &["list"],
        );
    }
}

/// Why the container must stay, if it must.
pub(super) async fn objection(
    container: &Address,
    live: &Value,
    going: &Going<'_>,
    cluster: &Cluster,
) -> Result<Option<String>> {
    if live.annotation(DELETE_CONTENTS) == "true" || live.is_terminating() {
        return Ok(None);
    }
    let cluster = cluster.optional();
    let (namespace, required, optional) = if container.kind.is(NAMESPACE) {
        (
            container.name.as_str(),
            IN_A_NAMESPACE.to_vec(),
            [namespaced_custom_kinds(&cluster).await?, vec![SECRET]].concat(),
        )
    } else if container.kind.is(CRD) {
        (
            "",
            Vec::from_iter(kind_of(live, &cluster).await?),
            Vec::new(),
        )
    } else {
        return Ok(None);
    };

    for kind in required.iter().chain(&optional) {
        match foreign_object(kind, namespace, going, &cluster).await {
            Ok(Some(other)) => {
                return Ok(Some(format!(
                    "deleting it would delete {} too",
                    other.located()
                )));
            }
            Err(failure) if failure.is_forbidden() && required.contains(kind) => {
                return Ok(Some(format!(
                    "this role may not list {} to see what would go with it",
                    kind.plural
                )));
            }
            Err(failure) if !failure.is_forbidden() && !failure.is_not_found() => {
                return Err(failure.into());
            }
            Ok(None) | Err(_) => {}
        }
    }
    Ok(None)
}

async fn foreign_object(
    kind: &'static Kind,
    namespace: &str,
    going: &Going<'_>,
    cluster: &Cluster,
) -> Result<Option<Address>, Failure> {
    let mut found = None;
    let mut note = |object: Value| {
        if found.is_none() && is_foreign(kind, !namespace.is_empty(), &object, going) {
            found = Some(Address::new(
                kind,
                object.text("/metadata/namespace"),
                object.name(),
            ));
        }
    };
    cluster
        .visit(kind, namespace, &Filter::Labels(String::new()), &mut note)
        .await?;
    Ok(found)
}

/// In a namespace, an owned object is judged by its owner, which lies there too. A claim is data, whoever owns it.
/// Of the Secrets, those count in which a plan keeps its passwords or its CA.
fn is_foreign(kind: &Kind, is_in_namespace: bool, object: &Value, going: &Going<'_>) -> bool {
    if kind.is(SECRET) {
        return object.name().starts_with("keystrap.")
            || !object.annotation("keystrap/state").is_empty();
    }
    let owners = object.items("/metadata/ownerReferences");
    let is_going =
        going.uids.contains(object.uid()) || going.bundles.contains(&object.annotation(OWNER));
    let goes_with_owner = !owners.is_empty()
        && owners
            .iter()
            .all(|owner| going.uids.contains(owner.text("/uid")));
    let is_judged_by_owner = is_in_namespace && !owners.is_empty() && !kind.is(CLAIM);
    !object.is_terminating() && !is_going && !goes_with_owner && !is_judged_by_owner
}

/// None if it is not served, and so has no instances.
async fn kind_of(definition: &Value, cluster: &Cluster) -> Result<Option<&'static Kind>> {
    cluster
        .resolve(&KindRef::unversioned(
            definition.text("/spec/group"),
            definition.text("/spec/names/kind"),
        ))
        .await
}

/// As far as this role may see them.
async fn namespaced_custom_kinds(cluster: &Cluster) -> Result<Vec<&'static Kind>> {
    let mut named = Vec::new();
    let mut note = |definition: Value| {
        if definition.text("/spec/scope") == "Namespaced" {
            named.push(KindRef::unversioned(
                definition.text("/spec/group"),
                definition.text("/spec/names/kind"),
            ));
        }
    };
    match cluster
        .visit(CRD, "", &Filter::Labels(String::new()), &mut note)
        .await
    {
        Err(failure) if !failure.is_forbidden() => return Err(failure.into()),
        _ => {}
    }
    let mut kinds = Vec::new();
    for kind in &named {
        kinds.extend(cluster.resolve(kind).await?);
    }
    Ok(kinds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_would_not_go_anyway_is_foreign() {
        let going = Going {
            uids: BTreeSet::from(["ours"]),
            bundles: vec!["ns/p/b"],
        };
        let owned_by = |uid: &str| json!({"ownerReferences": [{"uid": uid}]});
        for (kind, is_in_namespace, metadata, expected) in [
            (DEPLOYMENT, true, json!({"uid": "theirs"}), true),
            (DEPLOYMENT, true, json!({"uid": "ours"}), false),
            (
                DEPLOYMENT,
                true,
                json!({"annotations": {OWNER: "ns/p/b"}}),
                false,
            ),
            (
                DEPLOYMENT,
                true,
                json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}),
                false,
            ),
            (POD, true, owned_by("a replica set"), false),
            (CLAIM, true, owned_by("theirs"), true),
            (CLAIM, true, owned_by("ours"), false),
            (DEPLOYMENT, false, owned_by("theirs"), true),
        ] {
            assert_eq!(
                is_foreign(
                    kind,
                    is_in_namespace,
                    &json!({"metadata": metadata}),
                    &going
                ),
                expected,
                "{kind} {metadata}"
            );
        }
    }
}
