//! Which keys of which Secrets and ConfigMaps a pod reads, and whether a change reaches it. Pure.

use k8s_openapi::api::core::v1::{Container, KeyToPath, PodSpec, Volume, VolumeMount};

use super::address::Address;
use super::kind::{CONFIG_MAP, Kind, SECRET};

/// A Secret or ConfigMap that a pod names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Read {
    pub(crate) object: Address,
    /// None for all keys.
    pub(crate) key: Option<String>,
    pub(crate) is_optional: bool,
    /// The container that keeps what it read at its start. None for a volume that refreshes.
    pub(crate) fixed_in: Option<String>,
}

impl Read {
    pub(crate) fn covers(&self, object: &Address, key: &str) -> bool {
        self.object == *object && self.key.as_ref().is_none_or(|own| own == key)
    }
}

/// The same, as it stands in the spec.
#[derive(Clone, Copy)]
struct Named<'a> {
    kind: &'static Kind,
    name: &'a str,
    key: Option<&'a str>,
    is_optional: bool,
    fixed_in: Option<&'a str>,
}

/// A Secret or ConfigMap in a volume, with the files that are picked from it.
struct Source<'a> {
    whole: Named<'a>,
    items: &'a [KeyToPath],
}

pub(super) fn of(namespace: &str, spec: &PodSpec) -> Vec<Read> {
    let mut reads = Vec::new();
    for volume in spec.volumes.iter().flatten() {
        for source in sources(volume) {
            reads.push(source.whole);
            reads.extend(source.items.iter().map(|item| Named {
                key: Some(&item.key),
                ..source.whole
            }));
            reads.extend(fixed_in_volume(spec, &volume.name, &source));
        }
    }
    for container in containers(spec) {
        reads.extend(variables(container));
    }
    let read = |named: Named<'_>| Read {
        object: Address::new(named.kind, namespace, named.name),
        key: named.key.map(str::to_owned),
        is_optional: named.is_optional,
        fixed_in: named.fixed_in.map(str::to_owned),
    };
    reads.into_iter().map(read).collect()
}

fn fixed_in_volume<'a>(spec: &'a PodSpec, volume: &str, source: &Source<'a>) -> Vec<Named<'a>> {
    let mut mounts: Vec<(&Container, &VolumeMount)> = Vec::new();
    for container in containers(spec) {
        let of_volume = container
            .volume_mounts
            .iter()
            .flatten()
            .filter(|mount| mount.name == volume);
        mounts.extend(of_volume.map(|mount| (container, mount)));
    }
    // What only an init container mounts, it copies once.
    let keeps_running = |container: &Container| {
        container.restart_policy.is_some()
            || spec
                .containers
                .iter()
                .any(|main| main.name == container.name)
    };
    let is_copied = !mounts.iter().any(|(container, _)| keeps_running(container));

    let mut reads = Vec::new();
    for (container, mount) in mounts {
        let fixed = |key: Option<&'a str>| Named {
            key,
            fixed_in: Some(&container.name),
            ..source.whole
        };
        let sub_path = mount
            .sub_path
            .as_deref()
            .unwrap_or_default()
            .trim_start_matches("./")
            .trim_end_matches('/');
        let has_expression = mount
            .sub_path_expr
            .as_ref()
            .is_some_and(|expression| !expression.is_empty());
        if sub_path.is_empty() && !has_expression && !is_copied {
            continue;
        }
        if source.items.is_empty() {
            reads.push(fixed(if sub_path.is_empty() {
                None
            } else {
                Some(sub_path)
            }));
        }
        let picked = source
            .items
            .iter()
            .filter(|item| std::path::Path::new(&item.path).starts_with(sub_path));
        reads.extend(picked.map(|item| fixed(Some(&item.key))));
    }
    reads
}

