//! Getting new material to the consumers, and reporting who still lacks it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::authority::{Authority, Stored};
use super::leaf::StoredLeaf;
use super::run::{End, Run, Stop};
use super::snapshot::Snapshot;
use super::state::State;
use super::{Pki, material, proof};
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::lifecycle::{Context, ObjectRow};
use crate::objects::Address;
use crate::objects::kind::{POD, STATEFUL_SET};
use crate::objects::readiness::State as Health;
use crate::restart::ledger::{Account, Debt, Material, Standing};
use crate::restart::{Consumer, Restarted};

/// A kubelet refreshes a Secret volume within about 90 seconds.
const REFRESH_WAIT: Duration = Duration::from_secs(180);

const FORCE_HINT: &str =
    "If it is down for good because of its certificates, `keystrap rotate --force` restarts all its pods at once";

impl<'a> Run<'a> {
    fn consumers(&self) -> &'a [Consumer] {
        if self.snapshot.has_cluster { &self.pki.consumers } else { &[] }
    }

    /// Records all debts first and then pays them. Says why, if some are left to a later run.
    pub(super) async fn settle_consumers(
        &mut self,
        authority: &Authority,
        state: &mut State,
    ) -> Result<Option<End>, Stop> {
        let mut left = None;
        for consumer in self.consumers() {
            let material = material::of(&consumer.spec, &self.pki.spec, authority, &self.snapshot);
            let account = state.consumers.entry(consumer.spec.object.id()).or_default();
            account.open(&material);
            if let Standing::Behind(changed) = account.standing(&material) {
                match self.owed_pods(consumer, &changed, authority).await? {
                    Ok(pods) if pods.is_empty() => *account = Account::settled(material),
                    Ok(pods) => account.owed = Some(Debt { wants: material, pods }),
                    Err(end) => left = Some(end),
                }
                self.remember(authority, state).await?;
            }
        }
        self.remember(authority, state).await?;
        for consumer in self.consumers() {
            let id = consumer.spec.object.id();
            let Some(debt) = state.consumers.get(&id).and_then(|account| account.owed.clone()) else {
                continue;
            };
            match self.pay(consumer, &debt).await? {
                Some(end @ End::OutOfTime(_)) => return Ok(Some(end)),
                Some(end) => left = Some(end),
                None => {
                    state.consumers.insert(id, Account::settled(debt.wants));
                    self.remember(authority, state).await?;
                }
            }
        }
        Ok(left)
    }

    /// The UIDs of the pods that must restart, or why that can't be told yet.
    async fn owed_pods(
        &self,
        consumer: &Consumer,
        changed: &[&str],
        authority: &Authority,
    ) -> Result<Result<BTreeSet<String>, End>> {
        let (context, object) = (self.context, &consumer.spec.object);
        let mut pods = consumer.pods(context).await?;
        if let Some(gate) = consumer.gate.as_ref().filter(|_| changed == [material::SIGNER] && !pods.is_empty()) {
            let (end, waiting) =
                (Instant::now() + REFRESH_WAIT, format!("{object} has yet to show that it serves the new leaves"));
            let (mut shown, mut lagging) = (BTreeSet::new(), BTreeSet::new());
            let look = async || {
                let handshakes = gate.handshakes(context).await?;
                let behind =
                    proof::not_serving(&handshakes, authority).into_iter().filter(|_| !context.options.dry_run);
                lagging = behind.collect();
                shown = handshakes.into_iter().map(|handshake| handshake.member).collect();
                Ok(match !lagging.is_empty() && Instant::now() < end && context.may_restart() {
                    true => Err(format!(
                        "waiting for {} to serve the new leaf",
                        Vec::from_iter(lagging.iter().cloned()).join(", ")
                    )),
                    false => Ok(()),
                })
            };
            match context.poll(&object.to_string(), look).await {
                Err(Error::TimedOut(_)) if context.is_out_of_time() && context.options.hook.is_some() => {
                    return Ok(Err(End::OutOfTime(waiting)));
                }
                Err(Error::TimedOut(_)) if !context.is_out_of_time() => {}
                outcome => outcome?,
            }
            if !lagging.is_empty() && !context.may_restart() {
                return Ok(Err(End::Paused(waiting)));
            }
            // Only a handshake of its own excuses a pod.
            pods.retain(|pod| !shown.contains(pod.name()) || lagging.contains(pod.name()));
        }
        Ok(Ok(pods.iter().map(|pod| pod.uid().to_owned()).collect()))
    }

    async fn pay(&self, consumer: &Consumer, debt: &Debt) -> Result<Option<End>> {
        let (context, object) = (self.context, &consumer.spec.object);
        // Pods outlive a workload that was deleted with `--cascade=orphan`, and restart once it is back.
        let may_restart = context.may_restart() && self.snapshot.workloads.contains_key(object);
        if may_restart && !context.options.dry_run {
            let digest = fingerprint(debt.wants.values());
            return match consumer.restart(context, &debt.pods, &digest).await {
                Ok(Restarted::All) => Ok(None),
                Ok(Restarted::Partly) => Ok(Some(End::OutOfTime(format!(
                    "time ran out while {object} was restarting; the next run carries on"
                )))),
                Err(Error::TimedOut(why)) => {
                    Err(Error::TimedOut(format!("{why}. The next run carries on. {FORCE_HINT}")))
                }
                Err(error) => Err(error),
            };
        }
        let pods = consumer.pods(context).await?;
        let owing = names_among(&pods, &debt.pods);
        if !may_restart {
            return Ok((!owing.is_empty())
                .then(|| End::Paused(format!("{object} still has to restart: {}", owing.join(", ")))));
        }
        match object.kind.is(STATEFUL_SET) {
            true => owing.iter().rev().for_each(|pod| {
                context.changed(
                    "restarted",
                    &Address::new(POD, &object.namespace, pod),
                    "NewMaterial",
                    format!("evicted, for {object}"),
                )
            }),
            false => context.changed("restarted", object, "NewMaterial", "its pod template names the new material"),
        }
        Ok(None)
    }

    /// `rotate --force`.
    pub(super) async fn restart_at_once(&mut self, authority: &Authority, state: &mut State) -> Result<End, Stop> {
        for consumer in self.consumers() {
            if !self.has_deleted_pods {
                consumer.delete_pods(self.context).await?;
            }
            let material = material::of(&consumer.spec, &self.pki.spec, authority, &self.snapshot);
            state.consumers.insert(consumer.spec.object.id(), Account::settled(material));
        }
        self.has_deleted_pods = true;
        self.remember(authority, state).await?;
        if !self.context.options.dry_run {
            self.await_consumers().await?;
        }
        Ok(End::Done)
    }

    /// Waits until every consumer that exists is healthy. A run that may not wait says what is wrong instead.
    pub(super) async fn await_consumers(&self) -> Result<Option<String>> {
        for consumer in
            self.consumers().iter().filter(|consumer| self.snapshot.workloads.contains_key(&consumer.spec.object))
        {
            if self.context.may_restart() && !self.context.options.dry_run {
                consumer.await_health(self.context).await?;
            } else if let Some(trouble) = consumer.trouble(self.context).await? {
                return Ok(Some(format!("{}: {trouble}", consumer.spec.object)));
            }
        }
        Ok(None)
    }
}

