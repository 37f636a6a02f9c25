//! How one key of a `data` map is made, and whether a stored value still stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::ValueError;
use super::hash::{Bcrypt, MAX_PASSWORD_BYTES};
use super::jwt::{Jwt, MIN_SECRET_BYTES};
use super::key_format::KeyFormat;
use super::kubeconfig::Kubeconfig;
use super::random::{self, Random};
use super::standing::Standing;
use super::stores::{Store, StoreContent};
use super::text::{Inputs, Reference, Text};
use crate::clock::Time;
use crate::x509::{self, Encoding, Key, KeyShape, KeyType};

/// About what a format adds to its contents.
const STORE_BYTES: usize = 1000;

#[derive(Clone)]
pub(crate) enum Recipe {
    Text(Text),
    /// A `value` with no generator beside it.
    Given,
    Random(Random),
    Uuid,
    PrivateKey {
        kind: KeyType,
        format: KeyFormat,
        /// Whether the plan says more than `privateKey: {}`.
        is_stated: bool,
    },
    /// Its parts read only keys, never each other.
    Once {
        text: Text,
        /// The text as the plan has it.
        source: String,
        parts: Vec<(String, Recipe)>,
    },
    Bcrypt(Bcrypt),
    Jwt(Jwt),
    Store(Store),
    Kubeconfig(Kubeconfig),
}

