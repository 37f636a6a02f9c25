//! Checking the generator `random`.

use std::collections::BTreeSet;

use super::field::{At, Checked};
use super::format;
use crate::values::{ALNUM, CharacterClass, Random, RandomEncoding, RandomSource, SYMBOLS};

const MAX_LENGTH: u32 = 65_536;

pub(super) fn check(stated: &format::Random, at: &At) -> Checked<Random> {
    let encodings = [
        ("base64", RandomEncoding::Base64),
        ("base64url", RandomEncoding::Base64Url),
        ("hex", RandomEncoding::Hex),
        ("raw", RandomEncoding::Raw),
    ];
    let encoding = at.field("encoding").choice(&stated.encoding, &encodings)?;
    let (source, usual) = match stated.bytes {
        Some(count) => (bytes(count, stated, at)?, RandomEncoding::Base64),
        None => (characters(stated, at)?, RandomEncoding::Raw),
    };
    let encoding = encoding.unwrap_or(usual);
    if stated.padding.is_some() && matches!(encoding, RandomEncoding::Raw | RandomEncoding::Hex) {
        return Err(at
            .field("padding")
            .problem("is for the encodings base64 and base64url"));
    }
    Ok(Random {
        is_stated: stated.bytes.or(stated.length).is_some()
            || !stated.require.is_empty()
            || [&stated.alphabet, &stated.characters, &stated.encoding]
                .iter()
                .any(|field| field.get().is_some()),
        source,
        encoding,
        has_padding: stated.padding.unwrap_or(encoding == RandomEncoding::Base64),
    })
}

fn bytes(count: u32, stated: &format::Random, at: &At) -> Checked<RandomSource> {
    let states_characters = stated.length.is_some()
        || stated.alphabet.get().or(stated.characters.get()).is_some()
        || !stated.require.is_empty();
    if states_characters {
        return Err(at
            .field("bytes")
            .problem("stands in place of length, alphabet, characters and require"));
    }
    Ok(RandomSource::Bytes(within_limit(
        count,
        &at.field("bytes"),
    )?))
}

fn characters(stated: &format::Random, at: &At) -> Checked<RandomSource> {
    let length = within_limit(stated.length.unwrap_or(32), &at.field("length"))?;
    let classes = [
        ("upper", CharacterClass::Upper),
        ("lower", CharacterClass::Lower),
        ("digit", CharacterClass::Digit),
        ("symbol", CharacterClass::Symbol),
    ];
    let mut required = BTreeSet::new();
    for (at, class) in at.field("require").each(&stated.require) {
        required.extend(at.choice(class, &classes)?);
    }
    let named = at.field("alphabet").choice(
        &stated.alphabet,
        &[("alnum", ALNUM), ("hex", "0123456789abcdef")],
    )?;
    // A space may be one of them, so they are not trimmed.
    let listed = at
        .field("characters")
        .optional(&stated.characters, |_| listed(&stated.characters.0))?;
    let may_start_with_symbol = listed.is_some();
    let alphabet = match (named.unwrap_or(ALNUM), listed) {
        (_, Some(_)) if named.is_some() => {
            return Err(at
                .field("characters")
                .problem("stands in place of `alphabet`; keep one of the two"));
        }
        (_, Some(listed)) => listed,
        (ALNUM, None) if required.contains(&CharacterClass::Symbol) => {
            ALNUM.chars().chain(SYMBOLS.chars()).collect()
        }
        (named, None) => named.chars().collect(),
    };
    let at = at.field("require");
    for (name, class) in classes {
        if required.contains(&class) && !alphabet.iter().any(|letter| class.has(*letter)) {
            return Err(at.problem(format!(
                "asks for `{name}`, and there is no such character to choose"
            )));
        }
    }
    // The first place can't hold the symbol.
    let least = required.len()
        + usize::from(!may_start_with_symbol && required == [CharacterClass::Symbol].into());
    if length < least {
        return Err(at.problem(format!("needs a length of at least {least}")));
    }
    Ok(RandomSource::Characters {
        length,
        alphabet,
        required: Vec::from_iter(required),
        may_start_with_symbol,
    })
}

fn listed(text: &str) -> Result<Vec<char>, String> {
    let text = text.trim_end_matches('\n');
    if let Some(range) = ["a-z", "A-Z", "0-9", "a-f", "A-F"]
        .iter()
        .find(|range| text.contains(**range))
    {
        return Err(format!(
            "lists each character, so `{range}` is no range; write them out, with any hyphen last"
        ));
    }
    // One that is listed twice would be picked twice as often.
    let distinct: BTreeSet<char> = text.chars().collect();
    if !(2..=256).contains(&distinct.len()) || distinct.iter().any(|letter| letter.is_control()) {
        return Err(
            "must list from 2 to 256 different characters, and no control character".to_owned(),
        );
    }
    Ok(Vec::from_iter(distinct))
}

fn within_limit(count: u32, at: &At) -> Checked<usize> {
    if !(1..=MAX_LENGTH).contains(&count) {
        return Err(at.problem(format!("must be from 1 to the limit of {MAX_LENGTH}")));
    }
    Ok(count as usize)
}
