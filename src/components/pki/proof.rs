//! Proof by real handshakes that a phase of a rotation has reached every member.

use std::time::Duration;

use tokio::time::Instant;

use super::Pki;
use super::authority::Authority;
use super::state::Rotation;
use crate::digest::fingerprint;
use crate::error::{Error, Result};
use crate::lifecycle::{Context, Greeting, Handshake, Phase};
use crate::prose::first_few;

/// The members are healthy by now, so a proof that fails for longer than this is not going to pass.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn demand(pki: &Pki, authority: &Authority, rotation: &Rotation, context: &Context) -> Result<()> {
    for consumer in pki.consumers.iter().filter(|_| context.cluster().is_ok()) {
        let Some(gate) = &consumer.gate else {
            continue;
        };
        let end = Instant::now() + PATIENCE;
        let look = async || {
            let objections: Vec<String> = gate
                .handshakes(context)
                .await?
                .iter()
                .filter_map(|handshake| objection(handshake, authority, rotation))
                .collect();
            match (objections.is_empty(), Instant::now() < end) {
                (true, _) => Ok(Ok(())),
                (false, true) => Ok(Err(first_few(objections))),
                (false, false) => Err(Error::Failed(format!(
                    "the CA rotation stops in its {} phase, in which everything still works: {}. See that the pod mounts the Secret without subPath, restart it, and run again",
                    rotation.phase.name(),
                    first_few(objections)
                ))),
            }
        };
        context.poll(&consumer.spec.object.to_string(), look).await?;
    }
    Ok(())
}

/// The members that serve a leaf of the old CA, or can't be asked.
pub(super) fn not_serving(handshakes: &[Handshake], authority: &Authority) -> Vec<String> {
    let is_behind = |handshake: &&Handshake| {
        handshake.outcome.as_ref().map_or(!handshake.is_peer_port, |greeting| serves_old_leaf(greeting, authority))
    };
    handshakes.iter().filter(is_behind).map(|handshake| handshake.member.clone()).collect()
}

fn objection(handshake: &Handshake, authority: &Authority, rotation: &Rotation) -> Option<String> {
    let fault = match &handshake.outcome {
        Err(why) if handshake.is_peer_port => {
            tracing::warn!(
                "no proof from the peer port of {}, so its client port speaks for it: {why}",
                handshake.member
            );
            return None;
        }
        Err(why) => why.as_str(),
        Ok(greeting) => {
            let accepts_old = greeting
                .accepts
                .iter()
                .any(|subject| rotation.retiring.values().any(|old| *old == fingerprint([subject])));
            let accepts_new = authority
                .bundle
                .iter()
                .any(|new| new.key_id == rotation.next && greeting.accepts.contains(&new.raw_subject));
            match rotation.phase {
                Phase::Trust | Phase::Switch if accepts_old && !accepts_new => "it does not accept the new CA",
                Phase::Switch if serves_old_leaf(greeting, authority) => "it still serves a leaf of the old CA",
                Phase::Retire if accepts_old => "it still accepts the old CA",
                _ => return None,
            }
        }
    };
    Some(format!("{} failed the proof at {}: {fault}", handshake.member, handshake.endpoint))
}

fn serves_old_leaf(greeting: &Greeting, authority: &Authority) -> bool {
    !greeting.served.is_issued_by(&authority.certificate)
        && authority.bundle.iter().any(|other| greeting.served.is_issued_by(other))
}
