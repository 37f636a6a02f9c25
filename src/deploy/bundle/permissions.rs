//! What RBAC demands of whoever applies a set of manifests.

use super::contents;
use super::owner::Bundle;
use crate::deploy::rollout::permissions_to_explain;
use crate::json::Fields;
use crate::lifecycle::Permissions;
use crate::objects::kind::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, KindRef, NAMESPACE, ROLE, ROLE_BINDING,
};
use crate::plan::manifest::Manifest;

pub(super) fn to_manage(bundle: &Bundle, permissions: &mut Permissions) {
    to_apply(&bundle.spec.manifests, &["delete"], permissions);
    bundle
        .spec
        .manifests
        .iter()
        .for_each(|manifest| permissions_to_explain(&manifest.object, permissions));
    permissions.over(
        bundle.inventory.kind,
        &bundle.inventory.namespace,
        &["create"],
    );
    bundle
        .spec
        .manifests
        .iter()
        .for_each(|manifest| contents::permissions(manifest, permissions));
    permissions.on(&bundle.inventory, &["get", "patch", "delete"]);
    // No Role can be put into a namespace that the bundle has yet to create.
    for manifest in bundle
        .spec
        .manifests
        .iter()
        .filter(|manifest| manifest.object.kind.is(NAMESPACE))
    {
        permissions
            .created_namespaces
            .insert(manifest.object.name.clone());
    }
    permissions.notes.insert(
        "Pruning needs get, list, watch and delete on what has left a bundle: keep the earlier roles until it is gone."
            .to_owned(),
    );
}

pub(crate) fn to_apply(
    manifests: &[Manifest],
    more_verbs: &[&'static str],
    permissions: &mut Permissions,
) {
    // Server-side apply names its object, so here even `create` can be limited by name.
    let verbs = [&["get", "list", "watch", "create", "patch"], more_verbs].concat();
    for Manifest { object, body } in manifests {
        let defines = |crd: &&Manifest| match &object.kind {
            KindRef::Other { word, group, .. } => {
                crd.object.kind.is(CRD)
                    && crd.body.text("/spec/names/kind") == word
                    && group.as_deref() == Some(crd.body.text("/spec/group"))
            }
            KindRef::BuiltIn(_) => false,
        };
        match manifests.iter().find(defines) {
            Some(Manifest { body: crd, .. }) => {
                let namespace = if crd.text("/spec/scope") == "Cluster" {
                    ""
                } else {
                    &object.namespace
                };
                permissions.allow(
                    namespace,
                    crd.text("/spec/group"),
                    crd.text("/spec/names/plural"),
                    Some(&object.name),
                    &verbs,
                );
            }
            None => permissions.on_named(object, &verbs),
        }
        // Nobody may grant more than they hold, unless they may `escalate` the role or `bind` it.
        if object.kind.is(ROLE) || object.kind.is(CLUSTER_ROLE) {
            permissions.on_named(object, &["escalate"]);
        } else if object.kind.is(ROLE_BINDING) || object.kind.is(CLUSTER_ROLE_BINDING) {
            let role = if body.text("/roleRef/kind") == ROLE.kind {
                ROLE
            } else {
                CLUSTER_ROLE
            };
            let namespace = if object.kind.is(ROLE_BINDING) {
                object.namespace.as_str()
            } else {
                ""
            };
            permissions.allow(
                namespace,
                role.group,
                role.plural,
                Some(body.text("/roleRef/name")),
                &["bind"],
            );
        }
    }
}
