//! Finding the owner behind a ReplicaSet whose pods' labels don't tell it.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::objects::kind::REPLICA_SET;
use crate::objects::{Address, Pod, controller, typed};

/// A ReplicaSet that has no owner, or that RBAC hides, stays its pods' owner.
pub(super) async fn resolve(pods: &mut [Pod], cluster: &Cluster) -> Result<()> {
    let owners = pods.iter().filter_map(|pod| pod.owner.clone());
    let sets: BTreeSet<Address> = owners.filter(|owner| owner.kind.is(REPLICA_SET)).collect();
    for set in sets {
        let object = match cluster.optional().get(&set).await {
            Ok(object) => object.unwrap_or_default(),
            Err(failure) if failure.is_forbidden() => continue,
            Err(failure) => return Err(failure.into()),
        };
        let metadata: ObjectMeta = typed(&object["metadata"])?;
        let Some(owner) = controller(
            &set.namespace,
            &metadata.owner_references.unwrap_or_default(),
        ) else {
            continue;
        };
        for pod in pods.iter_mut().filter(|pod| pod.belongs_to(&set)) {
            pod.owner = Some(owner.clone());
        }
    }
    Ok(())
}
