//! Whether a stored value is one that its generator could have made.

use std::collections::BTreeSet;

use super::hash::DEFAULT_COST;
use super::key_format::KeyFormat;
use super::openssh;
use super::random;
use super::recipe::Recipe;
use crate::digest::fingerprint;

impl Recipe {
    /// Changes with each field of an original's generator. It is stored, so it must stay as it is from release to release.
    pub(crate) fn digest(&self) -> String {
        let fields = match self {
            Self::Random(random) => vec![random.describe()],
            Self::PrivateKey { kind, format, .. } => {
                vec![kind.to_string(), format.name().to_owned()]
            }
            Self::Once { source, parts, .. } => {
                let parts = parts.iter().map(|(_, part)| part.digest());
                parts.chain([source.clone()]).collect()
            }
            Self::Bcrypt(hash) => vec![hash.cost().to_string()],
            other => vec![other.name().to_owned()],
        };
        fingerprint(fields)[..8].to_owned()
    }

    /// The fields that it states unlike their defaults, and that `check` compares only while they are stated.
    pub(crate) fn stated_fields(&self) -> BTreeSet<String> {
        let fields = match self {
            Self::Bcrypt(hash) => vec![("cost", hash.cost() != DEFAULT_COST)],
            Self::Store(store) => vec![("alias", store.alias() != store.default_alias())],
            Self::Jwt(token) => vec![
                ("iat", token.claims.contains_key("iat")),
                (
                    "exp",
                    token.claims.contains_key("exp") || token.duration.is_some(),
                ),
            ],
            _ => Vec::new(),
        };
        let stated = fields.into_iter().filter(|(_, is_stated)| *is_stated);
        stated.map(|(name, _)| name.to_owned()).collect()
    }

    /// Whether the plan asks for a certain shape, and not just for any password or key.
    pub(crate) fn states_shape(&self) -> bool {
        match self {
            Self::Random(random) => random.is_stated,
            Self::PrivateKey { is_stated, .. } => *is_stated,
            other => matches!(other, Self::Uuid),
        }
    }

    /// In words that show nothing of the value. None for a `once` too, whose text can't be told from its parts.
    pub(crate) fn difference(&self, value: &[u8]) -> Option<String> {
        match self {
            Self::Random(random) => (!random.could_make(value))
                .then(|| "its length or its characters are not those of `random`".to_owned()),
            Self::Uuid => (!random::is_uuid(value)).then(|| "it is no UUID".to_owned()),
            Self::PrivateKey { kind, format, .. } => {
                match (openssh::any_key(value), KeyFormat::of(value)) {
                    (Err(_), _) => Some("it is no private key that keystrap can read".to_owned()),
                    (Ok(key), _) if key.kind != *kind => {
                        Some(format!("it is {}, not {kind}", key.kind))
                    }
                    (_, found) => (found != Some(*format))
                        .then(|| format!("it is not encoded as {}", format.name())),
                }
            }
            _ => None,
        }
    }

    /// The same key in the plan's encoding, if it is stored in another.
    pub(crate) fn reencoded(&self, value: &[u8]) -> Option<Vec<u8>> {
        let Self::PrivateKey { format, .. } = self else {
            return None;
        };
        let stored = KeyFormat::of(value).filter(|stored| stored != format)?;
        let encoded = format.encode(&openssh::any_key(value).ok()?).ok()?;
        // Ed25519 has no PKCS1.
        (KeyFormat::of(&encoded) != Some(stored)).then_some(encoded)
    }
}
