//! One look at a workload that may be about to lose a pod: its gate, its pods and their ports.

use tokio::time::Instant;

use super::consumer::Consumer;
use super::error::ConsumerError;
use super::pods;
use super::survey::{Probing, Survey};
use crate::error::Result;
use crate::lifecycle::{Context, GateStatus};
use crate::objects::Workload;

pub(super) struct Scene {
    pub(super) workload: Workload,
    pub(super) survey: Survey,
    pub(super) gate: GateStatus,
    /// Since when the gate has given that answer.
    pub(super) steady_since: Instant,
    pub(super) replaces_outdated: bool,
    /// The workload and its pods were read after this.
    pub(super) read_at: Instant,
}

impl Scene {
    /// Whether a pod may come back with a staged template.
    pub(super) fn may_take_template(&self) -> bool {
        self.replaces_outdated && self.workload.is_on_delete()
    }

    /// The gate is asked first, since it can be slow, and the pods must be as fresh as can be.
    pub(super) async fn observe(
        consumer: &Consumer,
        probing: Probing<'_>,
        context: &Context,
    ) -> Result<Self> {
        let object = consumer.object();
        let mut gate = match &consumer.gate {
            Some(gate) => gate.check(context).await?,
            None => GateStatus::default(),
        };
        // The workload's own pods are judged one by one.
        gate.faults
            .retain(|fault| fault.of.as_ref() != Some(&object.id()));
        let read_at = Instant::now();
        let steady_since = consumer.steadiness.note(&gate, read_at);
        let workload = pods::workload(context.cluster()?, object).await?;
        let workload = workload.ok_or_else(|| ConsumerError::Deleted(object.clone()))?;
        let survey = Survey::take(consumer, Some(&workload), probing, context).await?;
        Ok(Self {
            workload,
            survey,
            gate,
            steady_since,
            replaces_outdated: consumer.spec.replace_outdated,
            read_at,
        })
    }
}
