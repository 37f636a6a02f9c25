//! Where a `pki` component doesn't fit the cluster or the schedule.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clock::brief;
use crate::components::data;
use crate::consumers::fit;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::plan::{DEFAULT_CA_LIFETIME, DEFAULT_LEAF_LIFETIME, Lifetime, PkiSpec};
use crate::prose::first_few;

pub(super) async fn find(spec: &PkiSpec, context: &Context) -> Result<Vec<String>> {
    let mut misfits = fit::of_consumers(&spec.consumers, &spec.members, context).await?;
    misfits.extend(short_lifetimes(spec));
    misfits.extend(data::report::misfits(&spec.data, spec.schedule.as_ref()));
    Ok(misfits)
}

fn short_lifetimes(spec: &PkiSpec) -> Vec<String> {
    let Some(schedule) = &spec.schedule else {
        return Vec::new();
    };
    let mut by_margin: BTreeMap<Duration, Vec<String>> = BTreeMap::new();
    let mut add = |name: &str, lifetime: &Lifetime, usual: Duration| {
        let margin = lifetime
            .renew_before
            .unwrap_or(lifetime.duration.unwrap_or(usual) / 3);
        by_margin.entry(margin).or_default().push(name.to_owned());
    };
    if !spec.authority.external {
        add(
            &spec.authority.secret.name,
            &spec.authority.lifetime,
            DEFAULT_CA_LIFETIME,
        );
    }
    for leaf in &spec.leaves {
        add(&leaf.name, &leaf.lifetime, DEFAULT_LEAF_LIFETIME);
    }
    by_margin
        .into_iter()
        .filter(|(margin, _)| schedule.can_pause_for(*margin))
        .map(|(margin, names)| {
            format!(
                "{} can expire between two runs of the schedule `{}`, as renewal starts only {} before the end. Run more often, or raise duration or renewBefore",
                first_few(names),
                schedule.text,
                brief(margin)
            )
        })
        .collect()
}
