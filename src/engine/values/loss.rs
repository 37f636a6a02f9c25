//! What shows that an original which is absent now was there: a record, or a running pod.

use super::problem::Problem;
use crate::engine::input::Input;
use crate::engine::stored::values::ValueNotes;
use crate::objects::{Address, Pod};

/// `notes` are the object's, as they are stored.
pub(super) fn evidence(
    input: Input<'_>,
    object: &Address,
    key: &str,
    notes: &ValueNotes,
) -> Option<Problem> {
    if notes.generated.contains_key(key) {
        return Some(Problem::Lost);
    }
    if let Some(other) = input.objects.derived_from(object, key) {
        return Some(Problem::LostBeside(other.to_string()));
    }
    let record = input.objects.record(object);
    // A key that is there and empty may be a chart's placeholder.
    let lacks_key = record.is_none_or(|record| !record.data.contains_key(key));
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
            .filter(|read| read.object == *object && !read.is_optional);
        required
            .any(|read| is_older_than_object(pod) || lacks_key && read.key.as_deref() == Some(key))
    };
    let pod = input.workloads().running.iter().find(must_have_read)?;
    Some(Problem::LostUnder(pod.name.clone()))
}