/// A row for each consumer, from the snapshot alone.
pub(super) fn summarize(pki: &Pki, snapshot: &Snapshot, context: &Context) -> Result<()> {
    for (consumer, account, material) in accounts(pki, snapshot)? {
        let verdict = match account.standing(&material) {
            Standing::Current => Health::Ready.because("has the current material"),
            _ => Health::Progressing.because("has yet to load the new material"),
        };
        context.report().objects.push(ObjectRow::new(&consumer.spec.object, &consumer.spec.object.namespace, verdict));
    }
    Ok(())
}

/// For `status`: who still has to restart, and who serves another certificate than the stored one.
pub(super) async fn report(pki: &Pki, snapshot: &Snapshot, context: &Context) -> Result<()> {
    for (consumer, account, material) in accounts(pki, snapshot)? {
        let object = &consumer.spec.object;
        let verdict = match account.standing(&material) {
            Standing::Current => Health::Ready.because("has the current material"),
            Standing::Behind(_) => Health::Progressing.because("has yet to load the new material"),
            Standing::Owing(uids) => match names_among(&consumer.pods(context).await?, uids).join(", ") {
                names if names.is_empty() => Health::Ready.because("has the current material"),
                names => Health::Progressing.because(format!("still to restart: {names}")),
            },
        };
        let mut rows = vec![ObjectRow::new(object, &object.namespace, verdict)];
        if let Some(gate) = &consumer.gate {
            // An etcd component reports for itself if its members can't be reached.
            let handshakes = gate.handshakes(context).await.unwrap_or_default();
            rows.extend(
                other_certificates(pki, snapshot, &handshakes)
                    .into_iter()
                    .map(|(member, verdict)| ObjectRow::new(format!("pod/{member}"), &object.namespace, verdict)),
            );
        }
        let mut report = context.report();
        for row in rows {
            match row.health {
                Health::Progressing if report.progress().is_none() => {
                    report.progressing(true, "RestartOwed", row.to_string())
                }
                Health::Unready if report.is_healthy() => report.healthy(false, "Expired", row.to_string()),
                _ => {}
            }
            report.objects.push(row);
        }
    }
    Ok(())
}

