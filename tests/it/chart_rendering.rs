//! What the charts render, with no cluster.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use testbed::{Cmd, documents, items, keystrap, repo, text, tool};

use crate::fixtures::{HELMS, depend, including};

fn template(helm: &str, chart: &std::path::Path, values: &Value) -> Cmd {
    tool(helm)
        .line("template app -n home --kube-version 1.34.0 -f -")
        .arg(chart)
        .stdin(values.to_string())
}

fn render(values: &Value) -> Vec<Value> {
    documents(
        &template("helm", &repo("charts/keystrap"), values)
            .ok()
            .stdout,
    )
}

/// Each single thing that the roles allow.
fn grants<'a>(roles: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let rules = roles.flat_map(|role| {
        items(&role["rules"])
            .iter()
            .map(move |rule| (text(&role["metadata"]["namespace"]), rule))
    });
    let spell = |(namespace, rule): (&str, &Value)| {
        let names = rule["resourceNames"]
            .as_array()
            .cloned()
            .unwrap_or(vec![json!("*")]);
        let on = |name: &Value| {
            Vec::from_iter(items(&rule["verbs"]).iter().map(|verb| {
                format!(
                    "{namespace} {} {} {name} {verb}",
                    rule["apiGroups"], rule["resources"]
                )
            }))
        };
        names.iter().flat_map(on).collect::<Vec<String>>()
    };
    rules.flat_map(spell).collect()
}

