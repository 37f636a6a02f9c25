//! Carrying out one step: the authority first, and then all that depends on it, side by side.

use std::rc::Rc;

use futures::StreamExt;

use super::authority::Authority;
use super::leaf::{Standard, StoredLeaf};
use super::rotation::Step;
use super::run::{Run, Stop};
use super::state::{self, State};
use super::work::{self, Work, Works};
use super::{material, snapshot};
use crate::clock::Time;
use crate::cluster::CONCURRENCY;
use crate::error::{Error, Result};
use crate::objects::Address;
use crate::plan::{DEFAULT_LEAF_LIFETIME, LeafSpec};
use crate::prose::first_few;
use crate::store::Record;
use crate::x509::{Certificate, Key};

impl<'a> Run<'a> {
    /// Moves the CA on from `before` by `step`, stores it with `state`, and brings the rest into line.
    pub(super) async fn take(
        &mut self,
        step: Step,
        before: Option<&Authority>,
        state: &mut State,
    ) -> Result<Authority, Stop> {
        let (spec, now) = (&self.pki.spec, Time::now());
        let key = if step.needs_key() { Some(self.authority_key(before).await?) } else { None };
        let pins_serial = |leaf: &LeafSpec| {
            StoredLeaf::load(leaf, &self.snapshot).certificate().is_some_and(|leaf| leaf.names_issuer_serial)
        };
        let step =
            if step == Step::Renew && spec.leaves.iter().any(pins_serial) { Step::RenewUnderSerial } else { step };
        let authority = step.apply(&spec.authority, before, key, state, now)?;

        if let (Step::Trust, Some(rotation), Some(rotate)) = (step, &mut state.rotation, self.context.options.rotate) {
            rotation.until = rotate.until;
        }
        let standard =
            Standard { authority: &authority, earlier_ends: &state.earlier_ends, requested: &self.requested, now };
        let mut works = work::gather(spec, &self.context.plan, &self.snapshot, &standard)?;

        let spreads_phase = |work: &Work<'_>| {
            work.reasons.iter().any(|(reason, _)| [work::BUNDLE_CHANGED, "OtherIssuer"].contains(reason))
        };
        if let Some(rotation) = state.rotation.as_mut().filter(|_| works.values().any(spreads_phase)) {
            rotation.reached_at = None;
        }
        for consumer in spec.consumers.iter().filter(|_| self.snapshot.has_cluster) {
            let material = material::of(consumer, spec, before.unwrap_or(&authority), &self.snapshot);
            let account = state.consumers.entry(consumer.object.id()).or_default();
            // Of a consumer that joins the plan during a rotation, nobody knows which bundle it has loaded.
            if let Some(rotation) = state.rotation.as_mut().filter(|_| account.has.is_empty() && step != Step::Trust) {
                account.has.insert(material::TRUST.to_owned(), "unknown".to_owned());
                rotation.reached_at = None;
            }
            account.open(&material);
        }
        self.add_anchor(step, &authority, state, &mut works)?;
        works.retain(|_, work| !work.is_empty());
        self.write_all(works, &authority).await?;
        Ok(authority)
    }

    /// Stores a change to the state alone.
    pub(super) async fn remember(&mut self, authority: &Authority, state: &State) -> Result<(), Stop> {
        let mut works = Works::new();
        self.add_anchor(Step::Keep, authority, state, &mut works)?;
        works.retain(|_, work| !work.is_empty());
        self.write_all(works, authority).await
    }

    /// The CA's key is generated alongside those of the leaves that it is about to sign.
    async fn authority_key(&self, before: Option<&Authority>) -> Result<Key> {
        let spec = &self.pki.spec;
        let shape = spec.authority.key.resolve(before.and_then(|before| before.key.as_deref()));
        let missing = spec
            .leaves
            .iter()
            .filter(|leaf| !self.context.options.dry_run && self.snapshot.record(&leaf.secret).is_none());
        self.keys.order(std::iter::once(shape).chain(missing.map(|leaf| leaf.key.resolve(None))));
        self.keys.take(shape).await
    }

    fn add_anchor(&self, step: Step, authority: &Authority, state: &State, works: &mut Works<'a>) -> Result<()> {
        let spec = &self.pki.spec;
        let Some(anchor) = snapshot::anchor(spec) else {
            return Ok(());
        };
        let work = works.entry(anchor).or_default();
        if let Some((reason, message)) = step.explain() {
            authority.store(&spec.authority, &self.snapshot, &mut work.edit);
            work.reasons.retain(|(reason, _)| *reason != "Adopted");
            work.reasons.insert(0, (reason, message.to_owned()));
        }
        work.edit
            .annotations
            .insert(state::ANNOTATION.to_owned(), State::annotation(Some(state), spec, &self.snapshot)?);
        work.edit.reduce(self.snapshot.record(anchor));
        Ok(())
    }

    async fn write_all(&mut self, mut works: Works<'a>, authority: &Authority) -> Result<(), Stop> {
        let spec = &self.pki.spec;
        if works.is_empty() {
            return Ok(());
        }
        if let Some((address, _)) = works.iter().find(|(address, work)| {
            work.changes_data() && self.snapshot.record(address).is_some_and(|record| record.immutable)
        }) {
            let located = address.located();
            return Err(Error::Refused(format!(
                "{located} must change, but is immutable. Create it again with the same data and without `immutable`"
            ))
            .into());
        }
        if !self.context.options.dry_run {
            self.keys.order(works.values().flat_map(|work| &work.issue).map(|(_, kind, encoding)| (*kind, *encoding)));
        }
        // Writing the authority by compare-and-swap proves as much as rereading it.
        if !works.contains_key(&spec.authority.secret) {
            self.confirm_authority().await?;
        }
        if let Some((anchor, work)) = snapshot::anchor(spec).and_then(|anchor| works.remove_entry(anchor)) {
            let written = self.write(anchor, work, authority).await?;
            self.snapshot.records.insert(anchor.clone(), written);
        }
        // Every write that has started is awaited, so that the report misses none.
        let failed = std::cell::Cell::new(false);
        let this = &*self;
        let writes = futures::stream::iter(works).take_while(|_| std::future::ready(!failed.get())).map(
            async |(address, work)| {
                let written = this.write(address, work, authority).await;
                failed.set(failed.get() || written.is_err());
                written.map(|record| (address.clone(), record))
            },
        );
        let outcomes: Vec<Result<(Address, Record), Stop>> = writes.buffer_unordered(CONCURRENCY).collect().await;
        self.snapshot.records.extend(outcomes.into_iter().collect::<Result<Vec<_>, Stop>>()?);
        Ok(())
    }

    async fn write(&self, address: &Address, mut work: Work<'_>, authority: &Authority) -> Result<Record, Stop> {
        let is_dry = self.context.options.dry_run;
        for (leaf, kind, encoding) in &work.issue {
            let shape = (*kind, *encoding);
            let key = if is_dry { self.keys.stand_in(shape)? } else { Rc::new(self.keys.take(shape).await?) };
            work.edit.put(&leaf.cert_key, issue(leaf, &key, authority)?);
            work.edit.put(&leaf.key_key, key.pem());
        }
        let current = self.snapshot.record(address);
        let written = match is_dry {
            true => work.edit.applied_to(current),
            false => self.context.store.write(address, current, &work.edit).await?.ok_or(Stop::Stale)?,
        };
        if let Some((reason, _)) = work.reasons.first() {
            let action = if current.is_none() { "created" } else { "updated" };
            self.context.changed(
                action,
                address,
                reason,
                first_few(work.reasons.iter().map(|(_, message)| message.clone()).collect()),
            );
        }
        Ok(written)
    }
}

/// The verified leaf and its chain, as PEM.
fn issue(leaf: &LeafSpec, key: &Key, authority: &Authority) -> Result<Vec<u8>> {
    let failed = |why: String| Error::Failed(format!("cannot issue {}: {why}", leaf.name));
    let signer = authority.signer().ok_or_else(|| failed("the CA's key is lost".to_owned()))?;
    let lifetime = leaf.lifetime.duration.unwrap_or(DEFAULT_LEAF_LIFETIME);
    let certificate =
        signer.issue(&leaf.identity, key, lifetime, Time::now()).map_err(|error| failed(error.to_string()))?;
    Ok(Certificate::pem(std::iter::once(&certificate).chain(authority.intermediates())))
}
