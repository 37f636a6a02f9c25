//! `formerly`: where an original was before a rename.

use super::data_spec::KeyAddress;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};

/// What a `formerly` field says.
#[derive(Clone, Default)]
pub(super) enum Formerly {
    #[default]
    Unstated,
    /// `none`: the value is new.
    Nowhere,
    At {
        secret: Option<String>,
        key: Option<String>,
    },
}

impl Formerly {
    /// Beside an original: `KEY` or `SECRET/KEY`.
    pub(super) fn of_key(text: &str) -> Result<Self, String> {
        Ok(match text.split_once('/') {
            None if text == "none" => Self::Nowhere,
            None => Self::At {
                secret: None,
                key: Some(names::data_key(text)?),
            },
            Some((secret, key)) => Self::At {
                secret: Some(secret_name(secret)?),
                key: Some(names::data_key(key)?),
            },
        })
    }

    /// Beside an item: the Secret's name.
    pub(super) fn of_item(text: &str) -> Result<Self, String> {
        if text == "none" {
            return Ok(Self::Nowhere);
        }
        Ok(Self::At {
            secret: Some(secret_name(text)?),
            key: None,
        })
    }

    /// Where to look for the value of `place`, the likeliest first.
    pub(super) fn places(&self, of_item: &Self, place: &KeyAddress) -> Vec<KeyAddress> {
        let at = |formerly: &Self, from: &KeyAddress| {
            let Self::At { secret, key } = formerly else {
                return from.clone();
            };
            let object = secret
                .as_ref()
                .map(|name| Address::new(SECRET, &from.object.namespace, name));
            KeyAddress::new(
                object.as_ref().unwrap_or(&from.object),
                key.as_ref().unwrap_or(&from.key),
            )
        };
        if matches!(self, Self::Nowhere) {
            return Vec::new();
        }
        let in_old_secret = at(of_item, place);
        let mut places = Vec::new();
        for other in [
            at(self, place),
            in_old_secret.clone(),
            at(self, &in_old_secret),
        ] {
            if other != *place && !places.contains(&other) {
                places.push(other);
            }
        }
        places
    }

    pub(super) fn is_new(&self, of_item: &Self) -> bool {
        matches!(
            (self, of_item),
            (Self::Nowhere, _) | (Self::Unstated, Self::Nowhere)
        )
    }
}

/// The name of a Secret that is no state Secret.
pub(super) fn secret_name(text: &str) -> Result<String, String> {
    let name = names::subdomain(text)?;
    if name.starts_with("keystrap.") {
        return Err("a name that starts with `keystrap.` is a state Secret's".to_owned());
    }
    Ok(name)
}
