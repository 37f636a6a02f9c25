//! The material that a component has stored, as its consumers need to know it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::consumer::Consumer;
use super::layout::{Layout, Piece};
use super::ledger::{CURRENT, Material, Revision};
use super::proof::Expected;
use super::survey::Probing;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::{Address, Workload};
use crate::plan::RestartOn;

pub(crate) struct Supply {
    pub(crate) layout: Rc<Layout>,
    /// Of each piece but the leaves.
    pub(crate) digests: BTreeMap<Piece, String>,
    /// Of the leaves and the values in each Secret, by the Secret's id.
    pub(crate) secrets: BTreeMap<String, String>,
    /// None for material that no handshake shows.
    pub(crate) expected: Option<Expected>,
    /// The annotation that tells on a workload which revision its pods restarted for, and today's revision.
    pub(crate) witness: Option<(String, Revision)>,
    /// The Secret that holds the state, and its version when all this was read.
    pub(crate) holder: (Address, Option<String>),
}

impl Supply {
    pub(super) fn probing(&self) -> Probing<'_> {
        self.expected
            .as_ref()
            .map_or(Probing::Answers, Probing::Against)
    }

    /// A workload that names none of the objects must read them through the API, so all count.
    pub(super) fn read_by(
        &self,
        consumer: &Consumer,
        workload: Option<&Workload>,
    ) -> BTreeSet<&Address> {
        let spec = workload.and_then(|workload| workload.template().spec.as_ref());
        let named = self.layout.read_by(&consumer.object().namespace, spec);
        if named.is_empty() {
            self.layout.objects().collect()
        } else {
            named
        }
    }

    /// The pieces whose change concerns this consumer.
    pub(super) fn material_for(
        &self,
        consumer: &Consumer,
        workload: Option<&Workload>,
    ) -> Material {
        let reads_key = || {
            self.read_by(consumer, workload)
                .iter()
                .any(|object| self.layout.holds(object, Piece::AuthorityKey))
        };
        let pieces: &[Piece] = match consumer.spec.restart_on {
            RestartOn::Any if reads_key() => &[Piece::Trust, Piece::AuthorityKey],
            RestartOn::Any | RestartOn::Never => &[Piece::Trust],
            RestartOn::Trust => &[Piece::Trust, Piece::Signer],
            RestartOn::Stale => &[Piece::Trust, Piece::TrustedNames],
        };
        let mut material = Material::from([(Piece::Leaves.name().to_owned(), CURRENT.to_owned())]);
        for (piece, digest) in self
            .digests
            .iter()
            .filter(|(piece, _)| pieces.contains(piece))
        {
            material.insert(piece.name().to_owned(), digest.clone());
        }
        material
    }

    /// Whether another run has moved on since, so that a wait would judge the pods by old material.
    pub(super) async fn is_superseded(&self, context: &Context) -> Result<bool> {
        let (holder, version) = &self.holder;
        Ok(context
            .store
            .read(holder)
            .await?
            .map(|record| record.version)
            != *version)
    }
}
