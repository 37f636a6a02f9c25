//! The actions of a version hook. A killed run repeats them, so what is gone already is no error.

use serde_json::{Value, json};

use crate::cluster::Filter;
use crate::deploy::bundle::{self, apply};
use crate::deploy::rollout::{self, waiting};
use crate::digest::fingerprint;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::{Attempt, Context, Permissions};
use crate::objects::PatchType;
use crate::objects::{Address, ObjectRef};
use crate::plan::{Action, Selection, VersionHook};

const REASON: &str = "VersionHook";

/// `revision` tells one occasion from another: it is the same for every try at it.
pub(super) async fn run(actions: &[Action], revision: u64, context: &Context) -> Result<()> {
    let cluster = context.cluster()?;
    let is_dry = context.options.dry_run;
    for action in actions {
        match action {
            Action::Delete { what, orphan } => {
                let mut leaving = Vec::new();
                for (address, object) in select(what, context).await? {
                    if is_dry
                        || cluster
                            .delete_exactly(&address, object.uid(), *orphan)
                            .await?
                    {
                        context.changed(
                            "deleted",
                            &address,
                            REASON,
                            if *orphan {
                                "its dependents stay"
                            } else {
                                "with its dependents"
                            },
                        );
                    }
                    leaving.push((ObjectRef::from(address), Some(object.uid().to_owned())));
                }
                // The upgrade may be about to create an object of the same name.
                if !is_dry {
                    waiting::until_gone(leaving, context).await?;
                }
            }
            Action::Patch { what, kind, patch } => {
                let found = select(what, context).await?;
                if let (Selection::Named(object), []) = (what, found.as_slice()) {
                    context.warn(format!(
                        "a version hook would patch {object}, which does not exist"
                    ));
                }
                for (address, object) in found {
                    let has_changed = match kind {
                        _ if is_dry => true,
                        PatchType::Json => patch_once(&address, patch, revision, context).await?,
                        _ => {
                            cluster
                                .patch(&address, *kind, patch)
                                .await?
                                .resource_version()
                                != object.resource_version()
                        }
                    };
                    if has_changed {
                        context.changed("updated", &address, REASON, "patched");
                    }
                }
            }
            Action::Apply(manifests) => {
                let mut orders = Vec::new();
                for manifest in manifests {
                    let live = cluster
                        .find(&manifest.object)
                        .await?
                        .map(|(_, object)| object);
                    orders.push(apply::Order {
                        manifest: apply::prepared(manifest),
                        live,
                        reason: REASON,
                        message: "applied",
                        terms: apply::Terms::default(),
                    });
                }
                apply::in_stages(orders, context).await?;
            }
            Action::Wait(_) if is_dry => {}
            Action::Wait(spec) => {
                waiting::until_ready(&waiting::Target::all(spec), &context.aside()).await?;
            }
        }
    }
    Ok(())
}

/// A JSON patch can't be repeated: a second `remove` fails, and a second `add` to a list adds again.
/// So it leaves a mark on the object, which holds for this `revision`.
async fn patch_once(
    address: &Address,
    patch: &Value,
    revision: u64,
    context: &Context,
) -> Result<bool> {
    let cluster = context.cluster()?;
    let mark = fingerprint([patch.to_string()]);
    let revision = revision.to_string();
    let attempt = async || {
        let Some(object) = cluster
            .get(address)
            .await?
            .filter(|object| object.annotation(&format!("keystrap/patch-{mark}")) != revision)
        else {
            return Ok(Attempt::Done(false));
        };
        let mut operations = vec![
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version()}),
        ];
        if !object.at("/metadata/annotations").is_object() {
            operations.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
        }
        operations.extend_from_slice(patch.items(""));
        operations.push(
            json!({"op": "add", "path": format!("/metadata/annotations/keystrap~1patch-{mark}"), "value": revision}),
        );
        let Err(failure) = cluster
            .patch(address, PatchType::Json, &operations.into())
            .await
        else {
            return Ok(Attempt::Done(true));
        };
        // The change may be this very patch, whose answer was lost.
        let has_changed = cluster
            .get(address)
            .await?
            .is_none_or(|now| now.resource_version() != object.resource_version());
        if has_changed {
            Ok(Attempt::NotYet("it has changed meanwhile".to_owned()))
        } else {
            Err(failure.into())
        }
    };
    context.poll(&address.to_string(), attempt).await
}

async fn select(what: &Selection, context: &Context) -> Result<Vec<(Address, Value)>> {
    let cluster = context.cluster()?;
    match what {
        Selection::Named(object) => Ok(Vec::from_iter(cluster.find(object).await?)),
        Selection::Labelled {
            kind,
            namespace,
            selector,
        } => {
            let Some(kind) = cluster.resolve(kind).await? else {
                return Ok(Vec::new());
            };
            let found = cluster
                .list(kind, namespace, &Filter::Labels(selector.clone()))
                .await?;
            Ok(found
                .into_iter()
                .map(|object| (Address::new(kind, namespace, object.name()), object))
                .collect())
        }
    }
}

pub(super) fn permissions(hooks: &[VersionHook], permissions: &mut Permissions) {
    for action in hooks
        .iter()
        .flat_map(|hook| hook.before.iter().chain(&hook.after))
    {
        let (what, verb) = match action {
            Action::Delete { what, .. } => (what, "delete"),
            Action::Patch { what, .. } => (what, "patch"),
            Action::Apply(manifests) => {
                bundle::permissions_to_apply(manifests, &[], permissions);
                continue;
            }
            Action::Wait(spec) => {
                rollout::permissions_for(spec, permissions);
                continue;
            }
        };
        match what {
            Selection::Named(object) => {
                permissions.on_named(object, &["get", "list", "watch", verb])
            }
            Selection::Labelled {
                kind, namespace, ..
            } => permissions.allow_named(kind, namespace, None, &["get", "list", "watch", verb]),
        }
    }
}
