//! `rotate --abort`.

use testbed::eventually;

use crate::fixtures::*;

#[test]
fn the_first_write_needs_no_health_and_a_later_run_finishes() {
    let (namespace, node) = running("");
    let old = namespace.secret("ca");
    namespace.keystrap("rotate --authority --until switch").ok();
    assert!(namespace.secret("ca")["tls.key.previous"] == old["tls.key"]);
    ["db-0", "db-1"]
        .iter()
        .for_each(|pod| node.set(pod, |slot| slot.is_down = true));
    eventually("db is sick", || {
        namespace.get("statefulsets/db").unwrap()["status"]["readyReplicas"] == 1
    });

    let stopped = namespace
        .keystrap("rotate --abort --timeout 3s")
        .run()
        .exits(1)
        .says("the abandoned CA is still trusted");
    assert_eq!(stopped.json()["components"][0]["rotation"]["aborted"], true);
    verify(
        &namespace,
        &old["tls.crt"],
        &namespace.secret("server")["tls.crt"],
        "",
    )
    .ok();

    ["db-0", "db-1"]
        .iter()
        .for_each(|pod| node.set(pod, |slot| slot.is_down = false));
    assert_eq!(
        phase(
            &namespace
                .keystrap("rotate --abort --overlap 1h")
                .ok()
                .says("overlap 1h")
        ),
        "switch"
    );
    namespace.keystrap("deploy").ok().says("RolledBack");
    assert!(namespace.secret("ca") == old);
    assert_one_ca(&namespace);
}

#[test]
fn an_aborted_generation_is_not_asked_for_again_and_a_new_rotation_has_a_new_ca() {
    let namespace = deployed(&pki("").replace("overlap: 0s", "overlap: 1h"));
    let old = namespace.secrets();
    edit(
        &namespace,
        "plan.yaml",
        "overlap:",
        "generation: 1, overlap:",
    );
    assert_eq!(phase(&namespace.keystrap("deploy").ok()), "trust");
    let abandoned = namespace.secret("ca")["tls.key.next"].clone();

    // A CA that never signed is dropped without the overlap.
    namespace.keystrap("rotate --abort").ok();
    assert!(namespace.secrets() == old);
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    assert_eq!(
        namespace
            .keystrap("rotate --abort")
            .ok()
            .says("nothing to abort")
            .changes(),
        NONE
    );

    namespace
        .keystrap("rotate --authority --overlap 0s --until switch")
        .ok();
    namespace.keystrap("rotate --abort").ok();
    let changes = namespace
        .keystrap("rotate --authority --overlap 0s")
        .ok()
        .changes_in_order();
    let of_ca = Vec::from_iter(
        changes
            .iter()
            .filter_map(|change| change.strip_prefix("updated secret/ca ")),
    );
    assert_eq!(
        of_ca,
        [
            "Retire",
            "RolledBack",
            "Trust",
            "Switch",
            "Retire",
            "Rotated"
        ]
    );
    assert!(![&abandoned, &old["ca"]["tls.key"]].contains(&&namespace.secret("ca")["tls.key"]));
    assert_one_ca(&namespace);
}

#[test]
fn an_abort_overrules_the_run_that_is_rotating() {
    let (namespace, node) = running("minReadySeconds: 2");
    let old = namespace.secret("ca");
    let mut forwards = namespace.keystrap("rotate --authority").spawn();
    forwards.wait_for_log("restarted pod/db-2");
    namespace.keystrap("rotate --abort").ok();
    forwards.wait().exits(0);
    assert!(namespace.secret("ca") == old && restarts(&node)[0] == 1);
}

#[test]
fn force_and_destroy_take_the_previous_key_along() {
    let namespace = deployed(&pki("deletionPolicy: Delete"));
    namespace.keystrap("rotate --authority --until switch").ok();
    namespace.keystrap("rotate --authority --force").ok();
    assert_one_ca(&namespace);
    namespace.keystrap("rotate --authority --until switch").ok();
    namespace.keystrap("destroy").ok();
    assert_eq!(namespace.names("secrets"), NONE);
    for line in [
        "rotate --abort --force",
        "rotate --abort --authority",
        "rotate --abort --until trust",
    ] {
        namespace.keystrap(line).run().exits(2);
    }
}
