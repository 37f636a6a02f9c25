use std::collections::BTreeMap;

use super::*;
use crate::clock::DAY;
use crate::x509::fixtures::NOW;
use crate::x509::{Encoding, Key, KeyType};

fn text(text: &str) -> Text {
    Text::parse(text, &[("NAMESPACE", "ns")], Some("own")).unwrap()
}

fn inputs(value: &[u8]) -> Inputs {
    ["a", "NAMESPACE"]
        .map(|key| (Reference::own(key), value.into()))
        .into()
}

fn filled(template: &str, value: &[u8]) -> Vec<u8> {
    text(template).fill(&inputs(value)).unwrap()
}

#[test]
fn references_and_filters_give_the_documented_text() {
    for (template, value, expected) in [
        ("$(a)-$(own/a)-$(./a)", "$(a)", "$(a)-$(a)-$(a)"),
        ("$$(a) $ ( $a $$ $$$(a)", "x", "$(a) $ ( $a $$ $$(a)"),
        (
            "$(NAMESPACE) $(./NAMESPACE) $( NAMESPACE|hex )",
            "x",
            "ns x 6e73",
        ),
        (
            "$(a | url)",
            "@:/?# %+-._~é",
            "%40%3A%2F%3F%23%20%25%2B-._~%C3%A9",
        ),
        (
            "$(a | base64) $(a | base64url) $(a | base64url | pad) $(a | base64 | unpad)",
            "???>",
            "Pz8/Pg== Pz8_Pg Pz8_Pg== Pz8/Pg",
        ),
        ("$(a | sha256 | first 8)", "abc", "ba7816bf"),
        ("$(a | unhex)", "68-69", "hi"),
        ("k: |\n$(a | indent 2)l:", "1\n2\n", "k: |\n  1\n  2\nl:"),
        (
            "$(a | properties)",
            " a b\\é\n",
            "\\u0020a b\\\\\\u00e9\\u000a",
        ),
        (
            "$(a | prefix ,)$(none | prefix ,)$(a | without ; | suffix ;)",
            "x",
            ",xx;",
        ),
    ] {
        assert_eq!(
            String::from_utf8(filled(template, value.as_bytes())).unwrap(),
            expected
        );
    }
    assert_eq!(
        text("$(a | without ,;)").fill(&inputs(b"a;")),
        Err(ValueError::HoldsSeparator)
    );
}

#[test]
fn any_value_stays_text_in_json_yaml_and_a_url() {
    let mut random = fastrand::Rng::with_seed(4);
    let pieces = [
        "$(a)", "\"", "'", "\n", "\r", "\\", " ", ": ", "#", "\0", "\u{7f}", "\u{85}", "\u{2028}",
        "\u{feff}", "😀", "12e4", "%2",
    ];
    for _ in 0..300 {
        let value: String = (0..random.usize(..6))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let quoted = String::from_utf8(filled("$(a | json)", value.as_bytes())).unwrap();
        assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), value);
        let yaml: BTreeMap<String, String> =
            serde_saphyr::from_str(&format!("k: {quoted}\n")).unwrap();
        assert_eq!(yaml["k"], value);
        let encoded = filled("$(a | url)", value.as_bytes());
        assert_eq!(
            percent_encoding::percent_decode(&encoded)
                .decode_utf8()
                .unwrap(),
            value
        );
        assert_eq!(filled("$(a)", value.as_bytes()), value.as_bytes());
    }
}

#[test]
fn every_character_of_any_alphabet_is_picked_by_as_many_bytes() {
    for count in 2..=256 {
        let alphabet: Vec<char> = ('!'..).take(count).collect();
        let mut picks: BTreeMap<char, usize> = BTreeMap::new();
        for letter in (0..=u8::MAX).filter_map(|byte| random::pick(byte, &alphabet)) {
            *picks.entry(letter).or_default() += 1;
        }
        assert_eq!(
            Vec::from_iter(picks.into_values()),
            vec![256 / count; count]
        );
    }
}

#[test]
fn each_key_type_survives_opensshs_format_and_signs_a_token() {
    for kind in [
        KeyType::P256,
        KeyType::P384,
        KeyType::P521,
        KeyType::Rsa(2048),
        KeyType::Ed25519,
    ] {
        let key = Key::generate(kind, Encoding::Pkcs1).unwrap();
        let openssh = openssh::private_pem(&key).unwrap();
        for filter in ["$(a | ssh)", "$(a | publicKey)", "$(a | jwk)"] {
            assert_eq!(
                filled(filter, &openssh),
                filled(filter, key.pem().expose()),
                "{kind}"
            );
        }
        let token = Recipe::Jwt(Jwt {
            key: text("$(a)"),
            claims: BTreeMap::new(),
            duration: Some(3 * DAY),
        });
        let signed = token
            .make(None, &inputs(&openssh), &mut [].into_iter(), NOW)
            .unwrap();
        let standing = token
            .check(&signed, &inputs(key.pem().expose()), NOW)
            .unwrap();
        assert_eq!(
            (standing.agrees, standing.renew_at),
            (true, Some(NOW + 2 * DAY))
        );
        assert!(!token.check(&signed, &inputs(b"other"), NOW).unwrap().agrees);
    }
}

#[test]
fn a_new_hash_keeps_other_users_and_refuses_what_bcrypt_would_cut() {
    let hash = Recipe::Bcrypt(Bcrypt {
        of: text("$(a)"),
        cost: Some(4),
        user: Some(text("app")),
    });
    let make = |password: &[u8]| {
        hash.make(
            Some(b"ann:x\napp:y\n"),
            &inputs(password),
            &mut [].into_iter(),
            NOW,
        )
    };
    let file = make(&[b'a'; 72]).unwrap();
    assert!(file.starts_with(b"ann:x\napp:$2a$04$"));
    assert!(hash.check(&file, &inputs(&[b'a'; 72]), NOW).unwrap().agrees);
    assert!(!hash.check(&file, &inputs(&[b'a'; 71]), NOW).unwrap().agrees);
    assert_eq!(make(&[b'a'; 73]), Err(ValueError::PasswordTooLong));

    let renamed = [b"old".as_slice(), file.strip_prefix(b"ann:x\napp").unwrap()].concat();
    for (password, start) in [([b'a'; 72], b"app:"), ([b'b'; 72], b"old:")] {
        let file = hash.make(Some(&renamed), &inputs(&password), &mut [].into_iter(), NOW);
        assert!(file.unwrap().starts_with(start));
    }
}
