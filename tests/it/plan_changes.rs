//! Plans that are edited and reverted, as they are in Git.

use testbed::{Namespace, tls};

use crate::fixtures::*;

const TRUST: &str = "trust: [{object: configmap/roots}]";

fn roots(namespace: &Namespace) -> String {
    testbed::text(&namespace.get("configmaps/roots").unwrap()["data"]["ca.crt"]).to_owned()
}

fn name_authority(namespace: &Namespace, name: &str) {
    namespace.plan(&pki(TRUST).replace("secretName: ca,", &format!("secretName: {name},")));
}

#[test]
fn a_revert_of_the_authority_drops_no_ca_that_leaves_need_and_brings_no_retired_one_back() {
    let namespace = deployed(&pki(TRUST));
    let first = roots(&namespace);
    name_authority(&namespace, "other");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("`keystrap rotate --authority`");
    namespace
        .keystrap("rotate --authority --until switch")
        .ok()
        .says("secret/ca");
    let stored = namespace.secrets();
    name_authority(&namespace, "ca");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("secret/server")
        .says("secret/client")
        .says("name the earlier one again");
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("name the earlier one again");
    assert!(namespace.secrets() == stored);

    name_authority(&namespace, "other");
    namespace.keystrap("rotate --authority").ok();
    assert!(!roots(&namespace).contains(&first));
    let both = namespace.secret("other")["tls.crt"].clone() + &first;
    namespace.put_secret("other", &[("tls.crt", &both)]);
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("has been retired");
    follow_advice(&namespace, &refusal);
    namespace.keystrap("deploy").ok();
}

#[test]
fn a_trust_target_that_returns_brings_no_retired_ca_along() {
    let namespace = deployed(&pki(TRUST));
    let first = roots(&namespace);
    namespace.plan(&pki(""));
    namespace.keystrap("rotate --authority").ok();
    namespace.delete("secrets/ca");
    namespace.plan(&pki(TRUST));
    namespace.keystrap("rotate --authority --until trust").ok();
    for bundle in [
        roots(&namespace),
        namespace.secret("server")["ca.crt"].clone(),
    ] {
        assert!(!bundle.contains(&first) && tls::certificates(&bundle).len() == 2);
    }
}

#[test]
fn a_generation_that_is_ignored_is_named() {
    let with = |generation: u8| {
        pki("").replace(
            "overlap: 0s",
            &format!("overlap: 0s, generation: {generation}"),
        )
    };
    let namespace = deployed(&with(5));
    for generation in [1, 2] {
        namespace.plan(&with(generation));
        assert_eq!(
            namespace
                .keystrap("deploy")
                .ok()
                .says("since 5 is stored")
                .changes(),
            NONE
        );
    }
}

#[test]
fn an_owed_restart_outlasts_a_change_of_external() {
    let (namespace, node) = running("");
    namespace.keystrap("deploy").ok();
    edit(&namespace, "plan.yaml", "[localhost]", "[localhost, other]");
    namespace.keystrap("deploy --hook pre").ok();
    edit(&namespace, "plan.yaml", "overlap: 0s", "external: true");
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1; 3]);
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn the_advice_works_when_the_cas_key_is_renamed_in_a_held_rotation() {
    for phase in ["trust", "switch"] {
        let namespace = deployed(&pki(TRUST));
        namespace
            .keystrap(&format!("rotate --authority --until {phase}"))
            .ok();
        edit(
            &namespace,
            "plan.yaml",
            "overlap: 0s",
            "overlap: 0s, keys: {cert: root.pem}",
        );
        follow_advice(&namespace, &namespace.keystrap("deploy").run().exits(3));
        assert_eq!(roots(&namespace), namespace.secret("ca")["root.pem"]);
        assert_eq!(tls::certificates(&roots(&namespace)).len(), 1);
    }
}

#[test]
fn a_stale_leaf_that_returns_is_reissued() {
    let plan = |leaf: &str| {
        format!(
            "- {{name: c, pki: {{authority: {{secretName: ca, overlap: 0s}}, certificates: [{{secretName: {leaf}, profile: client, commonName: a}}]}}}}"
        )
    };
    let namespace = deployed(&plan("a"));
    let mut stale = namespace.get("secrets/a").unwrap();
    stale["metadata"]["resourceVersion"].take();
    namespace.plan(&plan("b"));
    namespace.delete("secrets/a");
    namespace.keystrap("rotate --authority").ok();
    namespace.post("secrets", stale);
    namespace.plan(&plan("a"));
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["updated secret/a OtherIssuer"]
    );
}

