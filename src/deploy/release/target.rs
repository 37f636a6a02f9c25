//! One release of the plan: its records, and what it should be.

use serde_json::Value;

use super::chart::{self, Charts};
use super::decision::{self, Wanted};
use super::error::ReleaseError;
use super::helm::Helm;
use super::history::{History, Revision, Status};
use super::owner::Owner;
use crate::cluster::lease;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::{Address, ObjectRef};
use crate::plan::{ChartRef, ReleaseSpec, Version, values};

pub(crate) struct Release {
    pub(crate) spec: ReleaseSpec,
    pub(crate) access: crate::cluster::Access,
}

impl Release {
    pub(super) fn helm<'a>(&'a self, context: &'a Context) -> Helm<'a> {
        Helm::new(&self.spec, &self.access, context)
    }

    pub(super) async fn history(&self, context: &Context) -> Result<History> {
        History::read(&self.spec.namespace, &self.spec.name, context).await
    }

    pub(super) async fn wanted(&self, charts: &Charts<'_>, context: &Context) -> Result<Wanted> {
        let spec = &self.spec;
        let mut merged = spec.file_values.clone();
        if let Some(source) = &spec.values_from {
            let (_, object) = required(source, "valuesFrom", context).await?;
            if object["spec"].is_object() {
                values::merge(&mut merged, object["spec"].clone());
            }
        }
        values::merge(&mut merged, spec.values.clone());
        spec.overrides
            .iter()
            .try_for_each(|entry| entry.apply(&mut merged))
            .map_err(ReleaseError::WrongOverride)?;
        let owner = match &spec.owner {
            Some(named) => Some(Owner::new(required(named, "owner", context).await?)?),
            None => None,
        };
        Ok(Wanted {
            chart: charts.identify(&spec.chart).await?,
            contents: chart::contents(&spec.chart)?,
            values: merged,
            owner,
        })
    }

    /// Whether only a pull can tell if the plan's `1.2.0` is the installed `v1.2.0` or `1.2.0+a`.
    pub(super) fn is_spelt_otherwise(&self, wanted: &Wanted, history: &History) -> bool {
        let stated = &wanted.chart.version;
        let is_alike =
            |installed: &Version| installed.meets(stated) && !installed.has_same_text(stated);
        matches!(self.spec.chart, ChartRef::Remote { .. })
            && history.installed.as_ref().is_some_and(is_alike)
    }

    pub(super) fn lease(&self) -> Address {
        lease::address("release", &self.spec.namespace, &self.spec.name)
    }

    pub(super) fn changed(
        &self,
        action: &'static str,
        reason: &'static str,
        message: String,
        context: &Context,
    ) {
        let object = format!("release/{}", self.spec.name);
        context.record(action, object, &self.spec.namespace, reason, message);
    }

    /// Another chart's release of this name is left alone.
    pub(super) async fn removable(&self, context: &Context) -> Result<Option<Revision>> {
        let Some(latest) = self
            .history(context)
            .await?
            .latest
            .filter(|latest| latest.status != Status::Uninstalled)
        else {
            return Ok(None);
        };
        let helm = self.helm(context);
        decision::refuse_collision(
            &self.spec,
            &latest,
            &Charts::new(&helm).name(&self.spec.chart).await?,
        )?;
        Ok(Some(latest))
    }
}

async fn required(
    object: &ObjectRef,
    role: &'static str,
    context: &Context,
) -> Result<(Address, Value)> {
    context.cluster()?.find(object).await?.ok_or_else(|| {
        ReleaseError::MissingObject {
            role,
            object: object.clone(),
        }
        .into()
    })
}
