//! A plan of several `pki` and `secrets` components that stand together, for the tests and the benchmark.

use serde_json::json;

use crate::Namespace;

/// Writes the plan. Its components are `pki` and `secrets` in turn, and none reads another's keys.
/// Component `N` writes the Secret `app-N`, and its consumer is the Deployment of that name.
pub fn write_plan(namespace: &Namespace, count: usize) {
    let mut components = String::new();
    for index in 0..count {
        let name = format!("app-{index}");
        let consumers = json!([{"object": format!("deployment/{name}")}]);
        let component = if index % 2 == 0 {
            let authority = json!({"secretName": format!("{name}-ca")});
            let certificates = json!([
                {"secretName": name, "profile": "server", "services": [name]},
                {"secretName": format!("{name}-client"), "profile": "client", "commonName": "client"},
            ]);
            json!({"name": name, "pki": {"authority": authority, "certificates": certificates, "consumers": consumers}})
        } else {
            let items = json!([
                {"secretName": name, "data": {"password": {"random": {}}, "url": "db://app:$(password)@db"}},
                {"secretName": format!("{name}-token"), "data": {"token": {"random": {}}}},
            ]);
            json!({"name": name, "secrets": {"items": items, "consumers": consumers}})
        };
        components += &format!("- {component}\n");
    }
    namespace.plan(&components);
}

/// Creates that plan's consumers, with no replicas.
pub fn create_consumers(namespace: &Namespace, count: usize) {
    for index in 0..count {
        let name = format!("app-{index}");
        let labels = json!({"app": name});
        let pod = json!({"containers": [{"name": "main", "image": "none"}], "volumes": [{"name": "material", "secret": {"secretName": name}}]});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        namespace.post(
            "deployments",
            json!({"metadata": {"name": name}, "spec": spec}),
        );
    }
}
