//! Waiting until objects are ready, or gone. Bundles, releases and version hooks wait through this too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::time::{sleep, timeout, timeout_at};

use super::explain::explain;
use crate::cluster::{CONCURRENCY, Cluster, Filter, Watch};
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::lifecycle::{Context, ObjectRow};
use crate::objects::kind::{JOB, Kind, WORKLOADS};
use crate::objects::readiness::{self, State, Verdict};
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

pub(crate) enum Target {
    Named(ObjectRef),
    /// A Job that Kubernetes deletes once it has finished.
    Expiring(ObjectRef),
    /// The workloads with these labels, of which there must be at least one.
    Labelled {
        namespace: String,
        selector: String,
    },
}

impl Target {
    /// For an object that has been applied.
    pub(crate) fn of(manifest: &Manifest) -> Self {
        match manifest.object.kind.is(JOB) && manifest.body.at("/spec/ttlSecondsAfterFinished").is_number() {
            true => Self::Expiring(manifest.object.clone()),
            false => Self::Named(manifest.object.clone()),
        }
    }

    pub(crate) fn all(spec: &RolloutSpec) -> Vec<Self> {
        let labelled =
            spec.selector.clone().map(|selector| Self::Labelled { namespace: spec.namespace.clone(), selector });
        spec.objects.iter().cloned().map(Self::Named).chain(labelled).collect()
    }

    fn unseen(&self, why: &str) -> Finding {
        let (object, namespace) = match self {
            Self::Named(object) | Self::Expiring(object) => (object.to_string(), &object.namespace),
            Self::Labelled { namespace, selector } => (format!("selector {selector}"), namespace),
        };
        Finding { row: ObjectRow::new(object, namespace, State::Missing.because(why)), unready: None }
    }
}

struct Finding {
    row: ObjectRow,
    /// The object itself, kept only while there may be something to explain.
    unready: Option<(Address, Value)>,
}

impl Finding {
    fn new(address: Address, object: Option<&Value>) -> Self {
        let row = ObjectRow::new(
            &address,
            &address.namespace,
            readiness::judge(address.kind.group, address.kind.kind, object),
        );
        Self { unready: object.filter(|_| row.health != State::Ready).map(|object| (address, object.clone())), row }
    }
}

/// The latest findings for each target.
struct Board(RefCell<Vec<Vec<Finding>>>);

pub(crate) async fn look(targets: &[Target], context: &Context) -> Result<()> {
    let board = Board::new(targets);
    let follows = futures::stream::iter(targets.iter().enumerate())
        .map(|(index, target)| board.follow(index, target, context, true));
    follows.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
    board.publish(context).await
}

pub(crate) async fn until_ready(targets: &[Target], context: &Context) -> Result<()> {
    let board = Board::new(targets);
    let follows = futures::stream::iter(targets.iter().enumerate())
        .map(|(index, target)| board.follow(index, target, context, false));
    let outcome = timeout_at(context.limit() + GRACE, follows.buffer_unordered(MOST_WATCHES).try_collect::<()>()).await;
    board.publish(context).await?;
    let findings = |is_wanted: fn(State) -> bool| {
        first_few(
            context.report().objects.iter().filter(|row| is_wanted(row.health)).map(ToString::to_string).collect(),
        )
    };
    match (outcome, findings(|state| state == State::Failed)) {
        (_, failed) if !failed.is_empty() => Err(Error::Failed(failed)),
        (Ok(outcome), _) => outcome,
        (Err(_), _) => Err(context.timed_out(&findings(|state| state != State::Ready))),
    }
}

impl Board {
    fn new(targets: &[Target]) -> Self {
        Self(RefCell::new(
            targets.iter().map(|target| vec![target.unseen("no answer from the API server yet")]).collect(),
        ))
    }

