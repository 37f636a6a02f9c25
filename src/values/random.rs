//! Random text, bytes and UUIDs, from the system's randomness.

use base64::Engine;
use base64::prelude::{
    BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD,
};

use super::filter::unbase64;
use crate::digest::{fill_randomly, hex, random, unhex};

pub(crate) const ALNUM: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
/// These need no escape in a URL.
pub(crate) const SYMBOLS: &str = "-_.~";

#[derive(Clone)]
pub(crate) struct Random {
    pub(crate) source: RandomSource,
    pub(crate) encoding: RandomEncoding,
    pub(crate) has_padding: bool,
    /// Whether the plan says more than `random: {}`.
    pub(crate) is_stated: bool,
}

#[derive(Clone)]
pub(crate) enum RandomSource {
    Bytes(usize),
    Characters {
        length: usize,
        /// From 2 to 256 different ones, among them one of each required class.
        alphabet: Vec<char>,
        required: Vec<CharacterClass>,
        may_start_with_symbol: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RandomEncoding {
    Raw,
    Base64,
    Base64Url,
    Hex,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CharacterClass {
    Upper,
    Lower,
    Digit,
    Symbol,
}

impl CharacterClass {
    pub(crate) fn has(self, letter: char) -> bool {
        match self {
            Self::Upper => letter.is_uppercase(),
            Self::Lower => letter.is_lowercase(),
            Self::Digit => letter.is_ascii_digit(),
            Self::Symbol => !letter.is_alphanumeric() && !letter.is_whitespace(),
        }
    }
}

impl Random {
    /// A draw that breaks a rule is thrown away whole, so every allowed value is as likely as any other.
    pub(super) fn make(&self) -> Vec<u8> {
        loop {
            let Some(drawn) = self.source.draw() else {
                continue;
            };
            let value = self.encode(drawn);
            // Programs such as Kafka's would take it for a flag.
            let is_flag = self.encoding == RandomEncoding::Base64Url && value.starts_with(b"-");
            if !is_flag && !value.trim_ascii().is_empty() {
                return value;
            }
        }
    }

    pub(super) fn length(&self) -> usize {
        let (RandomSource::Bytes(length) | RandomSource::Characters { length, .. }) = self.source;
        match self.encoding {
            RandomEncoding::Raw => length,
            RandomEncoding::Base64 | RandomEncoding::Base64Url => length.div_ceil(3) * 4,
            RandomEncoding::Hex => length * 2,
        }
    }

    pub(super) fn describe(&self) -> String {
        let sample = String::from_utf8_lossy(&self.encode(vec![0xfb])).into_owned();
        match &self.source {
            RandomSource::Bytes(count) => format!("{count} bytes as {sample}"),
            RandomSource::Characters {
                length,
                alphabet,
                required,
                ..
            } => {
                let classes =
                    String::from_iter(required.iter().map(|class| (*class as u8).to_string()));
                format!(
                    "{length} of {} with {classes} as {sample}",
                    String::from_iter(alphabet)
                )
            }
        }
    }

    pub(super) fn could_make(&self, value: &[u8]) -> bool {
        let drawn = match self.encoding {
            RandomEncoding::Raw => Some(value.to_vec()),
            RandomEncoding::Hex => unhex(value),
            RandomEncoding::Base64 | RandomEncoding::Base64Url => unbase64(value),
        };
        drawn.is_some_and(|drawn| self.source.could_draw(&drawn) && self.encode(drawn) == value)
    }

    /// Whether a value may end in a newline by chance.
    pub(crate) fn is_binary(&self) -> bool {
        matches!(self.source, RandomSource::Bytes(_)) && self.encoding == RandomEncoding::Raw
    }

    fn encode(&self, bytes: Vec<u8>) -> Vec<u8> {
        match (self.encoding, self.has_padding) {
            (RandomEncoding::Raw, _) => bytes,
            (RandomEncoding::Hex, _) => hex(&bytes).into(),
            (RandomEncoding::Base64, true) => BASE64_STANDARD.encode(bytes).into(),
            (RandomEncoding::Base64, false) => BASE64_STANDARD_NO_PAD.encode(bytes).into(),
            (RandomEncoding::Base64Url, true) => BASE64_URL_SAFE.encode(bytes).into(),
            (RandomEncoding::Base64Url, false) => BASE64_URL_SAFE_NO_PAD.encode(bytes).into(),
        }
    }
}

impl RandomSource {
    fn could_draw(&self, drawn: &[u8]) -> bool {
        match self {
            Self::Bytes(count) => drawn.len() == *count,
            Self::Characters {
                length,
                alphabet,
                required,
                ..
            } => {
                let text = String::from_utf8_lossy(drawn);
                // Letters and digits may all be hexadecimal, but never so many.
                let is_narrower = *length >= 16
                    && alphabet.len() >= ALNUM.len()
                    && drawn.iter().all(u8::is_ascii_hexdigit);
                text.chars().count() == *length
                    && text.chars().all(|letter| alphabet.contains(&letter))
                    && required
                        .iter()
                        .all(|class| text.contains(|letter| class.has(letter)))
                    && !is_narrower
            }
        }
    }

    fn draw(&self) -> Option<Vec<u8>> {
        match self {
            Self::Bytes(count) => Some(bytes(*count)),
            Self::Characters {
                length,
                alphabet,
                required,
                may_start_with_symbol,
            } => {
                let text = characters(*length, alphabet);
                let is_in_text = |class: &CharacterClass| text.contains(|letter| class.has(letter));
                let starts_with_symbol =
                    text.starts_with(|first| CharacterClass::Symbol.has(first));
                if !required.iter().all(is_in_text) || starts_with_symbol && !may_start_with_symbol
                {
                    return None;
                }
                Some(text.into())
            }
        }
    }
}

fn bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fill_randomly(&mut bytes);
    bytes
}

fn characters(length: usize, alphabet: &[char]) -> String {
    std::iter::repeat_with(|| bytes(2 * length))
        .flatten()
        .filter_map(|byte| pick(byte, alphabet))
        .take(length)
        .collect()
}

/// None for the bytes past the last whole multiple of the alphabet, which would favour its start.
pub(super) fn pick(byte: u8, alphabet: &[char]) -> Option<char> {
    let byte = usize::from(byte);
    let count = alphabet.len();
    if byte >= 256 - 256 % count {
        return None;
    }
    Some(alphabet[byte % count])
}

pub(super) fn is_uuid(value: &[u8]) -> bool {
    let groups = value.split(|byte| *byte == b'-');
    groups
        .map(|group| unhex(group).map(|bytes| bytes.len()))
        .eq([4, 2, 2, 2, 6].map(Some))
}

/// Version 4 of RFC 9562.
pub(super) fn uuid() -> Vec<u8> {
    let mut bytes: [u8; 16] = random();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group]));
    groups.join("-").into()
}
