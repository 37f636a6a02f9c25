//! The order of actions, within one component and between several.

use super::cluster::{Cluster, secret};
use super::run::{Run, deploy, force, rotate, rotate_key, until};
use crate::clock::{DAY, HOUR};
use crate::engine::{Action, Command, EngineError, Outcome, Phase, Placement, RotateTarget, next};

/// A `pki` component with the CA `NAME-ca`, and a leaf for each workload.
fn pki(name: &str, workloads: &[&str]) -> String {
    let leaves = workloads.iter().map(|workload| {
        format!("{{secretName: {workload}, profile: client, commonName: x, duration: 30d}}")
    });
    let consumers = workloads
        .iter()
        .map(|workload| format!("{{object: deploy/{workload}}}"));
    format!(
        "- {{name: {name}, pki: {{authority: {{secretName: {name}-ca, overlap: 1h}}, certificates: [{}], consumers: [{}]}}}}\n",
        Vec::from_iter(leaves).join(", "),
        Vec::from_iter(consumers).join(", ")
    )
}

const PASSWORD: &str = "- {name: s, secrets: {items: [{secretName: db, data: {password: {random: {}}}}], consumers: [{object: deploy/db}]}}\n";
const DSN: &str = "- {name: t, secrets: {items: [{secretName: dsn, data: {uri: $(db/password)}}], consumers: [{object: deploy/db}]}}\n";
const FOLLOWER: &str = "- {name: f, pki: {authority: {secretName: c-ca, external: true},
    certificates: [{secretName: b, profile: client, commonName: x}], consumers: [{object: deploy/b}]}}\n";

