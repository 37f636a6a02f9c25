//! bcrypt hashes, alone or as lines of an htpasswd file.

use std::ops::{Range, RangeInclusive};

use bcrypt::{HashParts, Version};

use super::error::ValueError;
use super::filter::BYTE_ORDER_MARK;
use super::standing::Standing;
use super::text::{Inputs, Text};
use crate::digest::random;

/// Every run verifies each hash, and the highest takes seconds.
pub(crate) const COSTS: RangeInclusive<u32> = 4..=16;
pub(super) const DEFAULT_COST: u32 = 10;
pub(super) const MAX_PASSWORD_BYTES: usize = 72;

const HASH_BYTES: usize = 60;
/// Past `$2a$10$`.
const SALT: Range<usize> = 7..15;

#[derive(Clone)]
pub(crate) struct Bcrypt {
    pub(crate) of: Text,
    /// Without one, a stored hash's is not compared.
    pub(crate) cost: Option<u32>,
    pub(crate) user: Option<Text>,
}

impl Bcrypt {
    pub(crate) fn cost(&self) -> u32 {
        self.cost.unwrap_or(DEFAULT_COST)
    }

    /// Other users' lines in what is `stored` stay, byte for byte.
    pub(super) fn make(
        &self,
        stored: Option<&[u8]>,
        inputs: &Inputs,
    ) -> Result<Vec<u8>, ValueError> {
        let hash = bcrypt::hash_with_salt(self.password(inputs)?, self.cost(), random())
            .map_err(|_| ValueError::PasswordTooLong)?
            // The one prefix that every reader takes.
            .format_for_version(Version::TwoA);
        let Some(start) = self.line_start(inputs)? else {
            return Ok(hash.into());
        };
        let stored = &self.mended(stored.unwrap_or_default(), inputs)[..];
        let line = format!("{start}{hash}").into_bytes();
        let own = lines(stored).find(|line| stored[line.clone()].starts_with(start.as_bytes()));
        Ok(
            match own.or_else(|| self.line_of_former_user(stored, inputs)) {
                Some(own) => [&stored[..own.start], &line, &stored[own.end..]].concat(),
                None if stored.trim_ascii().is_empty() => line,
                None if stored.ends_with(b"\n") => [stored, &line, b"\n"].concat(),
                None => [stored, b"\n", &line].concat(),
            },
        )
    }

    pub(super) fn check(&self, stored: &[u8], inputs: &Inputs) -> Result<Standing, ValueError> {
        let mended = self.mended(stored, inputs);
        let all = || lines(&mended).map(|line| &mended[line]);
        // A file of other users only gains a line.
        let is_file_of_others = self.line_start(inputs)?.is_some_and(|start| {
            all().all(|line| {
                !line.starts_with(start.as_bytes())
                    && (line.contains(&b':') || line.starts_with(b"#"))
            })
        });
        let start = self.line_start(inputs)?.unwrap_or_default();
        let hash = all().find_map(|line| line.strip_prefix(start.as_bytes()));
        let verifies = match hash {
            Some(hash) => self.is_of_password(hash, inputs)?,
            None => self.password(inputs).map(|_| false)?,
        };
        Ok(Standing {
            agrees: verifies
                && mended == stored
                && self
                    .cost
                    .is_none_or(|cost| hash.and_then(cost_of) == Some(cost)),
            is_from_inputs: verifies || is_file_of_others,
            is_shared: self.user.is_none() && all().count() > 1,
            ..Standing::default()
        })
    }

    /// The first characters of the salt in this user's line. They are random, and tell nothing of the password.
    pub(crate) fn salt(&self, stored: &[u8], inputs: &Inputs) -> Option<String> {
        let start = self.line_start(inputs).ok()??;
        let hash = lines(stored).find_map(|line| stored[line].strip_prefix(start.as_bytes()))?;
        Some(String::from_utf8_lossy(hash.get(SALT)?).into_owned())
    }

    /// The file without the line of this salt, if that is another user's by now.
    pub(crate) fn without_former_line(
        &self,
        stored: &[u8],
        salt: &str,
        inputs: &Inputs,
    ) -> Option<Vec<u8>> {
        let start = self.line_start(inputs).ok()??;
        let is_former = |line: &[u8]| {
            let hash = line.splitn(2, |byte| *byte == b':').last();
            !line.starts_with(start.as_bytes())
                && hash.and_then(|hash| hash.get(SALT)) == Some(salt.as_bytes())
        };
        let mut all = Vec::from_iter(stored.split_inclusive(|byte| *byte == b'\n'));
        // A line that someone has copied for another user leaves no telling which is ours.
        let place = all
            .iter()
            .position(|line| is_former(line))
            .filter(|_| self.salt(stored, inputs).is_none())?;
        all.remove(place);
        (!all.iter().any(|line| is_former(line))).then(|| all.concat())
    }

    /// None if the file has no other user's line.
    pub(super) fn other_lines(&self, stored: &[u8], inputs: &Inputs) -> Option<Vec<u8>> {
        let stored = &self.mended(stored, inputs)[..];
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

    /// With this user's line set apart from a byte-order mark, and from a line that `htpasswd` has glued to a last one without a newline.
    fn mended(&self, stored: &[u8], inputs: &Inputs) -> Vec<u8> {
        let Ok(Some(start)) = self.line_start(inputs) else {
            return stored.to_vec();
        };
        let start = start.as_bytes();
        let unmarked = stored
            .strip_prefix(BYTE_ORDER_MARK)
            .filter(|rest| rest.starts_with(start));
        let mut file = unmarked.unwrap_or(stored).to_vec();
        let seam = lines(&file).find_map(|line| {
            let (hash, rest) = file[line.clone()]
                .strip_prefix(start)?
                .split_at_checked(HASH_BYTES)?;
            // A colon straight after the hash starts a comment.
            let is_glued =
                cost_of(hash).is_some() && !rest.starts_with(b":") && rest.contains(&b':');
            is_glued.then_some(line.end - rest.len())
        });
        if let Some(seam) = seam {
            file.insert(seam, b'\n');
        }
        file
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
        match cost_of(hash) {
            Some(cost) if cost > *COSTS.end() => Err(ValueError::CostTooHigh(cost)),
            Some(_) => Ok(
                bcrypt::verify(self.of.fill(inputs)?, &String::from_utf8_lossy(hash))
                    .unwrap_or(false),
            ),
            None => Ok(false),
        }
    }

    pub(super) fn password(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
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

fn cost_of(hash: &[u8]) -> Option<u32> {
    let parts: HashParts = str::from_utf8(hash).ok()?.parse().ok()?;
    Some(parts.get_cost())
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
