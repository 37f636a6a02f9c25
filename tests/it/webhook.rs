//! The CA bundle in webhook configurations, CRDs and APIServices.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use testbed::server::{Server, respond};
use testbed::{Namespace, eventually, text, tls};

use crate::fixtures::*;

pub(crate) const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/$NS";

/// A configuration named after the namespace, for the labelled ConfigMaps in it. `bundle` is a field or nothing.
pub(crate) fn configuration(kind: &str, port: u16, bundle: &str) -> String {
    format!(
        "---
apiVersion: admissionregistration.k8s.io/v1
kind: {kind}WebhookConfiguration
metadata: {{name: $NS}}
webhooks:
  - name: test.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {{matchLabels: {{review: $NS}}}}
    rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}}]
    clientConfig: {{url: 'https://127.0.0.1:{port}/', {bundle}}}
"
    )
}

pub(crate) fn decoded(bundle: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(bundle)).unwrap()).unwrap()
}

/// The CA bundle in the namespace's validating configuration.
pub(crate) fn injected_bundle(namespace: &Namespace) -> String {
    decoded(&namespace.get(VALIDATING).unwrap()["webhooks"][0]["clientConfig"]["caBundle"])
}

/// A webhook that serves the certificate it was last given, and shakes hands anew for every call.
pub(crate) struct Webhook {
    pub(crate) server: Server,
    loaded: Arc<Mutex<[String; 2]>>,
}

impl Webhook {
    pub(crate) fn start() -> Self {
        let loaded = Arc::new(Mutex::new(<[String; 2]>::default()));
        let current = loaded.clone();
        let config = move || {
            let [chain, key] = &*current.lock().unwrap();
            Some(tls::server((chain, key), None))
        };
        let server = Server::start(Box::new(config), |request| {
            let review: Value = serde_json::from_slice(request.body()).unwrap();
            let verdict = json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": "reviewed"}});
            let mut response = respond(
                200,
                json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": verdict}).to_string(),
            );
            response
                .headers_mut()
                .insert("connection", "close".parse().unwrap());
            std::future::ready(Some(response))
        });
        Self { server, loaded }
    }

    pub(crate) fn load(&self, (chain, key): tls::Pair<'_>) {
        *self.loaded.lock().unwrap() = [chain.to_owned(), key.to_owned()];
    }
}

/// What the API server says to an object that the webhook must review.
pub(crate) fn call(namespace: &Namespace) -> String {
    let object = json!({"metadata": {"name": "probe", "labels": {"review": namespace.name}}});
    text(
        &namespace
            .plane
            .api
            .call("POST", &namespace.url("configmaps?dryRun=All"), &object)
            .1["message"],
    )
    .to_owned()
}

#[test]
fn the_api_server_reaches_a_webhook_before_during_and_after_a_rotation() {
    let namespace = Namespace::create();
    let webhook = Webhook::start();
    namespace.plan(
        &pki("trust: [{object: validatingwebhookconfiguration/$NS}]")
            .replace("overlap: 0s", "overlap: 1h"),
    );
    let account = namespace.least_account("job", "");
    account.keystrap("deploy").ok().says("Pending");
    let old = namespace.secret("server");
    webhook.load(pair(&old));
    namespace.apply(&configuration(
        "Validating",
        webhook.server.port,
        "caBundle: Cg==",
    ));
    account.keystrap("deploy").ok();
    assert_eq!(injected_bundle(&namespace), old["ca.crt"]);
    eventually("the webhook is called", || {
        call(&namespace).ends_with("reviewed")
    });

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            std::iter::repeat_with(|| call(&namespace))
                .take_while(|_| !is_over.load(Ordering::Relaxed))
                .take(20_000)
                .collect::<Vec<String>>()
        });
        for flags in ["", "--overlap 0s --until switch", "--overlap 0s"] {
            account
                .keystrap(&format!("rotate --authority {flags}"))
                .ok();
            // The kubelet hands the pod its Secret well after the API server has the bundle.
            std::thread::sleep(std::time::Duration::from_secs(1));
            webhook.load(pair(&namespace.secret("server")));
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        is_over.store(true, Ordering::Relaxed);
        let answers = caller.join().unwrap();
        assert_eq!(
            answers.iter().find(|answer| !answer.ends_with("reviewed")),
            None
        );
        assert!(answers.len() > 3);
    });
    webhook.load(pair(&old));
    eventually("the old certificate is refused", || {
        call(&namespace).contains("unknown authority")
    });
}

#[test]
fn every_kind_of_bundle_follows_a_rotation_and_survives_a_server_side_apply() {
    // An APIService that doesn't answer would upset discovery for every other test.
    let namespace = Namespace::on(testbed::ControlPlane::start());
    let service = "{namespace: $NS, name: absent}";
    let conversion = format!(
        "  conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{service: {service}}}}}}}\n"
    );
    let api_service = format!(
        "---\n{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.api.$NS.example.com}}, spec: {{group: api.$NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {service}}}}}\n"
    );

    let objects = [
        WIDGETS,
        &conversion,
        &api_service,
        &configuration("Mutating", 1, ""),
    ]
    .concat();
    namespace.apply(&objects);
    namespace.plan(&pki("trust: [{object: crd/widgets.$NS.example.com}, {object: apiservice/v1.api.$NS.example.com}, {object: mutatingwebhookconfiguration/$NS}]"));
    let account = namespace.least_account("job", "");
    for line in ["deploy", "rotate --authority"] {
        account.keystrap(line).ok();
        namespace.apply(&objects);
        for (url, field) in [
            (
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.$NS.example.com",
                "/spec/conversion/webhook/clientConfig/caBundle",
            ),
            (
                "/apis/apiregistration.k8s.io/v1/apiservices/v1.api.$NS.example.com",
                "/spec/caBundle",
            ),
            (
                &VALIDATING.replace("validating", "mutating"),
                "/webhooks/0/clientConfig/caBundle",
            ),
        ] {
            assert_eq!(
                decoded(namespace.get(url).unwrap().pointer(field).unwrap()),
                namespace.secret("ca")["tls.crt"],
                "{url}"
            );
        }
    }
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn a_chart_under_helm_4_upgrades_over_the_injected_bundle() {
    let namespace = Namespace::create();
    chart(
        &namespace,
        "app",
        "1.0.0",
        &configuration("Validating", 1, ""),
    );
    namespace.plan(&pki(
        "trust: [{object: validatingwebhookconfiguration/$NS}]",
    ));
    for _ in 0..2 {
        namespace.tool("helm", "upgrade --install app app").ok();
        namespace.keystrap("deploy").ok();
    }
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}
