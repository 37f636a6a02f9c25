//! What one pod must do about material that changed while it ran.

use std::collections::BTreeSet;

use super::consumer::Consumer;
use super::layout::{Entry, Layout};
use super::pod_list::PodList;
use super::proof::{CaList, LeafShown, ProbeResult};
use crate::engine::stored::restarts::Piece;
use crate::objects::Pod;
use crate::plan::RestartOn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// It may yet show that it has reloaded. If it doesn't in time, it restarts.
    Reload,
    Restart,
}

/// `changed` names the pieces that the pod may lack.
pub(crate) fn of(
    pod: &Pod,
    consumer: &Consumer,
    changed: &BTreeSet<Piece>,
    layout: &Layout,
    list: &PodList,
) -> Need {
    let has_changed = |piece: Piece| changed.contains(&piece);
    match consumer.spec.restart_on {
        RestartOn::Any => return Need::Restart,
        RestartOn::Never => return Need::Nothing,
        RestartOn::Trust | RestartOn::Stale => {}
    }
    // Only `stale` follows the names, and no handshake shows a CA that was renewed under its name.
    if has_changed(Piece::Trust) && !has_changed(Piece::TrustedNames) {
        return Need::Restart;
    }
    let is_outdated = |entry: &Entry| {
        !entry.pieces.is_disjoint(changed) || entry.is_value && has_changed(Piece::Leaves)
    };
    if layout.fixed_in(pod).any(is_outdated) {
        return Need::Restart;
    }
    if consumer.has_probes() && list.results.is_none() {
        return Need::Reload;
    }
    // From outside the cluster, a plan without `probes` of its own goes on as one without any.
    let is_blind = !consumer.states_probes() && list.unreachable(|_| true).is_some();
    let results: Vec<&ProbeResult> = if is_blind {
        Vec::new()
    } else {
        list.results_of(pod).collect()
    };
    let any = |holds: fn(&ProbeResult) -> bool| results.iter().any(|result| holds(result));

    if any(|result| result.failure().is_some()) {
        return Need::Reload;
    }
    if has_changed(Piece::Trust)
        && !any(|result| matches!(result.list, CaList::Ours { .. } | CaList::Unrelated))
    {
        return Need::Restart;
    }
    if any(ProbeResult::is_outdated)
        || has_changed(Piece::Trust)
            && !any(|result| result.list == CaList::Ours { is_telling: true })
    {
        return Need::Reload;
    }
    if !has_changed(Piece::Leaves) && !has_changed(Piece::Signer)
        || any(|result| result.leaf == LeafShown::Stored)
    {
        return Need::Nothing;
    }
    if any(|result| result.leaf == LeafShown::Related) {
        return Need::Reload;
    }
    // No port shows a leaf. `trust` is the user's word that the server rereads it, which is not enough to retire a CA on.
    if consumer.spec.restart_on == RestartOn::Trust && !has_changed(Piece::Signer) {
        Need::Nothing
    } else {
        Need::Restart
    }
}
