//! Keeping the values of Secrets out of what the API server, its policies and its webhooks say.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::digest::hex;

/// A longer value is recognised by any part of this length, and a shorter one only as a whole word.
const WINDOW: usize = 6;

/// The values of all Secrets that a run has read or sent.
#[derive(Default)]
pub(super) struct SecretValues(BTreeSet<Vec<u8>>);

impl SecretValues {
    /// Takes a Secret, a patch of one, or a list of JSON patch operations.
    pub(super) fn note(&mut self, object: &Value) {
        for operation in object.as_array().into_iter().flatten() {
            self.note_strings(&operation["value"]);
        }
        self.note_strings(&object["data"]);
        self.note_strings(&object["stringData"]);
    }

    fn note_strings(&mut self, value: &Value) {
        match value {
            Value::Object(entries) => entries.values().for_each(|inner| self.note_strings(inner)),
            Value::String(text) => {
                let decoded = BASE64_STANDARD.decode(text).ok();
                self.0
                    .insert(decoded.unwrap_or_else(|| text.clone().into_bytes()));
            }
            _ => {}
        }
    }

    /// `message` without each word that shows a part of a value, or that may encode one.
    ///
    /// A policy can quote a value in any form, so no list of encodings is complete. What the list
    /// misses doesn't look like a word.
    pub(super) fn hide_in(&self, message: &str) -> String {
        let shown = self.shown_in(message);
        let mut clean = String::new();
        let mut end = 0;
        for word in message.split_inclusive(char::is_whitespace) {
            let start = end;
            end += word.len();
            let is_shown = shown[start..start + word.trim_end().len()].contains(&true);
            if !is_shown && !looks_encoded(word) {
                clean += word;
            } else if !clean.ends_with("[redacted] ") {
                clean += "[redacted] ";
            }
        }
        clean.trim_end().to_owned()
    }

    /// For each byte of the message, whether it is part of a value in one of the usual forms.
    fn shown_in(&self, message: &str) -> Vec<bool> {
        let message = message.to_ascii_lowercase().into_bytes();
        let mut windows: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
        for (start, window) in message.windows(WINDOW).enumerate() {
            windows.entry(window).or_default().push(start);
        }
        let mut shown = vec![false; message.len()];
        for form in self.0.iter().flat_map(|value| forms_of(value)) {
            let form = form.trim_ascii().to_ascii_lowercase();
            if form.len() < WINDOW {
                for place in whole_words(&form, &message) {
                    shown[place].fill(true);
                }
            }
            for window in form.windows(WINDOW) {
                for start in windows.remove(window).unwrap_or_default() {
                    shown[start..start + WINDOW].fill(true);
                }
            }
        }
        shown
    }
}

fn forms_of(value: &[u8]) -> [Vec<u8>; 5] {
    let encoded = BASE64_STANDARD.encode(value);
    let numbers = Vec::from_iter(value.iter().map(u8::to_string));
    [
        value.to_vec(),
        encoded.trim_end_matches('=').into(),
        BASE64_STANDARD.encode(&encoded).into(),
        hex(value).into(),
        // As Go prints bytes.
        numbers.join(" ").into(),
    ]
}

/// Where `word` stands in the message with no letter or digit beside it.
fn whole_words(word: &[u8], message: &[u8]) -> Vec<Range<usize>> {
    let is_letter = |place: Option<usize>| {
        let byte = place.and_then(|place| message.get(place));
        byte.is_some_and(u8::is_ascii_alphanumeric)
    };
    let starts = (0..message.len()).filter(|start| message[*start..].starts_with(word));
    starts
        .map(|start| start..start + word.len())
        .filter(|place| !is_letter(place.start.checked_sub(1)) && !is_letter(Some(place.end)))
        .collect()
}

/// Whether it has a run of letters and digits that changes its case, or to digits, more often than a name does.
fn looks_encoded(word: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let runs = word.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '%');
    runs.filter(|run| run.len() >= 12).any(|run| {
        let pairs = run.as_bytes().windows(2);
        let changes = pairs.filter(|pair| class(pair[0]) != class(pair[1]));
        changes.count() * 4 > run.len()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_shows_or_may_encode_a_secrets_value_is_hidden() {
        let mut values = SecretValues::default();
        values.note(&serde_json::json!({"data": {"pin": "NDI=", "word": "b3BlbiBzZXNhbWU="}}));
        for (message, clean) in [
            (
                "ValidatingAdmissionPolicy 'a' denied 420",
                "ValidatingAdmissionPolicy 'a' denied 420",
            ),
            ("pin=42, NDI= or 3432!", "[redacted] or [redacted]"),
            ("it is OPEN SESAME today", "it is [redacted] today"),
            ("ends with sesame", "ends with [redacted]"),
            ("[111 112 101 110]", "[redacted]"),
            (
                "digest 9f86d081884c7d65 of x7Kq2LmZ0pR4",
                "digest [redacted] of [redacted]",
            ),
        ] {
            assert_eq!(values.hide_in(message), clean);
        }
    }
}
