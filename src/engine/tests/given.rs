//! `value`: set, changed, emptied and dropped, in hooks that may fail and beside a CronJob with the older plan.

use super::cluster::Cluster;
use super::run::{deploy, rotate_key};
use crate::engine::Command;
use crate::error::Class;

fn plan(password: &str, more: &str) -> String {
    format!(
        "- {{name: s, secrets: {{items: [{{secretName: db, data: {{password: {{random: {{}}, previous: old, value: '{password}'}}, uri: 'x:$(password)', {more}}}}}]}}}}"
    )
}

fn pre(revision: u32) -> Command {
    Command {
        is_pre_hook: true,
        revision: Some(revision),
        ..deploy()
    }
}

fn renewal() -> Command {
    Command {
        is_renewal: true,
        ..deploy()
    }
}

impl Cluster {
    fn upgrade(&mut self, plan: &str, revision: u32) {
        self.set_plan(plan);
        self.run(&pre(revision)).unwrap();
        self.run(&Command {
            is_pre_hook: false,
            is_post_hook: true,
            ..pre(revision)
        })
        .unwrap();
        self.run(&Command {
            concludes: true,
            ..pre(revision)
        })
        .unwrap();
    }

    fn fail_upgrade(&mut self, plan: &str, revision: u32) {
        self.set_plan(plan);
        self.run(&pre(revision)).unwrap();
    }

    fn password(&self) -> String {
        assert_eq!(self.text("db", "uri")[2..], self.text("db", "password"));
        self.text("db", "password")
    }

    fn holds(&self, text: &str) -> bool {
        self.store
            .values()
            .flat_map(|record| record.data.values())
            .any(|bytes| bytes.expose() == text.as_bytes())
    }
}

#[test]
fn the_users_value_wins_literally_and_stays_when_it_is_emptied() {
    let mut cluster = Cluster::deployed(&plan("", ""));
    let generated = cluster.password();
    cluster.upgrade(&plan(" $(a) $$(b ", ""), 2);
    assert_eq!(
        [cluster.password(), cluster.text("db", "old")],
        [" $(a) $$(b ", &generated]
    );
    assert_eq!(
        cluster
            .refusal(&rotate_key("db", "password"))
            .unwrap()
            .class,
        Class::Refused
    );
    for command in [deploy(), renewal()] {
        cluster.put("db", "password", "edited");
        cluster.run(&command).unwrap();
        assert_eq!(cluster.password(), " $(a) $$(b ");
    }
    cluster.upgrade(&plan("", ""), 1);
    assert_eq!(cluster.password(), " $(a) $$(b ");
    cluster.run(&rotate_key("db", "password")).unwrap();
    assert_eq!(cluster.password().len(), 32);
}

#[test]
fn only_a_rollback_gives_back_what_unfinished_upgrades_displaced() {
    for (revision, is_given_back) in [(1, true), (4, false)] {
        let mut cluster = Cluster::deployed(&plan("", ""));
        let generated = cluster.password();
        cluster.fail_upgrade(&plan("second", ""), 2);
        cluster.fail_upgrade(&plan("third", ""), 3);
        cluster.upgrade(&plan("", ""), revision);
        assert_eq!(
            cluster.password(),
            if is_given_back { &generated } else { "third" }
        );
        assert!(
            cluster
                .value("keystrap.p", "displaced_db_password")
                .is_none()
        );
    }
}

#[test]
fn a_lone_value_goes_with_its_copy_once_the_upgrade_is_past_its_pre_hook() {
    for rest in ["smtp: {value: ''}", "", "smtp: text"] {
        let mut cluster = Cluster::deployed(&plan("", "smtp: {value: mail}"));
        cluster.fail_upgrade(&plan("", rest), 2);
        cluster.run(&renewal()).unwrap();
        assert_eq!(
            cluster.text("db", "smtp"),
            if rest == "smtp: text" { "text" } else { "mail" }
        );
        cluster.upgrade(&plan("", rest), 2);
        assert_eq!(cluster.holds("mail"), rest == "smtp: text", "{rest}");
    }
}

#[test]
fn what_was_stored_before_a_lone_value_is_replaced_and_kept() {
    for value in ["new", ""] {
        let mut cluster = Cluster::new(&plan("", &format!("smtp: {{value: '{value}'}}")));
        cluster.put("db", "smtp", "theirs");
        cluster.converge();
        assert!(cluster.text("db", "smtp") == value && cluster.holds("theirs"));
    }
}

#[test]
fn through_any_upgrades_rollbacks_and_old_cronjobs_the_password_is_the_one_that_was_last_asked_for()
{
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::deployed(&plan("", ""));
        let mut released = (1, String::new(), cluster.password());
        let mut expected = cluster.password();
        for revision in 2..14 {
            let value = if random.bool() {
                format!("value{revision}")
            } else {
                String::new()
            };
            match random.u8(..4) {
                0 => {
                    cluster.upgrade(&plan(&released.1, ""), released.0);
                    expected = released.2.clone();
                }
                1 => {
                    cluster.set_plan(&plan(&released.1, ""));
                    cluster.run(&renewal()).unwrap();
                }
                kind => {
                    expected = if value.is_empty() {
                        expected
                    } else {
                        value.clone()
                    };
                    cluster.fail_upgrade(&plan(&value, ""), revision);
                    if kind == 2 {
                        cluster.upgrade(&plan(&value, ""), revision);
                        released = (revision, value, expected.clone());
                    }
                }
            }
            assert_eq!(
                cluster.password(),
                expected,
                "seed {seed}, revision {revision}"
            );
        }
    }
}
