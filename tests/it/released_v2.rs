//! What format version 2 stored for `tests/released/family.yaml` opens whole, and carries on.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{
    Account, Cmd, Namespace, Output, Secret, items, keystrap, released, repo, text, tls,
};

use crate::fixtures::*;

type Secrets = BTreeMap<String, Secret>;

const ROTATE: &str = "rotate --authority --only root";

/// In `switch`, that release left the old root first in the follower's bundle.
fn first_changes(stage: &str) -> Vec<&'static str> {
    Vec::from_iter((stage == "switch").then_some("updated secret/inner BundleChanged"))
}

/// A stage, with its workloads running again.
struct Restored {
    node: Node,
    namespace: Namespace,
    /// The Secrets as they were stored.
    before: Secrets,
}

impl Restored {
    /// The new pods stand for those of that time, but db-1 has been replaced since.
    fn start(stage: &str) -> Self {
        let (namespace, stored) = released::restore("v2", stage);
        namespace.write("plan.yaml", released::family_plan());
        let node = Node::start(&namespace);
        for resource in ["leases", "statefulsets", "deployments"] {
            for object in items(&stored[resource]) {
                namespace.post(resource, object.clone());
            }
        }
        namespace.keystrap(released::WAIT).ok();
        for secret in items(&stored["secrets"]) {
            let metadata = &secret["metadata"];
            let Some(state) = metadata["annotations"]["keystrap/state"].as_str() else {
                continue;
            };
            let state = with_todays_pods(state, &stored["pods"], &namespace);
            let url = format!("secrets/{}", text(&metadata["name"]));
            namespace.patch(
                &url,
                json!({"metadata": {"annotations": {"keystrap/state": state}}}),
            );
        }
        namespace.apply(&stored["roles"].to_string());
        Self {
            node,
            before: namespace.secrets(),
            namespace,
        }
    }

    /// An account with the Role that the release printed, and the two rules that the changelog adds for its values.
    fn account(&self) -> Account<'_> {
        let account = self.namespace.account("job");
        account.grant(
            "[{apiGroups: [''], resources: [secrets], resourceNames: [keystrap.released], verbs: [get, patch]},
              {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}]",
        );
        account
    }

    /// How often db-0, db-1, web, inner-0, app-0 and partner-0 have been restarted.
    fn restarts(&self) -> [usize; 6] {
        let of = |pod: &str| self.node.slot(pod).pods - 1;
        let templates = "/apis/apps/v1/namespaces/$NS/replicasets";
        let web = self.namespace.list(templates).len() - 1;
        [
            of("db-0"),
            of("db-1"),
            web,
            of("inner-0"),
            of("app-0"),
            of("partner-0"),
        ]
    }

    /// Asserts that the plan is healthy, that a `deploy` changes nothing, and that the next writes nothing.
    #[track_caller]
    fn assert_settled(&self, account: &Account<'_>) -> Output {
        account.keystrap("status").ok();
        assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
        let writes = account.writes();
        let rerun = account.keystrap("deploy").ok();
        assert_eq!(account.writes(), writes);
        rerun
    }
}

fn with_todays_pods(state: &str, pods: &Value, namespace: &Namespace) -> String {
    let web = namespace.names("pods?labelSelector=app%3Dweb").remove(0);
    let mut state = state.to_owned();
    for (name, uid) in pods.as_object().unwrap() {
        let today = if name.starts_with("web-") { &web } else { name };
        if name != "db-1" {
            state = state.replace(text(uid), &namespace.uid(&format!("pods/{today}")));
        }
    }
    state
}

/// The rotation of the component `root` in a report.
fn rotation(output: &Output) -> Value {
    output.json()["components"][1]["rotation"].take()
}

