//! Making what the engine has only described: CAs, leaves and values. It needs randomness, and no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::clock::Time;
use crate::digest::{hex, random};
use crate::engine::{
    CaOrder, Chain, Check, Component, Diff, EngineError, LeafKey, NewLeaf, NewOriginal, NewValues,
    Objects, Problem, Signer, ValueProblem, ValueProblems, Verification,
};
use crate::objects::{Address, Edit};
use crate::plan::DataEntry;
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Standing, ValueError};
use crate::x509::{self, Attribute, Certificate, Key, KeyShape};

/// New keys, in the order of `key_shapes`.
pub(crate) type Keys = std::vec::IntoIter<Arc<Key>>;

/// A `CaOrder::New` takes a key of its shape.
pub(crate) fn ca(order: &CaOrder, key: Option<Arc<Key>>, now: Time) -> Result<Signer, x509::Error> {
    let (certificate, key) = match order {
        CaOrder::New {
            subject,
            is_successor,
            max_path_len,
            constrained_by,
            lifetime,
            ..
        } => {
            let key = key.ok_or(x509::Error::NoKey)?;
            let mut subject = subject.clone();
            if *is_successor {
                subject = subject.with(Attribute::SerialNumber, &hex(&random::<8>()));
            }
            (
                x509::self_sign(
                    &subject,
                    *max_path_len,
                    constrained_by.as_ref(),
                    &key,
                    *lifetime,
                    now,
                )?,
                key,
            )
        }
        CaOrder::Renew {
            signer,
            lifetime,
            keeps_serial,
        } => {
            let renewed = x509::renew_authority(
                &signer.chain.certificate,
                &signer.key,
                *lifetime,
                *keeps_serial,
                now,
            )?;
            (renewed, signer.key.clone())
        }
    };
    Ok(Signer {
        chain: Chain {
            certificate,
            issuers: Vec::new(),
            others: Vec::new(),
        },
        key,
    })
}

/// The new keys that the leaves take, and then those of the values.
pub(crate) fn key_shapes(component: &Component, object: &Address, diff: &Diff) -> Vec<KeyShape> {
    let of_leaves = diff.leaves.iter().filter_map(|leaf| match leaf {
        NewLeaf::Sign {
            key: LeafKey::New(shape),
            ..
        } => Some(*shape),
        _ => None,
    });
    let entries = diff
        .values
        .iter()
        .flat_map(|values| entries(component, object, values));
    let recipes = entries
        .map(|entry| &entry.recipe)
        .chain(diff.originals.iter().map(|new| &new.recipe));
    of_leaves
        .chain(recipes.flat_map(|recipe| recipe.key_shapes()))
        .collect()
}

/// The diff's edit, with its leaves.
pub(crate) fn leaves(
    object: &Address,
    diff: &Diff,
    objects: &Objects,
    keys: &mut Keys,
    now: Time,
) -> Result<Edit, EngineError> {
    let mut edit = diff.edit.clone();
    for new in &diff.leaves {
        let (NewLeaf::Sign { name, key_key, .. } | NewLeaf::Encode { name, key_key, .. }) = new;
        let stored_key = objects.value(object, key_key).cloned().unwrap_or_default();
        leaf(new, &stored_key, keys, &mut edit, now).map_err(|error| {
            EngineError::LeafNotIssued {
                leaf: name.clone(),
                error,
            }
        })?;
    }
    Ok(edit)
}

fn leaf(
    new: &NewLeaf,
    stored_key: &SecretBytes,
    keys: &mut Keys,
    edit: &mut Edit,
    now: Time,
) -> Result<(), x509::Error> {
    match new {
        NewLeaf::Encode {
            key_key, encoding, ..
        } => edit.put(
            key_key,
            Key::parse(stored_key.expose())?.encoded(*encoding)?,
        ),
        NewLeaf::Sign {
            cert_key,
            key_key,
            identity,
            lifetime,
            key,
            signer,
            ..
        } => {
            let key = match key {
                LeafKey::Kept => Arc::new(Key::parse(stored_key.expose())?),
                LeafKey::New(_) => {
                    let key = keys.next().ok_or(x509::Error::NoKey)?;
                    edit.put(key_key, key.pem().clone());
                    key
                }
            };
            let certificate = signer.issuer().issue(identity, &key, *lifetime, now)?;
            let chain = std::iter::once(&certificate).chain(signer.chain.intermediates());
            edit.put_public(cert_key, Certificate::pem(chain));
        }
    }
    Ok(())
}

/// All that one object's values are made from. It owns that, so that it can go to another thread.
pub(crate) struct ValueOrder {
    object: Address,
    entries: Vec<DataEntry>,
    values: NewValues,
    /// The object's keys before this write.
    before: BTreeMap<String, SecretBytes>,
    /// What the entries read, as it is stored.
    inputs: Inputs,
}