    /// Posts what is seen of a target until it is ready, or only `once`. A final failure is an error.
    async fn follow(&self, index: usize, target: &Target, context: &Context, once: bool) -> Result<()> {
        let cluster = context.cluster()?;
        let post = |findings: Vec<Finding>| self.post(index, findings, once);
        match target {
            Target::Named(object) | Target::Expiring(object) => {
                let address = loop {
                    match cluster.locate(object).await? {
                        Some(address) => break address,
                        None if post(vec![target.unseen("its kind is not served yet")])? => return Ok(()),
                        None => sleep(KIND_POLL).await,
                    }
                };
                let mut watch = Watch::object(cluster, &address);
                let finding = |found: Option<&Value>| match (found, target) {
                    (None, Target::Expiring(_)) => Finding {
                        row: ObjectRow::new(
                            &address,
                            &address.namespace,
                            State::Ready.because("gone, by its ttlSecondsAfterFinished"),
                        ),
                        unready: None,
                    },
                    _ => Finding::new(address.clone(), found),
                };
                while !post(vec![finding(watch.next().await?.values().next())])? {}
            }
            Target::Labelled { namespace, selector } => {
                let mut changes = futures::stream::select_all(
                    WORKLOADS.map(|kind| Box::pin(changes(cluster, kind, namespace, selector))),
                );
                let mut latest: BTreeMap<&Kind, Vec<Value>> = BTreeMap::new();
                while let Some((kind, objects)) = changes.try_next().await? {
                    latest.insert(kind, objects);
                    let all = latest.iter().flat_map(|(kind, objects)| {
                        objects
                            .iter()
                            .map(|object| Finding::new(Address::new(kind, namespace, object.name()), Some(object)))
                    });
                    let findings = Some(all.collect::<Vec<Finding>>()).filter(|findings| !findings.is_empty());
                    if latest.len() == WORKLOADS.len()
                        && post(findings.unwrap_or_else(|| {
                            vec![target.unseen("no StatefulSet, Deployment or DaemonSet matches yet")]
                        }))?
                    {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Tells whether there is no need to go on.
    fn post(&self, index: usize, findings: Vec<Finding>, once: bool) -> Result<bool> {
        let worst = findings.iter().map(|finding| finding.row.health).max().unwrap_or(State::Ready);
        for row in findings.iter().map(|finding| &finding.row).filter(|_| !once) {
            tracing::info!(progress = row.object, done = row.health == State::Ready, "{row}");
        }
        self.0.borrow_mut()[index] = findings;
        if worst == State::Failed && !once {
            Err(Error::Failed(String::new()))
        } else {
            Ok(once || worst == State::Ready)
        }
    }

    async fn publish(self, context: &Context) -> Result<()> {
        let cluster = context.cluster()?.briefly();
        let mut findings: Vec<Finding> = self.0.into_inner().into_iter().flatten().collect();
        let explanations = futures::stream::iter(&mut findings).for_each_concurrent(CONCURRENCY, async |finding| {
            if let Some((address, object)) = &finding.unready {
                finding.row.message += &explain(&cluster, address, object).await;
            }
        });
        let _ = timeout(TIME_TO_EXPLAIN, explanations).await;
        let mut report = context.report();
        report.objects = findings.into_iter().map(|finding| finding.row).collect();
        report.conclude_from_objects();
        Ok(())
    }
}

fn changes(
    cluster: &Cluster,
    kind: &'static Kind,
    namespace: &str,
    selector: &str,
) -> impl futures::Stream<Item = Result<(&'static Kind, Vec<Value>)>> + use<> {
    futures::stream::try_unfold(
        Watch::new(cluster, kind, namespace, Filter::Labels(selector.to_owned())),
        move |mut watch| async move {
            let objects = watch.next().await?.values().cloned().collect();
            Ok(Some(((kind, objects), watch)))
        },
    )
}

/// With a UID, another object of the same name counts as gone.
pub(crate) async fn until_gone(objects: Vec<(ObjectRef, Option<String>)>, context: &Context) -> Result<()> {
    let cluster = context.cluster()?;
    let left: RefCell<BTreeMap<&ObjectRef, Verdict>> =
        RefCell::new(objects.iter().map(|(object, _)| (object, State::Unready.because("not looked at yet"))).collect());
    let follows = futures::stream::iter(&objects).map(async |(object, uid)| -> Result<()> {
        if let Some(address) = cluster.locate(object).await? {
            let mut watch = Watch::object(cluster, &address);
            while let Some(found) =
                watch.next().await?.values().find(|found| uid.as_deref().is_none_or(|uid| uid == found.uid()))
            {
                tracing::info!(progress = object.to_string(), "{object}: {}", readiness::lingering(found));
                left.borrow_mut().insert(object, State::Unready.because(readiness::lingering(found)));
            }
        }
        tracing::info!(progress = object.to_string(), done = true, "{object}: gone");
        left.borrow_mut().remove(object);
        Ok(())
    });
    let outcome = timeout_at(context.limit() + GRACE, follows.buffer_unordered(MOST_WATCHES).try_collect::<()>()).await;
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
