//! The checks of hashes and key stores. Each takes a tenth of a second, so the engine asks for it as an action.

use std::collections::BTreeMap;

use crate::objects::Address;
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Standing, ValueError};

/// Whether a stored value agrees with these inputs.
#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) object: Address,
    pub(crate) key: String,
    pub(crate) recipe: Recipe,
    pub(crate) stored: SecretBytes,
    pub(crate) inputs: Inputs,
}

pub(crate) struct Verification {
    pub(crate) check: Check,
    pub(crate) result: Result<Standing, ValueError>,
}

/// The answers that a run has had, by object and key.
#[derive(Default)]
pub(crate) struct Verified(BTreeMap<(Address, String), Vec<Verification>>);

impl Verified {
    pub(crate) fn insert(&mut self, verification: Verification) {
        let name = (
            verification.check.object.clone(),
            verification.check.key.clone(),
        );
        self.0.entry(name).or_default().push(verification);
    }

    pub(super) fn get(&self, check: &Check) -> Option<Result<Standing, ValueError>> {
        let mut known = self
            .0
            .get(&(check.object.clone(), check.key.clone()))?
            .iter();
        let same = known.find(|known| {
            known.check.stored == check.stored && known.check.inputs == check.inputs
        })?;
        Some(same.result.clone())
    }
}
