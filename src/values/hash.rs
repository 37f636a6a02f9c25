//! bcrypt hashes, alone or as lines of an htpasswd file.

use std::ops::{Range, RangeInclusive};

use bcrypt::{HashParts, Version};

use super::error::ValueError;
use super::standing::Standing;
use super::text::{Inputs, Text};
use crate::digest::random;

/// Every run verifies each hash, and the highest takes seconds.
pub(crate) const COSTS: RangeInclusive<u32> = 4..=16;
pub(super) const MAX_PASSWORD_BYTES: usize = 72;

#[derive(Clone)]
pub(crate) struct Bcrypt {
    pub(crate) of: Text,
    pub(crate) cost: u32,
    pub(crate) user: Option<Text>,
}

impl Bcrypt {
    /// Other users' lines in what is `stored` stay, byte for byte.
    pub(super) fn make(
        &self,
        stored: Option<&[u8]>,
        inputs: &Inputs,
    ) -> Result<Vec<u8>, ValueError> {
        let hash = bcrypt::hash_with_salt(self.password(inputs)?, self.cost, random())
            .map_err(|_| ValueError::PasswordTooLong)?
            // The one prefix that every reader takes.
            .format_for_version(Version::TwoA);
        let Some(start) = self.line_start(inputs)? else {
            return Ok(hash.into());
        };
        let stored = stored.unwrap_or_default();
        let line = format!("{start}{hash}").into_bytes();
        let own = lines(stored).find(|line| stored[line.clone()].starts_with(start.as_bytes()));
        Ok(
            match own.or_else(|| self.line_of_former_user(stored, inputs)) {
                Some(own) => [&stored[..own.start], &line, &stored[own.end..]].concat(),
                None if stored.trim_ascii().is_empty() => line,
                None if stored.ends_with(b"\n") => [stored, &line].concat(),
                None => [stored, b"\n", &line].concat(),
            },
        )
    }

    pub(super) fn check(&self, stored: &[u8], inputs: &Inputs) -> Result<Standing, ValueError> {
        let all = || lines(stored).map(|line| &stored[line]);
        // A file of other users only gains a line.
        let is_file_of_others = self.line_start(inputs)?.is_some_and(|start| {
            all().all(|line| {
                !line.starts_with(start.as_bytes())
                    && (line.contains(&b':') || line.starts_with(b"#"))
            })
        });
        Ok(Standing {
            agrees: self.verifies(stored, inputs)?,
            is_from_inputs: is_file_of_others,
            is_shared: self.user.is_none() && all().count() > 1,
            ..Standing::default()
        })
    }

    /// None if the file has no other user's line.
    pub(super) fn other_lines(&self, stored: &[u8], inputs: &Inputs) -> Option<Vec<u8>> {
        let start = self
            .line_start(inputs)
            .ok()
            .flatten()
            .filter(|_| lines(stored).count() > 1)?;
        let others = stored
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| !line.starts_with(start.as_bytes()));
        Some(others.flatten().copied().collect())
    }

    pub(super) fn verifies(&self, stored: &[u8], inputs: &Inputs) -> Result<bool, ValueError> {
        let start = self.line_start(inputs)?.unwrap_or_default();
        match lines(stored).find_map(|line| stored[line].strip_prefix(start.as_bytes())) {
            Some(hash) => self.is_of_password(hash, inputs),
            None => self.password(inputs).map(|_| false),
        }
    }

    /// The file's only line, if it has this password: it is ours, from before `user` changed.
    fn line_of_former_user(&self, stored: &[u8], inputs: &Inputs) -> Option<Range<usize>> {
        let [line] = &Vec::from_iter(lines(stored))[..] else {
            return None;
        };
        let hash = stored[line.clone()]
            .splitn(2, |byte| *byte == b':')
            .last()?;
        let is_ours = self.is_of_password(hash, inputs).unwrap_or(false);
        is_ours.then(|| line.clone())
    }

    fn is_of_password(&self, hash: &[u8], inputs: &Inputs) -> Result<bool, ValueError> {
        let hash = str::from_utf8(hash).unwrap_or_default();
        match hash.parse().map(|parts: HashParts| parts.get_cost()) {
            Ok(cost) if cost > *COSTS.end() => Err(ValueError::CostTooHigh(cost)),
            Ok(_) => Ok(bcrypt::verify(self.of.fill(inputs)?, hash).unwrap_or(false)),
            Err(_) => Ok(false),
        }
    }

    fn password(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
        let password = self.of.fill(inputs)?;
        if password.is_empty() {
            return Err(ValueError::Blank { field: "of" });
        }
        if password.len() > MAX_PASSWORD_BYTES || password.contains(&0) {
            return Err(ValueError::PasswordTooLong);
        }
        Ok(password)
    }

    fn line_start(&self, inputs: &Inputs) -> Result<Option<String>, ValueError> {
        let Some(user) = &self.user else {
            return Ok(None);
        };
        let user = user.fill_field("user", inputs)?;
        if user.contains([':', '\n', '\r']) {
            return Err(ValueError::WrongUser);
        }
        Ok(Some(format!("{user}:")))
    }
}

/// Where each line that isn't blank lies, without its ending. A file may be in any encoding.
fn lines(stored: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    let all = stored.split(|byte| *byte == b'\n').map(move |line| {
        let start = next;
        next += line.len() + 1;
        start..start + line.trim_ascii_end().len()
    });
    all.filter(|line| !line.is_empty())
}
