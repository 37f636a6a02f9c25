//! `deploy` and `rotate`: observe, decide and act, over and over, until nothing more can be done now.

use std::collections::BTreeSet;
use std::time::Duration;

use super::authority::{Authority, Stored, Survivors};
use super::keys::KeyPool;
use super::leaf::StoredLeaf;
use super::rotation::{self, Next, Request, Step};
use super::snapshot::Snapshot;
use super::state::State;
use super::{Pki, consumers, health, proof};
use crate::clock::Time;
use crate::cluster::Filter;
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::lifecycle::{Context, Deployed, Phase};
use crate::objects::kind::POD;
use crate::plan::Hook;
use crate::restart::workload::secrets_of;
use crate::store::Store;

/// Each lost race means that another run made progress, so this many means a writer that is no run of ours.
const MOST_LOST_RACES: u32 = 100;

pub(super) async fn deploy(pki: &Pki, context: &Context) -> Result<Deployed> {
    let mut run = Run::start(pki, context).await?;
    let outcome = run.finish().await;
    if context.options.dry_run {
        run.snapshot = Snapshot::observe(&pki.spec, context).await?;
    }
    // After a failure the snapshot may be behind, but it is still the best account of the certificates.
    let reported = health::report(&pki.spec, &run.snapshot, context);
    let end = outcome?;
    reported?;
    consumers::summarize(pki, &run.snapshot, context)?;
    if let End::Paused(why) | End::OutOfTime(why) = &end {
        context.report().progressing(true, "Waiting", why);
    }
    Ok(if matches!(end, End::OutOfTime(_)) { Deployed::Deferred } else { Deployed::Reported })
}

pub(super) struct Run<'a> {
    pub(super) pki: &'a Pki,
    pub(super) context: &'a Context,
    /// Follows our own writes, so that a dry run goes through the same steps as a real one.
    pub(super) snapshot: Snapshot,
    pub(super) keys: KeyPool,
    /// The serials that `rotate` found. Whoever replaces one has met the request.
    pub(super) requested: BTreeSet<String>,
    /// The key id of the CA that `rotate --authority` found and has yet to set a rotation going for.
    to_replace: Option<String>,
    /// Whether the stored `--until` has yet to be replaced by this run's.
    sets_hold: bool,
    /// Whether `--force` has done that already, before a lost race.
    pub(super) has_deleted_pods: bool,
}

pub(super) enum Stop {
    /// Someone else wrote in between, so the decision must be made again.
    Stale,
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) enum End {
    Done,
    Paused(String),
    OutOfTime(String),
}

impl<'a> Run<'a> {
    async fn start(pki: &'a Pki, context: &'a Context) -> Result<Self> {
        let (spec, rotate) = (&pki.spec, context.options.rotate);
        let snapshot = Snapshot::observe(spec, context).await?;
        let is_for_authority = rotate.is_some_and(|rotate| rotate.authority);
        let leaves = spec.leaves.iter().filter(|_| rotate.is_some() && !is_for_authority);
        let requested =
            leaves.filter_map(|leaf| Some(StoredLeaf::load(leaf, &snapshot).certificate()?.serial.clone())).collect();
        let to_replace =
            if is_for_authority { Some(signer_id(pki, &snapshot, &State::load(spec, &snapshot)?)) } else { None };
        Ok(Self {
            pki,
            context,
            snapshot,
            keys: KeyPool::default(),
            requested,
            to_replace,
            sets_hold: is_for_authority,
            has_deleted_pods: false,
        })
    }

