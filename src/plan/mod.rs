//! The plan: read from YAML or JSON, checked once, and turned into types that can't be wrong.

mod budget;
mod bundle;
mod cfssl;
mod chart;
mod claims;
mod consumer;
mod consumer_spec;
mod data;
mod data_spec;
pub(crate) mod duration;
mod etcd;
mod field;
mod format;
mod formerly;
mod generators;
mod hooks;
#[cfg(test)]
mod inline_schemas;
mod jwt_claims;
mod lineage;
mod login;
mod login_spec;
pub(crate) mod manifest;
mod members;
mod pki;
mod pki_spec;
mod random;
mod readable;
mod release;
mod rollout;
mod schedule;
mod scope;
mod secret_fields;
mod secrets;
mod secrets_spec;
pub(crate) mod text;
pub(crate) mod untyped;
pub(crate) mod values;
mod version;
mod written;
pub(crate) mod yaml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Cause, Class, Result};
use crate::objects::{Address, names};
use field::{At, Checked};
use scope::Scope;

pub(crate) use bundle::BundleSpec;
pub(crate) use chart::ChartRef;
pub(crate) use consumer_spec::{ConsumerSpec, Port, Protocol, RestartOn, SelectorSpec};
pub(crate) use data_spec::{DataEntry, DataSpec, Input, KeyAddress, Presence};
pub(crate) use etcd::{Access, AuthSpec, EtcdSpec, ManagedSpec};
pub(crate) use hooks::{Action, MigrationSpec, Selection, VersionHook};
pub(crate) use login_spec::{Admin, Dialect, Endpoint, LoginSpec};
pub(crate) use members::MemberSets;
pub(crate) use pki_spec::{
    AuthoritySpec, DEFAULT_CA_LIFETIME, DEFAULT_LEAF_LIFETIME, LeafSpec, Lifetime, PkiSpec,
    TrustSpec,
};
pub(crate) use release::ReleaseSpec;
pub(crate) use rollout::RolloutSpec;
pub(crate) use schedule::Schedule;
pub(crate) use secret_fields::Template;
pub(crate) use secrets_spec::SecretsSpec;
pub(crate) use version::Version;
pub(crate) use written::{Content, WrittenKey, WrittenKeys, state_secret};

pub(crate) const SCHEMA: &str = include_str!("schema.json");
const API_VERSION: &str = "keystrap/v1";

/// Each message starts with the file, the line and the field.
#[derive(Debug, thiserror::Error)]
enum PlanError {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    WrongField(String),
}

impl Cause for PlanError {
    fn class(&self) -> Class {
        Class::Invalid
    }
}

pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) strict: bool,
    pub(crate) components: Vec<ComponentSpec>,
    /// What is allowed, but probably not meant.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct ComponentSpec {
    pub(crate) name: String,
    pub(crate) timeout: Option<Duration>,
    pub(crate) hook: Option<Hook>,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Pki(Box<PkiSpec>),
    Secrets(SecretsSpec),
    Rollout(RolloutSpec),
    Etcd(Box<EtcdSpec>),
    Bundle(BundleSpec),
    Release(Box<ReleaseSpec>),
    Migration(MigrationSpec),
}

impl Plan {
    /// The objects that hold something which the plan can't make again.
    pub(crate) fn irreplaceable(&self) -> BTreeSet<Address> {
        let bodies = self.components.iter().map(|component| &component.body);
        let of_body = |body: &Body| match body {
            Body::Pki(pki) => &pki.irreplaceable() | &pki.state_secrets(&self.name),
            Body::Secrets(secrets) => &secrets.irreplaceable() | &secrets.state_secrets(&self.name),
            _ => BTreeSet::new(),
        };
        bodies.flat_map(of_body).collect()
    }

    /// The keys that a first install has, placeholders among them.
    pub(crate) fn made_keys(&self) -> WrittenKeys {
        let mut all = WrittenKeys::new();
        for written in self.components.iter().flat_map(|spec| spec.body.written()) {
            all.entry(written.object).or_default().insert(written.key);
        }
        for data in self.components.iter().flat_map(|spec| spec.body.data()) {
            let keys = all.entry(data.object.clone()).or_default();
            for entry in data.entries.iter().filter(|entry| entry.is_withdrawn()) {
                keys.remove(&entry.key);
            }
        }
        all
    }

    /// The keys that its components fill, which a bundle must leave alone.
    pub(crate) fn written_keys(&self) -> WrittenKeys {
        let mut all = WrittenKeys::new();
        for written in self.components.iter().flat_map(|spec| spec.body.written()) {
            let keys = all.entry(written.object).or_default();
            if written.content != Content::Placeholder {
                keys.insert(written.key);
            }
        }
        all
    }
}

impl Body {
    pub(crate) fn written(&self) -> Vec<WrittenKey> {
        match self {
            Self::Pki(pki) => pki.written(),
            Self::Secrets(secrets) => secrets.written(),
            _ => Vec::new(),
        }
    }

