//! Bundles whose objects others have written, or whose changes a plain apply can't make.

use serde_json::json;
use testbed::{Namespace, eventually};

use crate::fixtures::*;
use crate::webhook::{configuration, injected_bundle};

fn with_bundle(namespace: &Namespace, more: &str, manifests: &str) {
    namespace.plan(&format!(
        "- {{name: app, bundle: {{paths: [app.yaml], adopt: true}}}}\n{more}"
    ));
    namespace.write("app.yaml", manifests.replace("$NS", &namespace.name));
}

#[test]
fn adoption_takes_over_the_earlier_appliers_fields_and_no_others() {
    for apply in ["apply", "apply --server-side", "create"] {
        let namespace = Namespace::create();
        let service = |port: u16| {
            format!(
                "---\n{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{ports: [{{name: http, port: {port}}}]}}}}\n"
            )
        };
        let first = config_map("app", "a: x, b: x")
            + &service(80)
            + &workload("Deployment", "app", "", "replicas: 2");
        namespace
            .kubectl(&format!("{apply} --validate=false -f -"))
            .stdin(first.as_str())
            .ok();
        namespace.patch("configmaps/app", json!({"data": {"theirs": "x"}}));
        with_bundle(&namespace, "", &first.replace("replicas: 2", ""));
        namespace.keystrap("deploy --no-wait").ok();
        assert_eq!(
            namespace.get("deployments/app").unwrap()["spec"]["replicas"],
            2
        );

        with_bundle(
            &namespace,
            "",
            &(config_map("app", "a: x") + &service(8080)),
        );
        namespace.keystrap("deploy").ok();
        assert_eq!(
            namespace.get("configmaps/app").unwrap()["data"],
            json!({"a": "x", "theirs": "x"})
        );
        assert_eq!(
            testbed::items(&namespace.get("services/app").unwrap()["spec"]["ports"]).len(),
            1
        );
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    }
}

#[test]
fn a_placeholder_never_overwrites_what_pki_wrote() {
    let namespace = Namespace::create();
    let server = "---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: server, labels: {v: a}}, data: {tls.crt: '', tls.key: ''}}\n";
    let manifests = configuration("Validating", 1, "caBundle: Cg==")
        + "    timeoutSeconds: 5\n"
        + server
        + &config_map("roots", "ca.crt: '', v: a");
    let certificates =
        pki("trust: [{object: validatingwebhookconfiguration/$NS}, {object: configmap/roots}]");
    with_bundle(&namespace, &certificates, &manifests);
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);

    with_bundle(
        &namespace,
        &certificates,
        &manifests
            .replace("Seconds: 5", "Seconds: 6")
            .replace("v: a", "v: b"),
    );
    assert_eq!(
        namespace.keystrap("deploy --only app").ok().changes().len(),
        3
    );
    assert_eq!(
        injected_bundle(&namespace),
        namespace.secret("ca")["tls.crt"]
    );
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    namespace.keystrap("rotate --authority").ok();
    namespace.keystrap("status").ok();

    // What another component fills is spared when it leaves the bundle.
    with_bundle(
        &namespace,
        &certificates,
        &configuration("Validating", 1, ""),
    );
    assert!(
        !namespace
            .keystrap("deploy --only app")
            .ok()
            .changes()
            .concat()
            .contains("deleted")
    );
    assert_one_ca(&namespace);
}

#[test]
fn what_helm_has_taken_is_neither_fought_over_nor_pruned() {
    let namespace = Namespace::create();
    with_bundle(
        &namespace,
        "",
        &(config_map("a", "") + &config_map("b", "")),
    );
    namespace.keystrap("deploy").ok();
    namespace.patch(
        "configmaps/b",
        json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}),
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("Helm release `other`");
    with_bundle(&namespace, "", &config_map("a", ""));
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    namespace.keystrap("status").ok();
}

#[test]
fn an_owner_is_seen_in_a_version_that_the_manifest_does_not_name() {
    let namespace = Namespace::create();
    define_widgets(&namespace);
    namespace.apply("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: a, annotations: {meta.helm.sh/release-name: other}}}");
    let second = "    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}\n";
    with_bundle(
        &namespace,
        "",
        &format!(
            "{WIDGETS}{second}---\n{{apiVersion: $NS.example.com/v2, kind: Widget, metadata: {{name: a}}}}"
        ),
    );
    assert_eq!(
        namespace
            .keystrap("deploy")
            .run()
            .exits(3)
            .says("`other`")
            .changes(),
        NONE
    );
}

#[test]
fn a_finished_job_is_replaced_once() {
    let namespace = Namespace::create();
    let manifests = |image: &str| format!("---\n{}\n", job(image, ""));
    with_bundle(&namespace, "", &manifests("one"));
    let account = namespace.least_account("job", "");
    account.keystrap("deploy --no-wait").ok();
    let first = namespace.uid("jobs/once");
    with_bundle(&namespace, "", &manifests("two"));
    let refusal = account
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("spec.template of job/once");
    assert_eq!(refusal.changes(), NONE);
    end_pod(&namespace, "Succeeded");
    namespace.keystrap("wait job/once").ok();

    with_bundle(&namespace, "", &manifests("two").replace("Never", "Nevr"));
    account
        .keystrap("deploy --no-wait")
        .run()
        .exits(1)
        .says("Nevr");
    assert_eq!(namespace.uid("jobs/once"), first);
    with_bundle(&namespace, "", &manifests("three"));
    assert_eq!(account.keystrap("deploy --no-wait").ok().changes().len(), 1);
    let second = namespace.uid("jobs/once");
    end_pod(&namespace, "Succeeded");
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    assert!(second != first && second == namespace.uid("jobs/once"));
}

