//! The worked chart through its switch and what follows, and the charts that people really have.

use std::fs;

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{Cmd, Namespace, Output, documents, eventually, repo, text};

use crate::fixtures::*;
use crate::webhook::{self, Webhook};

/// `examples/shop` in a namespace of its own, with its two versions in the folders `before` and `after`.
struct Shop {
    node: Node,
    namespace: Namespace,
    helm: &'static str,
}

impl Shop {
    fn start(helm: &'static str) -> Self {
        let namespace = Namespace::create();
        for version in ["before", "after"] {
            Cmd::new("/bin/cp")
                .arg("-rL")
                .arg(repo(&format!("examples/shop/{version}")))
                .arg(namespace.path(version))
                .ok();
        }
        Self {
            node: Node::start(&namespace),
            namespace,
            helm,
        }
    }

    fn helm(&self, line: &str) -> Output {
        self.namespace.tool(self.helm, line).run()
    }

    fn key(&self, key: &str) -> Option<String> {
        self.namespace.secret("shop").remove(key)
    }

    fn logs(&self) -> String {
        let files = fs::read_dir(self.node.folder().join("logs"))
            .unwrap()
            .flatten();
        files
            .map(|file| String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned())
            .collect()
    }

    /// Waits for further logins, and asserts that none has ever been refused.
    #[track_caller]
    fn assert_logins_go_on(&self) {
        let count = || self.logs().matches("logged in\n").count();
        let before = count();
        eventually("the application logs in", || count() > before + 1);
        assert!(!self.logs().contains("password authentication failed"));
    }

    fn review(&self, chart: &str, flags: &str, command: &str) -> Output {
        let rendered = self
            .helm(&format!("template shop {chart} {flags}"))
            .exits(0)
            .stdout;
        self.namespace
            .keystrap(&format!("{command} -f -"))
            .stdin(rendered)
            .run()
    }

    /// All that an account with the `view` role can read.
    fn viewable(&self) -> String {
        let kinds = [
            "configmaps",
            "pods",
            "jobs",
            "cronjobs",
            "deployments",
            "statefulsets",
            "events",
            "serviceaccounts",
        ];
        json!(kinds.map(|kind| self.namespace.list(kind))).to_string() + &self.logs()
    }
}

#[test]
fn the_worked_chart_keeps_its_logins_through_the_walk_of_the_manual() {
    side_by_side(some_of(HELMS), |helm| {
        let shop = Shop::start(helm);
        let namespace = &shop.namespace;
        shop.helm("install shop before --wait --set smtp.password=first-mail")
            .exits(0);
        let password = shop.key("password").unwrap();
        shop.assert_logins_go_on();

        let mail = "--set-literal smtp.password=pa$(s$$(word";
        shop.review("after", mail, "validate").exits(0);
        assert_eq!(
            shop.review("after", mail, "deploy --dry-run")
                .exits(0)
                .changes_in_order()[0],
            "updated secret/shop ValueChanged"
        );
        shop.helm(&format!("upgrade shop after --wait {mail}"))
            .exits(0);
        assert_eq!(
            [shop.key("password").unwrap(), shop.key("smtp").unwrap()],
            [&password, "pa$(s$$(word"]
        );
        namespace
            .keystrap("status --release shop")
            .env("KEYSTRAP_FILE", "")
            .ok();
        shop.assert_logins_go_on();

        // The database isn't told of this one, so the chart's own hook fails the upgrade.
        shop.helm("upgrade shop after --atomic --reuse-values --set auth.password=never-told")
            .exits(1);
        assert_eq!(shop.key("password").unwrap(), password);
        for file in fs::read_dir(shop.node.folder().join("logs"))
            .unwrap()
            .flatten()
        {
            let name = file.file_name().into_string().unwrap();
            if name.starts_with("shop-migration") || name.starts_with("shop-db") {
                fs::remove_file(file.path()).unwrap();
            }
        }
        shop.assert_logins_go_on();

        shop.helm(&format!(
            "upgrade shop after --wait --set auth.password={password}"
        ))
        .exits(0);
        assert_eq!(shop.key("smtp"), None);
        shop.helm("rollback shop 2 --wait").exits(0);
        assert_eq!(
            [shop.key("password").unwrap(), shop.key("smtp").unwrap()],
            [&password, "pa$(s$$(word"]
        );
        let viewable = shop.viewable();
        assert!(
            [&password, "pa$(s", "never-told"]
                .iter()
                .all(|value| !viewable.contains(value))
        );

        namespace.put_secret("mine", &[("password", &password)]);
        shop.helm("upgrade shop after --wait --set auth.existingSecret=mine")
            .exits(0);
        assert_eq!(namespace.names("cronjobs"), NONE);
        shop.assert_logins_go_on();

        shop.helm("uninstall shop --wait").exits(0);
        eventually("the pods are gone", || {
            namespace.names("pods?labelSelector=app").is_empty()
        });
        shop.helm("install store after")
            .exits(1)
            .says("--set keystrap.planName=shop");
        shop.helm("uninstall store").exits(0);
        shop.helm("install store after --wait --set keystrap.planName=shop")
            .exits(0);
        assert_eq!(shop.key("password").unwrap(), password);
        shop.assert_logins_go_on();

        shop.helm("upgrade store before --wait --reset-values --set smtp.password=back")
            .exits(0);
        assert_eq!(
            [shop.key("password").unwrap(), shop.key("smtp").unwrap()],
            [&password, "back"]
        );
        shop.assert_logins_go_on();
    });
}

