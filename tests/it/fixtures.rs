//! Plans, workloads, charts and certificates that several tests start from.

use std::fs;

use serde_json::Value;
use testbed::node::Node;
use testbed::{Cmd, Namespace, Output, Secret, eventually, repo, tls, tool};

pub(crate) const NONE: [&str; 0] = [];
pub(crate) const HELMS: [&str; 2] = ["helm3", "helm"];

/// All in a full run. Otherwise one, which differs from test to test.
pub(crate) fn some_of<T, const N: usize>(mut cases: [T; N]) -> Vec<T> {
    cases.rotate_left(std::thread::current().name().map_or(0, str::len) % N);
    testbed::sample(cases, 1)
}

/// The CA `ca` with the leaves `server` and `client`. `more` holds further fields of the component.
pub(crate) fn pki(more: &str) -> String {
    format!(
        "- name: certs
  pki:
    authority: {{secretName: ca, overlap: 0s}}
    certificates:
      - {{secretName: server, profile: server, dnsNames: [localhost], ipAddresses: [127.0.0.1]}}
      - {{secretName: client, profile: client, commonName: client}}
    {more}
"
    )
}

pub(crate) fn with_plan(components: &str) -> Namespace {
    let namespace = Namespace::create();
    namespace.plan(components);
    namespace
}

#[track_caller]
pub(crate) fn deployed(components: &str) -> Namespace {
    let namespace = with_plan(components);
    namespace.keystrap("deploy").ok();
    namespace
}

pub(crate) fn use_example(namespace: &Namespace, name: &str) {
    namespace.write(
        "plan.yaml",
        fs::read(repo(&format!("examples/{name}.yaml"))).unwrap(),
    );
}

pub(crate) fn edit(namespace: &Namespace, file: &str, from: &str, to: &str) {
    let text = namespace.read(file);
    assert!(text.contains(from), "`{from}` is not in {file}");
    namespace.write(file, text.replace(from, to));
}

pub(crate) fn pair(secret: &Secret) -> tls::Pair<'_> {
    (&secret["tls.crt"], &secret["tls.key"])
}

/// Asserts that the Secrets of `pki` have one CA between them, and that its leaves shake hands.
#[track_caller]
pub(crate) fn assert_one_ca(namespace: &Namespace) {
    let [ca, server, client] = ["ca", "server", "client"].map(|name| namespace.secret(name));
    assert_eq!(tls::certificates(&ca["tls.crt"]).len(), 1);
    assert_eq!(Vec::from_iter(ca.keys()), ["tls.crt", "tls.key"]);
    assert!(server["ca.crt"] == ca["tls.crt"] && client["ca.crt"] == ca["tls.crt"]);
    tls::handshake(&ca["tls.crt"], pair(&server), "localhost", pair(&client)).unwrap();
}

/// A workload whose pods sleep, with a Secret mounted if one is named. `more` holds further fields of its spec.
pub(crate) fn workload(kind: &str, name: &str, secret: &str, more: &str) -> String {
    let volumes = if secret.is_empty() {
        String::new()
    } else {
        format!("{{name: tls, secret: {{secretName: {secret}}}}}")
    };
    format!(
        "---
apiVersion: apps/v1
kind: {kind}
metadata: {{name: {name}, labels: {{app: {name}}}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{{name: main, image: busybox, args: [infinity]}}]
      volumes: [{volumes}]
  {more}
"
    )
}

/// The StatefulSet `db`, which mounts `server`, running as a consumer. `more` holds further fields of its spec.
pub(crate) fn running(more: &str) -> (Namespace, Node) {
    let namespace = Namespace::create();
    let node = Node::start(&namespace);
    namespace.plan(&pki("consumers: [{object: sts/db}]"));
    namespace.keystrap("deploy").ok().says("Pending");
    namespace.apply(&workload(
        "StatefulSet",
        "db",
        "server",
        &format!("replicas: 3\n  podManagementPolicy: Parallel\n  {more}"),
    ));
    namespace.keystrap("wait sts/db").ok();
    (namespace, node)
}

/// How often each pod of `db` has been replaced.
pub(crate) fn restarts(node: &Node) -> [usize; 3] {
    ["db-0", "db-1", "db-2"].map(|pod| node.slot(pod).pods - 1)
}

/// A workload whose container mounts the Secret with these further fields, such as a `subPath`.
pub(crate) fn mounting(kind: &str, name: &str, secret: &str, mount: &str) -> String {
    let mounted =
        format!("args: [infinity], volumeMounts: [{{name: tls, mountPath: /tls, {mount}}}]");
    workload(kind, name, secret, "").replace("args: [infinity]", &mounted)
}

/// The `evidence` of each consumer in a report.
pub(crate) fn evidence(output: &Output) -> Vec<String> {
    let report = output.json();
    let rows = testbed::items(&report["components"][0]["objects"]).iter();
    rows.filter_map(|row| Some(row["evidence"].as_str()?.to_owned()))
        .collect()
}

pub(crate) fn phase(output: &Output) -> String {
    testbed::text(&output.json()["components"][0]["rotation"]["phase"]).to_owned()
}

pub(crate) fn config_map(name: &str, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{{data}}}\n")
}