    /// Each `secretTemplate`, with its Secret.
    pub(crate) fn templates(&self) -> Vec<(&Address, &Template)> {
        let mut templates = Vec::new();
        match self {
            Self::Pki(pki) => {
                if !pki.authority.external {
                    templates.push((&pki.authority.secret, &pki.authority.template));
                }
                templates.extend(pki.leaves.iter().map(|leaf| (&leaf.secret, &leaf.template)));
            }
            Self::Secrets(secrets) => {
                let items = secrets.data.iter().zip(&secrets.items);
                templates.extend(items.map(|(data, item)| (&data.object, &item.template)));
            }
            _ => {}
        }
        templates
    }

    /// The workloads that it restarts.
    pub(crate) fn consumers(&self) -> &[ConsumerSpec] {
        match self {
            Self::Pki(pki) => &pki.consumers,
            Self::Secrets(secrets) => &secrets.consumers,
            Self::Rollout(rollout) => &rollout.replaced,
            _ => &[],
        }
    }

    pub(crate) fn selectors(&self) -> &[SelectorSpec] {
        match self {
            Self::Pki(pki) => &pki.selectors,
            Self::Secrets(secrets) => &secrets.selectors,
            _ => &[],
        }
    }

    /// Whether it fills Secrets.
    pub(crate) fn is_issuer(&self) -> bool {
        matches!(self, Self::Pki(_) | Self::Secrets(_))
    }

    pub(crate) fn data(&self) -> &[DataSpec] {
        match self {
            Self::Pki(pki) => &pki.data,
            Self::Secrets(secrets) => &secrets.data,
            _ => &[],
        }
    }

    /// The objects that its values are made from.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Address> {
        self.data()
            .iter()
            .flat_map(DataSpec::inputs)
            .map(|input| &input.object)
    }

    /// The objects from which the values of other components may be made.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Address> {
        let data = self
            .data()
            .iter()
            .filter(|_| matches!(self, Self::Secrets(_)));
        data.map(|data| &data.object)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Hook {
    /// Prepare what the workloads need to start, and restart nothing
    Pre,
    /// Run everything, and leave a healthy roll to the next run if time runs out
    Post,
}

/// A plan that has been parsed, and waits to be told its default namespace.
pub(crate) struct Draft {
    file: format::PlanFile,
    source: yaml::Source,
    folder: PathBuf,
}

impl Draft {
    /// Reads a file, or standard input for `-`. The folder is where the paths in it start.
    pub(crate) fn source(path: &Path) -> Result<(yaml::Source, &Path)> {
        let (source, folder) = match path.to_str() {
            Some("-") => (yaml::Source::from_stdin(), Path::new("")),
            _ => (
                yaml::Source::read(path),
                path.parent().unwrap_or(Path::new("")),
            ),
        };
        Ok((source.map_err(PlanError::Unreadable)?, folder))
    }

    pub(crate) fn parse(source: yaml::Source, folder: &Path) -> Result<Self> {
        let (file, source) = source.into_one().map_err(PlanError::Unreadable)?;
        Ok(Self {
            file,
            source,
            folder: folder.to_owned(),
        })
    }

    pub(crate) fn or_schedule(mut self, schedule: Option<&str>) -> Self {
        if let (None, Some(schedule)) = (self.file.schedule.get(), schedule) {
            self.file.schedule = field::Text(schedule.to_owned());
        }
        self
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.file.namespace.get()
    }

    pub(crate) fn resolve(&self, namespace: &str) -> Result<Plan> {
        self.check(namespace).map_err(|problem| {
            PlanError::WrongField(self.source.describe(&problem.path, &problem.message)).into()
        })
    }

    fn check(&self, namespace: &str) -> Checked<Plan> {
        let file = &self.file;
        let at = At::root();
        if file.api_version.get() != Some(API_VERSION) {
            return Err(at
                .field("apiVersion")
                .problem(format!("must be `{API_VERSION}`")));
        }
        let name = at.field("name").required(&file.name, names::label)?;
        at.field("namespace")
            .optional(&file.namespace, names::label)?;
        if file.components.is_empty() {
            return Err(at.field("components").problem("lists no component"));
        }
        let mut scope = Scope {
            folder: &self.folder,
            namespace: String::new(),
            file,
            schedule: None,
            source: &self.source,
            claims: claims::Claims::new(state_secret(&name, namespace).name),
            readable: readable::Readable::default(),
            warnings: Vec::new(),
            budget: budget::Budget::default(),
            late_reads: Vec::new(),
        };
        // The API server has the last word on a schedule.
        match at
            .field("schedule")
            .optional(&file.schedule, schedule::Schedule::parse)
        {
            Ok(schedule) => scope.schedule = schedule,
            Err(problem) => scope.warnings.push(problem),
        }
        let namespace_of = |entry: &format::Component, at: &At| -> Checked<String> {
            let stated = at
                .field("namespace")
                .optional(&entry.namespace, names::label)?;
            Ok(stated.unwrap_or_else(|| namespace.to_owned()))
        };
        for (at, entry) in at.field("components").each(&file.components) {
            if let Some(secrets) = &entry.secrets.0 {
                scope.namespace = namespace_of(entry, &at)?;
                secrets::note_external(secrets, &at.field("secrets"), &mut scope)?;
            }
        }
        let mut components: Vec<ComponentSpec> = Vec::new();
        let mut places = Vec::new();
        let mut names = BTreeSet::new();
        for (at, entry) in at
            .field("components")
            .each(&file.components)
            .filter(|(_, entry)| !entry.is_empty())
        {
            scope.namespace = namespace_of(entry, &at)?;
            scope.budget.spend_on_component(&at)?;
            let component = component(entry, &at, &mut scope)?;
            if !names.insert(component.name.clone()) {
                return Err(at
                    .field("name")
                    .problem(format!("two components are named `{}`", component.name)));
            }
            components.push(component);
            places.push(at);
        }
        for (at, reference, home) in &scope.late_reads {
            at.check(
                scope
                    .readable
                    .resolve(reference, home, &[], readable::Writer::Secrets("")),
            )?;
        }
        share_restart_rules(&mut components);
        let issuers = places
            .iter()
            .zip(&mut components)
            .filter_map(|(at, component)| match &mut component.body {
                Body::Pki(pki) => Some((at, component.name.as_str(), &mut **pki)),
                _ => None,
            });
        lineage::trace(issuers.collect())?;
        let warnings = scope
            .warnings
            .iter()
            .map(|warning| self.source.describe(&warning.path, &warning.message))
            .collect();
        Ok(Plan {
            name,
            strict: file.strict.unwrap_or(false),
            components,
            warnings,
        })
    }
}

