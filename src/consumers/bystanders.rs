//! Running pods that read the material, and that keystrap doesn't restart. Pure.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::Pod;

use super::consumer::Consumer;
use super::fleet::Fleet;
use super::layout::{Layout, Piece};
use super::pods;
use crate::clock::Time;
use crate::objects::kind::POD;
use crate::objects::{Address, PodFacts};

/// A container that provably holds old material.
#[derive(Debug)]
pub(crate) struct Holder {
    pod: Address,
    container: String,
    reads: Address,
    /// The `consumers` line that would cover it, if one can.
    line: Option<String>,
}

/// A warning for each workload or lone pod that no consumer covers. `home` is the component's namespace.
pub(crate) fn warnings(
    consumers: &[Consumer],
    layout: &Layout,
    fleet: &Fleet,
    home: &str,
) -> Vec<String> {
    let mut groups: BTreeMap<Address, Vec<&Pod>> = BTreeMap::new();
    for pod in fleet
        .running
        .iter()
        .filter(|pod| consumer_of(pod, consumers).is_none())
    {
        let group =
            pods::owner(pod).unwrap_or_else(|| Address::new(POD, pod.namespace(), pod.name()));
        groups.entry(group).or_default().push(pod);
    }
    let warning = |(group, pods): (Address, Vec<&Pod>)| {
        let read = pods
            .iter()
            .flat_map(|pod| layout.read_by(pod.namespace(), pod.spec.as_ref()))
            .next()?;
        let start = format!(
            "{} reads {read} and belongs to no consumer, so nothing restarts it for new material",
            group.located()
        );
        Some(match line(pods[0], home) {
            Some(line) => format!(
                "{start} (pods: {}). Add `{line}` under `consumers`, with `restartOn: never` if keystrap must leave it alone",
                pods::names(pods)
            ),
            None => format!(
                "{start}. Restart it yourself after each renewal, and in each phase of a CA rotation"
            ),
        })
    };
    groups.into_iter().filter_map(warning).collect()
}

/// The containers that read `piece` once and for all, and `started` in this time.
pub(crate) fn holders(
    piece: Piece,
    started: RangeInclusive<Time>,
    consumers: &[Consumer],
    layout: &Layout,
    fleet: &Fleet,
    home: &str,
) -> Vec<Holder> {
    let mut holders = Vec::new();
    for pod in &fleet.running {
        let consumer = consumer_of(pod, consumers);
        if consumer.is_some_and(|consumer| !consumer.is_left_alone()) {
            continue;
        }
        let holds_old = |container: &str| {
            pod.running_since(container)
                .is_some_and(|start| started.contains(&start))
        };
        if let Some(fixed) = layout
            .fixed_in(pod)
            .into_iter()
            .find(|fixed| fixed.piece == piece && holds_old(fixed.container))
        {
            holders.push(Holder {
                pod: Address::new(POD, pod.namespace(), pod.name()),
                container: fixed.container.to_owned(),
                reads: fixed.object.clone(),
                line: if consumer.is_none() {
                    line(pod, home)
                } else {
                    None
                },
            });
        }
    }
    holders
}

fn consumer_of<'a>(pod: &Pod, consumers: &'a [Consumer]) -> Option<&'a Consumer> {
    consumers
        .iter()
        .find(|consumer| pods::belongs_to(pod, consumer.object()))
}

fn line(pod: &Pod, home: &str) -> Option<String> {
    let workload = pods::owner(pod)?;
    if workload.namespace == home {
        return Some(format!("- {{object: {workload}}}"));
    }
    Some(format!(
        "- {{object: {workload}, namespace: {}}}",
        workload.namespace
    ))
}

impl fmt::Display for Holder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}, whose container {} read {} by subPath or a variable before it changed",
            self.pod.located(),
            self.container,
            self.reads
        )?;
        match &self.line {
            Some(line) => write!(out, " (its `consumers` line is `{line}`)"),
            None => Ok(()),
        }
    }
}
