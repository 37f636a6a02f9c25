//! Generating keys on all cores, ahead of the moment at which they are needed.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::task::{JoinHandle, spawn_blocking};

use super::error::RunError;
use crate::x509::{self, Key, KeyShape, KeyType};

type Pending = JoinHandle<Result<Key, x509::Error>>;

#[derive(Default)]
pub(super) struct KeyPool {
    pending: RefCell<BTreeMap<KeyShape, VecDeque<Pending>>>,
    stand_ins: RefCell<BTreeMap<KeyShape, Arc<Key>>>,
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
    pub(super) async fn take(&self, shape: KeyShape) -> Result<Arc<Key>, RunError> {
        self.order([shape]);
        let pending = self.pending.borrow_mut().get_mut(&shape).and_then(|queue| {
            let done = queue.iter().position(JoinHandle::is_finished);
            queue.remove(done.unwrap_or(0))
        });
        let generated = match pending {
            Some(pending) => pending.await?,
            None => Key::generate(shape.0, shape.1),
        };
        generated.map(Arc::new).map_err(RunError::KeyNotGenerated)
    }

    /// For a dry run, in which all keys of one shape can be the same.
    pub(super) async fn stand_in(&self, shape: KeyShape) -> Result<Arc<Key>, RunError> {
        if let Some(key) = self.stand_ins.borrow().get(&shape) {
            return Ok(key.clone());
        }
        let key = self.take(shape).await?;
        self.stand_ins.borrow_mut().insert(shape, key.clone());
        Ok(key)
    }
}
