//! What shows that an original which has neither a value nor a copy is no first one.

use std::time::Duration;

use super::copies;
use super::problem::Problem;
use crate::engine::input::Input;
use crate::engine::orphans;
use crate::engine::stored::values::ValueNotes;
use crate::objects::{Address, Claim, Pod, Read};
use crate::plan::{DataEntry, KeyAddress};

/// A claim that is made in one go with its StatefulSet may come this much before it.
const SAME_INSTALL: Duration = Duration::from_secs(3);

/// `notes` are the object's, as they are stored.
pub(super) fn evidence(
    input: Input<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    notes: &ValueNotes,
) -> Option<Problem> {
    if entry.is_disposable || entry.is_new {
        return None;
    }
    if notes.generated.contains_key(&place.key) || input.original(place).is_some() {
        return Some(Problem::Lost);
    }
    let derived = input.objects.derived_from(&place.object, &place.key);
    derived
        .map(|other| Problem::LostBeside(other.to_string()))
        .or_else(|| former_name(input, place, entry).map(Problem::Renamed))
        .or_else(|| {
            pod_that_has_read(input, place, notes).map(|pod| Problem::LostUnder(pod.name.clone()))
        })
        .or_else(|| {
            older_claim(input, place).map(|claim| Problem::LostBehind(claim.address.clone()))
        })
        .or(input
            .run
            .command
            .is_renewal
            .then_some(Problem::NotMadeByHook))
}

/// An original of the same generator that is leaving this object, or this key of another.
fn former_name(input: Input<'_>, place: &KeyAddress, entry: &DataEntry) -> Option<KeyAddress> {
    let (former, _) = copies::leaving(input).iter().find(|(former, original)| {
        let is_same_generator = original
            .generator
            .as_deref()
            .is_none_or(|name| name == entry.recipe.name());
        let is_same_key =
            former.key == place.key && former.object.namespace == place.object.namespace;
        is_same_generator && (former.object == place.object || is_same_key)
    })?;
    Some(former.clone())
}

fn pod_that_has_read<'a>(
    input: Input<'a>,
    place: &KeyAddress,
    notes: &ValueNotes,
) -> Option<&'a Pod> {
    let record = input.objects.record(&place.object);
    // A key that is there and empty may be a chart's placeholder.
    let lacks_key = record.is_none_or(|record| !record.data.contains_key(&place.key));
    let is_older_than_object = |pod: &Pod| {
        let Some(record) = record else {
            return true;
        };
        let times = pod.started_at().zip(record.created_at);
        *notes == ValueNotes::default() && times.is_some_and(|(start, creation)| start < creation)
    };
    let must_have_read = |pod: &&Pod| {
        let mut required = pod
            .reads
            .iter()
            .filter(|read| read.object == place.object && !read.is_optional);
        required.any(|read| {
            is_older_than_object(pod) || lacks_key && read.key.as_ref() == Some(&place.key)
        })
    };
    let mut running = input
        .workloads()
        .running
        .iter()
        .filter(|pod| pod.phase == "Running");
    running.find(must_have_read)
}

/// A claim that an earlier install of a consumer has left. Beside a Secret that has outlasted that, the key may just be new, unless its inventory lists it.
fn older_claim<'a>(input: Input<'a>, place: &KeyAddress) -> Option<&'a Claim> {
    input.workloads().claims.first()?;
    let has_survivor = input
        .component
        .written
        .iter()
        .any(|object| input.objects.exists(object));
    if has_survivor && !orphans::is_listed(input.component, input.objects, place) {
        return None;
    }
    let is_left_by = |claim: &Claim, set: &Address| {
        let workload = input.workloads().get(set);
        let installed_at = workload
            .and_then(|workload| workload.created_at())
            .unwrap_or(input.now);
        // One that runs without the Secrets, or names none of them, was set up without their values.
        let is_running = input
            .workloads()
            .running
            .iter()
            .any(|pod| pod.belongs_to(set));
        let reads = workload
            .is_none_or(|workload| !input.component.layout.among(&workload.reads()).is_empty());
        claim.is_named_after(set)
            && claim.created_at + SAME_INSTALL < installed_at
            && reads
            && !is_running
    };
    let mut claims = input.workloads().claims.iter();
    claims.find(|claim| {
        input
            .consumers()
            .iter()
            .any(|consumer| is_left_by(claim, consumer.object()))
    })
}

/// A pod or a consumer with a claim that reads the key, a plain copy of it, or its former name. It may have stored the value.
pub(super) fn server(input: Input<'_>, place: &KeyAddress, entry: &DataEntry) -> Option<Address> {
    let places = [
        input.component.plan.copies_of(place),
        entry.formerly.clone(),
    ]
    .concat();
    let reads_it = |reads: &[Read]| {
        reads.iter().any(|read| {
            places
                .iter()
                .any(|place| read.covers(&place.object, &place.key))
        })
    };
    let workloads = input.workloads();
    let pod = workloads
        .running
        .iter()
        .find(|pod| pod.has_claim && reads_it(&pod.reads));
    let mut consumers = workloads.found.iter();
    let consumer =
        consumers.find(|(_, workload)| workload.has_claim() && reads_it(&workload.reads()));
    pod.map(Pod::address)
        .or(consumer.map(|(address, _)| address.clone()))
}
