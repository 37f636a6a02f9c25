//! Waiting until objects are ready, or gone. Bundles, releases and version hooks wait through this too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::time::{sleep, timeout, timeout_at};

use super::explain::explain;
use crate::cluster::{CONCURRENCY, Cluster, Filter, Watch};
use crate::engine::status::{ObjectRow, Status};
use crate::error::{Cause, Result};
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::kind::{JOB, Kind, WORKLOADS};
use crate::objects::readiness::{self, State, Verdict, WantedCondition};
use crate::objects::{Address, ObjectRef};
use crate::plan::RolloutSpec;
use crate::plan::manifest::Manifest;
use crate::prose::first_few;

/// Each watch holds a connection. Objects past this number wait for their turn.
const MOST_WATCHES: usize = 100;
const KIND_POLL: Duration = Duration::from_millis(500);
/// Lets a request that is failing report its own cause before the wait is cut off.
const GRACE: Duration = Duration::from_millis(50);
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("{}", first_few(rows.clone()))]
struct FailedForGood {
    rows: Vec<String>,
}

impl Cause for FailedForGood {}

pub(crate) enum Target {
    Named(ObjectRef),
    /// One that is judged by a single condition.
    WithCondition(ObjectRef, WantedCondition),
    /// An object that keystrap has applied. A template that it has staged, or a claim that waits
    /// for a pod, is as far as it can get.
    Applied(ObjectRef),
    /// A Job that Kubernetes deletes once it has finished.
    Expiring(ObjectRef),
    /// One that this run has just seen ready.
    Ready(ObjectRow),
    /// The workloads with these labels, of which there must be at least one.
    Labelled {
        namespace: String,
        selector: String,
    },
}

impl Target {
    /// For an object that has been applied.
    pub(crate) fn of(manifest: &Manifest) -> Self {
        if manifest.object.kind.is(JOB) && readiness::removes_itself(&manifest.body) {
            Self::Expiring(manifest.object.clone())
        } else {
            Self::Applied(manifest.object.clone())
        }
    }

    /// The same, where the object has just been read or written.
    pub(crate) fn seen_as(manifest: &Manifest, address: &Address, object: &Value) -> Self {
        let target = Self::of(manifest);
        let Finding { row, .. } = Finding::new(&target, address.clone(), Some(object));
        if row.health <= State::Staged {
            Self::Ready(row)
        } else {
            target
        }
    }

    pub(crate) fn all(spec: &RolloutSpec) -> Vec<Self> {
        let labelled = spec.selector.clone().map(|selector| Self::Labelled {
            namespace: spec.namespace.clone(),
            selector,
        });
        spec.objects
            .iter()
            .cloned()
            .map(Self::Named)
            .chain(labelled)
            .collect()
    }

    fn unseen(&self, why: &str) -> Finding {
        let (object, namespace) = match self {
            Self::Named(object)
            | Self::WithCondition(object, _)
            | Self::Applied(object)
            | Self::Expiring(object) => (object.to_string(), &object.namespace),
            Self::Labelled {
                namespace,
                selector,
            } => (format!("selector {selector}"), namespace),
            Self::Ready(row) => (row.object.clone(), &row.namespace),
        };
        Finding {
            row: ObjectRow::new(object, namespace, State::Missing.because(why)),
            unready: None,
        }
    }
}

struct Finding {
    row: ObjectRow,
    /// The object itself, kept only while there may be something to explain.
    unready: Option<(Address, Value)>,
}

impl Finding {
    fn new(target: &Target, address: Address, object: Option<&Value>) -> Self {
        let group = address.kind.group;
        let kind = address.kind.kind;
        let mut verdict = readiness::judge(group, kind, object);
        match (target, object) {
            (Target::Expiring(_), None) => {
                verdict = State::Ready.because("gone, by its ttlSecondsAfterFinished")
            }
            (Target::Applied(_), Some(object)) if readiness::is_staged(group, kind, object) => {
                verdict.state = State::Staged
            }
            (Target::Applied(_), Some(object))
                if readiness::is_provisioned(group, kind) && !object.is_terminating() =>
            {
                if matches!(verdict.state, State::Progressing | State::Unready) {
                    verdict.state = State::Staged
                }
            }
            (Target::WithCondition(_, wanted), Some(object)) => verdict = wanted.judge(object),
            _ => {}
        }
        let row = ObjectRow::new(&address, &address.namespace, verdict);
        match object {
            Some(object) if row.health > State::Staged => Self {
                row,
                unready: Some((address, object.clone())),
            },
            _ => Self { row, unready: None },
        }
    }
}

