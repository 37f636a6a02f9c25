//! For `status --release`: when the release's CronJob has run, and when it will.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::CronJob;

use crate::clock::Time;
use crate::cluster::Cluster;
use crate::lifecycle::Renewal;
use crate::objects::{Address, typed};
use crate::plan::Schedule;

/// None if there is no such CronJob, or it may not be read.
pub(super) async fn look(cluster: &Cluster, address: &Address) -> Option<Renewal> {
    let cron_job: CronJob = typed(&cluster.briefly().get(address).await.ok()??).ok()?;
    let spec = cron_job.spec?;
    let status = cron_job.status.unwrap_or_default();
    let suspended = spec.suspend == Some(true);
    Some(Renewal {
        cron_job: address.name.clone(),
        suspended,
        last_run: status.last_schedule_time.as_ref().map(Time::from),
        last_success: status.last_successful_time.as_ref().map(Time::from),
        next_run: next_run(&spec.schedule, spec.time_zone.as_deref()).filter(|_| !suspended),
    })
}

/// Without a zone a CronJob follows its controller's, which is taken for UTC.
fn next_run(schedule: &str, zone: Option<&str>) -> Option<Time> {
    let zone = zone.map_or(Some(TimeZone::UTC), |name| TimeZone::get(name).ok())?;
    let offset = i64::from(zone.to_offset(Timestamp::now()).seconds());
    let local = Schedule::parse(schedule)
        .ok()?
        .run_after(Time(Time::now().0 + offset))?;
    Some(Time(local.0 - offset))
}
