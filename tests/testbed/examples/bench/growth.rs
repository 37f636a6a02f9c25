//! Whether time and memory grow no faster than the input, from a usual size to ten times that.

use serde_json::{Value, json};
use testbed::Namespace;

use crate::measure::{medians, memory, run};
use crate::network::{remove_bundle, workload, write_bundle};

/// Writes a plan of this size.
type Prepare = fn(&Namespace, usize);

pub(crate) fn tenfold() {
    println!(
        "\n| Input | Usual size | Ten times that | Growth of time | Of memory |\n| --- | --- | --- | --- | --- |"
    );
    compare("generated Secrets", 100, write_secrets, remove_secrets);
    compare(
        "consumers of three pods",
        20,
        create_consumers,
        forget_consumers,
    );
    compare("objects in a bundle", 200, write_bundle, remove_bundle);
    compare("components", 500, write_components, remove_secrets);
    compare("Secrets in a chain", 40, write_chain, remove_secrets);
}

/// The peak memory of plans that only just pass `validate`.
pub(crate) fn largest() {
    println!("\n| Plan | First run | Rerun |\n| --- | --- | --- |");
    let plans: [(&str, usize, Prepare); 4] = [
        ("Secrets of 1 MiB", 22, write_large),
        ("components", 5000, write_components),
        ("certificates", 5000, write_certificates),
        ("ConfigMaps of 22 keys in a bundle", 3600, write_config_maps),
    ];
    for (what, count, prepare) in plans {
        let namespace = Namespace::create();
        prepare(&namespace, count);
        let [first, rerun] = [0; 2].map(|_| memory(&namespace, namespace.keystrap("deploy")));
        println!("| {count} {what} | {first:.0} MiB | {rerun:.0} MiB |");
        remove_secrets(&namespace);
    }
}

fn remove_secrets(namespace: &Namespace) {
    namespace.delete("secrets");
}

fn write_items(namespace: &Namespace, count: usize, data: impl Fn(usize) -> Value) {
    let item = |index: usize| json!({"secretName": format!("s{index}"), "data": data(index)});
    namespace.plan(&format!(
        "- {}",
        json!({"name": "values", "secrets": {"items": Vec::from_iter((0..count).map(item))}})
    ));
}

fn write_chain(namespace: &Namespace, count: usize) {
    write_items(namespace, count, |index| match index.checked_sub(1) {
        Some(before) => json!({"key": format!("$(s{before}/key)")}),
        None => json!({"key": {"random": {}}}),
    });
}

fn write_large(namespace: &Namespace, count: usize) {
    write_items(
        namespace,
        count,
        |_| json!({"seed": {"random": {"length": 16384}}, "text": "$(seed)".repeat(60)}),
    );
}

fn write_components(namespace: &Namespace, count: usize) {
    let component = |index: usize| {
        format!(
            "- {{name: c{index}, secrets: {{items: [{{secretName: s{index}, data: {{key: {{random: {{}}}}}}}}]}}}}\n"
        )
    };
    namespace.plan(&String::from_iter((0..count).map(component)));
}

fn write_certificates(namespace: &Namespace, count: usize) {
    let leaf = |index: usize| json!({"secretName": format!("s{index}"), "profile": "server", "services": [format!("s{index}")]});
    let pki = json!({"authority": {"secretName": "ca"}, "certificates": Vec::from_iter((0..count).map(leaf))});
    namespace.plan(&format!("- {}", json!({"name": "certs", "pki": pki})));
}

fn write_config_maps(namespace: &Namespace, count: usize) {
    let data = Value::from_iter((0..22).map(|key| (format!("k{key}"), "v")));
    for index in 0..count {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("o{index}")}, "data": data});
        namespace.write(&format!("objects/{index}.json"), object.to_string());
    }
    namespace.plan("- {name: objects, bundle: {paths: [objects]}}");
}

fn compare(input: &str, usual: usize, prepare: Prepare, undo: fn(&Namespace)) {
    let [small, large] = [usual, usual * 10].map(|count| {
        let namespace = Namespace::create();
        prepare(&namespace, count);
        let deploy = namespace.keystrap("deploy");
        let peaks = [0; 2].map(|_| memory(&namespace, deploy.clone()));
        let first = || {
            undo(&namespace);
            run(&namespace, &deploy)
        };
        let times = medians(3, [&first, &|| run(&namespace, &deploy)]);
        undo(&namespace);
        [0, 1].map(|index| (times[index], peaks[index]))
    });
    for (index, work) in ["first run", "rerun"].into_iter().enumerate() {
        let (time, peak) = small[index];
        let (more_time, higher_peak) = large[index];
        println!(
            "| {usual} {input}, {work} | {time:.0} ms, {peak:.1} MiB | {more_time:.0} ms, {higher_peak:.1} MiB | {:.1} | {:.1} |",
            more_time / time,
            higher_peak / peak
        );
    }
}

fn write_secrets(namespace: &Namespace, count: usize) {
    write_items(
        namespace,
        count,
        |_| json!({"password": {"random": {}}, "url": "db://app:$(password)@db"}),
    );
}

fn create_consumers(namespace: &Namespace, count: usize) {
    let consumers =
        Vec::from_iter((0..count).map(|index| json!({"object": format!("sts/w{index}")})));
    let certificates = json!([{"secretName": "server", "profile": "server", "services": ["db"]}]);
    let pki = json!({"authority": {"secretName": "ca"}, "certificates": certificates, "consumers": consumers});
    namespace.plan(&format!("- {}", json!({"name": "certs", "pki": pki})));
    // A pod that is older than its Secret would be restarted, and no node runs here.
    namespace.keystrap("deploy --hook pre").ok();
    for index in 0..count {
        let mut set = workload(&format!("w{index}"));
        set["spec"]["replicas"] = 3.into();
        set["spec"]["podManagementPolicy"] = "Parallel".into();
        namespace.post("statefulsets", set);
    }
    for index in 0..count * 3 {
        namespace.set_ready(&format!("w{}-{}", index / 3, index % 3), true);
    }
}

/// The next run meets them for the first time, as in a chart that takes up keystrap.
fn forget_consumers(namespace: &Namespace) {
    namespace.patch(
        "secrets/ca",
        json!({"metadata": {"annotations": {"keystrap/state": null}}}),
    );
}
