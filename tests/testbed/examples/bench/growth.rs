//! Whether time and memory grow no faster than the input, from a usual size to ten times that.

use serde_json::json;
use testbed::Namespace;

use crate::measure::{medians, memory, run};
use crate::network::{remove_bundle, workload, write_bundle};

pub(crate) fn tenfold() {
    println!(
        "\n| Input | Usual size | Ten times that | Growth of time | Of memory |\n| --- | --- | --- | --- | --- |"
    );
    compare("generated Secrets", 100, write_secrets, |namespace| {
        namespace.delete("secrets")
    });
    compare(
        "consumers of three pods",
        20,
        create_consumers,
        forget_consumers,
    );
    compare("objects in a bundle", 200, write_bundle, remove_bundle);
}

fn compare(input: &str, usual: usize, prepare: fn(&Namespace, usize), undo: fn(&Namespace)) {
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
    let item = |index: usize| json!({"secretName": format!("s{index}"), "data": {"password": {"random": {}}, "url": "db://app:$(password)@db"}});
    let items = Vec::from_iter((0..count).map(item));
    namespace.plan(&format!(
        "- {}",
        json!({"name": "values", "secrets": {"items": items}})
    ));
}

fn create_consumers(namespace: &Namespace, count: usize) {
    let mut consumers = Vec::new();
    for index in 0..count {
        let mut set = workload(&format!("w{index}"));
        set["spec"]["replicas"] = 3.into();
        set["spec"]["podManagementPolicy"] = "Parallel".into();
        namespace.post("statefulsets", set);
        consumers.push(json!({"object": format!("sts/w{index}")}));
    }
    let certificates = json!([{"secretName": "server", "profile": "server", "services": ["db"]}]);
    let pki = json!({"authority": {"secretName": "ca"}, "certificates": certificates, "consumers": consumers});
    namespace.plan(&format!("- {}", json!({"name": "certs", "pki": pki})));
    namespace.keystrap("deploy").ok();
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