impl Recipe {
    /// As the plan calls it.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Text(_) => "text",
            Self::Given => "value",
            Self::Random(_) => "random",
            Self::Uuid => "uuid",
            Self::PrivateKey { .. } => "privateKey",
            Self::Once { .. } => "once",
            Self::Bcrypt(_) => "bcrypt",
            Self::Jwt(_) => "jwt",
            Self::Store(store) => match store.content {
                StoreContent::Key { .. } => "keyStore",
                StoreContent::Trust { .. } => "trustStore",
            },
            Self::Kubeconfig(_) => "kubeconfig",
        }
    }

    /// Whether it can't be made again from its inputs, and so is replaced only on request.
    pub(crate) fn is_original(&self) -> bool {
        matches!(
            self,
            Self::Given
                | Self::Random(_)
                | Self::Uuid
                | Self::PrivateKey { .. }
                | Self::Once { .. }
        )
    }

    /// Whether a new value owes nothing to the old one, though the inputs are the same.
    pub(crate) fn draws_randomness(&self) -> bool {
        match self {
            Self::Once { parts, .. } => parts.iter().any(|(_, part)| part.draws_randomness()),
            other => other.is_original(),
        }
    }

    /// Whether its bytes are salted. Making or checking such a value takes a tenth of a second or more.
    pub(crate) fn is_salted(&self) -> bool {
        matches!(self, Self::Bcrypt(_) | Self::Store(_))
    }

    /// Empty text only makes room for someone else's value.
    pub(crate) fn is_placeholder(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty())
    }

    /// Whether it is one other key, byte for byte.
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_copy())
    }

    /// Whether what is stored under its key may have parts that only someone else could put back.
    pub(crate) fn has_room_for_others(&self) -> bool {
        self.is_placeholder() || matches!(self, Self::Bcrypt(hash) if hash.user.is_some())
    }

    /// The entries of others in what is stored, which `destroy` leaves.
    pub(crate) fn rest_of(&self, stored: &[u8], inputs: &Inputs) -> Option<Vec<u8>> {
        match self {
            Self::Bcrypt(hash) => hash.other_lines(stored, inputs),
            _ => None,
        }
    }

    fn texts(&self) -> Vec<&Text> {
        match self {
            Self::Given | Self::Random(_) | Self::Uuid | Self::PrivateKey { .. } => Vec::new(),
            Self::Text(text) | Self::Once { text, .. } => vec![text],
            Self::Bcrypt(hash) => hash.user.iter().chain([&hash.of]).collect(),
            Self::Jwt(token) => token.texts().collect(),
            Self::Store(store) => store.texts(),
            Self::Kubeconfig(file) => vec![&file.server, &file.bundle, &file.chain, &file.key],
        }
    }

    fn parts(&self) -> &[(String, Recipe)] {
        match self {
            Self::Once { parts, .. } => parts,
            _ => &[],
        }
    }

    fn part(&self, reference: &Reference) -> Option<&Recipe> {
        let is_meant = |name: &String| reference.secret.is_none() && reference.key == *name;
        let (_, part) = self.parts().iter().find(|(name, _)| is_meant(name))?;
        Some(part)
    }

    /// The keys that it reads.
    pub(crate) fn references(&self) -> BTreeSet<&Reference> {
        let own = self.texts().into_iter().flat_map(Text::references);
        own.filter(|reference| self.part(reference).is_none())
            .chain(self.parts().iter().flat_map(|(_, part)| part.references()))
            .collect()
    }

    /// About how long it comes out, and how many bytes are handled on the way.
    pub(crate) fn size(&self, length_of: &dyn Fn(&Reference) -> usize) -> (usize, usize) {
        let with_parts = |reference: &Reference| match self.part(reference) {
            Some(part) => part.size(length_of).0,
            None => length_of(reference),
        };
        let mut read = 0_usize;
        let mut work = 0_usize;
        for text in self.texts() {
            let (length, own_work) = text.size(&with_parts);
            read = read.saturating_add(length);
            work = work.saturating_add(own_work);
        }
        for (_, part) in self.parts() {
            work = work.saturating_add(part.size(length_of).1);
        }
        let length = match self {
            Self::Random(random) => random.length(),
            Self::Uuid => 36,
            Self::PrivateKey {
                kind: KeyType::Rsa(bits),
                ..
            } => *bits as usize * 5 / 6,
            Self::PrivateKey { .. } => 500,
            Self::Store(_) | Self::Jwt(_) => read.saturating_add(STORE_BYTES),
            Self::Kubeconfig(_) => read.saturating_add(read / 3 + STORE_BYTES),
            Self::Bcrypt(_) => 60,
            _ => read,
        };
        (length, work.saturating_add(length))
    }

    /// Tells, before any password is generated, that it would be too long to hash or too short to sign with.
    ///
    /// A secret that is stored already, or is someone else's, may be short: its readers have it in use.
    pub(crate) fn check_lengths(
        &self,
        length_of: &dyn Fn(&Reference) -> usize,
        is_guess: &dyn Fn(&Reference) -> bool,
    ) -> Result<(), ValueError> {
        match self {
            Self::Bcrypt(hash) if hash.of.size(length_of).0 > MAX_PASSWORD_BYTES => {
                Err(ValueError::PasswordTooLong)
            }
            Self::Jwt(token)
                if !token.key.references().any(is_guess)
                    && token.key.size(length_of).0 < MIN_SECRET_BYTES =>
            {
                Err(ValueError::SecretTooShort)
            }
            Self::Once { parts, .. } => parts
                .iter()
                .try_for_each(|(_, part)| part.check_lengths(length_of, is_guess)),
            _ => Ok(()),
        }
    }

    /// Tells what its readers would refuse, from those of its inputs that are known already.
    pub(crate) fn check_fields(&self, known: &Inputs) -> Result<(), ValueError> {
        match self {
            Self::Store(store) if store.password.is_known_from(known) => {
                store.password(known).map(drop)
            }
            Self::Jwt(token) if token.key.is_known_from(known) => token.check_key(known),
            Self::Bcrypt(hash) if hash.of.is_known_from(known) => hash.password(known).map(drop),
            Self::Once { parts, .. } => parts
                .iter()
                .try_for_each(|(_, part)| part.check_fields(known)),
            _ => Ok(()),
        }
    }

    /// Whether it builds something from this key with all that stands around its text. A copy builds nothing.
    pub(crate) fn takes_whole(&self, reference: &Reference) -> bool {
        !self.is_copy() && self.texts().iter().any(|text| text.takes_whole(reference))
            || self
                .parts()
                .iter()
                .any(|(_, part)| part.takes_whole(reference))
    }

    /// The rounds of bcrypt that making it takes.
    pub(crate) fn rounds(&self) -> usize {
        match self {
            Self::Bcrypt(hash) => 1 << hash.cost(),
            _ => self.parts().iter().map(|(_, part)| part.rounds()).sum(),
        }
    }

    /// The new keys that `make` takes, in that order.
    pub(crate) fn key_shapes(&self) -> Vec<KeyShape> {
        match self {
            Self::PrivateKey { kind, .. } => vec![(*kind, Encoding::Pkcs8)],
            _ => self
                .parts()
                .iter()
                .flat_map(|(_, part)| part.key_shapes())
                .collect(),
        }
    }

    pub(crate) fn make(
        &self,
        stored: Option<&[u8]>,
        inputs: &Inputs,
        keys: &mut dyn Iterator<Item = Arc<Key>>,
        now: Time,
    ) -> Result<Vec<u8>, ValueError> {
        match self {
            Self::Text(text) => text.fill(inputs),
            Self::Given => Err(ValueError::Blank { field: "value" }),
            Self::Random(random) => Ok(random.make()),
            Self::Uuid => Ok(random::uuid()),
            Self::PrivateKey { format, .. } => {
                Ok(format.encode(keys.next().ok_or(x509::Error::NoKey)?.as_ref())?)
            }
            Self::Once { text, parts, .. } => {
                let mut with_parts = inputs.clone();
                for (name, part) in parts {
                    with_parts.insert(
                        Reference::own(name),
                        part.make(None, inputs, keys, now)?.into(),
                    );
                }
                let value = text.fill(&with_parts)?;
                if value.trim_ascii().is_empty() {
                    return Err(ValueError::Blank { field: "text" });
                }
                Ok(value)
            }
            Self::Bcrypt(hash) => hash.make(stored, inputs),
            Self::Jwt(token) => token.make(inputs, now),
            Self::Store(store) => store.make(inputs),
            Self::Kubeconfig(file) => file.make(inputs),
        }
    }

    /// What is salted or signed is verified, since making it again would give other bytes.
    pub(crate) fn check(
        &self,
        stored: &[u8],
        inputs: &Inputs,
        now: Time,
    ) -> Result<Standing, ValueError> {
        let agreeing = |agrees: bool| Standing {
            agrees,
            ..Standing::default()
        };
        match self {
            Self::Given
            | Self::Random(_)
            | Self::Uuid
            | Self::PrivateKey { .. }
            | Self::Once { .. } => Ok(agreeing(true)),
            Self::Text(text) => text.is_met_by(stored, inputs).map(agreeing),
            Self::Bcrypt(hash) => hash.check(stored, inputs),
            Self::Store(store) => store.check(stored, inputs),
            Self::Kubeconfig(file) => file.check(stored, inputs),
            Self::Jwt(token) => token.check(stored, inputs, now),
        }
    }
}