#[test]
fn a_certificate_that_moves_to_another_component_is_refused_with_a_way() {
    let second = |leaves: &str| {
        format!(
            "- {{name: second, pki: {{authority: {{secretName: other}}, certificates: [{leaves}]}}}}"
        )
    };
    let leaf = |name: &str| format!("{{secretName: {name}, profile: client, commonName: client}},");
    let rest = pki("").replace(
        "      - {secretName: client, profile: client, commonName: client}\n",
        "",
    );
    for own in [leaf("own"), String::new()] {
        let namespace = deployed(
            &(pki("")
                + &if own.is_empty() {
                    String::new()
                } else {
                    second(&own)
                }),
        );
        namespace.plan(&(rest.clone() + &second(&(own.clone() + &leaf("client")))));
        namespace
            .keystrap("deploy")
            .run()
            .exits(3)
            .says("give it a new secretName");
        assert_one_ca(&namespace);
        namespace.plan(&(rest.clone() + &second(&(own + &leaf("moved")))));
        namespace.keystrap("deploy").ok();
    }
}

#[test]
fn what_left_the_plan_is_named_until_it_is_gone_and_destroy_removes_it() {
    let whole =
        passwords("deletionPolicy: Delete") + &pki(&format!("{TRUST}\n    deletionPolicy: Delete"));
    let namespace = deployed(&whole);
    let changed = whole
        .replace(TRUST, "")
        .replace("secretName: client", "secretName: caller")
        .replace("name: certs", "name: renamed")
        .replace("secretName: app", "secretName: login")
        .replace("htpasswd:", "users:");
    namespace.plan(&changed);
    namespace.keystrap("deploy").ok();
    let writes = namespace.list("secrets");
    for line in ["deploy", "status"] {
        let mut output = namespace
            .keystrap(line)
            .ok()
            .says("left the plan: htpasswd")
            .says("left the plan: ca.crt, tls.crt, tls.key");
        for object in ["secret/app", "secret/client", "configmap/roots"] {
            output = output.says(&format!(
                "{object} in namespace {} still holds",
                namespace.name
            ));
        }
    }
    assert!(namespace.list("secrets") == writes);
    namespace
        .least_account("narrow", "")
        .keystrap("deploy")
        .ok()
        .says("may not read it");

    namespace.delete("configmaps/roots");
    assert!(
        !namespace
            .keystrap("deploy")
            .ok()
            .to_string()
            .contains("configmap/roots")
    );
    namespace.keystrap("destroy").ok();
    assert_eq!(namespace.names("secrets"), NONE);
}

#[test]
fn what_moved_to_a_component_that_retains_it_is_no_leftover() {
    let namespace = deployed(&passwords("deletionPolicy: Delete"));
    let app = "- {secretName: app, data: {login: app=$(db/password)}}";
    let second = format!("- name: second\n  secrets:\n    items:\n      {app}");
    namespace.plan(&(passwords("deletionPolicy: Delete").replace(app, "") + &second));
    assert!(
        !namespace
            .keystrap("destroy")
            .ok()
            .to_string()
            .contains("left the plan")
    );
    assert_eq!(namespace.names("secrets"), ["app"]);
}

#[test]
fn destroy_spares_a_removed_neighbour_and_what_another_owner_has_taken() {
    let neighbour = "- {name: other, pki: {authority: {secretName: ca, keys: {cert: other.crt, key: other.key}}}}";
    let namespace = deployed(&(pki("deletionPolicy: Delete") + neighbour));
    namespace
        .plan(&pki("deletionPolicy: Delete").replace("secretName: client", "secretName: caller"));
    namespace.patch(
        "secrets/client",
        serde_json::json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "a"}}}),
    );
    namespace.keystrap("destroy").ok();
    assert_eq!(namespace.names("secrets"), ["ca", "client"]);
    assert!(namespace.secret("ca").contains_key("other.key"));
}

#[test]
fn an_authority_restored_from_its_switch_phase_goes_on_to_retire() {
    let namespace = deployed(&pki(""));
    namespace.keystrap("rotate --authority --until switch").ok();
    let mut backup = namespace.get("secrets/ca").unwrap();
    namespace.keystrap("rotate --authority").ok();
    namespace.delete("secrets/ca");
    backup["metadata"]["resourceVersion"].take();
    namespace.post("secrets", backup);
    assert!(
        namespace
            .keystrap("deploy")
            .ok()
            .changes()
            .iter()
            .all(|change| change.contains("secret/ca "))
    );
    assert_one_ca(&namespace);
}

#[test]
fn a_country_that_is_not_two_letters_draws_a_warning() {
    let subject = "commonName: client, subject: {countries: [Österreich]}";
    let namespace = with_plan(&pki("").replace("commonName: client", subject));
    namespace.keystrap("deploy").ok().says("two letters");
}