fn running(plan: &str, workloads: &[&'static str]) -> Cluster {
    let mut cluster = Cluster::deployed(plan);
    workloads
        .iter()
        .for_each(|workload| cluster.start(workload));
    cluster.converge();
    cluster
}

/// Without the looks that end each restart.
fn line(trace: Vec<String>) -> String {
    Vec::from_iter(
        trace
            .into_iter()
            .filter(|action| !action.starts_with("await")),
    )
    .join(", ")
}

#[test]
fn components_are_written_side_by_side_unless_one_reads_another() {
    let mut cluster = Cluster::new(
        &[
            &pki("c", &["a"]),
            &pki("d", &["x"]),
            FOLLOWER,
            PASSWORD,
            DSN,
        ]
        .concat(),
    );
    assert_eq!(
        line(cluster.trace(&deploy())),
        "make c d, record, write c-ca a d-ca x db, record, record, write b dsn, record, record, stop"
    );
    assert_eq!(line(cluster.trace(&deploy())), "stop");
}

#[test]
fn a_refusal_comes_before_any_write_and_stops_the_later_components() {
    let mut cluster =
        Cluster::new(&[pki("c", &["a"]), pki("d", &["x"]), pki("e", &["y"])].concat());
    cluster
        .record("x")
        .annotations
        .insert("keystrap/owner".to_owned(), "other".to_owned());
    assert_eq!(
        line(cluster.trace(&deploy())),
        "refuse d, make c, write c-ca a, record, stop"
    );
}

#[test]
fn a_restart_is_recorded_before_any_pod_goes_and_struck_after_the_last() {
    let mut cluster = running(&pki("c", &["a"]), &["a", "a"]);
    cluster.now = cluster.now + 25 * DAY;
    assert_eq!(
        line(cluster.trace(&deploy())),
        "write a, list, record, restart a, restart a, record, stop"
    );
}

#[test]
fn a_pre_hook_restarts_nothing_and_leaves_a_rotation_where_it_is() {
    let mut cluster = running(&pki("c", &["a"]), &["a"]);
    cluster
        .run(&Command {
            no_wait: true,
            ..rotate(RotateTarget::Authority)
        })
        .unwrap();
    assert_eq!(
        line(cluster.trace(&Command {
            is_pre_hook: true,
            ..deploy()
        })),
        "list, stop"
    );
    assert_eq!(cluster.state("c-ca").phase(), Some(Phase::Trust));
}

#[test]
fn each_phase_reaches_every_pod_and_is_proven_before_the_next() {
    let mut cluster = running(&pki("c", &["a"]), &["a"]);
    let phase = "write c-ca a, list, record, restart a, record, preflight";
    assert_eq!(
        line(cluster.trace(&rotate(RotateTarget::Authority))),
        format!("preflight, make c, {phase}, {phase}, {phase}, write c-ca, stop")
    );
}

#[test]
fn force_replaces_the_ca_and_the_pods_at_once() {
    let mut cluster = running(&pki("c", &["a"]), &["a", "a"]);
    assert_eq!(
        line(cluster.trace(&force(RotateTarget::Authority))),
        "make c, write c-ca a, record, delete a, record, preflight, stop"
    );
}

#[test]
fn a_sick_consumer_goes_last_and_keeps_a_rotation_from_starting() {
    let mut cluster = running(&[pki("c", &["a"]), pki("d", &["x"])].concat(), &["a", "x"]);
    cluster.sick.insert("a");
    cluster.now = cluster.now + 25 * DAY;
    assert_eq!(
        line(cluster.trace(&deploy())),
        "write a x, list, record, restart a, restart x, record, restart a, stop"
    );

    cluster.set_plan(&pki("c", &["a"]));
    assert!(matches!(
        cluster.run(&rotate(RotateTarget::Authority)),
        Ok(Outcome::Waiting(_))
    ));
    assert_eq!(cluster.state("c-ca").phase(), None);
}

#[test]
fn a_sick_consumer_lets_a_later_cure_go_first() {
    let mut cluster = running(&pki("c", &["a"]), &["a"]);
    cluster.sick.insert("a");
    let placement = Placement {
        may_yield: true,
        ..Placement::default()
    };
    let outcomes = Run::new(
        &cluster,
        &cluster.components,
        &rotate(RotateTarget::Leaves),
        &[placement],
    )
    .finish(&mut cluster);
    assert!(matches!(outcomes[..], [Some(Ok(Outcome::Blocked))]));
}

#[test]
fn a_pod_restarts_once_for_a_password_and_all_that_follows_from_it() {
    let mut cluster = running(&[PASSWORD, DSN].concat(), &["db"]);
    let trace = line(cluster.trace(&rotate_key("db", "password")));
    assert!(
        trace.starts_with("record, write db, record, write dsn, record, list, record, restart db"),
        "{trace}"
    );
    assert_eq!(cluster.restarts, 1);
    assert_eq!(cluster.parties[0].uri, cluster.value("db", "password"));
}

#[test]
fn no_pod_restarts_for_a_password_while_what_follows_from_it_is_refused() {
    let mut cluster = running(&[PASSWORD, DSN].concat(), &["db"]);
    cluster.record("dsn").immutable = true;
    assert!(!line(cluster.trace(&rotate_key("db", "password"))).contains("restart"));
}

#[test]
fn a_guest_takes_part_only_while_its_root_rotates() {
    let mut cluster = running(&[&pki("c", &["a"]), FOLLOWER].concat(), &["a", "b"]);
    let placements = [
        Placement::default(),
        Placement {
            is_guest: true,
            ..Placement::default()
        },
    ];
    cluster.put("b", "tls.crt", "");
    for (command, is_written) in [(deploy(), false), (until(Phase::Trust), true)] {
        Run::new(&cluster, &cluster.components, &command, &placements).finish(&mut cluster);
        assert_eq!(cluster.value("b", "tls.crt").is_some(), is_written);
    }
    assert_eq!(cluster.parties[1].trusts.len(), 2);
}

#[test]
fn a_follower_that_gets_a_phase_late_starts_the_overlap_anew() {
    let mut cluster = running(&[&pki("c", &["a"]), FOLLOWER].concat(), &["a", "b"]);
    let before = cluster.store[&secret("b")].clone();
    cluster.run(&until(Phase::Trust)).unwrap();
    cluster.now = cluster.now + HOUR;
    *cluster.record("b") = before;
    cluster.run(&deploy()).unwrap();
    assert_eq!(
        cluster.state("c-ca").rotation.unwrap().reached_at,
        Some(cluster.now)
    );
}

#[test]
fn a_leaf_is_written_only_while_its_ca_is_as_it_was_read() {
    let mut cluster = Cluster::deployed(&pki("c", &["a"]));
    cluster.put("a", "tls.crt", "");
    let run = cluster.begin(&deploy());
    let Action::Write(batches) = next(&run.world, &run.request, cluster.now) else {
        panic!("nothing is written");
    };
    assert!(
        batches[0].sources.contains(&secret("c-ca")) || batches[0].first == Some(secret("c-ca"))
    );
}

#[test]
fn a_preflight_is_brief_only_while_other_work_waits() {
    let cluster = running(&pki("c", &["a"]), &["a"]);
    for may_yield in [false, true] {
        let placement = Placement {
            may_yield,
            ..Placement::default()
        };
        let run = Run::new(
            &cluster,
            &cluster.components,
            &rotate(RotateTarget::Authority),
            &[placement],
        );
        let action = next(&run.world, &run.request, cluster.now);
        assert!(
            matches!(action, Action::Preflight(preflight) if preflight.others_wait == may_yield)
        );
    }
}

#[test]
fn a_roll_that_has_failed_for_one_component_does_not_go_on_for_another() {
    let mut cluster = running(&[PASSWORD, DSN].concat(), &["db"]);
    let mut run = cluster.begin(&rotate_key("db", "password"));
    let restart = loop {
        match next(&run.world, &run.request, cluster.now) {
            Action::Restart(restart) => break restart,
            _ => assert!(run.step(&mut cluster).is_none()),
        }
    };
    let workload = cluster.components[0].consumers[0].object().clone();
    let failure = EngineError::StateMismatch {
        secret: secret("db"),
    };
    run.world.note_restart(
        restart.target.component,
        &workload,
        &restart.step,
        Err(failure.into()),
    );
    run.finish(&mut cluster);
    assert_eq!(cluster.restarts, 0);
}

#[test]
fn a_follower_may_stand_before_its_root() {
    let mut cluster = running(&[FOLLOWER, &pki("c", &["a"])].concat(), &["a", "b"]);
    cluster.run(&rotate(RotateTarget::Authority)).unwrap();
    assert_eq!(cluster.state("c-ca").phase(), None);
    assert_eq!(
        cluster.parties[1].trusts,
        cluster.certificates("c-ca", "tls.crt")
    );
}

#[test]
fn one_mark_on_a_template_serves_every_component_that_waits_for_it() {
    let mut cluster = running(&[PASSWORD, DSN].concat(), &["db"]);
    cluster.sick.insert("db");
    let mut run = cluster.begin(&rotate_key("db", "password"));
    let mut marks = Vec::new();
    while run.step(&mut cluster).is_none() {
        if let Action::Restart(restart) = next(&run.world, &run.request, cluster.now) {
            assert!(restart.marks.contains(&restart.mark));
            marks.push(restart.marks);
        }
    }
    assert!(marks.len() > 1 && marks.iter().all(|other| *other == marks[0]));
}