/// The kind `Widget` in a group of this namespace's own: `widgets.$NS.example.com`.
pub(crate) const WIDGETS: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";
pub(crate) const WIDGET_URL: &str = "/apis/$NS.example.com/v1/namespaces/$NS/widgets";

pub(crate) fn define_widgets(namespace: &Namespace) {
    namespace.apply(WIDGETS);
    eventually("widgets are served", || {
        namespace.get(WIDGET_URL).is_some() && namespace.get("/apis/$NS.example.com").is_some()
    });
}

/// Writes a chart with one template into the folder of its name.
pub(crate) fn chart(namespace: &Namespace, name: &str, version: &str, template: &str) {
    namespace.write(
        &format!("{name}/Chart.yaml"),
        format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
    );
    namespace.write(
        &format!("{name}/templates/all.yaml"),
        template.replace("$NS", &namespace.name),
    );
}

/// keystrap, with this Helm.
pub(crate) fn with_helm(namespace: &Namespace, helm: &str, line: &str) -> Cmd {
    namespace
        .keystrap(line)
        .env("KEYSTRAP_HELM", testbed::tool_path(helm))
}

/// Each revision of the release `app`, oldest first, as `chart-version status`.
pub(crate) fn history(namespace: &Namespace, helm: &str) -> Vec<String> {
    let revisions = namespace.tool(helm, "history app -o json").ok().json();
    let describe = |revision: &Value| {
        ["chart", "status"]
            .map(|field| testbed::text(&revision[field]))
            .join(" ")
    };
    testbed::items(&revisions).iter().map(describe).collect()
}

pub(crate) fn openssl(namespace: &Namespace, line: &str) -> String {
    namespace.tool("openssl", line).ok().stdout
}

/// What `openssl x509` prints of a certificate with these flags.
pub(crate) fn x509(pem: &str, flags: &str) -> String {
    tool("openssl")
        .line("x509 -noout")
        .line(flags)
        .stdin(pem)
        .ok()
        .stdout
}

/// A certificate's start and end, in seconds from now.
pub(crate) fn validity(pem: &str) -> [i64; 2] {
    let dates = x509(pem, "-dates -dateopt iso_8601");
    let seconds = |line: &str| {
        line.split_once('=')
            .unwrap()
            .1
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    let now = jiff::Timestamp::now().as_second();
    Vec::from_iter(dates.lines().map(|line| seconds(line) - now))
        .try_into()
        .unwrap()
}

/// `openssl verify`, with strict checks.
pub(crate) fn verify(namespace: &Namespace, bundle: &str, chain: &str, flags: &str) -> Cmd {
    namespace.write("bundle.pem", bundle);
    namespace.write("chain.pem", chain);
    namespace.tool(
        "openssl",
        &format!("verify -x509_strict -CAfile bundle.pem -untrusted chain.pem {flags} chain.pem"),
    )
}

/// OpenSSL's flags for a certificate's start and end, given in hours from now.
pub(crate) fn date_flags(hours: [i64; 2]) -> String {
    let [start, end] = hours.map(|hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("%Y%m%d%H%M%SZ")
    });
    format!("-not_before {start} -not_after {end}")
}

/// Has OpenSSL sign a Secret's certificate again with other dates, in hours from now.
pub(crate) fn redate(namespace: &Namespace, secret: &str, authority: &str, hours: [i64; 2]) {
    let ca = namespace.secret(authority);
    namespace.write("signer.crt", &ca["tls.crt"]);
    namespace.write("signer.key", &ca["tls.key"]);
    let signer = if secret == authority {
        "-key signer.key"
    } else {
        "-CA signer.crt -CAkey signer.key"
    };
    let line = format!("x509 {signer} {}", date_flags(hours));
    let redated = namespace
        .tool("openssl", &line)
        .stdin(namespace.secret(secret)["tls.crt"].as_str())
        .ok()
        .stdout;
    namespace.put_secret(secret, &[("tls.crt", &redated)]);
}

/// A wrapper that limits data, which unlike the address space leaves the program's own text out.
pub(crate) fn within_64_mib() -> Cmd {
    Cmd::new("/bin/bash")
        .arg("-c")
        .arg("ulimit -d 65536 && exec \"$@\"")
        .arg("-")
}

