//! A PersistentVolumeClaim, as far as it tells of an earlier install.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::address::Address;
use super::kind::{CLAIM, STATEFUL_SET};
use crate::clock::Time;

#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) address: Address,
    pub(crate) created_at: Time,
}

impl Claim {
    /// None for one that is being deleted.
    pub(crate) fn of(metadata: ObjectMeta) -> Option<Self> {
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let address = Address::new(CLAIM, &metadata.namespace?, &metadata.name?);
        Some(Self {
            address,
            created_at: Time::from(&metadata.creation_timestamp?),
        })
    }

    /// A StatefulSet names its claims `TEMPLATE-NAME-ORDINAL`.
    pub(crate) fn is_named_after(&self, workload: &Address) -> bool {
        let Some((stem, ordinal)) = self.address.name.rsplit_once('-') else {
            return false;
        };
        let template = stem.strip_suffix(&workload.name);
        workload.kind.is(STATEFUL_SET)
            && workload.namespace == self.address.namespace
            && ordinal.parse::<u32>().is_ok()
            && template.is_some_and(|template| template.ends_with('-'))
    }
}