/// Asserts that one root is left, that the family's leaves and `data` follow it, and that the
/// passwords, the intermediate's key and all of the external CA's are as before.
#[track_caller]
fn assert_rotated(before: &Secrets, after: &Secrets) {
    let root = &after["ca"]["tls.crt"];
    assert_eq!(tls::certificates(root).len(), 1);
    assert_eq!(Vec::from_iter(after["ca"].keys()), ["tls.crt", "tls.key"]);
    let client = &after["client"];
    for name in ["server", "inner"] {
        assert_eq!(&after[name]["ca.crt"], root, "{name}");
        tls::handshake(root, pair(&after[name]), "localhost", pair(client)).unwrap();
    }
    let server = &after["server"];
    assert!(server["combined.pem"] == format!("{}{}", server["tls.crt"], server["tls.key"]));
    assert!(after["issuer"]["tls.key"] == before["issuer"]["tls.key"]);
    for name in ["login", "host-keys", "copy", "corporate", "partner"] {
        assert!(after[name] == before[name], "{name}");
    }
}

#[test]
fn a_plan_at_rest_stays_as_it_is_and_rotates_under_the_released_role() {
    let restored = Restored::start("rest");
    let account = restored.account();
    restored.assert_settled(&account);
    assert_eq!(restored.restarts(), [0; 6]);

    account.keystrap(ROTATE).ok();
    let after = restored.namespace.secrets();
    assert_rotated(&restored.before, &after);
    assert!(after["ca"] != restored.before["ca"]);
    assert_eq!(restored.restarts(), [3, 3, 3, 3, 0, 0]);

    account.keystrap("rotate --key login/password").ok();
    let login = restored.namespace.secret("login");
    assert!(login["old-password"] == restored.before["login"]["password"]);
    assert!(restored.namespace.secret("copy")["login"] == format!("app={}", login["password"]));
    assert_eq!(restored.restarts(), [3, 3, 3, 3, 1, 0]);
    restored.assert_settled(&account);
}

#[test]
fn the_records_of_values_and_leftovers_still_count() {
    let restored = Restored::start("rotated");
    let namespace = &restored.namespace;
    restored.assert_settled(&restored.account());
    namespace
        .keystrap("status")
        .ok()
        .says("spare-leaf")
        .says("spare-password");

    // The generation that was met is 1, and the text is keystrap's own.
    edit(namespace, "plan.yaml", "generation: 1", "generation: 2");
    edit(namespace, "plan.yaml", "@db/app", "@db/other");
    namespace.keystrap("deploy").ok();
    let login = namespace.secret("login");
    assert!(login["old-password"] == restored.before["login"]["password"]);
    assert!(login["uri"] == format!("postgresql://app:{}@db/other", login["password"]));

    namespace.patch("secrets/host-keys", json!({"data": {"settings": null}}));
    namespace.keystrap("deploy").ok().says("Restored");
    assert!(namespace.secret("host-keys") == restored.before["host-keys"]);

    namespace.keystrap("destroy").ok();
    assert_eq!(namespace.names("secrets"), ["corporate"]);
}

#[test]
fn a_held_rotation_goes_on_to_the_same_ca() {
    side_by_side(
        [("trust", "tls.key.next", 2), ("switch", "tls.key", 1)],
        |(stage, new_key, count)| {
            let restored = Restored::start(stage);
            let account = restored.account();
            assert_eq!(
                account.keystrap("deploy").ok().changes(),
                first_changes(stage)
            );
            let held = rotation(&restored.assert_settled(&account));
            assert_eq!(held["phase"], stage);
            assert_eq!(held["held"], true);

            account.keystrap(ROTATE).ok();
            let after = restored.namespace.secrets();
            assert_rotated(&restored.before, &after);
            assert!(after["ca"]["tls.key"] == restored.before["ca"][new_key]);
            assert_eq!(restored.restarts(), [count, count, count, count, 0, 0]);
            restored.assert_settled(&account);
        },
    );
}