#[test]
fn the_charts_roles_equal_what_rbac_prints() {
    let everything = "apiVersion: keystrap/v1
name: all
components:
  - name: certs
    pki:
      deletionPolicy: Delete
      authority: {secretName: ca, namespace: vault}
      certificates: [{secretName: a, namespace: apps, profile: client, members: {statefulSet: ring, replicas: 1}}]
      trust: [{object: cm/roots, namespace: apps}, {object: crd/widgets.example.com}, {object: apiservice/v1.example.com}]
      consumers: [{object: sts/db, gate: db}, {object: ds/agent, namespace: apps}, {object: deploy/plain}, {object: deploy/theirs, restartOn: Never, refresh: true, namespace: other}]
  - {name: values, secrets: {deletionPolicy: Delete, items: [{secretName: 011, namespace: own, data: {a: b}}], consumers: [{object: ds/reader}]}}
  - {name: outside, pki: {authority: {secretName: corporate, external: true}, certificates: [{secretName: b, profile: client, commonName: b}]}}
  - {name: some, namespace: apps, rollout: {objects: [job/a, widgets.example.com/a, crd/widgets.example.com]}}
  - {name: many, rollout: {selector: a=b}}
  - {name: db, etcd: {endpoints: ['https://db'], clientSecret: root, caSecret: roots}}
  - {name: roll, namespace: no, rollout: {objects: [sts/a, ds/b, deploy/c], replaceOutdated: true, gate: db}}
  - {name: still, namespace: y, rollout: {objects: [sts/a], replaceOutdated: false}}
  - name: 010
    namespace: 0x1f
    pki:
      authority: {commonName: &name 1e3, secretName: *name, external: False, secretTemplate: {annotations: {a: \"name: no, 1\"}}}
      certificates:
        - secretName: 010 # octal
          profile: client
          members: {statefulSet: off, replicas: 1}
        - {secretName: 1.10, namespace: 007, profile: client, commonName: a}
        - {secretName: no, profile: client, commonName: a}
        - {secretName: true, profile: client, commonName: a}
      consumers: [{object: deploy/1.10, refresh: false}]
  - {name: move, migration: {release: app, storageNamespace: flux, hooks: [{version: 1, before: [{delete: {kind: deploy, selector: a=b}}], after: [{wait: {objects: [deploy/a]}}]}]}}
";
    let examples = [
        "etcd",
        "kamaji",
        "webhook",
        "cockroachdb",
        "gitlab",
        "kafka",
        "mtls",
        "nats",
        "nginx",
    ]
    .map(|name| fs::read_to_string(repo(&format!("examples/{name}.yaml"))).unwrap());
    for plan in examples.iter().map(String::as_str).chain([everything]) {
        let rendered = render(&json!({"plan": plan, "cleanup": {"enabled": true}}));
        for (account, with) in [
            ("app-keystrap-hook", ""),
            ("app-keystrap-clean", "--with destroy"),
        ] {
            let printed = keystrap()
                .line("rbac -f - -n home --service-account a")
                .line(with)
                .stdin(plan)
                .ok()
                .stdout;

            let of_hooks = rendered
                .iter()
                .filter(|object| text(&object["metadata"]["name"]).starts_with(account));
            assert_eq!(
                grants(of_hooks),
                grants(documents(&printed).iter()),
                "{plan}"
            );
        }
    }
    let printed = keystrap()
        .line("rbac -n home --service-account a -f")
        .arg(repo("manifests/plan.yaml"))
        .ok()
        .stdout;
    let committed = fs::read_to_string(repo("manifests/rbac.yaml"))
        .unwrap()
        .replace("metadata:", "metadata:\n  namespace: home");
    assert_eq!(
        grants(documents(&committed).iter()),
        grants(documents(&printed).iter())
    );
}

#[test]
fn both_helms_render_the_same_every_time() {
    let renderings = [HELMS, HELMS]
        .concat()
        .into_iter()
        .map(|helm| documents(&template(helm, &repo("charts/etcd"), &json!({})).ok().stdout));
    let renderings: Vec<BTreeSet<String>> = renderings
        .map(|objects| objects.iter().map(Value::to_string).collect())
        .collect();
    assert!(renderings.iter().all(|other| *other == renderings[0]));
}

#[test]
fn by_default_hooks_end_within_helms_time_without_sidecars_or_clean_up() {
    let rendered =
        render(&json!({"plan": fs::read_to_string(repo("examples/etcd.yaml")).unwrap()}));
    let jobs: Vec<&Value> = rendered
        .iter()
        .filter(|object| object["kind"] == "Job")
        .collect();
    assert_eq!(
        Vec::from_iter(
            jobs.iter()
                .map(|job| text(&job["metadata"]["annotations"]["helm.sh/hook"]))
        ),
        [
            "post-install,post-upgrade,post-rollback",
            "pre-install,pre-upgrade,pre-rollback"
        ]
    );
    for job in jobs {
        assert!(job["spec"]["activeDeadlineSeconds"].as_u64().unwrap() < 300);
        assert_eq!(
            job["spec"]["template"]["metadata"]["labels"]["sidecar.istio.io/inject"],
            "false"
        );
    }
    assert!(!rendered.iter().any(|object| object["kind"] == "Secret"));
}

#[test]
fn a_plan_may_be_a_map_text_or_json_with_templates_in_it() {
    let long = format!(
        r#"{{{{ printf "%s{}" .Release.Name | replace " " "" }}}}"#,
        " x".repeat(50)
    );
    let map = json!({"components": [{"name": "c", "pki": {"authority": {"secretName": long, "generation": 1_000_000}}}]});
    let yaml = "components: [{name: c, pki: {authority: {secretName: '{{ .Release.Name }}xx'}}}]";
    let json = r#"{"components": [{"name": "c", "pki": {"authority": {"secretName": "{{ .Release.Name }}xx"} } } ] }"#;
    for plan in [
        map,
        json!(yaml),
        json!(format!("# mine\n---\n{yaml}")),
        json!(json),
        json!(format!("\n    # indented\n    {yaml}\n    strict: no\r\n")),
    ] {
        let rendered = render(&json!({"plan": plan}));
        let stored = text(
            &rendered
                .iter()
                .find(|object| object["kind"] == "ConfigMap")
                .unwrap()["data"]["plan.yaml"],
        );
        keystrap()
            .line("deploy -f - --dir out")
            .stdin(stored)
            .ok()
            .says("created secret/appxx")
            .says("app: healthy");
    }
}

#[test]
fn a_chart_with_its_own_keystrap_can_depend_on_etcd_too() {
    let parent = tempfile::tempdir().unwrap();
    fs::create_dir(parent.path().join("charts")).unwrap();
    fs::write(
        parent.path().join("Chart.yaml"),
        "{apiVersion: v2, name: parent, version: 1.0.0}",
    )
    .unwrap();
    for chart in ["etcd", "keystrap"] {
        std::os::unix::fs::symlink(
            repo(&format!("charts/{chart}")),
            parent.path().join("charts").join(chart),
        )
        .unwrap();
    }
    let values = json!({"etcd": {"enabled": true}, "keystrap": {"plan": fs::read_to_string(repo("examples/mtls.yaml")).unwrap()}});
    let rendered = documents(&template("helm", parent.path(), &values).ok().stdout);
    let names = BTreeSet::from_iter(
        rendered
            .iter()
            .map(|object| format!("{} {}", object["kind"], object["metadata"]["name"])),
    );
    assert_eq!(names.len(), rendered.len());
}

#[test]
fn a_misspelt_value_is_refused() {
    for chart in ["charts/keystrap", "charts/etcd"] {
        template("helm", &repo(chart), &json!({"imgae": {}}))
            .run()
            .exits(1)
            .says("imgae");
    }
}

fn of_kind<'a>(rendered: &'a [Value], kind: &str) -> &'a Value {
    rendered
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap()
}

#[test]
fn the_usual_values_reach_every_object_and_pod() {
    let volume = json!({"name": "more", "emptyDir": {}});
    let mount = json!({"name": "more", "mountPath": "/more"});
    let mut values = json!({"extraVolumes": [volume], "extraVolumeMounts": [mount], "imagePullSecrets": [{"name": "own"}], "image": {"registry": "unused.example"}});
    values["keystrap"] = values.clone();
    values["keystrap"]["cleanup"] = json!({"enabled": true});
    values["global"] = json!({"imageRegistry": "mirror.example:5000/", "imagePullSecrets": ["bare", {"name": "own"}]});
    values["commonLabels"] = json!({"team": "010", "app.kubernetes.io/name": "theirs"});
    values["commonAnnotations"] = json!({"note": "a: b"});
    for helm in HELMS {
        let rendered = documents(&template(helm, &repo("charts/etcd"), &values).ok().stdout);
        let pods = [
            ("StatefulSet", "/spec/template", "coreos/etcd:v3.5.33"),
            ("Job", "/spec/template", "keystrap:0.1.0"),
            (
                "CronJob",
                "/spec/jobTemplate/spec/template",
                "keystrap:0.1.0",
            ),
        ]
        .map(|(kind, path, image)| (of_kind(&rendered, kind).pointer(path).unwrap(), image));
        for object in rendered.iter().chain(pods.map(|(pod, _)| pod)) {
            let labels = &object["metadata"]["labels"];
            let annotations = &object["metadata"]["annotations"];
            assert!(
                labels["team"] == "010"
                    && labels["app.kubernetes.io/name"] != "theirs"
                    && annotations["note"] == "a: b",
                "{object}"
            );
        }
        for (pod, image) in pods {
            let container = &pod["spec"]["containers"][0];
            let spec = &pod["spec"];
            assert_eq!(container["image"], format!("mirror.example:5000/{image}"));
            assert_eq!(
                spec["imagePullSecrets"],
                json!([{"name": "bare"}, {"name": "own"}])
            );
            assert!(
                items(&spec["volumes"]).contains(&volume)
                    && items(&container["volumeMounts"]).contains(&mount)
            );
        }
    }
}

#[test]
fn on_openshift_etcds_pods_name_no_ids() {
    for (flags, has_ids) in [
        ("", true),
        ("-a security.openshift.io/v1", false),
        ("--set openShift=true", false),
        ("-a security.openshift.io/v1 --set openShift=false", true),
    ] {
        let rendered = documents(
            &template("helm", &repo("charts/etcd"), &json!({}))
                .line(flags)
                .ok()
                .stdout,
        );
        let security =
            &of_kind(&rendered, "StatefulSet")["spec"]["template"]["spec"]["securityContext"];
        assert_eq!(
            ["runAsUser", "runAsGroup", "fsGroup"].map(|id| security[id].is_number()),
            [has_ids; 3],
            "{flags}"
        );
    }
}

#[test]
fn etcds_values_mean_the_same_at_the_top_and_under_global() {
    let settings = json!({
        "fullnameOverride": "db", "replicas": 5, "clusterDomain": "k.example", "privateKey": {"algorithm": "RSA"}, "authority": {"generation": 2_000_000},
        "certificate": {"duration": "90d"}, "extraDnsNames": ["a"], "auth": false, "clients": [{"name": "app"}], "roles": [{"name": "r"}], "deletionPolicy": "Delete",
    });
    let [top, global] = [settings.clone(), json!({"global": {"etcd": settings}})]
        .map(|values| template("helm", &repo("charts/etcd"), &values).ok().stdout);
    assert_eq!(top, global);
    let rendered = documents(&top);
    let plan = text(&of_kind(&rendered, "ConfigMap")["data"]["plan.yaml"]);
    keystrap().line("validate -f -").stdin(plan).ok();
    assert_eq!(
        documents(plan)[0]["components"][2]["etcd"]["auth"]["enabled"],
        false
    );
}

#[test]
fn under_argo_cd_clean_up_has_its_own_objects_and_the_plan_an_ordinary_one() {
    let values = json!({"plan": fs::read_to_string(repo("examples/mtls.yaml")).unwrap(), "cleanup": {"enabled": true}, "renewal": {"enabled": false}});
    let rendered = documents(
        &template("helm", &repo("charts/keystrap"), &values)
            .line("-a batch/v1/Job")
            .ok()
            .stdout,
    );
    let with = |is_wanted: fn(&str) -> bool| {
        let objects = rendered
            .iter()
            .filter(|object| is_wanted(text(&object["metadata"]["annotations"]["helm.sh/hook"])));
        BTreeSet::from_iter(objects.map(|object| text(&object["metadata"]["name"])))
    };
    assert_eq!(
        with(|events| events == "post-delete"),
        BTreeSet::from(["app-keystrap-clean", "app-keystrap-cleanup"])
    );
    assert_eq!(
        with(|events| events.contains("post-delete")),
        with(|events| events == "post-delete")
    );
    assert_eq!(with(str::is_empty), BTreeSet::from(["app-keystrap-plan"]));
}

#[test]
fn the_etcd_chart_takes_an_own_plan_global_values_and_a_shared_cleanup_account() {
    let rendered =
        |values: Value| documents(&template("helm", &repo("charts/etcd"), &values).ok().stdout);
    let plan = |values: Value| {
        documents(text(
            &of_kind(&rendered(values), "ConfigMap")["data"]["plan.yaml"],
        ))
        .remove(0)
    };
    assert!(
        !rendered(json!({"keystrap": {"plan": null}}))
            .iter()
            .any(|object| object["kind"] == "Job")
    );

    let longer = json!({"plan": "{{ include \"etcd.plan\" . }}\n  - {name: more, rollout: {objects: [deploy/a]}}"});
    assert_eq!(
        items(&plan(json!({"keystrap": longer}))["components"]).len(),
        4
    );
    template(
        "helm",
        &repo("charts/etcd"),
        &json!({"keystrap": longer, "replicas": 5}),
    )
    .run()
    .exits(1)
    .says("global.etcd");

    let both =
        plan(json!({"deletionPolicy": "Retain", "global": {"etcd": {"deletionPolicy": "Delete"}}}));
    assert_eq!(both["components"][0]["pki"]["deletionPolicy"], "Retain");
    let unbound =
        rendered(json!({"keystrap": {"cleanup": {"enabled": true}, "rbac": {"create": false}}}));
    for job in unbound.iter().filter(|object| object["kind"] == "Job") {
        assert_eq!(
            job["spec"]["template"]["spec"]["serviceAccountName"],
            "app-keystrap-hook"
        );
    }
}

/// All charts of a release share one set of named templates, and their order decides whose count.
#[test]
fn the_last_released_chart_and_this_one_render_in_one_release() {
    let plan = fs::read_to_string(repo("examples/mtls.yaml")).unwrap();
    let values = json!({"keystrap": {"plan": plan}});
    for order in [["a", "b"], ["b", "a"]] {
        let folder = tempfile::tempdir().unwrap();
        let chart = |name: &str| {
            let path = folder.path().join(name);
            fs::create_dir_all(path.join("templates")).unwrap();
            fs::write(
                path.join("Chart.yaml"),
                format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
            )
            .unwrap();
            path
        };
        let top = chart("top");
        let include = including("  - {name: included, pki: {authority: {secretName: ca}}}");
        for (name, version) in std::iter::zip(
            order,
            ["charts/keystrap", "tests/released/v2/charts/keystrap"],
        ) {
            let middle = chart(name);
            fs::write(middle.join("templates/keystrap.yaml"), &include).unwrap();
            depend(&middle, &repo(version), "");
            depend(&top, &middle, "");
        }
        for helm in HELMS {
            let plans = |values: Value| {
                let rendered = documents(&template(helm, &top, &values).ok().stdout);
                let stored = rendered
                    .iter()
                    .filter_map(|object| object["data"]["plan.yaml"].as_str());
                Vec::from_iter(stored.map(str::to_owned))
            };
            assert_eq!(plans(json!({"a": values, "b": values})), [plan.as_str(); 4]);
            let included = plans(json!({}));
            let names = included
                .iter()
                .map(|plan| documents(plan)[0]["components"][0]["name"].clone());
            assert_eq!(Vec::from_iter(names), ["included"; 4]);
        }
    }
}