/// Runs `each` for every case, each on a thread of its own.
pub(crate) fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, each: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| each(case));
        }
    });
}

/// Makes a chart of this repository a dependency of the chart in `folder`, with further fields such as an alias.
pub(crate) fn depend(folder: &std::path::Path, chart: &std::path::Path, more: &str) {
    let name = chart.file_name().unwrap();
    fs::create_dir_all(folder.join("charts")).unwrap();
    std::os::unix::fs::symlink(chart, folder.join("charts").join(name)).unwrap();
    let mut text = fs::read_to_string(folder.join("Chart.yaml")).unwrap();
    if !text.contains("dependencies:") {
        text += "\ndependencies:\n";
    }
    text += &format!("  - {{name: {}, version: '*', {more}}}\n", name.display());
    fs::write(folder.join("Chart.yaml"), text).unwrap();
}

/// A template that includes keystrap with a plan of these components.
pub(crate) fn including(components: &str) -> String {
    format!(
        "{{{{- define \"plan\" }}}}\ncomponents:\n{components}\n{{{{- end }}}}
{{{{ include \"keystrap.resources\" (dict \"context\" $ \"plan\" (include \"plan\" $)) }}}}\n"
    )
}

/// The chart `app`, of this template and on keystrap.
pub(crate) fn chart_on_keystrap(namespace: &Namespace, template: &str) {
    let _ = fs::remove_dir_all(namespace.path("app"));
    chart(namespace, "app", "2.0.0", template);
    depend(&namespace.path("app"), &repo("charts/keystrap"), "");
}

/// One of PostgreSQL's programs, which won't run as root. `postgresql.$NS.svc` and `elsewhere` are loopback.
pub(crate) fn as_postgres(namespace: &Namespace, program: &str, line: &str) -> Cmd {
    let passwd = namespace.write("passwd", "app:x:1000:1000::/:/bin/sh\n");
    let hosts = namespace.write(
        "hosts",
        format!(
            "127.0.0.1 localhost postgresql.{}.svc elsewhere\n",
            namespace.name
        ),
    );
    namespace.tool(program, line).sandboxed(&format!(
        "--unshare-user --uid 1000 --ro-bind {} /etc/passwd --ro-bind {} /etc/hosts",
        passwd.display(),
        hosts.display()
    ))
}

/// A password with a URL and a hash beside it in `db`, and a copy in `app`. `more` holds further fields of the component.
pub(crate) fn passwords(more: &str) -> String {
    format!(
        "- name: passwords
  secrets:
    items:
      - secretName: db
        data:
          username: app
          password: {{random: {{}}}}
          uri: postgresql://$(username):$(password | url)@db/app
          htpasswd: {{bcrypt: {{of: $(password), user: $(username), cost: 4}}}}
      - {{secretName: app, data: {{login: app=$(db/password)}}}}
    {more}
"
    )
}

/// Asserts that all in `passwords` follows from the stored password, and gives that.
#[track_caller]
pub(crate) fn agreed_password(namespace: &Namespace) -> String {
    let db = namespace.secret("db");
    let app = namespace.secret("app");
    let password = &db["password"];
    assert_eq!(db["uri"], format!("postgresql://app:{password}@db/app"));
    assert_eq!(app["login"], format!("app={password}"));
    namespace.write("htpasswd", &db["htpasswd"]);
    namespace
        .tool("htpasswd", "-vi htpasswd app")
        .stdin(password.as_str())
        .ok();
    password.clone()
}

/// Runs the `keystrap rotate …` that a refusal advises.
#[track_caller]
pub(crate) fn follow_advice(namespace: &Namespace, refusal: &Output) -> Output {
    let message = refusal.json()["error"].take();
    let (_, advice) = testbed::text(&message).rsplit_once("`keystrap ").unwrap();
    namespace.keystrap(advice.split('`').next().unwrap()).ok()
}

/// The Job `once`, in one line. `more` holds further fields of its spec.
pub(crate) fn job(image: &str, more: &str) -> String {
    let template =
        format!("{{spec: {{restartPolicy: Never, containers: [{{name: main, image: {image}}}]}}}}");
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: once}}, spec: {{template: {template}, {more}}}}}"
    )
}

/// Says that the next pod has ended so, where no node runs it.
pub(crate) fn end_pod(namespace: &Namespace, phase: &str) {
    let pod = testbed::wait_for("a pod is pending", || {
        namespace
            .names("pods?fieldSelector=status.phase%3DPending")
            .pop()
    });
    namespace.patch(
        &format!("pods/{pod}/status"),
        serde_json::json!({"status": {"phase": phase}}),
    );
}