    async fn finish(&mut self) -> Result<End> {
        let mut lost_races = 0;
        loop {
            let outcome = match self.turn().await {
                // A refusal may rest on reads that straddle another run's writes.
                Err(Stop::Error(refusal @ Error::Refused(_))) => {
                    self.confirm_authority().await.and(Err(refusal.into()))
                }
                other => other,
            };
            match outcome {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => {}
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::Stale) if lost_races == MOST_LOST_RACES => {
                    return Err(Error::Failed("something else keeps changing the Secrets".to_owned()));
                }
                Err(Stop::Stale) => {
                    tracing::debug!("another writer came first; starting over");
                    lost_races += 1;
                    tokio::time::sleep(Duration::from_millis(u64::from(lost_races) * 5)).await;
                    self.snapshot = Snapshot::observe(&self.pki.spec, self.context).await?;
                }
            }
        }
    }

    /// Brings everything into line with the current phase, and then takes the next step if it can.
    async fn turn(&mut self) -> Result<Option<End>, Stop> {
        let (spec, context) = (&self.pki.spec, self.context);
        let mut state = State::load(spec, &self.snapshot)?;
        let request = self.request(&state);
        let survivors = Survivors::find(spec, &context.plan, &self.snapshot);
        let (step, before) =
            rotation::first_step(&spec.authority, &self.snapshot, &state, &survivors, request, Time::now())?;
        if step == Step::Trust {
            return self.begin(before.as_ref(), &mut state).await;
        }
        if step == Step::Create && !request.force {
            self.refuse_if_pods_run().await?;
        }
        state.replacing |= matches!(step, Step::Create | Step::Replace) && !survivors.bundles.is_empty();
        if let Some(rotation) = state.rotation.as_mut().filter(|_| self.sets_hold) {
            rotation.until = context.options.rotate.and_then(|rotate| rotate.until);
        }
        let authority = self.take(step, before.as_ref(), &mut state).await?;
        self.sets_hold &= state.rotation.is_none();
        if step.needs_key() {
            self.to_replace = None;
        }
        if std::mem::take(&mut state.replacing) {
            self.remember(&authority, &state).await?;
        }
        if request.force {
            return self.restart_at_once(&authority, &mut state).await.map(Some);
        }
        let has_lost_next_key = state.phase() == Some(Phase::Trust) && authority.next_key.is_none();
        if self.request(&state).rotation || has_lost_next_key && context.options.hook != Some(Hook::Pre) {
            return self.begin(Some(&authority), &mut state).await;
        }
        if let Some(end) = self.settle_consumers(&authority, &mut state).await? {
            return Ok(Some(end));
        }
        self.advance(&authority, &mut state).await
    }

    /// A CA that has been replaced since we started meets the request. Unless forced, so does a rotation under way.
    fn request(&mut self, state: &State) -> Request {
        let force = self.context.options.rotate.is_some_and(|rotate| rotate.force);
        self.to_replace.take_if(|old| {
            if state.rotation.is_some() { !force } else { *old != signer_id(self.pki, &self.snapshot, state) }
        });
        let by_plan = self.pki.spec.authority.generation > state.generation && state.rotation.is_none();
        let is_deploy = self.context.options.rotate.is_none() && self.context.options.hook != Some(Hook::Pre);
        Request { rotation: self.to_replace.is_some() || by_plan && is_deploy, force }
    }

    async fn begin(&mut self, before: Option<&Authority>, state: &mut State) -> Result<Option<End>, Stop> {
        if let Some(why) = self.await_consumers().await.map_err(|error| {
            error.map(|why| format!("the CA rotation has not started, and nothing was restarted: {why}"))
        })? {
            return Ok(Some(End::Paused(format!("the CA rotation has not started: {why}"))));
        }
        self.confirm_snapshot().await?;
        self.take(Step::Trust, before, state).await?;
        Ok(None)
    }

    async fn advance(&mut self, authority: &Authority, state: &mut State) -> Result<Option<End>, Stop> {
        let (spec, options) = (&self.pki.spec, &self.context.options);
        let overlap = options.rotate.and_then(|rotate| rotate.overlap).unwrap_or(spec.authority.overlap);
        let only_leaves = options.rotate.is_some_and(|rotate| !rotate.authority);
        let Some(mut rotation) = state.rotation.clone().filter(|_| options.hook != Some(Hook::Pre) && !only_leaves)
        else {
            return Ok(Some(End::Done));
        };
        let paused = |why: &str| {
            Ok(Some(End::Paused(format!("the CA rotation stays in its {} phase: {why}", rotation.phase.name()))))
        };
        if let Some(pending) = self.snapshot.pending(spec).first() {
            return paused(&format!("{} does not exist yet", pending.located()));
        }
        let next = rotation::next_phase(&rotation, overlap, Time::now());
        if rotation.reached_at.is_none() || matches!(next, Next::Take(_)) {
            if let Some(why) = self.await_consumers().await? {
                return paused(&why);
            }
            if !options.dry_run {
                proof::demand(self.pki, authority, &rotation, self.context).await?;
            }
            self.confirm_snapshot().await?;
        }
        if let Next::Take(step) = next {
            self.take(step, Some(authority), state).await?;
            return Ok(None);
        }
        rotation.reached_at.get_or_insert_with(Time::now);
        let outlook = rotation::describe(&rotation, overlap, Time::now());
        state.rotation = Some(rotation);
        self.remember(authority, state).await?;
        Ok(Some(End::Paused(outlook)))
    }

    /// The authority is read again after the targets, so that a stale run never undoes a newer one.
    pub(super) async fn confirm_authority(&self) -> Result<(), Stop> {
        let secret = &self.pki.spec.authority.secret;
        let is_same = self.context.options.dry_run
            || self.context.store.read(secret).await?.map(|record| record.version).as_deref()
                == self.snapshot.version(secret);
        if is_same { Ok(()) } else { Err(Stop::Stale) }
    }

    /// After a wait, a phase may change only if all is still as it was found.
    async fn confirm_snapshot(&self) -> Result<(), Stop> {
        let is_same = self.context.options.dry_run
            || Snapshot::observe(&self.pki.spec, self.context).await?.has_same_records(&self.snapshot);
        if is_same { Ok(()) } else { Err(Stop::Stale) }
    }

    /// With every Secret lost, the pods that mounted them are the only sign that there was a CA.
    async fn refuse_if_pods_run(&self) -> Result<()> {
        let (Store::Cluster(cluster), leaves) = (&self.context.store, &self.pki.spec.leaves) else {
            return Ok(());
        };
        for namespace in leaves.iter().map(|leaf| leaf.secret.namespace.as_str()).collect::<BTreeSet<&str>>() {
            // A Secret that exists without a leaf in it is a chart's placeholder, and proves nothing.
            let lost: BTreeSet<&str> = leaves
                .iter()
                .map(|leaf| &leaf.secret)
                .filter(|secret| secret.namespace == namespace && self.snapshot.record(secret).is_none())
                .map(|secret| secret.name.as_str())
                .collect();
            let mut witness = None;
            let running = Filter::Fields("status.phase=Running".to_owned());
            let note = |pod: serde_json::Value| {
                if let Some(secret) =
                    secrets_of(&pod["spec"], false).intersection(&lost).next().filter(|_| !pod.is_terminating())
                {
                    witness =
                        Some(format!("pod/{} in namespace {namespace} is running with secret/{secret}", pod.name()));
                }
            };
            match cluster.optional().visit(POD, namespace, &running, note).await {
                Err(failure) if !failure.is_forbidden() => return Err(failure.into()),
                _ => {}
            }
            if let Some(witness) = witness {
                return Err(Error::Refused(format!(
                    "the CA is gone from {}, while {witness}. A new CA would split the pods as they restart. Restore the Secrets, or run `keystrap rotate --authority --force` to restart all consumers on a new CA",
                    self.pki.spec.authority.secret.located()
                )));
            }
        }
        Ok(())
    }
}

fn signer_id(pki: &Pki, snapshot: &Snapshot, state: &State) -> String {
    Stored::load(&pki.spec.authority, snapshot, state)
        .usable()
        .map(|authority| authority.certificate.key_id.clone())
        .unwrap_or_default()
}
