//! Why a consumer doesn't have its material.

use crate::error::{Cause, Class, Error};
use crate::objects::Address;
use crate::prose::first_few;

#[derive(Debug, thiserror::Error)]
pub(super) enum ConsumerError {
    #[error("{} was deleted", .0.located())]
    Deleted(Address),
    #[error("{workload}: {verdict}")]
    RolloutFailed { workload: Address, verdict: String },
    #[error("{workload}: {}. {}", first_few(results.clone()), if *is_ours_to_restart {
        "None of its other pods is restarted. Mend the plan or what the pod reads, restart that pod, and run again"
    } else {
        "It has restartOn: never, so restart or reload those pods yourself, and run again"
    })]
    ProofFailed {
        workload: Address,
        results: Vec<String>,
        is_ours_to_restart: bool,
    },
    #[error(
        "no pod of {workload} can be reached from here ({example}), so nothing about it can be proven. Run keystrap in the cluster, as with `kubectl create job NAME --from=cronjob/RENEWAL`; if this is the cluster, check the probes' ports and any NetworkPolicy"
    )]
    Unreachable { workload: Address, example: String },
    #[error(
        "a probe of {workload} can show nothing, so no pod is restarted: {example}. Mend the probe or remove it"
    )]
    UselessProbe { workload: Address, example: String },
    #[error(
        "something that owns {0}, such as an operator or Argo CD's self-heal, takes the annotation keystrap/restarted-for off its template again. With several replicas, `evict: true` on the consumer restarts it without that; otherwise restart it through its owner"
    )]
    MarkRemoved(Address),
    #[error("{cause}. The next run carries on{}", if *has_certificates { ". If it is down for good because of its certificates, `keystrap rotate --force` restarts all its pods at once" } else { "" })]
    Unfinished {
        cause: Error,
        has_certificates: bool,
    },
}

impl Cause for ConsumerError {
    fn class(&self) -> Class {
        match self {
            Self::Unfinished { cause, .. } => cause.class,
            _ => Class::Failed,
        }
    }
}