/// What the API server says to a pod that is not the release's.
fn review_of_a_pod(namespace: &Namespace) -> String {
    let pod = json!({"metadata": {"name": "other"}, "spec": {"containers": [{"name": "main", "image": "busybox"}]}});
    text(
        &namespace
            .plane
            .api
            .call("POST", &namespace.url("pods?dryRun=All"), &pod)
            .1["message"],
    )
    .to_owned()
}

#[test]
fn a_fail_closed_webhook_on_pods_is_installed_and_called() {
    side_by_side(some_of(HELMS), |helm| {
        let shop = Shop::start(helm);
        let hook = Webhook::start();
        let flags = format!(
            "--set webhook.host=127.0.0.1,webhook.port={}",
            hook.server.port
        );
        shop.helm(&format!("install shop after --wait {flags}"))
            .exits(0);
        hook.load(pair(&shop.namespace.secret("shop-webhook")));
        eventually("the webhook is called", || {
            review_of_a_pod(&shop.namespace).ends_with("reviewed")
        });

        shop.review("after", &flags, "validate").exits(0);
        edit(
            &shop.namespace,
            "after/templates/webhook.yaml",
            "{{- include \"keystrap.exemptPods\" $ | nindent 6 }}",
            "",
        );
        shop.review("after", &flags, "validate")
            .exits(2)
            .says("keystrap.exemptPods");
    });
}

const OLD_SECRET: &str = r#"{{- $stored := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {smtp: bWFpbA==, password: {{ $stored.password | default (randAlphaNum 9 | b64enc) }} } }
"#;
const WHOLE: &str = "- {name: values, secrets: {items: [{secretName: db, data: {password: {random: {}}, smtp: {value: mail}}}]}}";

/// The release `app` of a chart with `OLD_SECRET` and a Deployment, and its password.
fn old_release(helm: &str) -> (Node, Namespace, String) {
    let namespace = Namespace::create();
    let node = Node::start(&namespace);
    chart(
        &namespace,
        "app",
        "1.0.0",
        &(OLD_SECRET.to_owned() + &workload("Deployment", "web", "db", "")),
    );
    namespace.tool(helm, "install app app --wait").ok();
    let password = namespace.secret("db")["password"].clone();
    (node, namespace, password)
}

