//! The starter plans, which are the files in `examples/`.

const EXAMPLES: [(&str, &str); 18] = [
    ("etcd", include_str!("../../examples/etcd.yaml")),
    ("kamaji", include_str!("../../examples/kamaji.yaml")),
    ("webhook", include_str!("../../examples/webhook.yaml")),
    ("postgresql", include_str!("../../examples/postgresql.yaml")),
    ("mysql", include_str!("../../examples/mysql.yaml")),
    ("redis", include_str!("../../examples/redis.yaml")),
    ("nats", include_str!("../../examples/nats.yaml")),
    ("nginx", include_str!("../../examples/nginx.yaml")),
    (
        "cockroachdb",
        include_str!("../../examples/cockroachdb.yaml"),
    ),
    ("password", include_str!("../../examples/password.yaml")),
    ("gitlab", include_str!("../../examples/gitlab.yaml")),
    ("harbor", include_str!("../../examples/harbor.yaml")),
    ("istio", include_str!("../../examples/istio.yaml")),
    ("kafka", include_str!("../../examples/kafka.yaml")),
    ("karmada", include_str!("../../examples/karmada.yaml")),
    ("linkerd", include_str!("../../examples/linkerd.yaml")),
    ("supabase", include_str!("../../examples/supabase.yaml")),
    ("mtls", include_str!("../../examples/mtls.yaml")),
];

pub(super) fn names() -> [&'static str; EXAMPLES.len()] {
    EXAMPLES.map(|(name, _)| name)
}

pub(super) fn plan(name: &str, namespace: Option<&str>) -> String {
    let text = EXAMPLES
        .iter()
        .find(|(known, _)| *known == name)
        .map_or("", |(_, text)| text);
    match namespace {
        Some(namespace) => text.replacen(
            "\ncomponents:",
            &format!("\nnamespace: \"{namespace}\"\ncomponents:"),
            1,
        ),
        None => text.to_owned(),
    }
}
