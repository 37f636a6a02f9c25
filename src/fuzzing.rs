//! The entry point for cargo-fuzz into every parser written here. A test runs it on the same seeds.

use std::path::Path;

use crate::clock::{DAY, Time};
use crate::database;
use crate::objects::kind::KindRef;
use crate::objects::{ObjectRef, names};
use crate::plan::values::Override;
use crate::plan::yaml::Source;
use crate::plan::{self, Dialect, Draft, Protocol, Schedule, Version, duration, manifest, text};
use crate::pods::probe::preamble;
use crate::values::{Bcrypt, Jwt, Recipe, Reference, Text};
use crate::x509::{self, AltName, Certificate, Encoding, Key};

/// Gives the input to each parser. Tells how many accepted it.
pub(crate) fn parse_with_all(input: &[u8]) -> usize {
    let material = [
        Certificate::parse_all(input).is_ok_and(|all| !all[0].chain_in(&all).is_empty()),
        Certificate::from_der(input.to_vec()).is_ok_and(|one| one.is_issued_by(&one)),
        Key::parse(input).is_ok_and(|key| key.encoded(Encoding::Pkcs1).is_ok()),
        fills("$(a | ssh)", input) | fills("$(a | jwk)", input),
        fills("$(a | signer)", input) | fills("$(a | trim | unbase64 | first 1 | unhex)", input),
        is_checked_as_value(input),
        preamble::against(Protocol::Postgres, input).is_ok(),
        preamble::against(Protocol::Mysql, input).is_ok(),
        preamble::against(Protocol::Nats, input).is_ok(),
        database::against(Dialect::Postgres, input).is_ok(),
        database::against(Dialect::Mysql, input).is_ok(),
    ];
    let Ok(text) = text::decode(input) else {
        return material.into_iter().filter(|accepted| *accepted).count();
    };
    let source = || Source::new("input", text.as_str());
    // A plan that names files would have the fuzzer read all over the disk.
    let names_files = ["paths", "valuesFiles", "cfssl"]
        .iter()
        .any(|field| text.contains(field));
    let texts = [
        !names_files
            && Draft::parse(source(), Path::new(""))
                .and_then(|draft| draft.resolve("ns"))
                .is_ok(),
        manifest::rendered(&text).is_ok_and(|all| {
            all.into_iter()
                .all(|one| manifest::Manifest::from_document(one, "ns").is_ok())
        }),
        source()
            .one::<plan::untyped::Untyped>()
            .is_ok_and(|file| plan::is_cfssl_file(&file.0)),
        text.contains("$(") && fills(&text, input),
        x509::parse_subject(&text).is_ok(),
        duration::parse(&text).is_ok(),
        Schedule::parse(&text).is_ok_and(|schedule| schedule.can_pause_for(DAY)),
        Version::parse(&text).is_ok_and(|version| version.may_satisfy(&text)),
        Override::parse(&text, "")
            .is_ok_and(|entry| entry.apply(&mut serde_json::json!({})).is_ok()),
        ObjectRef::parse(&text, "ns").is_ok(),
        KindRef::parse(&text).is_ok(),
        names::selector(&text).is_ok(),
        AltName::host(&text).is_ok(),
    ];
    material
        .into_iter()
        .chain(texts)
        .filter(|accepted| *accepted)
        .count()
}

/// Takes the input for a stored token, its key, and an htpasswd file.
fn is_checked_as_value(input: &[u8]) -> bool {
    let inputs = [(Reference::own("a"), input.into())].into();
    let token = Recipe::Jwt(Jwt {
        key: Text::of_key("a"),
        claims: [].into(),
        duration: Some(DAY),
    });
    let file = Bcrypt {
        of: Text::of_key("a"),
        cost: None,
        user: Text::parse("user", &[], None).ok(),
    };
    token
        .check(input, &inputs, Time(0))
        .is_ok_and(|standing| standing.agrees)
        | file
            .without_former_line(input, "abcdefgh", &inputs)
            .is_some()
}

fn fills(text: &str, value: &[u8]) -> bool {
    let inputs = [(Reference::own("a"), value.into())].into();
    Text::parse(text, &[("NAMESPACE", "ns")], Some("own"))
        .is_ok_and(|text| text.fill(&inputs).is_ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_parses_and_no_damage_to_one_panics() {
        let mut random = fastrand::Rng::with_seed(8);
        let ca = crate::x509::fixtures::TestCa::new("ca", crate::clock::DAY);
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
        let files = folder.map(|file| std::fs::read(file.unwrap().path()).unwrap());
        for seed in files.chain([ca.certificate.der.to_vec(), ca.key.pem().expose().to_vec()]) {
            assert!(
                super::parse_with_all(&seed) > 0,
                "{}",
                String::from_utf8_lossy(&seed)
            );
            for _ in 0..30 {
                let mut damaged = seed.clone();
                damaged[random.usize(..seed.len())] = random.u8(..);
                super::parse_with_all(&damaged[..random.usize(seed.len() / 2..=seed.len())]);
            }
        }
    }
}
