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
    /// None for a volume that no container mounts.
    pub(crate) container: Option<String>,
    /// Whether the container keeps what it read at its start, since no kubelet refreshes it.
    pub(crate) is_fixed: bool,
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
    container: Option<&'a str>,
    is_fixed: bool,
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
            reads.extend(of_volume(spec, &volume.name, &source));
        }
    }
    for container in containers(spec) {
        reads.extend(variables(container));
    }
    let read = |named: Named<'_>| Read {
        object: Address::new(named.kind, namespace, named.name),
        key: named.key.map(str::to_owned),
        is_optional: named.is_optional,
        container: named.container.map(str::to_owned),
        is_fixed: named.is_fixed,
    };
    reads.into_iter().map(read).collect()
}

fn of_volume<'a>(spec: &'a PodSpec, volume: &str, source: &Source<'a>) -> Vec<Named<'a>> {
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

    if mounts.is_empty() {
        return source.below("");
    }
    let mut reads = Vec::new();
    for (container, mount) in mounts {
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
        let is_fixed = !sub_path.is_empty() || has_expression || is_copied;
        reads.extend(source.below(sub_path).into_iter().map(|read| Named {
            container: Some(&container.name),
            is_fixed,
            ..read
        }));
    }
    reads
}

impl<'a> Source<'a> {
    /// What lies at or below this path in the volume.
    fn below(&self, path: &'a str) -> Vec<Named<'a>> {
        if self.items.is_empty() {
            return vec![Named {
                key: Some(path).filter(|path| !path.is_empty()),
                ..self.whole
            }];
        }
        let picked = self
            .items
            .iter()
            .filter(|item| std::path::Path::new(&item.path).starts_with(path));
        picked
            .map(|item| Named {
                key: Some(&item.key),
                ..self.whole
            })
            .collect()
    }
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
            container: Some(&container.name),
            is_fixed: true,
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
        container: None,
        is_fixed: false,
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
                read.container.filter(|_| read.is_fixed)?,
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
