//! Each refusal's advice gets past it. Those that need running pods are tested beside their causes.

use serde_json::json;
use testbed::{Namespace, Output};

use crate::fixtures::*;

#[track_caller]
fn refused(namespace: &Namespace, advice: &str) -> Output {
    namespace.keystrap("status").run().exits(1);
    let refusal = namespace.keystrap("deploy").run().exits(3).says(advice);
    assert_eq!(refusal.changes(), NONE);
    refusal
}

fn annotate(namespace: &Namespace, object: &str, name: &str, value: Option<&str>) {
    namespace.patch(object, json!({"metadata": {"annotations": {name: value}}}));
}

#[test]
fn a_lost_damaged_or_swapped_ca_is_left_behind_by_the_command_that_is_named() {
    let foreign = deployed(&pki("")).secret("ca");
    let damages: [&dyn Fn(&Namespace); 4] = [
        &|namespace| namespace.delete("secrets/ca"),
        &|namespace| namespace.put_secret("ca", &[("tls.key", "")]),
        &|namespace| namespace.put_secret("ca", &[("tls.key", &foreign["tls.key"])]),
        &|namespace| {
            namespace.put_secret(
                "ca",
                &[
                    ("tls.crt", &foreign["tls.crt"]),
                    ("tls.key", &foreign["tls.key"]),
                ],
            )
        },
    ];
    for damage in damages {
        let namespace = deployed(&pki(""));
        damage(&namespace);
        follow_advice(&namespace, &refused(&namespace, "`keystrap rotate"));
        assert_one_ca(&namespace);
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    }
}

#[test]
fn an_annotation_that_is_in_the_way_can_be_removed() {
    let bundle = "- {name: b, bundle: {adopt: true, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}}";
    let namespace = deployed(&(passwords("") + &pki("") + bundle));
    for (object, name) in [
        ("secrets/ca", "keystrap/state"),
        ("secrets/db", "keystrap/values"),
        ("secrets/server", "keystrap/owner"),
        ("secrets/server", "cert-manager.io/certificate-name"),
        ("configmaps/a", "keystrap/bundle"),
    ] {
        annotate(&namespace, object, name, Some("other"));
        refused(&namespace, name);
        annotate(&namespace, object, name, None);
        namespace.keystrap("deploy").ok();
    }
    namespace.patch(
        "configmaps/keystrap.test.b",
        json!({"data": {"inventory.json": "other"}}),
    );
    refused(&namespace, "delete it");
    namespace.delete("configmaps/keystrap.test.b");
    namespace.keystrap("deploy").ok();
}

#[test]
fn a_renamed_plan_is_told_all_its_objects_at_once() {
    let namespace = deployed(&pki(""));
    edit(&namespace, "plan.yaml", "name: test", "name: other");
    let mut refusal = refused(&namespace, "remove its annotation keystrap/owner");
    for secret in ["ca", "server", "client"] {
        refusal = refusal.says(&format!("secret/{secret} "));
        annotate(
            &namespace,
            &format!("secrets/{secret}"),
            "keystrap/owner",
            None,
        );
    }
    namespace.keystrap("deploy").ok();
}

#[test]
fn an_immutable_secret_can_be_created_again() {
    let namespace = deployed(&pki(""));
    namespace.patch("secrets/server", json!({"immutable": true}));
    edit(&namespace, "plan.yaml", "[localhost]", "[localhost, other]");
    refused(&namespace, "Create it again");
    let stored = namespace.secret("server");
    namespace.delete("secrets/server");
    namespace.put_secret(
        "server",
        &Vec::from_iter(
            stored
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str())),
        ),
    );
    namespace.keystrap("deploy").ok();
}

#[test]
fn an_object_in_two_bundles_can_be_removed_from_either() {
    let bundle = |name: &str, object: &str| {
        format!(
            "- {{name: {name}, bundle: {{objects: [{{apiVersion: v1, kind: Secret, metadata: {{name: {object}}}}}]}}}}\n"
        )
    };
    for mended in [
        bundle("a", "x") + &bundle("b", "z"),
        bundle("a", "z") + &bundle("b", "x"),
    ] {
        let namespace = deployed(&bundle("a", "x"));
        namespace.plan(&(bundle("a", "x") + &bundle("b", "x")));
        refused(&namespace, "Remove it from one of the two");
        namespace.plan(&mended);
        namespace.keystrap("deploy").ok();
    }
}

#[test]
fn a_rotation_that_cannot_go_back_can_be_finished() {
    let namespace = deployed(&pki(""));
    namespace.keystrap("rotate --authority --until switch").ok();
    namespace.patch("secrets/ca", json!({"data": {"tls.key.previous": null}}));
    follow_advice(
        &namespace,
        &namespace.keystrap("rotate --abort").run().exits(3),
    );
    assert_one_ca(&namespace);
}