fn run_cron_job(namespace: &Namespace) -> Value {
    namespace
        .kubectl("create job now --from=cronjob/app-keystrap-renew")
        .ok();
    testbed::wait_for("the Job has ended", || {
        Some(namespace.get("jobs/now")?["status"].take())
            .filter(|status| status["conditions"].is_array())
    })
}

#[test]
fn a_template_that_still_renders_the_secret_loses_nothing_and_is_named() {
    side_by_side(some_of(HELMS), |helm| {
        let (_node, namespace, password) = old_release(helm);
        let rest =
            "---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {smtp: bWFpbA==}\n";
        chart_on_keystrap(
            &namespace,
            &(including(&WHOLE.replace(", smtp: {value: mail}", "")) + rest),
        );
        let rendered = namespace.tool(helm, "template app app").ok().stdout;
        namespace
            .keystrap("validate -f -")
            .stdin(rendered)
            .run()
            .exits(2)
            .says("Move the Secret whole");
        namespace.tool(helm, "upgrade app app").ok();
        assert_eq!(namespace.secret("db")["password"], password);
        namespace
            .keystrap("status --release app")
            .env("KEYSTRAP_FILE", "")
            .ok()
            .says("Move the Secret whole");
    });
}

#[test]
fn after_a_switch_without_hooks_the_cronjob_makes_no_new_password() {
    side_by_side(some_of(HELMS), |helm| {
        let (_node, namespace, _) = old_release(helm);
        chart_on_keystrap(&namespace, &including(WHOLE));
        namespace.tool(helm, "upgrade app app --no-hooks").ok();
        assert!(run_cron_job(&namespace)["succeeded"].is_null());
        assert!(namespace.get("secrets/db").is_none());
    });
}

#[test]
fn slow_a_failed_switch_is_undone_by_helm_4_and_in_two_steps_by_helm_3() {
    side_by_side(some_of(HELMS), |helm| {
        let (_node, namespace, password) = old_release(helm);
        let web = workload("Deployment", "web", "db", "");
        let image = || {
            namespace.get("deployments/web").unwrap()["spec"]["template"]["spec"]["containers"][0]["image"].clone()
        };
        let fail = || {
            chart_on_keystrap(
                &namespace,
                &(including(&WHOLE.replace("mail", "other")) + &web.replace("busybox", "nowhere")),
            );
            namespace
                .tool(helm, "upgrade app app --atomic --timeout 15s")
                .run()
                .exits(1)
        };
        let failure = fail();
        if helm == "helm3" {
            failure.says("no Secret with the name");
            assert_eq!(image(), "nowhere");
            chart_on_keystrap(&namespace, &(including(WHOLE) + &web));
            namespace.tool(helm, "upgrade app app --wait").ok();
            fail();
        }
        assert_eq!(image(), "busybox");
        assert_eq!(
            Vec::from_iter(namespace.secret("db").into_values()),
            [&password, "mail"]
        );
    });
}

#[test]
fn a_template_takes_back_a_secret_that_keystrap_has_made() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        chart_on_keystrap(&namespace, &including(&pki("")));
        namespace.tool(helm, "install app app").ok();
        let own = "{apiVersion: v1, kind: Secret, metadata: {name: server}, type: kubernetes.io/tls, stringData: {tls.crt: mine, tls.key: mine}}";
        chart_on_keystrap(
            &namespace,
            &(including("")
                + &own
                    .replace("stringData", "data")
                    .replace("mine", "bWluZQ==")),
        );
        namespace.tool(helm, "upgrade app app").ok();
        assert_eq!(namespace.secret("server")["tls.crt"], "mine");
    });
}

#[test]
fn a_rollback_past_the_switch_leaves_a_webhook_that_verifies() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let hook = Webhook::start();
        let _node = Node::start(&namespace);
        let old = r#"{{- $ca := genCA "old" 365 }}{{ $leaf := genSignedCert "hook" (list "127.0.0.1") nil 365 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: hook}, data: {tls.crt: {{ b64enc $leaf.Cert }}, tls.key: {{ b64enc $leaf.Key }} } }
