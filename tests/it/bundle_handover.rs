//! Objects that move between the bundles of one plan.

use serde_json::json;
use testbed::proxy::{Proxy, kill_at};
use testbed::{Namespace, eventually};

use crate::fixtures::*;

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], storageClassName: '', volumeName: $NS, resources: {requests: {storage: 1Gi}}}}";
const VOLUME: &str = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /unused}}}";
const SPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-inner}}";
const SPACE_URL: &str = "/api/v1/namespaces/$NS-inner";

/// Each bundle has a ConfigMap of its own besides these objects, unless its name is `renamed`.
fn plan(namespace: &Namespace, bundles: &[(&str, &[&str])]) {
    let component = |(name, objects): &(&str, &[&str])| {
        let own = if *name == "renamed" { "a" } else { name };
        let objects = objects.join(", ").replace('\n', "");
        format!(
            "- {{name: {name}, bundle: {{objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {own}}}}}, {objects}]}}}}\n"
        )
    };
    namespace.plan(&bundles.iter().map(component).collect::<String>());
}

#[track_caller]
fn assert_alive(namespace: &Namespace, url: &str, uid: &str) {
    let metadata = &namespace.get(url).unwrap()["metadata"];
    assert_eq!(
        (&metadata["uid"], &metadata["deletionTimestamp"]),
        (&json!(uid), &json!(null)),
        "{url}"
    );
}

#[test]
fn a_claim_and_a_namespace_keep_their_uid_through_a_move_the_way_back_and_a_renaming() {
    let namespace = Namespace::create();
    namespace.apply(VOLUME);
    plan(&namespace, &[("a", &[CLAIM, SPACE]), ("b", &[])]);
    namespace.keystrap("deploy").ok();
    let urls = ["persistentvolumeclaims/data", SPACE_URL];
    eventually("the claim is bound", || {
        namespace.get(urls[0]).unwrap()["status"]["phase"] == "Bound"
    });
    let uids = urls.map(|url| namespace.uid(url));
    let layouts: [&[(&str, &[&str])]; 3] = [
        &[("a", &[]), ("b", &[CLAIM, SPACE])],
        &[("a", &[CLAIM, SPACE]), ("b", &[])],
        &[("renamed", &[CLAIM, SPACE]), ("b", &[])],
    ];
    for (round, layout) in layouts.into_iter().enumerate() {
        plan(&namespace, layout);
        let preview = namespace.keystrap("deploy --dry-run").ok().changes();
        let changes = namespace.keystrap("deploy").ok().changes();
        assert!(
            changes == preview && changes.iter().all(|change| change.starts_with("updated")),
            "{changes:?}"
        );
        urls.iter()
            .zip(&uids)
            .for_each(|(url, uid)| assert_alive(&namespace, url, uid));
        let account = namespace.least_account(&format!("job-{round}"), "");
        account.keystrap("status").ok();
        account.keystrap("deploy").ok();
        assert_eq!(account.writes(), NONE);
    }
    assert!(namespace.get("configmaps/keystrap.test.a").is_none());
}

#[test]
fn a_move_that_stopped_halfway_loses_nothing_and_leaves_nothing_behind() {
    let moved = "{apiVersion: v1, kind: Secret, metadata: {name: moved}}";
    for writes in 0..3 {
        let namespace = Namespace::create();
        plan(&namespace, &[("a", &[moved]), ("b", &[])]);
        namespace.keystrap("deploy").ok();
        let uid = namespace.uid("secrets/moved");
        plan(&namespace, &[("a", &[]), ("b", &[moved])]);
        namespace.keystrap("deploy --only a").ok();
        let mut count = 0..;
        Proxy::start(
            &namespace,
            kill_at(move |seen| seen.is_write() && count.next() == Some(writes)),
        )
        .run(namespace.keystrap("deploy"))
        .exits(137);
        namespace.keystrap("destroy --only a").ok();
        assert_alive(&namespace, "secrets/moved", &uid);
        plan(&namespace, &[("a", &[]), ("b", &[])]);
        assert!(
            namespace
                .keystrap("deploy")
                .ok()
                .changes()
                .contains(&"deleted secret/moved Pruned".to_owned())
        );
    }
}

#[test]
fn a_pruned_namespace_stays_for_what_another_component_has_in_it() {
    let namespace = Namespace::create();
    let inner = "{apiVersion: v1, kind: Secret, metadata: {name: inner, namespace: $NS-inner}}";
    plan(&namespace, &[("a", &[SPACE]), ("b", &[inner])]);
    namespace.keystrap("deploy").ok();
    let uid = namespace.uid(SPACE_URL);
    plan(&namespace, &[("a", &[]), ("b", &[inner])]);
    namespace
        .keystrap("deploy")
        .ok()
        .says("would delete secret/inner");
    assert_alive(&namespace, SPACE_URL, &uid);
}

#[test]
fn a_plan_of_the_same_name_in_another_namespace_takes_nothing_over() {
    let first = Namespace::create();
    let second = Namespace::create();
    let shared = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: shared, namespace: {}}}}}",
        first.name
    );
    plan(&first, &[("a", &[&shared])]);
    first.keystrap("deploy").ok();
    plan(&second, &[("b", &[&shared])]);
    second
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("belongs to the bundle");
}

#[test]
fn no_sequence_of_plans_and_kills_deletes_what_the_current_plan_lists() {
    let objects = ["x", "y", "z"]
        .map(|name| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}"));
    side_by_side(testbed::sample(0..6, 2), |seed| {
        let namespace = Namespace::create();
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..12 {
            // Each object is in one of the two bundles, or in none.
            let homes = objects.each_ref().map(|_| random.usize(..3));
            let listed = |home| {
                Vec::from_iter(
                    (0..3)
                        .filter(|place| homes[*place] == home)
                        .map(|place| objects[place].as_str()),
                )
            };
            let mut bundles = [
                (if random.bool() { "a" } else { "renamed" }, &listed(0)[..]),
                ("b", &listed(1)[..]),
            ];
            random.shuffle(&mut bundles);
            plan(&namespace, &bundles);
            let urls = (0..3)
                .filter(|place| homes[*place] < 2)
                .map(|place| format!("secrets/{}", ["x", "y", "z"][place]));
            let existing = Vec::from_iter(
                urls.clone()
                    .filter(|url| namespace.get(url).is_some())
                    .map(|url| (namespace.uid(&url), url)),
            );

            let last = random.usize(1..10);
            let mut writes = 0;
            let is_fatal = move |seen: &testbed::proxy::Seen| {
                writes += usize::from(seen.is_write());
                writes == last
            };
            let output =
                Proxy::start(&namespace, kill_at(is_fatal)).run(namespace.keystrap("deploy"));
            assert!(
                [0, 137].contains(&output.code),
                "seed {seed}, round {round}: {output}"
            );
            assert!(output.code != 0 || urls.clone().all(|url| namespace.get(&url).is_some()));
            for (uid, url) in existing {
                assert_alive(&namespace, &url, &uid);
            }
        }
    });
}