fn sources(volume: &Volume) -> Vec<Source<'_>> {
    fn source<'a>(
        kind: &'static Kind,
        name: &'a str,
        optional: Option<bool>,
        items: &'a Option<Vec<KeyToPath>>,
    ) -> Source<'a> {
        Source {
            whole: whole(kind, name, optional),
            items: items.as_deref().unwrap_or_default(),
        }
    }
    let mut sources = Vec::new();
    if let Some(secret) = &volume.secret {
        sources.push(source(
            SECRET,
            secret.secret_name.as_deref().unwrap_or_default(),
            secret.optional,
            &secret.items,
        ));
    }
    if let Some(map) = &volume.config_map {
        sources.push(source(CONFIG_MAP, &map.name, map.optional, &map.items));
    }
    for projection in volume
        .projected
        .iter()
        .flat_map(|projected| projected.sources.iter().flatten())
    {
        if let Some(secret) = &projection.secret {
            sources.push(source(SECRET, &secret.name, secret.optional, &secret.items));
        }
        if let Some(map) = &projection.config_map {
            sources.push(source(CONFIG_MAP, &map.name, map.optional, &map.items));
        }
    }
    sources
}

fn variables(container: &Container) -> Vec<Named<'_>> {
    let mut reads = Vec::new();
    for source in container.env_from.iter().flatten() {
        reads.extend(
            source
                .secret_ref
                .iter()
                .map(|secret| whole(SECRET, &secret.name, secret.optional)),
        );
        reads.extend(
            source
                .config_map_ref
                .iter()
                .map(|map| whole(CONFIG_MAP, &map.name, map.optional)),
        );
    }
    for source in container
        .env
        .iter()
        .flatten()
        .flat_map(|variable| &variable.value_from)
    {
        if let Some(secret) = &source.secret_key_ref {
            reads.push(Named {
                key: Some(&secret.key),
                ..whole(SECRET, &secret.name, secret.optional)
            });
        }
        if let Some(map) = &source.config_map_key_ref {
            reads.push(Named {
                key: Some(&map.key),
                ..whole(CONFIG_MAP, &map.name, map.optional)
            });
        }
    }
    reads
        .into_iter()
        .map(|read| Named {
            fixed_in: Some(&container.name),
            ..read
        })
        .collect()
}

fn whole<'a>(kind: &'static Kind, name: &'a str, optional: Option<bool>) -> Named<'a> {
    Named {
        kind,
        name,
        key: None,
        is_optional: optional == Some(true),
        fixed_in: None,
    }
}

pub(super) fn has_claim(spec: &PodSpec) -> bool {
    spec.volumes
        .iter()
        .flatten()
        .any(|volume| volume.persistent_volume_claim.is_some())
}

/// Init containers too.
pub(super) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(container: &str, init: &str) -> Vec<String> {
        let volumes = "[{name: a, secret: {secretName: s}}, {name: b, projected: {sources: [{configMap: {name: m, items: [{key: k, path: dir/file}, {key: l, path: dirt}]}}]}}]";
        let text = format!(
            "{{volumes: {volumes}, containers: [{{name: main, {container}}}], initContainers: [{{name: init, {init}}}]}}"
        );
        let spec: PodSpec = serde_saphyr::from_str(&text).unwrap();
        let describe = |read: Read| {
            Some(format!(
                "{} {}/{}",
                read.fixed_in?,
                read.object.name,
                read.key.as_deref().unwrap_or("*")
            ))
        };
        of("ns", &spec).into_iter().filter_map(describe).collect()
    }

    #[test]
    fn only_a_whole_mount_in_a_running_container_refreshes() {
        for (container, init, expected) in [
            ("volumeMounts: [{name: a}, {name: b}]", "", &[][..]),
            (
                "volumeMounts: [{name: a, subPath: tls.crt}]",
                "",
                &["main s/tls.crt"],
            ),
            (
                "volumeMounts: [{name: a, subPathExpr: $(POD).crt}]",
                "",
                &["main s/*"],
            ),
            ("volumeMounts: [{name: b, subPath: dir}]", "", &["main m/k"]),
            (
                "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]",
                "",
                &["main s/k"],
            ),
            ("envFrom: [{configMapRef: {name: m}}]", "", &["main m/*"]),
            ("", "volumeMounts: [{name: a}]", &["init s/*"]),
            ("", "restartPolicy: Always, volumeMounts: [{name: a}]", &[]),
            (
                "volumeMounts: [{name: a}]",
                "volumeMounts: [{name: a}]",
                &[],
            ),
        ] {
            assert_eq!(fixed(container, init), expected, "{container} {init}");
        }
    }
}