impl ValueOrder {
    pub(crate) fn new(
        component: &Component,
        object: &Address,
        values: &NewValues,
        objects: &Objects,
    ) -> Self {
        let entries: Vec<DataEntry> = entries(component, object, values).cloned().collect();
        let inputs = entries.iter().flat_map(|entry| &entry.inputs);
        let mut before = objects
            .record(object)
            .map(|record| record.data.clone())
            .unwrap_or_default();
        for entry in entries
            .iter()
            .filter(|entry| entry.recipe.has_room_for_others())
        {
            if let Some(file) = entry
                .formerly
                .iter()
                .find_map(|former| objects.value(&former.object, &former.key))
            {
                before
                    .entry(entry.key.clone())
                    .or_insert_with(|| file.clone());
            }
        }
        Self {
            object: object.clone(),
            values: values.clone(),
            before,
            inputs: inputs
                .filter_map(|input| Some((input.reference.clone(), objects.input(input)?)))
                .chain(values.ahead.clone())
                .collect(),
            entries,
        }
    }

    /// Adds the values to the edit. Each has passed its check, which needn't be made again.
    pub(crate) fn make(
        self,
        mut edit: Edit,
        mut keys: Keys,
        now: Time,
    ) -> Result<(Edit, Vec<Verification>), EngineError> {
        let replaces = |(key, new): (&String, &Option<SecretBytes>)| {
            self.before
                .get(key)
                .is_some_and(|old| Some(old) != new.as_ref())
        };
        let mut has_changed = self.values.is_refill
            || edit
                .data
                .iter()
                .any(|change| !edit.public.contains(change.0) && replaces(change));
        let mut verified = Vec::new();
        for entry in &self.entries {
            let made = self.value(entry, &edit, &mut keys, now).map_err(|error| {
                ValueProblems(vec![ValueProblem::new(
                    &self.object,
                    &entry.key,
                    Problem::Failed(error),
                )])
            })?;
            let before = self.before.get(&entry.key);
            has_changed |= before.is_some_and(|before| *before != made.check.stored);
            if let (Some(previous), Some(old)) =
                (&entry.previous, before.filter(|old| !old.is_blank()))
            {
                edit.put(previous, old.clone());
            }
            edit.put(&entry.key, made.check.stored.clone());
            verified.push(made);
        }

        let mut notes = self.values.notes;
        for Check {
            key,
            recipe,
            stored,
            inputs,
            ..
        } in verified.iter().map(|made| &made.check)
        {
            notes.note_salt(key, recipe, stored.expose(), inputs);
        }
        if has_changed {
            notes
                .revisions
                .insert(self.values.writer, hex(&random::<8>()));
        }
        notes.store(&mut edit);
        Ok((edit, verified))
    }

    fn value(
        &self,
        entry: &DataEntry,
        edit: &Edit,
        keys: &mut Keys,
        now: Time,
    ) -> Result<Verification, ValueError> {
        let mut inputs = Inputs::new();
        for input in &entry.inputs {
            let value = match edit.data.get(&input.reference.key) {
                Some(written) if input.object == self.object => written.as_ref(),
                _ => self.inputs.get(&input.reference),
            };
            inputs.insert(input.reference.clone(), value.cloned().unwrap_or_default());
        }
        let old = self.before.get(&entry.key).map(SecretBytes::expose);
        let cleared = match (&entry.recipe, old, self.values.notes.salts.get(&entry.key)) {
            (Recipe::Bcrypt(hash), Some(old), Some(salt)) => {
                hash.without_former_line(old, salt, &inputs)
            }
            _ => None,
        };
        let old = cleared.as_deref().or(old);
        let check = Check {
            object: self.object.clone(),
            key: entry.key.clone(),
            recipe: entry.recipe.clone(),
            stored: entry.recipe.make(old, &inputs, keys, now)?.into(),
            inputs,
        };
        // One that failed its check would be made again and again.
        let verification = match entry.recipe {
            // Checking a hash takes as long as making it.
            Recipe::Bcrypt(_) => Verification {
                check,
                result: Ok(Standing {
                    agrees: true,
                    ..Standing::default()
                }),
            },
            _ => verify(check, now),
        };
        if !verification.result.clone()?.agrees {
            return Err(ValueError::Unverifiable);
        }
        Ok(verification)
    }
}

/// Adds the new originals to the edit of a state Secret.
pub(crate) fn originals(
    all: &[NewOriginal],
    mut edit: Edit,
    mut keys: Keys,
    now: Time,
) -> Result<Edit, EngineError> {
    for new in all {
        let problem = |error: ValueError| {
            ValueProblem::new(&new.place.object, &new.place.key, Problem::Failed(error))
        };
        let value = new
            .recipe
            .make(None, &new.inputs, &mut keys, now)
            .map_err(|error| ValueProblems(vec![problem(error)]))?;
        edit.put(&new.key(), value);
    }
    Ok(edit)
}

pub(crate) fn verify(check: Check, now: Time) -> Verification {
    let result = check
        .recipe
        .check(check.stored.expose(), &check.inputs, now);
    Verification { check, result }
}

fn entries<'a>(
    component: &'a Component,
    object: &Address,
    values: &'a NewValues,
) -> impl Iterator<Item = &'a DataEntry> + use<'a> {
    let data = component.data_of(object);
    values
        .keys
        .iter()
        .filter_map(move |key| data?.entries.iter().find(|entry| entry.key == *key))
}
