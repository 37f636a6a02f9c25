//! Generating keys on all cores, ahead of the moment at which they are needed.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use tokio::task::{JoinHandle, spawn_blocking};

use crate::clock::Time;
use crate::error::{Cause, Result};
use crate::store::Edit;
use crate::x509::{self, Key, KeyShape, KeyType};

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("cannot generate a key: {0}")]
    NotGenerated(x509::Error),
    #[error("key generation stopped: {0}")]
    Stopped(tokio::task::JoinError),
}

impl Cause for KeyError {}

type Pending = JoinHandle<Result<Key, x509::Error>>;

#[derive(Default)]
pub(super) struct KeyPool {
    pending: RefCell<BTreeMap<KeyShape, VecDeque<Pending>>>,
    stand_ins: RefCell<BTreeMap<KeyShape, Rc<Key>>>,
}

impl KeyPool {
    /// Sees to it that these keys are under way. Only RSA is slow enough to be worth a thread.
    pub(super) fn order(&self, wanted: impl IntoIterator<Item = KeyShape>) {
        let mut pool = self.pending.borrow_mut();
        let mut counts: BTreeMap<KeyShape, usize> = BTreeMap::new();
        for shape @ (kind, encoding) in wanted
            .into_iter()
            .filter(|(kind, _)| matches!(kind, KeyType::Rsa(_)))
        {
            let count = counts.entry(shape).or_default();
            let queue = pool.entry(shape).or_default();
            *count += 1;
            if queue.len() < *count {
                queue.push_back(spawn_blocking(move || Key::generate(kind, encoding)));
            }
        }
    }

    /// Whichever key of this shape is done first.
    pub(super) async fn take(&self, shape: KeyShape) -> Result<Key> {
        let pending = self.pending.borrow_mut().get_mut(&shape).and_then(|queue| {
            let done = queue.iter().position(JoinHandle::is_finished);
            queue.remove(done.unwrap_or(0))
        });
        let generated = match pending {
            Some(pending) => pending.await.map_err(KeyError::Stopped)?,
            None => Key::generate(shape.0, shape.1),
        };
        Ok(generated.map_err(KeyError::NotGenerated)?)
    }

    /// For a dry run, in which all keys of one shape can be the same.
    pub(super) fn stand_in(&self, shape: KeyShape) -> Result<Rc<Key>> {
        if let Some(key) = self.stand_ins.borrow().get(&shape) {
            return Ok(key.clone());
        }
        let key = Rc::new(Key::generate(shape.0, shape.1).map_err(KeyError::NotGenerated)?);
        self.stand_ins.borrow_mut().insert(shape, key.clone());
        Ok(key)
    }
}

/// A value that is made only once its write is about to be sent, since its new keys are dear.
pub(super) trait Deferred {
    /// The new keys that `complete` takes, in that order.
    fn key_shapes(&self) -> Vec<KeyShape>;

    fn complete(&self, keys: Vec<Rc<Key>>, edit: &mut Edit, now: Time) -> Result<()>;
}
