//! Who writes which key of which Secret across a plan, and the limits on the whole.

use std::collections::BTreeMap;

use super::pki_spec::{AuthoritySpec, LeafSpec};
use super::written::{self, WrittenKey};
use crate::objects::Address;
use crate::objects::kind::SECRET;
use crate::plan::field::{At, Checked, MAX_LIST_ITEMS};

const MAX_NAMES_IN_PLAN: usize = 100_000;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Content {
    /// The bundle of the component at this path, which its own parts may share.
    BundleOf(String),
    Exclusive,
}

#[derive(Default)]
pub(super) struct Claims {
    keys: BTreeMap<(Address, String), (Content, At)>,
    /// External authorities' Secrets, by the bundle of the component that must not write to them.
    external: Vec<(Address, Content)>,
    /// The Secrets that no component writes to, with why not.
    untouched: BTreeMap<Address, &'static str>,
    /// The name of the plan's state Secrets.
    state_secret: String,
    /// The Secrets under `items`.
    items: BTreeMap<Address, At>,
    leaves: usize,
    alt_names: usize,
}

impl Claims {
    pub(super) fn new(state_secret: String) -> Self {
        Self {
            state_secret,
            ..Self::default()
        }
    }

    pub(super) fn keep_out(&mut self, secret: &Address, why: &'static str) {
        self.untouched.insert(secret.clone(), why);
    }

    pub(super) fn authority(
        &mut self,
        authority: &AuthoritySpec,
        bundle: &Content,
        at: &At,
    ) -> Checked<()> {
        if authority.external {
            self.external
                .push((authority.secret.clone(), bundle.clone()));
        }
        self.all(&authority.written(), bundle, at)
    }

    pub(super) fn leaf(&mut self, leaf: &LeafSpec, bundle: &Content, at: &At) -> Checked<()> {
        self.keep_out_of_external(&leaf.secret, bundle, at)?;
        self.all(&leaf.written(), bundle, at)?;
        self.leaves += 1;
        self.alt_names += leaf.identity.names.len();
        if self.leaves > MAX_LIST_ITEMS {
            return Err(at.problem(format!(
                "past the limit of {MAX_LIST_ITEMS} certificates in a plan"
            )));
        }
        if self.alt_names > MAX_NAMES_IN_PLAN {
            return Err(at.problem(format!(
                "past the limit of {MAX_NAMES_IN_PLAN} names in a plan"
            )));
        }
        Ok(())
    }

    pub(super) fn item(&mut self, secret: &Address, at: &At) -> Checked<()> {
        if let Some(earlier) = self.items.insert(secret.clone(), at.clone()) {
            return Err(at.problem(format!(
                "{secret} is already filled by {}; put all its keys there",
                earlier.path()
            )));
        }
        if self.items.len() > MAX_LIST_ITEMS {
            return Err(at.problem(format!(
                "past the limit of {MAX_LIST_ITEMS} items in a plan"
            )));
        }
        Ok(())
    }

    pub(super) fn all(&mut self, keys: &[WrittenKey], bundle: &Content, at: &At) -> Checked<()> {
        for key in keys {
            let content = match key.content {
                written::Content::CaBundle => bundle,
                _ => &Content::Exclusive,
            };
            self.claim(&key.object, &key.key, content, at)?;
        }
        Ok(())
    }

    pub(super) fn claim(
        &mut self,
        object: &Address,
        key: &str,
        content: &Content,
        at: &At,
    ) -> Checked<()> {
        self.keep_out_of_external(object, content, at)?;
        let is_state_secret = object.kind.is(SECRET) && object.name == self.state_secret;
        if let Some(why) = self
            .untouched
            .get(object)
            .copied()
            .or(is_state_secret.then_some("is the plan's state Secret"))
        {
            return Err(at.problem(format!("{object} {why}, so nothing else goes into it")));
        }
        match self.keys.insert((object.clone(), key.to_owned()), (content.clone(), at.clone())) {
            Some((earlier, writer)) if earlier != *content || earlier == Content::Exclusive => {
                Err(at.problem(format!(
                    "the key {key} of {object} is already written by {}; give one of them other `keys`",
                    writer.path()
                )))
            }
            _ => Ok(()),
        }
    }

    fn keep_out_of_external(&self, object: &Address, bundle: &Content, at: &At) -> Checked<()> {
        if self
            .external
            .iter()
            .any(|(secret, owner)| secret == object && owner == bundle)
        {
            Err(at.problem(format!(
                "{object} holds the external authority, and is never written to"
            )))
        } else {
            Ok(())
        }
    }
}