/// The latest findings for each target.
struct Board(RefCell<Vec<Vec<Finding>>>);

pub(crate) async fn look(targets: &[Target], context: &Context) -> Result<Status> {
    let board = Board::new(targets);
    let follows = futures::stream::iter(targets.iter().enumerate())
        .map(|(index, target)| board.follow(index, target, context, true));
    follows
        .buffer_unordered(CONCURRENCY)
        .try_collect::<()>()
        .await?;
    board.publish(context).await
}

pub(crate) async fn until_ready(targets: &[Target], context: &Context) -> Result<Status> {
    let board = Board::new(targets);
    let follows = futures::stream::iter(targets.iter().enumerate())
        .map(|(index, target)| board.follow(index, target, context, false));
    let outcome = timeout_at(
        context.limit() + GRACE,
        follows.buffer_unordered(MOST_WATCHES).try_collect::<()>(),
    )
    .await;
    let status = board.publish(context).await?;
    let rows_past = |state: State| -> Vec<String> {
        status
            .objects
            .iter()
            .filter(|row| row.health > state)
            .map(ToString::to_string)
            .collect()
    };
    let failed = rows_past(State::Missing);
    if !failed.is_empty() {
        return Err(FailedForGood { rows: failed }.into());
    }
    outcome.map_err(|_| context.timed_out(&first_few(rows_past(State::Staged))))??;
    Ok(status)
}

impl Board {
    fn new(targets: &[Target]) -> Self {
        Self(RefCell::new(
            targets
                .iter()
                .map(|target| vec![target.unseen("no answer from the API server yet")])
                .collect(),
        ))
    }