/// A workload that is a consumer, and whose outdated pods are replaced too, rolls by the rules of both.
fn share_restart_rules(components: &mut [ComponentSpec]) {
    let mut consumers = Vec::new();
    let mut replaced = Vec::new();
    for component in components {
        match &mut component.body {
            Body::Pki(pki) => consumers.extend(&mut pki.consumers),
            Body::Secrets(secrets) => consumers.extend(&mut secrets.consumers),
            Body::Rollout(rollout) => replaced.extend(&mut rollout.replaced),
            _ => {}
        }
    }
    for workload in replaced {
        for consumer in consumers
            .iter_mut()
            .filter(|consumer| consumer.object == workload.object)
        {
            let own = &mut consumer.rules;
            let other = &mut workload.rules;
            own.replace_outdated = true;
            own.gate = own.gate.take().or_else(|| other.gate.clone());
            other.gate = other.gate.take().or_else(|| own.gate.clone());
            other.probes.extend(own.probes.iter().cloned());
        }
    }
}

fn component(entry: &format::Component, at: &At, scope: &mut Scope<'_>) -> Checked<ComponentSpec> {
    let name = at.field("name").required(&entry.name, names::label)?;
    let body = body(entry, &name, at, scope)?;
    Ok(ComponentSpec {
        name,
        timeout: at
            .field("timeout")
            .optional(&entry.timeout, duration::positive)?,
        hook: at
            .field("hook")
            .choice(&entry.hook, &[("pre", Hook::Pre), ("post", Hook::Post)])?,
        body,
    })
}

fn body(entry: &format::Component, name: &str, at: &At, scope: &mut Scope<'_>) -> Checked<Body> {
    let stated = [
        entry.pki.0.is_some(),
        entry.secrets.0.is_some(),
        entry.rollout.0.is_some(),
        entry.etcd.is_some(),
        entry.bundle.is_some(),
        entry.release.is_some(),
        entry.migration.is_some(),
    ];
    let wrong = || {
        at.problem(
            "needs exactly one of pki, secrets, rollout, etcd, bundle, release and migration",
        )
    };
    if stated.into_iter().filter(|is_stated| *is_stated).count() > 1 {
        return Err(wrong());
    }
    Ok(if let Some(pki) = &entry.pki.0 {
        Body::Pki(Box::new(pki::check(pki, &at.field("pki"), scope)?))
    } else if let Some(secrets) = &entry.secrets.0 {
        Body::Secrets(secrets::check(secrets, &at.field("secrets"), scope)?)
    } else if let Some(rollout) = &entry.rollout.0 {
        Body::Rollout(rollout::check(rollout, &at.field("rollout"), scope)?)
    } else if let Some(etcd) = &entry.etcd {
        Body::Etcd(Box::new(etcd::check(etcd, name, &at.field("etcd"), scope)?))
    } else if let Some(bundle) = &entry.bundle {
        Body::Bundle(bundle::check(bundle, &at.field("bundle"), scope)?)
    } else if let Some(release) = &entry.release {
        Body::Release(Box::new(release::check(
            release,
            name,
            &at.field("release"),
            scope,
        )?))
    } else if let Some(migration) = &entry.migration {
        Body::Migration(hooks::check_migration(
            migration,
            &at.field("migration"),
            scope,
        )?)
    } else {
        return Err(wrong());
    })
}

#[cfg(any(fuzzing, test))]
pub(crate) fn is_cfssl_file(file: &serde_json::Value) -> bool {
    cfssl::request(file).is_ok() | cfssl::profile(file, Some("a")).is_ok()
}

#[cfg(test)]
pub(crate) mod tests;
