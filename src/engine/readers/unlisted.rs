//! The readers that keystrap doesn't restart: pods of no consumer, and those under `restartOn: never`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::consumer::Consumer;
use super::proof::{CaList, LeafShown, ProbeResult};
use super::stale::{self, Loading};
use crate::engine::input::Input;
use crate::engine::stored::restarts::Piece;
use crate::objects::kind::{DAEMON_SET, DEPLOYMENT, JOB, POD};
use crate::objects::{Address, Pod};
use crate::prose::first_few;

/// A workload or a lone pod that lacks some keys.
#[derive(Clone, Debug)]
pub(crate) struct StaleReader {
    pub(crate) object: Address,
    pub(crate) pods: Vec<String>,
    /// As in `ca.crt of secret/a`.
    pub(crate) lacks: BTreeSet<String>,
    pub(crate) cure: Cure,
}

/// What gets a reader the material.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cure {
    /// It is a Job's, and ends by itself.
    Ends,
    /// A selector covers it from the next run on.
    NextRun,
    /// This line under `consumers`.
    List(String),
    /// It is a consumer with `restartOn: never`.
    LeftAlone,
    /// Nothing owns it, so nothing would bring it back.
    ByHand,
}

/// Those that have loaded a key which `is_lacking`, and of which neither a probe nor `reloads` says otherwise.
pub(in crate::engine) fn lacking<'a>(
    input: Input<'a>,
    mut is_lacking: impl FnMut(&Loading<'a>) -> bool,
) -> Vec<StaleReader> {
    let mut readers: BTreeMap<Address, StaleReader> = BTreeMap::new();
    for pod in &input.workloads().running {
        let consumer = consumer_of(input, pod);
        let is_seen_to =
            consumer.is_some_and(|consumer| !consumer.is_left_alone() || consumer.spec.reloads);
        if is_seen_to
            || consumer.is_none() && is_said_to_reload(input, pod)
            || input.world.has_replaced(pod)
        {
            continue;
        }
        let mut lacks = stale::loadings(input, pod);
        lacks.retain(|loading| !is_shown(input, consumer, pod, loading) && is_lacking(loading));
        if lacks.is_empty() {
            continue;
        }
        let object = pod.owner.clone().unwrap_or_else(|| pod.address());
        let reader = readers
            .entry(object.clone())
            .or_insert_with(|| StaleReader {
                cure: if consumer.is_some() {
                    Cure::LeftAlone
                } else {
                    cure(input, pod)
                },
                object,
                pods: Vec::new(),
                lacks: BTreeSet::new(),
            });
        reader.pods.push(pod.name.clone());
        reader.lacks.extend(lacks.iter().map(Loading::name));
    }
    readers.into_values().collect()
}

/// A warning for each workload or lone pod that reads the material, and that no consumer covers.
pub(in crate::engine) fn warnings(input: Input<'_>) -> Vec<String> {
    let mut groups: BTreeMap<Address, (&Address, Vec<&Pod>)> = BTreeMap::new();
    for pod in &input.workloads().running {
        let is_covered = consumer_of(input, pod).is_some() || is_said_to_reload(input, pod);
        if let Some(read) = input
            .component
            .layout
            .among(&pod.reads)
            .first()
            .filter(|_| !is_covered)
        {
            let group = pod.owner.clone().unwrap_or_else(|| pod.address());
            let (_, pods) = groups.entry(group).or_insert((read, Vec::new()));
            pods.push(pod);
        }
    }
    let mut warnings = Vec::new();
    for (group, (read, pods)) in groups {
        let start = format!(
            "{} reads {read} and belongs to no consumer, so nothing restarts it for new material",
            group.located()
        );
        warnings.extend(match cure(input, pods[0]) {
            Cure::List(line) => Some(format!("{start} (pods: {}). Add `{line}` under `consumers`, with `reloads: true` if it needs no restart", Pod::names(pods))),
            Cure::ByHand => Some(format!("{start}. Restart it yourself after each renewal, and in each phase of a CA rotation")),
            Cure::Ends | Cure::NextRun | Cure::LeftAlone => None,
        });
    }
    warnings
}

fn consumer_of<'a>(input: Input<'a>, pod: &Pod) -> Option<&'a Consumer> {
    input
        .consumers()
        .iter()
        .find(|consumer| pod.belongs_to(consumer.object()))
}

/// A selector's word also holds for the pods that it can't restart.
fn is_said_to_reload(input: Input<'_>, pod: &Pod) -> bool {
    let selector = input.component.selector_of(pod, input.workloads());
    selector.is_some_and(|(_, selector)| selector.spec.rules.reloads)
}

/// Whether a probe shows that the pod has this key as it is stored.
pub(in crate::engine) fn is_shown(
    input: Input<'_>,
    consumer: Option<&Consumer>,
    pod: &Pod,
    loading: &Loading<'_>,
) -> bool {
    let Some(status) =
        consumer.and_then(|consumer| input.observed.consumers.get(consumer.object()))
    else {
        return false;
    };
    let results: Vec<&ProbeResult> = status.list.results_of(pod).collect();
    let shows = |piece: &Piece| match piece {
        Piece::Trust => {
            !loading.has_same_cas()
                && results
                    .iter()
                    .any(|result| matches!(result.list, CaList::Ours { .. }))
        }
        Piece::Leaves => results
            .iter()
            .any(|result| result.leaf == LeafShown::Stored),
        _ => false,
    };
    let pieces = &loading.entry.pieces;
    !pieces.is_empty()
        && pieces.iter().all(shows)
        && results.iter().all(|result| result.has_passed())
}

fn cure(input: Input<'_>, pod: &Pod) -> Cure {
    let is_selected = input
        .component
        .selector_of(pod, input.workloads())
        .is_some();
    match &pod.owner {
        None => Cure::ByHand,
        Some(owner) if owner.kind.is(JOB) => Cure::Ends,
        Some(_) if !pod.has_restartable_owner() => Cure::ByHand,
        Some(owner) if is_selected && (owner.kind.is(DEPLOYMENT) || owner.kind.is(DAEMON_SET)) => {
            Cure::NextRun
        }
        Some(owner) if owner.namespace == input.component.spec.namespace() => {
            Cure::List(format!("- {{object: {owner}}}"))
        }
        Some(owner) => Cure::List(format!(
            "- {{object: {owner}, namespace: {}}}",
            owner.namespace
        )),
    }
}

impl StaleReader {
    /// Whether it comes right with nobody's help.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.cure, Cure::Ends | Cure::NextRun)
    }

    /// What it lacks and what to do, without its name.
    pub(crate) fn detail(&self) -> String {
        let pods = first_few(self.pods.iter().map(|pod| format!("pod/{pod}")).collect());
        let pods = if self.object.kind.is(POD) {
            String::new()
        } else {
            format!(" ({pods})")
        };
        let lacks = first_few(Vec::from_iter(self.lacks.iter().cloned()));
        format!(
            "started before the last change of {lacks}{pods}. {}",
            self.cure
        )
    }
}

impl fmt::Display for StaleReader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.object.located(), self.detail())
    }
}

impl fmt::Display for Cure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ends => out.write_str("It is a Job, and is left to end"),
            Self::NextRun => out.write_str("The next run restarts it"),
            Self::List(line) => write!(out, "Restart it, or add `{line}` under `consumers`"),
            Self::LeftAlone => out.write_str("It has restartOn: never, so restart it yourself; or set `reloads: true` if it needs no restart"),
            Self::ByHand => out.write_str("Restart it; or if it needs no restart, cover it by a `selector` with `reloads: true`"),
        }
    }
}
