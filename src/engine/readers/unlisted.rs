//! Running pods that read the material, and that keystrap doesn't restart.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::consumer::Consumer;
use super::layout::FixedRead;
use crate::clock::Time;
use crate::engine::error::OutdatedContainer;
use crate::engine::input::Input;
use crate::engine::stored::restarts::Piece;
use crate::objects::{Address, Pod};

/// A warning for each workload or lone pod that reads one of the objects that are meant, and that no consumer covers.
pub(crate) fn warnings(input: Input<'_>, is_meant: impl Fn(&Address) -> bool) -> Vec<String> {
    let mut groups: BTreeMap<Address, (&Address, Vec<&Pod>)> = BTreeMap::new();
    for pod in input
        .workloads()
        .running
        .iter()
        .filter(|pod| consumer_of(input, pod).is_none())
    {
        if let Some(read) = input
            .component
            .layout
            .among(&pod.reads)
            .into_iter()
            .find(|object| is_meant(object))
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
        warnings.push(match line(input, pods[0]) {
            Some(line) => format!("{start} (pods: {}). Add `{line}` under `consumers`, with `restartOn: never` if keystrap must leave it alone", Pod::names(pods)),
            None => format!("{start}. Restart it yourself after each renewal, and in each phase of a CA rotation"),
        });
    }
    warnings
}

/// The containers that read `piece` once and for all, and `started` in this time.
pub(crate) fn outdated_containers(
    input: Input<'_>,
    piece: Piece,
    started: &RangeInclusive<Time>,
) -> Vec<OutdatedContainer> {
    let mut containers = Vec::new();
    for pod in &input.workloads().running {
        let consumer = consumer_of(input, pod);
        if consumer.is_some_and(|consumer| !consumer.is_left_alone()) {
            continue;
        }
        let is_outdated = |read: &FixedRead<'_>| {
            read.entry.pieces.contains(&piece)
                && pod
                    .running_since(read.container)
                    .is_some_and(|start| started.contains(&start))
        };
        if let Some(read) = input
            .component
            .layout
            .fixed_in(pod)
            .into_iter()
            .find(is_outdated)
        {
            containers.push(OutdatedContainer {
                pod: pod.address(),
                name: read.container.to_owned(),
                reads: read.object.clone(),
                line: line(input, pod).filter(|_| consumer.is_none()),
            });
        }
    }
    containers
}

fn consumer_of<'a>(input: Input<'a>, pod: &Pod) -> Option<&'a Consumer> {
    input
        .consumers()
        .iter()
        .find(|consumer| pod.belongs_to(consumer.object()))
}

fn line(input: Input<'_>, pod: &Pod) -> Option<String> {
    let workload = pod.owner.as_ref()?;
    if workload.namespace == input.component.spec.namespace() {
        return Some(format!("- {{object: {workload}}}"));
    }
    Some(format!(
        "- {{object: {workload}, namespace: {}}}",
        workload.namespace
    ))
}
