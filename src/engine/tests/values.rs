//! Whether a value is kept, made or refused.

use super::cluster::{Cluster, secret};
use super::run::{deploy, rotate_key};
use crate::clock::DAY;
use crate::error::Class;

fn item(data: &str) -> String {
    format!("- {{name: s, secrets: {{items: [{{secretName: db, data: {{{data}}}}}]}}}}")
}

const DATA: &str = "password: {random: {}}, uri: 'x:$(password)'";

#[test]
fn a_value_changes_only_for_its_reason() {
    type Change = fn(&mut Cluster);
    let cases: [(Change, Option<&str>, bool); 7] = [
        (|_| {}, None, false),
        (
            |cluster| cluster.set_plan(&item(&DATA.replace("{}", "{length: 9}"))),
            None,
            false,
        ),
        (
            |cluster| cluster.set_plan(&item(&DATA.replace("{}", "{}, generation: 2"))),
            Some("Requested"),
            true,
        ),
        (
            |cluster| cluster.set_plan(&item(&DATA.replace("x:", "y:"))),
            Some("InputChanged"),
            false,
        ),
        (
            |cluster| cluster.put("db", "password", "typed"),
            Some("InputChanged"),
            false,
        ),
        (
            |cluster| cluster.put("db", "uri", "edited"),
            Some("InputChanged"),
            false,
        ),
        (
            |cluster| cluster.put("db", "uri", ""),
            Some("Missing"),
            false,
        ),
    ];
    for (index, (change, reason, is_password_new)) in cases.into_iter().enumerate() {
        let mut cluster = Cluster::deployed(&item(DATA));
        change(&mut cluster);
        let before = cluster.text("db", "password");
        assert_eq!(cluster.reason("db"), reason, "{index}");
        cluster.converge();
        assert_eq!(
            cluster.text("db", "password") != before,
            is_password_new,
            "{index}"
        );
        assert_eq!(
            cluster.text("db", "uri")[2..],
            cluster.text("db", "password")
        );
    }
}

#[test]
fn what_may_be_the_only_copy_is_refused_until_its_key_is_named() {
    let beside = format!(
        "{}\n- {{name: t, secrets: {{items: [{{secretName: dsn, data: {{uri: $(db/password)}}}}]}}}}",
        item(DATA)
    );
    let lost_key = {
        let mut cluster = Cluster::deployed(&item(DATA));
        cluster.put("db", "password", "");
        cluster.store.remove(&secret("keystrap.p"));
        cluster
    };
    let lost_under_pod = {
        let mut cluster = Cluster::deployed(&item(DATA));
        cluster.start("db");
        cluster.store.clear();
        cluster
    };
    let lost_beside = {
        let mut cluster = Cluster::deployed(&beside);
        cluster.store.remove(&secret("db"));
        cluster.store.remove(&secret("keystrap.p"));
        cluster
    };
    let foreign = {
        let mut cluster = Cluster::new(&item(DATA));
        cluster.put("db", "password", "typed");
        cluster.put("db", "uri", "x:another");
        cluster
    };
    for (mut cluster, key, cause) in [
        (lost_key, "password", "own record says"),
        (lost_under_pod, "password", "must have read it"),
        (lost_beside, "password", "was made from it"),
        (foreign, "uri", "keystrap did not write it"),
    ] {
        let error = cluster
            .refusal(&deploy())
            .unwrap_or_else(|| panic!("not refused: {cause}"));
        assert!(
            error.class == Class::Refused && error.to_string().contains(cause),
            "{error}"
        );
        cluster.run(&rotate_key("db", key)).unwrap();
        assert_eq!(
            cluster.text("db", "uri")[2..],
            cluster.text("db", "password")
        );
    }
}

#[test]
fn a_stored_original_is_adopted_whatever_its_shape() {
    let mut cluster = Cluster::new(&item(DATA));
    cluster.put("db", "password", "typed");
    cluster.converge();
    assert_eq!(cluster.text("db", "uri"), "x:typed");
}

#[test]
fn a_hash_is_verified_once_and_made_again_only_if_it_fails() {
    let mut cluster = Cluster::new(&item(
        "password: {random: {}}, hash: {bcrypt: {of: $(password), cost: 4}}",
    ));
    assert_eq!(cluster.trace(&deploy()), ["record", "write db", "stop"]);
    assert_eq!(cluster.trace(&deploy()), ["verify hash", "stop"]);
    cluster.put("db", "password", "typed");
    assert_eq!(
        cluster.trace(&deploy()),
        ["verify hash", "write keystrap.p", "write db", "stop"]
    );
}

#[test]
fn a_token_is_renewed_after_two_thirds_of_its_life() {
    let mut cluster = Cluster::deployed(&item(
        "key: {random: {}}, token: {jwt: {key: $(key), duration: 3d}}",
    ));
    for (days, expected) in [(1, None), (1, Some("Due"))] {
        cluster.now = cluster.now + days * DAY;
        assert_eq!(cluster.reason("db"), expected);
    }
}