fn other_certificates(
    pki: &Pki,
    snapshot: &Snapshot,
    handshakes: &[crate::lifecycle::Handshake],
) -> Vec<(String, crate::objects::readiness::Verdict)> {
    let stored: Vec<_> =
        pki.spec.leaves.iter().filter_map(|leaf| StoredLeaf::load(leaf, snapshot).certificate().cloned()).collect();
    let served = handshakes.iter().filter_map(|handshake| Some((handshake, &handshake.outcome.as_ref().ok()?.served)));
    // A port whose names no leaf of ours has is served from another component.
    let outdated = served.filter(|(_, served)| {
        !stored.contains(served)
            && stored.iter().any(|leaf| leaf.subject == served.subject && !leaf.names.is_disjoint(&served.names))
    });
    let verdict = |(handshake, served): (&crate::lifecycle::Handshake, &crate::x509::Certificate)| {
        let state = if Time::now() >= served.not_after { Health::Unready } else { Health::Progressing };
        (
            handshake.member.clone(),
            state.because(format!(
                "{} serves serial {} (until {}), not the stored certificate",
                handshake.endpoint, served.serial, served.not_after
            )),
        )
    };
    outdated.map(verdict).collect()
}

/// The consumers that exist, each with its account and the material that it should have.
fn accounts<'a>(pki: &'a Pki, snapshot: &Snapshot) -> Result<Vec<(&'a Consumer, Account, Material)>> {
    let mut state = State::load(&pki.spec, snapshot)?;
    let Stored::Usable(authority) = Stored::load(&pki.spec.authority, snapshot, &state) else {
        return Ok(Vec::new());
    };
    let existing = pki.consumers.iter().filter(|consumer| snapshot.workloads.contains_key(&consumer.spec.object));
    let entry = |consumer: &'a Consumer| {
        (
            consumer,
            state.consumers.remove(&consumer.spec.object.id()).unwrap_or_default(),
            material::of(&consumer.spec, &pki.spec, &authority, snapshot),
        )
    };
    Ok(existing.map(entry).collect())
}

fn names_among<'a>(pods: &'a [Value], uids: &BTreeSet<String>) -> Vec<&'a str> {
    pods.iter().filter(|pod| uids.contains(pod.uid())).map(Fields::name).collect()
}
