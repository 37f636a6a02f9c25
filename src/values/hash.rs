//! bcrypt hashes, alone or as lines of an htpasswd file.

use std::ops::RangeInclusive;

use bcrypt::{HashParts, Version};

use super::error::ValueError;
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
    /// Other users' lines in what is `stored` stay.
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
        let own = format!("{start}{hash}");
        let mut lines: Vec<&str> = lines(stored.unwrap_or_default()).collect();
        match lines.iter().position(|line| line.starts_with(&start)) {
            Some(place) => lines[place] = &own,
            // It is ours, from before `user` changed.
            None if self.is_lone_line_of_password(&lines, inputs) => lines = vec![&own],
            None => lines.push(&own),
        }
        Ok(lines.join("\n").into())
    }

    pub(super) fn verifies(&self, stored: &[u8], inputs: &Inputs) -> Result<bool, ValueError> {
        let start = self.line_start(inputs)?.unwrap_or_default();
        match lines(stored).find_map(|line| line.strip_prefix(&start)) {
            Some(hash) => self.is_of_password(hash, inputs),
            None => self.password(inputs).map(|_| false),
        }
    }

    fn is_lone_line_of_password(&self, lines: &[&str], inputs: &Inputs) -> bool {
        let [line] = lines else {
            return false;
        };
        let hash = line.split_once(':').map_or(*line, |(_, hash)| hash);
        self.is_of_password(hash, inputs).unwrap_or(false)
    }

    fn is_of_password(&self, hash: &str, inputs: &Inputs) -> Result<bool, ValueError> {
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

fn lines(stored: &[u8]) -> impl Iterator<Item = &str> {
    let lines = str::from_utf8(stored).unwrap_or_default().lines();
    lines.map(str::trim_end).filter(|line| !line.is_empty())
}
