//! Issuing one leaf: with which key, and what it keeps of the stored one.

use std::rc::Rc;

use super::authority::Authority;
use super::error::PkiError;
use super::leaf::{IDENTIFYING, Reason, StoredLeaf};
use crate::clock::Time;
use crate::components::chore::Write;
use crate::components::keys::Deferred;
use crate::error::Result;
use crate::material::Snapshot;
use crate::plan::{DEFAULT_LEAF_LIFETIME, LeafSpec};
use crate::store::Edit;
use crate::x509::{self, Certificate, Identity, Key, KeyShape, Role};

pub(super) struct Reissue<'a, 'b> {
    pub(super) leaf: &'a LeafSpec,
    pub(super) stored: &'b StoredLeaf,
    pub(super) reason: Reason,
    pub(super) authority: Rc<Authority>,
    /// `rotate --key` names its key.
    pub(super) needs_new_key: bool,
    /// The command line asks for it, by that or by a plain `rotate`.
    pub(super) is_requested: bool,
    pub(super) now: Time,
}

/// A leaf that is signed once its write is about to be sent.
struct Issue<'a> {
    leaf: &'a LeafSpec,
    identity: Identity,
    key: KeySource,
    authority: Rc<Authority>,
}

enum KeySource {
    New(KeyShape),
    Kept(Rc<Key>),
}

impl<'a> Reissue<'a, '_> {
    /// Tells which keys of the Secret it gives new values.
    pub(super) fn add_to(
        self,
        write: &mut Write<'a>,
        snapshot: &Snapshot,
    ) -> Result<Vec<&'a String>, PkiError> {
        let Self { leaf, stored, .. } = self;
        let shape = leaf.key.resolve(stored.key_shape());
        let stored_key = || {
            Key::parse(
                snapshot
                    .bytes(&leaf.secret, &leaf.key_key)
                    .unwrap_or_default(),
            )
        };
        let changed = if self.reason == Reason::EncodingChanged && !self.needs_new_key {
            let encoded = stored_key().and_then(|key| key.encoded(shape.1));
            write.edit.put(
                &leaf.key_key,
                encoded.map_err(|error| not_issued(leaf, error))?,
            );
            vec![&leaf.key_key]
        } else if let Some(signer) = self.authority.signer() {
            signer
                .check(&leaf.identity, self.now)
                .map_err(|error| not_issued(leaf, error))?;
            let keeps_key = leaf.keeps_key() && !self.needs_new_key && stored.key_shape().is_some();
            let (key, changed) = match stored_key() {
                Ok(key) if keeps_key => (KeySource::Kept(Rc::new(key)), vec![&leaf.cert_key]),
                _ => (KeySource::New(shape), vec![&leaf.cert_key, &leaf.key_key]),
            };
            let identity = identity(leaf, stored);
            let authority = self.authority.clone();
            write.generate.push(Box::new(Issue {
                leaf,
                identity,
                key,
                authority,
            }));
            changed
        } else if self.is_requested {
            return Err(PkiError::NoSignerYet {
                leaf: leaf.name.clone(),
            });
        } else {
            // With the old CA's key lost, it must wait for the switch.
            return Ok(Vec::new());
        };
        let is_alone = leaf.name == leaf.secret.name && leaf.cert_key == "tls.crt";
        let message = if is_alone {
            self.reason.to_string()
        } else {
            format!("{}: {}", leaf.cert_key, self.reason)
        };
        write.reasons.push((self.reason.name(), message));
        Ok(changed)
    }
}

/// What the plan leaves unsaid of the subject and the path length stays as it is stored.
fn identity(leaf: &LeafSpec, stored: &StoredLeaf) -> Identity {
    let mut identity = leaf.identity.clone();
    if let Some(old) = stored.certificate() {
        identity.subject = identity.subject.applied_to(&old.subject, IDENTIFYING);
        if let Role::Intermediate { max_path_len } = &mut identity.role {
            *max_path_len = max_path_len.or(old.path_length());
        }
    }
    identity
}

fn not_issued(leaf: &LeafSpec, error: x509::Error) -> PkiError {
    PkiError::LeafNotIssued {
        leaf: leaf.name.clone(),
        error,
    }
}

impl Deferred for Issue<'_> {
    fn key_shapes(&self) -> Vec<KeyShape> {
        match self.key {
            KeySource::New(shape) => vec![shape],
            KeySource::Kept(_) => Vec::new(),
        }
    }

    /// Puts the verified leaf, its chain and its key into the edit.
    fn complete(&self, mut keys: Vec<Rc<Key>>, edit: &mut Edit, now: Time) -> Result<()> {
        let leaf = self.leaf;
        let authority = &self.authority;
        let key = match &self.key {
            KeySource::New(_) => keys.pop(),
            KeySource::Kept(key) => Some(key.clone()),
        };
        let (Some(signer), Some(key)) = (authority.signer(), key) else {
            return Err(not_issued(leaf, x509::Error::NoKey).into());
        };
        let lifetime = leaf.lifetime.duration.unwrap_or(DEFAULT_LEAF_LIFETIME);
        let certificate = signer
            .issue(&self.identity, &key, lifetime, now)
            .map_err(|error| not_issued(leaf, error))?;
        edit.put_public(
            &leaf.cert_key,
            Certificate::pem(std::iter::once(&certificate).chain(authority.intermediates())),
        );
        if matches!(self.key, KeySource::New(_)) {
            edit.put(&leaf.key_key, key.pem());
        }
        Ok(())
    }
}