"#;
        let configuration =
            |bundle: &str| webhook::configuration("Validating", hook.server.port, bundle);
        chart(
            &namespace,
            "app",
            "1.0.0",
            &(old.to_owned() + &configuration("caBundle: {{ b64enc $ca.Cert }} ")),
        );
        namespace.tool(helm, "install app app").ok();
        let plan = "- {name: certs, pki: {authority: {secretName: ca, ifMissing: rotate, overlap: 0s}, trust: [{object: validatingwebhookconfiguration/$NS}],
    certificates: [{secretName: hook, profile: server, ipAddresses: [127.0.0.1]}]}}";
        let live = r#"{{ include "keystrap.caBundle" (dict "object" "validatingwebhookconfiguration/$NS") }} "#;
        chart_on_keystrap(&namespace, &(including(plan) + &configuration(live)));
        namespace.tool(helm, "upgrade app app").ok();
        namespace
            .tool(helm, "rollback app 1")
            .run()
            .exits(i32::from(helm == "helm3"));
        hook.load(pair(&namespace.secret("hook")));
        eventually("the webhook is called", || {
            webhook::call(&namespace).ends_with("reviewed")
        });
    });
}

#[test]
fn a_deployer_with_the_edit_role_uses_an_account_that_an_administrator_has_made() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        chart_on_keystrap(&namespace, &including(WHOLE));
        let deployer = namespace.account("deployer");
        namespace
            .kubectl(&format!(
                "create rolebinding edit --clusterrole edit --serviceaccount {}:deployer",
                namespace.name
            ))
            .ok();
        namespace.account("keystrap");
        let rendered = namespace.tool(helm, "template app app").ok().stdout;
        namespace.apply(
            &namespace
                .keystrap("rbac -f - -o table --service-account keystrap")
                .stdin(rendered)
                .ok()
                .stdout,
        );
        eventually("the deployer may write", || {
            deployer
                .runs(namespace.kubectl("auth can-i create secrets"))
                .run()
                .code
                == 0
        });
        deployer.runs(namespace.tool(helm, "install app app --set keystrap.rbac.create=false,keystrap.serviceAccount.name=keystrap")).ok();
        assert_eq!(namespace.secret("db")["smtp"], "mail");
    });
}

fn render(namespace: &Namespace, helm: &str, flags: &str) -> Vec<Value> {
    documents(
        &namespace
            .tool(helm, &format!("template app app {flags}"))
            .ok()
            .stdout,
    )
}

#[test]
fn nothing_but_a_secrets_data_depends_on_a_value() {
    let namespace = Namespace::create();
    chart_on_keystrap(
        &namespace,
        &including(&WHOLE.replace("mail", "{{ .Values.mail | quote }} ")),
    );
    for helm in HELMS {
        let [one, other] = ["one", "other"].map(|word| {
            let mut objects = render(
                &namespace,
                helm,
                &format!("--set mail={word},keystrap.metrics.pushgateway=http://me:{word}@gateway"),
            );
            objects
                .iter_mut()
                .filter(|object| object["kind"] == "Secret")
                .for_each(|secret| assert!(secret["data"].take().is_object()));
            objects
        });
        assert_eq!(one, other);
    }
}

#[test]
fn a_mistake_in_a_rendered_plan_is_told_with_its_line_and_without_its_value() {
    let namespace = Namespace::create();
    for (wrong, words) in [
        ("valeu: hunter2", "unknown field `valeu`"),
        ("value: a,hunter2", "Put it in quotes"),
    ] {
        chart_on_keystrap(&namespace, &including(&WHOLE.replace("value: mail", wrong)));
        let rendered = namespace.tool("helm", "template app app").ok().stdout;
        assert!(!rendered.contains("hunter2"));
        let refusal = namespace
            .keystrap("validate -f -")
            .stdin(rendered)
            .run()
            .exits(2)
            .says("secret/app-keystrap-renew:6")
            .says(words);
        assert!(!refusal.to_string().contains("hunter2"));
    }
}

