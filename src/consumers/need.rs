//! What one pod must do about material that changed while it ran. Pure.

use k8s_openapi::api::core::v1::Pod;

use super::consumer::Consumer;
use super::layout::{Layout, Piece};
use super::proof::{CaList, Finding, LeafShown};
use super::survey::Survey;
use crate::plan::RestartOn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    /// It may yet show that it has reloaded. If it doesn't in time, it restarts.
    Reload,
    Restart,
}

/// `changed` names the pieces that the pod may lack.
pub(super) fn of(
    pod: &Pod,
    consumer: &Consumer,
    changed: &[&str],
    layout: &Layout,
    survey: &Survey,
) -> Need {
    let has_changed = |piece: Piece| changed.contains(&piece.name());
    match consumer.spec.restart_on {
        RestartOn::Any => return Need::Restart,
        RestartOn::Never => return Need::Nothing,
        RestartOn::Trust | RestartOn::Stale => {}
    }
    // Only `stale` follows the names, and no handshake shows a CA that was renewed under its name.
    if has_changed(Piece::Trust) && !has_changed(Piece::TrustedNames) {
        return Need::Restart;
    }
    if layout
        .fixed_in(pod)
        .iter()
        .any(|fixed| has_changed(fixed.piece))
    {
        return Need::Restart;
    }
    if consumer.has_probes() && survey.findings.is_none() {
        return Need::Reload;
    }
    // From outside the cluster, a plan without `probes` of its own goes on as one without any.
    let is_blind = !consumer.states_probes() && survey.unreachable(|_| true).is_some();
    let findings: Vec<&Finding> = if is_blind {
        Vec::new()
    } else {
        survey.findings_of(pod).collect()
    };
    let any = |holds: fn(&Finding) -> bool| findings.iter().any(|finding| holds(finding));

    if any(|finding| finding.failure().is_some()) {
        return Need::Reload;
    }
    if has_changed(Piece::Trust)
        && !any(|finding| matches!(finding.list, CaList::Ours { .. } | CaList::Unrelated))
    {
        return Need::Restart;
    }
    if any(Finding::is_outdated)
        || has_changed(Piece::Trust)
            && !any(|finding| finding.list == CaList::Ours { is_telling: true })
    {
        return Need::Reload;
    }
    if !has_changed(Piece::Leaves) && !has_changed(Piece::Signer)
        || any(|finding| finding.leaf == LeafShown::Stored)
    {
        return Need::Nothing;
    }
    if any(|finding| finding.leaf == LeafShown::Related) {
        return Need::Reload;
    }
    // No port shows a leaf. `trust` is the user's word that the server rereads it, which is not enough to retire a CA on.
    if consumer.spec.restart_on == RestartOn::Trust && !has_changed(Piece::Signer) {
        Need::Nothing
    } else {
        Need::Restart
    }
}
