//! A restart never takes a second pod down, and changes nothing but the material.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use testbed::node::Node;
use testbed::proxy::{Fault, Proxy};
use testbed::{Namespace, eventually, text};

use crate::fixtures::*;

fn stage(namespace: &Namespace, workload: &str, value: Option<&str>) {
    namespace.patch(
        workload,
        json!({"spec": {"template": {"metadata": {"annotations": {"staged": value}}}}}),
    );
}

/// The DaemonSet `agent` with the strategy OnDelete, as a consumer.
fn with_agent() -> (Namespace, Node) {
    let namespace = deployed(&pki("consumers: [{object: ds/agent}]"));
    let node = Node::start(&namespace);
    let placed =
        "nodeSelector: {for: $NS}\n      tolerations: [{operator: Exists}]\n      terminationGrace";
    namespace.apply(
        &workload(
            "DaemonSet",
            "agent",
            "server",
            "updateStrategy: {type: OnDelete}",
        )
        .replace("terminationGrace", placed),
    );
    eventually("the agent has a pod", || namespace.names("pods").len() == 1);
    namespace.keystrap("wait ds/agent").ok();
    (namespace, node)
}

#[test]
fn the_next_pod_goes_only_once_the_last_has_been_ready_for_min_ready_seconds() {
    let (namespace, node) = running("minReadySeconds: 4");
    let seconds =
        |time: &serde_json::Value| text(time).parse::<jiff::Timestamp>().unwrap().as_second();
    namespace.keystrap("rotate").ok();
    let [last, next] = ["db-2", "db-1"].map(|pod| namespace.get(&format!("pods/{pod}")).unwrap());
    let mut conditions = testbed::items(&last["status"]["conditions"]).iter();
    let ready_at = seconds(
        &conditions
            .find(|condition| condition["type"] == "Ready")
            .unwrap()["lastTransitionTime"],
    );
    assert!(seconds(&next["metadata"]["creationTimestamp"]) >= ready_at + 4);
    assert_eq!(restarts(&node), [1; 3]);
}

#[test]
fn nothing_is_evicted_during_a_rollback() {
    let namespace = deployed(&pki("consumers: [{object: sts/db}]"));
    namespace.apply(&workload(
        "StatefulSet",
        "db",
        "server",
        "replicas: 3\n  podManagementPolicy: Parallel",
    ));
    let revision = |pod: &str| {
        namespace
            .get(&format!("pods/{pod}"))
            .map(|pod| pod["metadata"]["labels"]["controller-revision-hash"].clone())
    };
    ["db-0", "db-1", "db-2"]
        .iter()
        .for_each(|pod| namespace.set_ready(pod, true));
    stage(&namespace, "statefulsets/db", Some("bad"));
    eventually("db-2 has the new template", || {
        revision("db-2").is_some() && revision("db-2") != revision("db-0")
    });
    // The controller's deletion of the bad pod is held up, as a busy controller's would be.
    namespace.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
          matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [pods]}]},
          validations: [{expression: \"request.namespace != '$NS'\"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS, validationActions: [Deny]}}",
    );
    eventually("the policy holds", || {
        namespace
            .kubectl("delete pod db-0 --dry-run=server")
            .run()
            .code
            != 0
    });
    stage(&namespace, "statefulsets/db", None);
    namespace.set_ready("db-2", true);
    let before = ["db-0", "db-1", "db-2"].map(|pod| namespace.uid(&format!("pods/{pod}")));

    let run = namespace
        .keystrap("rotate --timeout 3s")
        .run()
        .exits(1)
        .says("a rollout is under way");
    assert_eq!(run.changes().len(), 2);
    assert_eq!(
        ["db-0", "db-1", "db-2"].map(|pod| namespace.uid(&format!("pods/{pod}"))),
        before
    );
}

#[test]
fn a_staged_template_holds_the_restarts_until_it_is_taken_back() {
    let (namespace, node) = running("updateStrategy: {type: OnDelete}");
    stage(&namespace, "statefulsets/db", Some("untested"));
    namespace
        .keystrap("rotate --timeout 3s")
        .run()
        .exits(1)
        .says("a staged template holds the restarts");
    assert_eq!(restarts(&node), [0; 3]);
    stage(&namespace, "statefulsets/db", None);
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1; 3]);
}

