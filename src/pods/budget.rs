//! Disruption budgets that would never let a pod go.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};

use crate::cluster::{Cluster, Filter};
use crate::objects::kind::BUDGET;
use crate::objects::{Address, Workload, typed};

/// One that allows no eviction even with all its pods healthy. It only adds detail, so a failure finds none.
pub(crate) async fn closed(
    cluster: &Cluster,
    address: &Address,
    workload: &Workload,
) -> Option<Address> {
    let labels = workload.template().metadata.as_ref()?.labels.as_ref()?;
    let budgets = cluster
        .briefly()
        .list(BUDGET, &address.namespace, &Filter::Labels(String::new()))
        .await
        .ok()?;
    let name_if_closed = |budget: PodDisruptionBudget| {
        let status = budget.status?;
        let selector = Selector::try_from(budget.spec?.selector?).ok()?;
        let expected = status.expected_pods;
        let is_closed =
            selector.matches(labels) && expected > 0 && status.desired_healthy >= expected;
        budget.metadata.name.filter(|_| is_closed)
    };
    let name = budgets
        .iter()
        .find_map(|budget| name_if_closed(typed(budget).ok()?))?;
    Some(Address::new(BUDGET, &address.namespace, &name))
}