    /// Posts what is seen of a target until it is ready, or only `once`. A final failure is an error.
    async fn follow(
        &self,
        index: usize,
        target: &Target,
        context: &Context,
        once: bool,
    ) -> Result<()> {
        let cluster = context.cluster()?;
        let post = |findings: Vec<Finding>| self.post(index, findings, once);
        match target {
            Target::Ready(row) => {
                post(vec![Finding {
                    row: row.clone(),
                    unready: None,
                }])?;
            }
            Target::Named(object)
            | Target::WithCondition(object, _)
            | Target::Applied(object)
            | Target::Expiring(object) => {
                let address = loop {
                    match cluster.locate(object).await? {
                        Some(address) => break address,
                        None if post(vec![target.unseen("its kind is not served yet")])? => {
                            return Ok(());
                        }
                        None => sleep(KIND_POLL).await,
                    }
                };
                let mut watch = Watch::object(cluster, &address);
                let expiring = Target::Expiring(object.clone());
                let mut target = target;
                loop {
                    let live = watch.next().await?.values().next();
                    // It may finish and go between two looks.
                    if matches!(target, Target::Named(_))
                        && address.kind.is(JOB)
                        && live.is_some_and(readiness::removes_itself)
                    {
                        target = &expiring;
                    }
                    if post(vec![Finding::new(target, address.clone(), live)])? {
                        break;
                    }
                }
            }
            Target::Labelled {
                namespace,
                selector,
            } => {
                let mut changes = futures::stream::select_all(
                    WORKLOADS.map(|kind| Box::pin(changes(cluster, kind, namespace, selector))),
                );
                let mut latest: BTreeMap<&Kind, Vec<Value>> = BTreeMap::new();
                while let Some((kind, objects)) = changes.try_next().await? {
                    latest.insert(kind, objects);
                    let all = latest.iter().flat_map(|(kind, objects)| {
                        objects.iter().map(|object| {
                            Finding::new(
                                target,
                                Address::new(kind, namespace, object.name()),
                                Some(object),
                            )
                        })
                    });
                    let mut findings: Vec<Finding> = all.collect();
                    if findings.is_empty() {
                        findings.push(
                            target.unseen("no StatefulSet, Deployment or DaemonSet matches yet"),
                        );
                    }
                    if latest.len() == WORKLOADS.len() && post(findings)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Tells whether there is no need to go on.
    fn post(&self, index: usize, findings: Vec<Finding>, once: bool) -> Result<bool> {
        let worst = findings
            .iter()
            .map(|finding| finding.row.health)
            .max()
            .unwrap_or(State::Ready);
        if !once {
            for Finding { row, .. } in &findings {
                tracing::info!(
                    progress = row.object,
                    done = row.health <= State::Staged,
                    "{row}"
                );
            }
        }
        self.0.borrow_mut()[index] = findings;
        if worst == State::Failed && !once {
            // This only ends the other waits. The rows are filled in once they are explained.
            return Err(FailedForGood { rows: Vec::new() }.into());
        }
        Ok(once || worst <= State::Staged)
    }

    async fn publish(self, context: &Context) -> Result<Status> {
        let cluster = context.cluster()?.briefly();
        let mut findings: Vec<Finding> = self.0.into_inner().into_iter().flatten().collect();
        let explanations = futures::stream::iter(&mut findings).for_each_concurrent(
            CONCURRENCY,
            async |finding| {
                if let Some((address, object)) = &finding.unready {
                    finding.row.message += &explain(&cluster, address, object).await;
                }
            },
        );
        let _ = timeout(TIME_TO_EXPLAIN, explanations).await;
        let status = Status::of_objects(findings.into_iter().map(|finding| finding.row).collect());
        context.publish(&status);
        Ok(status)
    }
}

fn changes(
    cluster: &Cluster,
    kind: &'static Kind,
    namespace: &str,
    selector: &str,
) -> impl futures::Stream<Item = Result<(&'static Kind, Vec<Value>)>> + use<> {
    futures::stream::try_unfold(
        Watch::new(
            cluster,
            kind,
            namespace,
            Filter::Labels(selector.to_owned()),
        ),
        move |mut watch| async move {
            let objects = watch.next().await?.values().cloned().collect();
            Ok(Some(((kind, objects), watch)))
        },
    )
}

/// With a UID, another object of the same name counts as gone.
pub(crate) async fn until_gone(
    objects: Vec<(ObjectRef, Option<String>)>,
    context: &Context,
) -> Result<()> {
    let cluster = context.cluster()?;
    let left: RefCell<BTreeMap<&ObjectRef, Verdict>> = RefCell::new(
        objects
            .iter()
            .map(|(object, _)| (object, State::Unready.because("not looked at yet")))
            .collect(),
    );
    let follows = futures::stream::iter(&objects).map(async |(object, uid)| -> Result<()> {
        if let Some(address) = cluster.locate(object).await? {
            let mut watch = Watch::object(cluster, &address);
            while let Some(found) = watch
                .next()
                .await?
                .values()
                .find(|found| uid.as_deref().is_none_or(|uid| uid == found.uid()))
            {
                tracing::info!(
                    progress = object.to_string(),
                    "{object}: {}",
                    readiness::lingering(found)
                );
                left.borrow_mut()
                    .insert(object, State::Unready.because(readiness::lingering(found)));
            }
        }
        tracing::info!(progress = object.to_string(), done = true, "{object}: gone");
        left.borrow_mut().remove(object);
        Ok(())
    });
    let outcome = timeout_at(
        context.limit() + GRACE,
        follows.buffer_unordered(MOST_WATCHES).try_collect::<()>(),
    )
    .await;
    outcome.unwrap_or_else(|_| {
        let rows: Vec<ObjectRow> = left
            .take()
            .into_iter()
            .map(|(object, verdict)| ObjectRow::new(object, &object.namespace, verdict))
            .collect();
        let why = first_few(rows.iter().map(ToString::to_string).collect());
        context.report().objects = rows;
        Err(context.timed_out(&why))
    })
}