#[test]
fn an_on_delete_daemon_set_is_evicted_unless_its_template_is_staged() {
    let (namespace, _node) = with_agent();
    let account = namespace.least_account("job", "");
    let before = namespace.names("pods");
    account
        .keystrap("rotate --timeout 20s")
        .ok()
        .says(&format!("restarted pod/{}", before[0]));
    assert_eq!(
        namespace.get("daemonsets/agent").unwrap()["metadata"]["generation"],
        1
    );

    let before = namespace.names("pods");
    stage(&namespace, "daemonsets/agent", Some("untested"));
    account
        .keystrap("rotate --timeout 3s")
        .run()
        .exits(1)
        .says("a staged template holds the restarts");
    assert_eq!(namespace.names("pods"), before);
}

#[test]
fn a_role_that_may_not_evict_fails_and_the_error_names_the_rule() {
    let (namespace, _node) = with_agent();
    let account = namespace.account("job");
    account.grant(
        "[{apiGroups: [''], resources: [secrets], verbs: [get, patch, create]}, {apiGroups: [''], resources: [pods], verbs: [list]},
          {apiGroups: [apps], resources: [daemonsets], verbs: [get, patch]}]",
    );
    account
        .keystrap("rotate --timeout 20s")
        .run()
        .exits(1)
        .says("not allowed to get lease/keystrap-daemonset-agent");
    namespace.kubectl("delete pods --all").ok();
    assert_eq!(
        account.keystrap("deploy").ok().condition(0, "Progressing"),
        "False Settled"
    );
}

#[test]
fn a_release_or_bundle_of_on_delete_workloads_ends_with_its_template_staged() {
    let manifest = |value: &str| {
        workload("StatefulSet", "db", "", "updateStrategy: {type: OnDelete}")
            .replace("args: [infinity]", &format!("args: [infinity, '{value}']"))
    };
    side_by_side(
        [
            "release: {chart: ./app}",
            "bundle: {paths: [app/templates]}",
        ],
        |component| {
            let namespace = with_plan(&format!("- {{name: app, timeout: 20s, {component}}}"));
            let node = Node::start(&namespace);
            for version in ["1", "2"] {
                chart(
                    &namespace,
                    "app",
                    &format!("{version}.0.0"),
                    &manifest(version),
                );
                with_helm(&namespace, "helm3", "deploy").ok();
            }
            let status = namespace.keystrap("status").ok().says("with OnDelete");
            assert_eq!(
                (status.condition(0, "Progressing"), node.slot("db-0").pods),
                ("True RollingOut".to_owned(), 1)
            );
        },
    );
}

#[test]
fn a_holder_that_cannot_renew_its_lease_stops_helm_before_a_rival_may_start() {
    let namespace = with_plan("- {name: app, release: {chart: ./app, atomic: true}}");
    chart(
        &namespace,
        "app",
        "1.0.0",
        &workload("Deployment", "web", "", ""),
    );
    let is_cut_off = Arc::new(AtomicBool::new(false));
    let flag = is_cut_off.clone();
    let proxy = Proxy::start(&namespace, move |seen| {
        (flag.load(Ordering::SeqCst) && seen.url.contains("/leases")).then_some(Fault::Status(503))
    });
    let holder = proxy
        .front(with_helm(&namespace, "helm3", "deploy --timeout 60s"))
        .spawn();
    eventually("Helm waits for the pod", || {
        namespace.get("deployments/web").is_some()
    });
    is_cut_off.store(true, Ordering::SeqCst);
    holder.wait().exits(1).says("could not be renewed for 8s");
}

#[test]
fn the_state_of_eighty_certificates_and_consumers_fits_and_a_larger_one_is_refused_unwritten() {
    let plan = |consumers: usize| {
        let leaves = (0..80).map(|number| {
            format!("{{secretName: certificate-{number}, profile: client, commonName: a}}")
        });
        let consumers =
            (0..consumers).map(|number| format!("{{object: deploy/consumer-{number}}}"));
        let [leaves, consumers] =
            [Vec::from_iter(leaves), Vec::from_iter(consumers)].map(|list| list.join(", "));
        format!(
            "- {{name: certs, pki: {{authority: {{secretName: ca}}, certificates: [{leaves}], consumers: [{consumers}]}}}}"
        )
    };
    let namespace = with_plan(&plan(700));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("Spread the consumers over several components");
    assert_eq!(namespace.names("secrets"), NONE);

    namespace.plan(&plan(80));
    for line in ["deploy", "rotate", "deploy"] {
        namespace.keystrap(line).ok();
    }
    let state = &namespace.get("secrets/ca").unwrap()["metadata"]["annotations"]["keystrap/state"];
    assert!(text(state).len() < 30_000);
}
