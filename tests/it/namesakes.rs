//! Plans of one name in several namespaces, and the objects that they share.

use serde_json::json;
use testbed::{Namespace, text};

use crate::fixtures::*;
use crate::webhook::{configuration, injected_bundle};

const HOMES: &str = "keystrap/owner-namespaces";

fn roots(namespace: &Namespace, key: &str) -> String {
    text(&namespace.get("configmaps/roots").unwrap()["data"][key]).to_owned()
}

/// As the first release stored it.
fn forget_homes(namespace: &Namespace, object: &str) {
    namespace.patch(object, json!({"metadata": {"annotations": {HOMES: null}}}));
}

#[test]
fn the_second_plan_is_refused_a_key_of_the_first_and_may_have_another() {
    let shared = Namespace::create();
    shared.apply(&configuration("Validating", 1, ""));
    let targets = format!(
        "trust: [{{object: cm/roots, namespace: {0}}}, {{object: validatingwebhookconfiguration/{0}}}]",
        shared.name
    );
    let first = deployed(&pki(&targets));
    let second = with_plan(&pki(&targets));
    let ca = first.secret("ca")["tls.crt"].clone();

    let refusal = second
        .keystrap("deploy")
        .run()
        .exits(3)
        .says(&format!("in namespace {}", first.name));
    refusal
        .says("configmap/roots")
        .says("validatingwebhookconfiguration/");
    second
        .keystrap("status")
        .run()
        .exits(1)
        .says("another plan named `test`");
    second.keystrap("rotate --authority --force").run().exits(3);
    assert_eq!(
        (
            roots(&shared, "ca.crt"),
            injected_bundle(&shared),
            second.names("secrets").len()
        ),
        (ca.clone(), ca.clone(), 0)
    );

    second.plan(&pki(&format!(
        "trust: [{{object: cm/roots, namespace: {}, key: second.crt}}]",
        shared.name
    )));
    second.keystrap("deploy").ok();
    assert_eq!(roots(&shared, "second.crt"), second.secret("ca")["tls.crt"]);

    second.plan(&pki(&format!(
        "deletionPolicy: Delete\n    trust: [{{object: cm/roots, namespace: {}}}]",
        shared.name
    )));
    second.keystrap("destroy").ok();
    assert_eq!(
        (
            roots(&shared, "ca.crt"),
            first.keystrap("deploy").ok().changes().len()
        ),
        (ca, 0)
    );

    shared.patch(
        "configmaps/roots",
        json!({"metadata": {"annotations": {HOMES: null, "keystrap/bundles": null}}}),
    );
    second
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("someone else's CAs");
    shared.patch("configmaps/roots", json!({"data": {"ca.crt": null}}));
    second.keystrap("deploy").ok();
    assert_eq!(roots(&shared, "ca.crt"), second.secret("ca")["tls.crt"]);
}

#[test]
fn a_key_that_the_first_release_marked_goes_to_the_plan_whose_ca_it_holds() {
    let shared = Namespace::create();
    let plan = pki(&format!(
        "trust: [{{object: cm/roots, namespace: {}}}]",
        shared.name
    ));
    let first = deployed(&plan);
    let second = deployed(&pki(""));
    forget_homes(&shared, "configmaps/roots");
    second.plan(&plan);
    second
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("it has nothing of this one");

    assert_eq!(first.keystrap("deploy").ok().changes(), NONE);
    let marks = &shared.get("configmaps/roots").unwrap()["metadata"]["annotations"];
    assert_eq!(
        marks[HOMES],
        json!({".": shared.name, "ca.crt": first.name}).to_string()
    );
    assert_eq!(roots(&shared, "ca.crt"), first.secret("ca")["tls.crt"]);
}

#[test]
fn a_leaf_in_a_shared_namespace_stays_the_first_plans() {
    let shared = Namespace::create();
    let plan = pki("").replace(
        "secretName: client,",
        &format!("secretName: client, namespace: {},", shared.name),
    );
    let first = deployed(&plan);
    let second = deployed(&pki(""));
    let leaf = shared.secret("client");
    second.plan(&plan);
    second
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("secret/client");
    forget_homes(&shared, "secrets/client");
    second.keystrap("deploy").run().exits(3);
    assert_eq!(first.keystrap("deploy").ok().changes(), NONE);
    assert!(shared.secret("client") == leaf);
}
