//! Which bytes that are there may go.

use super::cluster::{Cluster, secret};
use super::run::{deploy, rotate};
use super::{CLIENT, one_leaf};
use crate::engine::RotateTarget;
use crate::error::Class;

fn assert_refusal(cluster: &mut Cluster, expected: Option<&str>, case: &str) {
    match (cluster.refusal(&deploy()), expected) {
        (None, None) => {}
        (Some(error), Some(cause)) => assert!(
            error.class == Class::Refused && error.to_string().contains(cause),
            "{case}: {error}"
        ),
        (found, _) => panic!("{case}: {found:?}"),
    }
}

#[test]
fn a_certificate_takes_the_place_only_of_its_own_or_of_a_placeholder() {
    let theirs = Cluster::deployed(&one_leaf("", CLIENT));
    let of = |secret: &str, key: &str| theirs.text(secret, key);
    for (case, keys, expected) in [
        (
            "a chart's placeholder",
            vec![
                ("tls.crt", "none".to_owned()),
                ("tls.key", "none".to_owned()),
            ],
            None,
        ),
        (
            "a CA",
            vec![
                ("tls.crt", of("ca", "tls.crt")),
                ("tls.key", of("ca", "tls.key")),
            ],
            Some("is a CA's key"),
        ),
        (
            "another CA's leaf",
            vec![
                ("tls.crt", of("a", "tls.crt")),
                ("tls.key", of("a", "tls.key")),
            ],
            Some("of another CA"),
        ),
        (
            "a bare key",
            vec![("tls.key", of("a", "tls.key"))],
            Some("did not write"),
        ),
        (
            "other CAs",
            vec![("ca.crt", of("ca", "tls.crt"))],
            Some("someone else's CAs"),
        ),
    ] {
        let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
        cluster.set_plan(&one_leaf(
            "",
            &format!("{CLIENT}}}, {{secretName: b, {CLIENT}"),
        ));
        keys.into_iter()
            .for_each(|(key, text)| cluster.put("b", key, text));
        assert_refusal(&mut cluster, expected, case);
    }
}

#[test]
fn a_certificate_in_doubt_holds_back_no_other() {
    let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
    cluster.set_plan(&one_leaf(
        "",
        &format!("{CLIENT}}}, {{secretName: b, keys: {{key: password}}, {CLIENT}"),
    ));
    cluster.put("b", "password", "typed");
    let before = cluster.value("a", "tls.crt");
    assert_eq!(
        cluster
            .run(&rotate(RotateTarget::Leaves))
            .unwrap_err()
            .class,
        Class::Refused
    );
    assert_ne!(cluster.value("a", "tls.crt"), before);
    assert_eq!(cluster.text("b", "password"), "typed");
}

#[test]
fn leaves_without_a_bundle_are_not_moved_to_another_authority() {
    let leaf = format!("{CLIENT}, keys: {{ca: ''}}");
    let other = "\n- {name: d, pki: {authority: {secretName: other}}}";
    let mut cluster = Cluster::deployed(&(one_leaf("", &leaf) + other));
    cluster.set_plan(&one_leaf("", &leaf).replace("secretName: ca,", "secretName: other,"));
    assert_refusal(
        &mut cluster,
        Some("name the earlier one again"),
        "another authority",
    );
}

#[test]
fn a_derived_value_takes_the_place_only_of_what_came_from_its_inputs() {
    let plan = |value: &str| {
        format!(
            "- {{name: s, secrets: {{items: [{{secretName: db, data: {{password: {{random: {{}}}}, it: {value}}}}}]}}}}"
        )
    };
    let hash = "{bcrypt: {of: $(password), cost: 4}}";
    let line = "{bcrypt: {of: $(password), cost: 4, user: me}}";
    let token = "{jwt: {key: $(password)}}";
    let theirs = |value: &str| Cluster::deployed(&plan(value)).text("db", "it");
    for (value, stored, expected) in [
        (hash, "a password".to_owned(), Some("did not write")),
        (hash, theirs(hash), Some("did not write")),
        (line, "a password".to_owned(), Some("did not write")),
        (line, theirs(line), Some("did not write")),
        (line, theirs(line).replace("me:", "you:"), None),
        (token, theirs(token), Some("did not write")),
    ] {
        let mut cluster = Cluster::new(&plan(value));
        cluster.put("db", "password", "typed");
        cluster.put("db", "it", stored.as_str());
        assert_refusal(&mut cluster, expected, &format!("{value} over {stored}"));
    }
    for (before, after, expected) in [
        ("{uuid: {}}", hash, Some("did not write")),
        (line, hash, Some("holds entries")),
        (hash, token, None),
    ] {
        let mut cluster = Cluster::deployed(&plan(before));
        if before == line {
            cluster.put("db", "it", cluster.text("db", "it") + "\nyou:x");
        }
        cluster.set_plan(&plan(after));
        assert_refusal(&mut cluster, expected, &format!("{before} to {after}"));
    }
}

#[test]
fn what_was_made_from_a_placeholder_outlasts_it() {
    let plan = "- {name: s, secrets: {items: [{secretName: db, data: {token: '', near: 'x$(token)'}}, {secretName: far, data: {uri: 'y$(db/near)'}}]}}";
    let mut cluster = Cluster::deployed(plan);
    cluster.set_plan(&plan.replace("'x", "'z"));
    cluster.converge();
    cluster.put("db", "token", "typed");
    cluster.converge();

    cluster.put("db", "token", "");
    assert_refusal(&mut cluster, Some("empty or missing now"), "emptied");
    cluster.store.remove(&secret("db"));
    assert_eq!(cluster.run(&deploy()).unwrap_err().class, Class::Refused);
    assert_eq!(cluster.text("far", "uri"), "yztyped");
}