#[test]
fn a_deploy_makes_the_owed_restarts_of_each_phase_and_finishes_the_rotation() {
    side_by_side(
        [
            ("trust-owed", "trust", "tls.key.next", 3),
            ("switch-owed", "switch", "tls.key", 2),
            ("retire-owed", "retire", "tls.key", 1),
            ("abort-owed", "switch", "tls.key", 2),
        ],
        |(stage, phase, last_key, count)| {
            let restored = Restored::start(stage);
            let account = restored.account();
            let status = account
                .keystrap("status")
                .ok()
                .says("still to restart: db-0");
            assert_eq!(rotation(&status)["phase"], phase);

            account.keystrap("deploy").ok();
            let after = restored.namespace.secrets();
            assert_rotated(&restored.before, &after);
            assert!(after["ca"]["tls.key"] == restored.before["ca"][last_key]);
            assert_eq!(
                restored.restarts(),
                [count, count - 1, count, count, 0, 0],
                "{stage}"
            );
            restored.assert_settled(&account);
        },
    );
}

#[test]
fn the_restarts_that_each_component_owed_are_made_and_no_others() {
    let restored = Restored::start("owed");
    let account = restored.account();
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        [
            "restarted deployment/web NewMaterial",
            "restarted pod/app-0 NewMaterial",
            "restarted pod/db-0 NewMaterial",
            "restarted pod/inner-0 NewMaterial",
            "restarted pod/partner-0 NewMaterial",
        ]
    );
    assert_eq!(restored.restarts(), [1, 0, 1, 1, 1, 1]);
    let mut after = restored.namespace.secrets();
    after.remove("keystrap.released");
    assert!(after == restored.before);
    restored.assert_settled(&account);
}

/// Each Secret's files in a `--dir` folder.
fn secrets_in(folder: &Path) -> Secrets {
    let mut secrets = Secrets::new();
    for secret in fs::read_dir(folder.join("default")).unwrap().flatten() {
        let name = secret.file_name().into_string().unwrap();
        for file in fs::read_dir(secret.path()).into_iter().flatten().flatten() {
            let key = file.file_name().into_string().unwrap();
            if file.path().is_file() && !key.starts_with("..") {
                let content = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
                secrets
                    .entry(name.clone())
                    .or_default()
                    .insert(key, content);
            }
        }
    }
    secrets
}

#[test]
fn a_folder_opens_at_rest_and_in_each_phase() {
    for (stage, new_key) in [
        ("rest", None),
        ("trust", Some("tls.key.next")),
        ("switch", Some("tls.key")),
    ] {
        let kept = repo(&format!("tests/released/v2/{stage}"));
        let copy = tempfile::tempdir().unwrap();
        let folder = copy.path().join(stage);
        Cmd::new("/bin/cp").arg("-r").arg(&kept).arg(&folder).ok();
        let run = |line: &str| {
            let command = keystrap()
                .line(line)
                .line("-o json -f - --dir")
                .arg(&folder);
            command.stdin(released::family_plan()).ok()
        };
        assert_eq!(
            run("deploy").says("spare-leaf").changes(),
            first_changes(stage)
        );
        let mut migrated = secrets_in(&folder);
        if stage == "switch" {
            let bundle = migrated
                .get_mut("inner")
                .unwrap()
                .get_mut("ca.crt")
                .unwrap();
            let (new, old) = bundle.split_at(bundle.rfind("-----BEGIN").unwrap());
            *bundle = format!("{old}{new}");
        }
        let state = migrated.remove("keystrap.released").unwrap();
        assert!(
            migrated == secrets_in(&kept)
                && state["copy_login_password"] == migrated["login"]["password"]
        );

        run(ROTATE);
        let before = secrets_in(&kept);
        let after = secrets_in(&folder);
        assert_rotated(&before, &after);
        match new_key {
            Some(key) => assert!(after["ca"]["tls.key"] == before["ca"][key]),
            None => assert!(after["ca"]["tls.key"] != before["ca"]["tls.key"]),
        }
        assert_eq!(run("deploy").changes(), NONE);
    }
}
