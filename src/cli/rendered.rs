//! `-f` on what `helm template` prints: the plans in it, and the chart's mistakes around them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::source::{PLAN_KEY, PlanSource, is_hook};
use crate::error::{Cause, Class, Result};
use crate::json::Fields;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, Workload};
use crate::plan::{Body, Hook, Plan, manifest};

const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Debug, thiserror::Error)]
enum RenderedError {
    #[error("{0}")]
    Unreadable(String),
    #[error(
        "the chart renders {0}, which its plan fills too, and Helm would remove the keys that the template lacks. Move the Secret whole: delete its template, and give what comes from the chart's values to `value`"
    )]
    AlsoRendered(Address),
    #[error(
        "the webhook {0} turns pods away until it has its CA, and so the pod that would bring that. Exempt the release's own pods: put `{{{{ include \"keystrap.exemptPods\" $ }}}}` under its `matchConditions`"
    )]
    BlocksOwnPods(String),
}

impl Cause for RenderedError {
    fn class(&self) -> Class {
        Class::Invalid
    }
}

/// The objects of a rendered chart.
pub(super) struct Rendered(Vec<Value>);

impl Rendered {
    /// None for a plan, which has no `kind`.
    pub(super) fn parse(text: &str) -> Result<Option<Self>> {
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        if !has_line("# Source: ") && (!has_line("kind:") || has_line("components:")) {
            return Ok(None);
        }
        Ok(Some(Self(
            manifest::rendered(text).map_err(RenderedError::Unreadable)?,
        )))
    }

    /// `namespace` is the one that the command line states.
    pub(super) fn plans(&self, namespace: Option<&str>) -> Result<Vec<PlanSource>> {
        let is_holder = |object: &&Value| {
            object["metadata"]["labels"][NAME_LABEL] == "keystrap"
                && object["data"][PLAN_KEY].is_string()
                && !is_hook(object)
        };
        let mut sources = Vec::new();
        for holder in self.0.iter().filter(is_holder) {
            let home = namespace.unwrap_or(holder.text("/metadata/namespace"));
            let source = PlanSource::unpack(holder, home)?;
            let plan = source
                .draft
                .resolve(source.draft.namespace().unwrap_or(home))?;
            self.refuse_rendered_secrets(&plan, home)?;
            self.refuse_blocking_webhooks(&plan, holder)?;
            self.warn_of_missing_keys(&plan, home);
            sources.push(source);
        }
        Ok(sources)
    }

    fn refuse_rendered_secrets(&self, plan: &Plan, home: &str) -> Result<(), RenderedError> {
        let prepared = plan
            .components
            .iter()
            .filter(|component| component.hook != Some(Hook::Post));
        let filled: BTreeSet<Address> = prepared
            .flat_map(|component| component.body.written())
            .filter(|key| !key.is_shared)
            .map(|key| key.object)
            .collect();
        let secrets = self
            .0
            .iter()
            .filter(|object| SECRET.is_called(object.text("/kind")));
        let mut rendered =
            secrets.map(|secret| Address::new(SECRET, namespace_of(secret, home), secret.name()));
        rendered
            .find(|secret| filled.contains(secret))
            .map_or(Ok(()), |secret| Err(RenderedError::AlsoRendered(secret)))
    }

    fn refuse_blocking_webhooks(&self, plan: &Plan, holder: &Value) -> Result<(), RenderedError> {
        let targets = plan
            .components
            .iter()
            .flat_map(|component| match &component.body {
                Body::Pki(pki) => pki.trust.as_slice(),
                _ => &[],
            });
        for target in targets.map(|target| &target.object) {
            let configurations = self.0.iter().filter(|object| {
                target.kind.is_called(object.text("/kind")) && object.name() == target.name
            });
            let mut webhooks = configurations
                .flat_map(|object| object["webhooks"].as_array())
                .flatten();
            if let Some(webhook) = webhooks.find(|webhook| {
                blocks_pods(
                    webhook,
                    &holder["metadata"]["labels"],
                    holder.text("/metadata/namespace"),
                )
            }) {
                return Err(RenderedError::BlocksOwnPods(
                    webhook.text("/name").to_owned(),
                ));
            }
        }
        Ok(())
    }

    /// An adopted Secret may have such a key, but a first install would not.
    fn warn_of_missing_keys(&self, plan: &Plan, home: &str) {
        let made = plan.made_keys();
        for object in &self.0 {
            let Ok(workload) = Workload::parse(object.text("/kind"), object) else {
                continue;
            };
            for read in workload
                .reads()
                .into_iter()
                .filter(|read| !read.is_optional && !read.object.kind.is(CONFIG_MAP))
            {
                let secret = Address::new(SECRET, namespace_of(object, home), &read.object.name);
                if let Some(key) = read
                    .key
                    .filter(|key| made.get(&secret).is_some_and(|keys| !keys.contains(key)))
                {
                    tracing::warn!(
                        "{}/{} needs {key} of {secret}, which the plan doesn't make",
                        object.text("/kind").to_lowercase(),
                        object.name()
                    );
                }
            }
        }
    }
}

fn namespace_of<'a>(object: &'a Value, home: &'a str) -> &'a str {
    object["metadata"]["namespace"].as_str().unwrap_or(home)
}

/// Whether it surely fails closed on the creation of a pod with these labels.
fn blocks_pods(webhook: &Value, labels: &Value, namespace: &str) -> bool {
    let has = |list: &Value, word: &str| items(list).iter().any(|item| item == word || item == "*");
    let covers_pods = items(&webhook["rules"])
        .iter()
        .any(|rule| has(&rule["resources"], "pods") && has(&rule["operations"], "CREATE"));
    covers_pods
        && webhook["failurePolicy"] != "Ignore"
        && items(&webhook["matchConditions"]).is_empty()
        && selects(&webhook["objectSelector"], labels)
        && selects(
            &webhook["namespaceSelector"],
            &serde_json::json!({"kubernetes.io/metadata.name": namespace}),
        )
}

/// A label that isn't known here may be there, and so counts against a match.
fn selects(selector: &Value, labels: &Value) -> bool {
    let mut stated = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |term: &Value| {
        let value = &labels[term.text("/key")];
        let is_listed = items(&term["values"]).contains(value);
        !value.is_null()
            && matches!(
                (term.text("/operator"), is_listed),
                ("In", true) | ("NotIn", false) | ("Exists", _)
            )
    };
    stated.all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
