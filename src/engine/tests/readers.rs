//! Which running pods lack what, and what waits for them.

use super::cluster::Cluster;
use super::run::{deploy, force, rotate, rotate_key};
use crate::clock::{DAY, SECOND};
use crate::engine::status::{self, Status};
use crate::engine::{Command, Outcome, Phase, RotateTarget};
use crate::error::Class;

fn plan(consumers: &str) -> String {
    format!(
        "- {{name: c, pki: {{authority: {{secretName: ca}}, certificates: [{{secretName: app, profile: peer, dnsNames: [a], duration: 30d}}], consumers: [{consumers}]}}}}"
    )
}

fn running(plan: &str) -> Cluster {
    let mut cluster = Cluster::deployed(plan);
    cluster.start("app");
    cluster.converge();
    cluster
}

fn look(cluster: &Cluster) -> Status {
    let run = cluster.begin(&deploy());
    let (mut status, _) = status::of(
        &run.world,
        &run.request.at_rest(cluster.now),
        0,
        cluster.now,
    )
    .unwrap();
    status.judge_readers(true);
    status
}

#[test]
fn a_phase_waits_for_a_reader_unless_keystrap_restarts_it_or_the_plan_says_that_it_reloads() {
    for (consumers, restarts) in [
        ("", None),
        ("{object: deploy/app, restartOn: never}", None),
        ("{selector: a, restartOn: never}", None),
        ("{object: deploy/app, reloads: true}", Some(0)),
        ("{selector: a, reloads: true}", Some(0)),
        ("{object: deploy/app}", Some(3)),
        ("{selector: a}", Some(3)),
        (
            "{selector: a}, {object: deploy/app, reloads: true}",
            Some(0),
        ),
    ] {
        let mut cluster = running(&plan(consumers));
        assert_eq!(cluster.restarts, 0, "{consumers}");
        let outcome = cluster.run(&rotate(RotateTarget::Authority));
        assert_eq!(
            outcome.err().map(|error| error.class),
            restarts.is_none().then_some(Class::Refused),
            "{consumers}"
        );
        assert_eq!(
            cluster.state("ca").phase(),
            restarts.is_none().then_some(Phase::Trust),
            "{consumers}"
        );
        assert_eq!(cluster.restarts, restarts.unwrap_or(0), "{consumers}");
    }
}

#[test]
fn a_post_hook_only_holds_and_a_pod_from_the_second_of_the_write_is_told_apart() {
    let mut cluster =
        Cluster::deployed(&plan("").replace("secretName: ca", "secretName: ca, overlap: 0s"));
    cluster.start("app");
    cluster.now = cluster.now - SECOND;
    assert!(cluster.run(&rotate(RotateTarget::Authority)).is_err());
    let post_hook = Command {
        is_post_hook: true,
        ..deploy()
    };
    assert!(matches!(cluster.run(&post_hook), Ok(Outcome::Waiting(_))));
    for next in [Some(Phase::Switch), Some(Phase::Retire), None] {
        cluster.replace(0);
        cluster.run(&post_hook).unwrap();
        assert_eq!(cluster.state("ca").phase(), next);
    }
}

#[test]
fn an_unlisted_reader_is_unhealthy_once_what_it_may_hold_is_no_good() {
    let mut cluster = running(&plan(""));
    for (days, lacks, is_healthy) in [
        (19, 0, true),
        (2, 2, true),
        (8, 2, true),
        (2, 2, false),
        (25, 2, false),
    ] {
        cluster.now = cluster.now + days * DAY;
        cluster.converge();
        let status = look(&cluster);
        assert_eq!(
            status
                .stale_readers
                .iter()
                .flat_map(|row| &row.lacks)
                .count(),
            lacks
        );
        assert_eq!(status.is_healthy(), is_healthy, "{}", status.summary());
    }
    cluster.replace(0);
    assert!(look(&cluster).is_healthy());

    cluster.now = cluster.now + SECOND;
    cluster.run(&force(RotateTarget::Authority)).unwrap();
    assert!(
        look(&cluster)
            .health
            .unwrap_err()
            .message
            .contains("dropped")
    );
}

#[test]
fn a_replaced_password_makes_its_reader_unhealthy_unless_the_old_one_is_kept() {
    for (beside, is_by_hand, is_healthy) in [
        ("", false, false),
        ("", true, false),
        ("previous: old", false, true),
    ] {
        let plan = format!(
            "- {{name: s, secrets: {{items: [{{secretName: db, data: {{password: {{random: {{}}, {beside}}}}}}}, {{secretName: dsn, data: {{uri: $(db/password)}}}}]}}}}"
        );
        let mut cluster = running(&plan);
        if is_by_hand {
            cluster.put("db", "password", "typed");
            cluster.converge();
        } else {
            cluster.run(&rotate_key("db", "password")).unwrap();
        }
        let status = look(&cluster);
        assert_eq!(status.stale_readers[0].lacks, ["uri of secret/dsn"]);
        assert_eq!(status.is_healthy(), is_healthy, "{beside} {is_by_hand}");
    }
}

#[test]
fn a_consumer_that_joins_restarts_only_if_its_pods_lack_something() {
    for consumer in ["{object: deploy/app}", "{selector: a}"] {
        for is_stale in [false, true] {
            let mut cluster = running(&plan(""));
            if is_stale {
                cluster.run(&rotate(RotateTarget::Leaves)).unwrap();
            }
            cluster.set_plan(&plan(consumer));
            cluster.converge();
            assert_eq!(cluster.restarts, usize::from(is_stale), "{consumer}");
        }
    }
}

#[test]
fn a_pod_that_started_without_an_optional_secret_restarts_when_that_is_first_issued() {
    let mut cluster = Cluster::new(
        "- {name: s, secrets: {items: [{secretName: dsn, data: {uri: {random: {}}}}], consumers: [{object: deploy/app}]}}",
    );
    cluster.start("app");
    cluster.converge();
    assert_eq!(cluster.parties[0].uri, cluster.value("dsn", "uri"));
    assert_eq!(cluster.restarts, 1);
}

#[test]
fn restarts_that_were_owed_outlast_the_state_secret() {
    let mut cluster = running(
        "- {name: s, secrets: {items: [{secretName: dsn, data: {uri: {random: {}}}}], consumers: [{object: deploy/app}]}}",
    );
    cluster
        .run(&Command {
            no_wait: true,
            ..rotate_key("dsn", "uri")
        })
        .unwrap();
    cluster.store.remove(&super::cluster::secret("keystrap.p"));
    cluster.converge();
    assert_eq!(cluster.parties[0].uri, cluster.value("dsn", "uri"));
}

#[test]
fn an_unlisted_reader_below_an_intermediate_holds_each_phase_of_the_root() {
    let root = "- {name: root, pki: {authority: {secretName: top, overlap: 0s}, certificates: [{secretName: ca, isCA: true}]}}\n";
    let below = plan("").replace("secretName: ca", "secretName: ca, external: true");
    let mut cluster = running(&format!("{root}{below}"));
    let mut command = rotate(RotateTarget::Authority);
    for phase in [Phase::Trust, Phase::Switch, Phase::Retire] {
        let refusal = cluster.run(&command).unwrap_err();
        assert!(refusal.to_string().contains("deployment/app"), "{refusal}");
        assert_eq!(cluster.state("top").phase(), Some(phase));
        cluster.replace(0);
        command = deploy();
    }
    cluster.converge();
}
