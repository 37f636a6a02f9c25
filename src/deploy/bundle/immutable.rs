//! Finding the changes that no apply can make, before anything is written: to replace the object, or to refuse.

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::apply::Order;
use super::error::{BundleError, Unchangeable};
use super::remove::is_kept;
use crate::cluster::CONCURRENCY;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::objects::kind::{CRD, JOB, POD};
use crate::objects::readiness::{self, State};

/// Any other failure is left to the real apply, since an earlier stage may cure it.
pub(super) async fn check(orders: &mut [Order], context: &Context) -> Result<()> {
    let cluster = context.cluster()?.briefly();
    // A new definition may lift the rule that a custom object breaks.
    let changes_definitions = orders
        .iter()
        .any(|order| order.manifest.object.kind.is(CRD));
    let check_one = async |order: &mut Order| -> Result<Option<Unchangeable>> {
        let Some(live) = order.live.as_ref().filter(|live| !live.is_terminating()) else {
            return Ok(None);
        };
        if changes_definitions && order.manifest.object.kind.may_be_custom() {
            return Ok(None);
        }
        let Some(object) = context.cluster()?.locate(&order.manifest.object).await? else {
            return Ok(None);
        };
        let fields = match cluster
            .rehearse_apply(&object, &order.body_over(live))
            .await
        {
            Err(failure) if !failure.immutable_fields.is_empty() => failure.immutable_fields,
            _ => return Ok(None),
        };
        if !holds_nothing(&object, live) || is_kept(live) {
            return Ok(Some(Unchangeable { object, fields }));
        }
        order.terms.replaces = true;
        order.message = "its manifest has changed where it can't be updated, so it is created anew";
        Ok(None)
    };
    let found: Vec<Option<Unchangeable>> = futures::stream::iter(orders)
        .map(check_one)
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;
    let refused: Vec<Unchangeable> = found.into_iter().flatten().collect();
    if refused.is_empty() {
        Ok(())
    } else {
        Err(BundleError::Unchangeable(refused).into())
    }
}

/// A binding or a class holds no data either, but the cluster would lack it if its successor were denied.
fn holds_nothing(object: &Address, live: &Value) -> bool {
    let kind = object.kind;
    if kind.is(JOB) {
        return matches!(
            readiness::judge(kind.group, kind.kind, Some(live)).state,
            State::Ready | State::Failed
        );
    }
    kind.is(POD) && ["Succeeded", "Failed"].contains(&live.text("/status/phase"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::kind::CLAIM;

    #[test]
    fn only_a_finished_job_or_pod_may_be_replaced() {
        let condition = |kind: &str| json!({"conditions": [{"type": kind, "status": "True"}]});
        for (kind, status, expected) in [
            (JOB, condition("Complete"), true),
            (JOB, condition("Failed"), true),
            (JOB, json!({"active": 1}), false),
            (POD, json!({"phase": "Succeeded"}), true),
            (POD, json!({"phase": "Failed"}), true),
            (POD, json!({"phase": "Running"}), false),
            (CLAIM, json!({"phase": "Failed"}), false),
        ] {
            let live = json!({"metadata": {"name": "a"}, "status": status});
            let object = Address::new(kind, "ns", "a");
            assert_eq!(
                holds_nothing(&object, &live),
                expected,
                "{object} with {status}"
            );
        }
    }
}
