//! The readers that still need a password's old value.

use super::problem::Problem;
use crate::engine::input::Input;
use crate::engine::readers::stale::{self, Loading};
use crate::engine::readers::unlisted;
use crate::objects::Pod;
use crate::plan::KeyAddress;
use crate::prose::first_few;

/// What to wait for. An error if somebody must act, but not in a post hook, so that upgrades still pass.
pub(super) fn hold(own: Input<'_>, place: &KeyAddress) -> Result<Option<String>, Problem> {
    let is_lacking = |loading: &Loading<'_>| loading.follows_from(place) && loading.is_stale();
    let mut readers = Vec::new();
    let mut waits = Vec::new();
    for input in (0..own.world.components.len())
        .flat_map(|place| Input::new(own.world, own.run, place, own.now))
    {
        readers.extend(unlisted::lacking(input, is_lacking));
        let is_restarting = |pod: &&Pod| {
            !input.world.has_replaced(pod)
                && input
                    .consumers()
                    .iter()
                    .any(|consumer| !consumer.is_left_alone() && pod.belongs_to(consumer.object()))
        };
        let listed = input
            .workloads()
            .running
            .iter()
            .filter(is_restarting)
            .filter(|pod| stale::loadings(input, pod).iter().any(is_lacking));
        waits.extend(listed.map(|pod| format!("pod/{} is yet to restart", pod.name)));
        let draining = input
            .workloads()
            .draining
            .iter()
            .filter(|pod| stale::loadings(input, pod).iter().any(is_lacking));
        waits.extend(draining.map(|pod| format!("pod/{} is yet to end", pod.name)));
    }
    let named = readers.iter().map(ToString::to_string);
    if !own.run.command.is_post_hook
        && !own.run.is_at_rest
        && readers.iter().any(|reader| !reader.is_passing())
    {
        return Err(Problem::WouldCutOff(first_few(named.collect())));
    }
    waits.extend(named);
    Ok((!waits.is_empty()).then(|| first_few(waits)))
}