#[test]
fn all_that_cannot_be_changed_is_refused_by_name_before_any_write() {
    let namespace = Namespace::create();
    let manifests = |word: &str| {
        let binding = format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: app}}, roleRef: {{kind: Role, name: {word}}}}}\n"
        );
        let fixed = config_map("fixed", &format!("a: {word}")) + "immutable: true\n";
        let set = workload(
            "StatefulSet",
            "db",
            "",
            &format!("replicas: 0\n  serviceName: {word}"),
        );
        let deployment = workload("Deployment", "app", "", "replicas: 0")
            .replace("app: app", &format!("app: {word}"));
        config_map("plain", &format!("a: {word}")) + &fixed + &binding + &set + &deployment
    };
    with_bundle(&namespace, "", &manifests("one"));
    namespace.keystrap("deploy").ok();
    with_bundle(&namespace, "", &manifests("two"));
    let mut refusal = namespace.keystrap("deploy").run().exits(3);
    for name in [
        "data of configmap/fixed",
        "roleRef of rolebinding/app",
        "spec of statefulset/db",
        "spec.selector of deployment/app",
    ] {
        refusal = refusal.says(name);
    }
    assert_eq!(refusal.changes(), NONE);
    namespace
        .kubectl("delete --cascade=orphan cm/fixed rolebinding/app sts/db deploy/app")
        .ok();
    namespace.keystrap("deploy").ok();
}

#[test]
fn a_default_does_not_block_a_new_strategy() {
    let namespace = Namespace::create();
    let manifests = |of_deployment: &str, of_set: &str| {
        workload(
            "Deployment",
            "app",
            "",
            &format!("replicas: 0\n  {of_deployment}"),
        ) + &workload("StatefulSet", "db", "", &format!("replicas: 0\n  {of_set}"))
    };
    let usual = manifests("", "");
    let other = manifests(
        "strategy: {type: Recreate}",
        "updateStrategy: {type: OnDelete}",
    );
    for (manifests, strategy) in [
        (&usual, "RollingUpdate"),
        (&other, "Recreate"),
        (&usual, "RollingUpdate"),
    ] {
        with_bundle(&namespace, "", manifests);
        assert!(
            !namespace
                .keystrap("deploy")
                .ok()
                .changes()
                .concat()
                .contains("deleted")
        );
        assert_eq!(
            namespace.get("deployments/app").unwrap()["spec"]["strategy"]["type"],
            strategy
        );
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    }
}

#[test]
fn a_token_follows_its_account() {
    let namespace = Namespace::create();
    let token = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: a, annotations: {kubernetes.io/service-account.name: a}}}";
    with_bundle(
        &namespace,
        "",
        &format!(
            "---\n{token}\n---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: a}}}}"
        ),
    );
    let changes = namespace
        .keystrap("deploy --dry-run")
        .ok()
        .changes_in_order();
    assert_eq!(
        changes,
        [
            "created serviceaccount/a Missing",
            "created secret/a Missing"
        ]
    );
    namespace.keystrap("deploy").ok();
    eventually("the token is filled in", || {
        namespace.secret("a").contains_key("token")
    });
}

#[test]
fn adoption_removes_no_key_that_was_never_applied_or_that_another_component_adopts() {
    let namespace = Namespace::create();
    namespace
        .kubectl("create secret generic plain --from-literal a=x")
        .ok();
    namespace
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: c2VzYW1l}}");
    let bare =
        |name: &str| format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}\n");
    with_bundle(&namespace, &passwords(""), &(bare("plain") + &bare("db")));
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.secret("plain")["a"], "x");
    assert_eq!(agreed_password(&namespace), "sesame");

    let stated = bare("db").replace("}}", "}, data: {password: c2VzYW1l}}");
    let claim = |class: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: a}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, {class}}}}}\n"
        )
    };
    namespace.apply(&claim("storageClassName: slow"));
    for secret in [stated, bare("db")] {
        with_bundle(&namespace, &passwords(""), &(secret + &claim("")));
        namespace.keystrap("deploy").ok();
        // From here on the bundle alone owns the password.
        namespace.apply(&bare("db"));
    }
    assert_eq!(agreed_password(&namespace), "sesame");
}

#[test]
fn an_object_waits_until_the_version_that_its_crd_has_gained_is_served() {
    let namespace = with_plan("- {name: b, bundle: {paths: [all.yaml]}}");
    let version = WIDGETS.lines().last().unwrap();
    for count in 1..=if testbed::is_full() { 20 } else { 3 } {
        let further = (2..=count).map(|number| {
            version
                .replace("v1", &format!("v{number}"))
                .replace("storage: true", "storage: false")
                + "\n"
        });
        let widget = format!(
            "---\n{{apiVersion: $NS.example.com/v{count}, kind: Widget, metadata: {{name: a}}, spec: {count}}}"
        );
        namespace.write(
            "all.yaml",
            format!("{WIDGETS}{}{widget}", String::from_iter(further))
                .replace("$NS", &namespace.name),
        );
        // As a busy server answers, in the moment after discovery has listed the version.
        let mut is_first = true;
        let proxy = testbed::proxy::Proxy::start(&namespace, move |seen| {
            (seen.is_write()
                && seen.url.contains("/widgets/a")
                && !seen.url.contains("dryRun")
                && std::mem::take(&mut is_first))
            .then_some(testbed::proxy::Fault::Status(404))
        });
        proxy.run(namespace.keystrap("deploy")).exits(0);
        assert_eq!(
            namespace.get(&format!("{WIDGET_URL}/a")).unwrap()["spec"],
            count
        );
    }
}