#[test]
fn what_is_empty_counts_as_absent() {
    let empty = [
        "- {name: a, secrets: }",
        "- {name: b, secrets: {items: [{secretName: x, data: }, {secretName: y, data: {}}]}}",
        "- {name: c, pki: {}}",
        "- {name: d, rollout: {objects: []}}",
    ]
    .join("\n");
    let namespace = with_plan(&format!("{empty}\n{WHOLE}"));
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["created secret/db Missing"]
    );
    for components in ["", &empty] {
        chart_on_keystrap(
            &namespace,
            &(including(components) + &config_map("own", "")),
        );
        for helm in HELMS {
            assert_eq!(render(&namespace, helm, "").len(), 1);
        }
    }
    namespace
        .keystrap("validate -f -")
        .stdin(namespace.tool("helm", "template app app").ok().stdout)
        .ok()
        .says("renders no plan");
}

#[test]
fn one_subchart_under_two_parents_gets_two_names_and_labels_are_rendered() {
    let namespace = Namespace::create();
    chart(
        &namespace,
        "db",
        "1.0.0",
        &including(&WHOLE.replace("db", "'{{ .Template.BasePath | sha256sum | trunc 8 }}'")),
    );
    namespace.write(
        "db/values.yaml",
        "commonLabels: {owner: '{{ .Release.Name }}-{{ .Chart.Name }}'}",
    );
    depend(&namespace.path("db"), &repo("charts/keystrap"), "");
    chart(&namespace, "app", "1.0.0", "");
    for parent in ["left", "right"] {
        chart(&namespace, parent, "1.0.0", "");
        depend(&namespace.path(parent), &namespace.path("db"), "");
        depend(&namespace.path("app"), &namespace.path(parent), "");
    }
    for helm in HELMS {
        let objects = render(&namespace, helm, "");
        let mut names = Vec::from_iter(
            objects
                .iter()
                .filter(|object| object["kind"] == "CronJob")
                .map(|job| text(&job["metadata"]["name"])),
        );
        names.sort_unstable();
        assert_eq!(
            names,
            ["app-db-keystrap-renew", "app-left-db-keystrap-renew"]
        );
        assert!(
            objects
                .iter()
                .all(|object| object["metadata"]["labels"]["owner"] == "app-db")
        );
    }
    let rendered = namespace.tool("helm", "template app app").ok().stdout;
    assert_eq!(
        namespace
            .keystrap("deploy --dry-run -f -")
            .stdin(rendered.as_str())
            .ok()
            .changes()
            .len(),
        2
    );
    let roles = namespace
        .keystrap("rbac -f - -o table --service-account a")
        .stdin(rendered.as_str())
        .ok()
        .stdout;
    namespace.apply(&roles);
    assert_eq!(namespace.names("roles").len(), 2);
    namespace
        .keystrap("deploy -f -")
        .stdin(rendered)
        .run()
        .exits(2);
}

#[test]
fn the_pre_hook_comes_before_a_charts_own_hooks_unless_a_weight_is_stated() {
    let namespace = Namespace::create();
    chart_on_keystrap(&namespace, &including(WHOLE));
    for (flags, expected) in [
        ("", ["-15", "-5", "0"]),
        ("--set keystrap.hooks.weight=3", ["-7", "3", "3"]),
        ("--set keystrap.hooks.post.weight=-9", ["-19", "-5", "-9"]),
    ] {
        let objects = render(&namespace, "helm", flags);
        let weight = |name: &str| {
            let object = objects
                .iter()
                .find(|object| text(&object["metadata"]["name"]).starts_with(name));
            text(&object.unwrap()["metadata"]["annotations"]["helm.sh/hook-weight"]).to_owned()
        };
        assert_eq!(
            ["app-keystrap-hook", "app-keystrap-pre", "app-keystrap-post"].map(weight),
            expected
        );
    }
}
