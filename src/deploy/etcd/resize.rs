//! `manageMembers`, before anything else of a deploy: refusing what would harm the cluster, storing its size, and shrinking it.

use std::cmp::Ordering;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::error::EtcdError;
use super::membership::{Entry, Shrink, View, next_shrink};
use super::record::{ClusterRecord, KEYS, Set, Surroundings};
use super::roster::Roster;
use super::tls::Credentials;
use crate::clock::Time;
use crate::cluster::Filter;
use crate::engine::MANAGED_BY;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::{Attempt, Context, Permissions};
use crate::objects::kind::{CLAIM, CONFIG_MAP};
use crate::objects::{Claim, Record, typed};
use crate::plan::{EtcdSpec, ManagedSpec};
use crate::store::LostRaces;

/// For a member that is just restarting, or an election.
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Resize<'a> {
    pub(super) spec: &'a EtcdSpec,
    pub(super) managed: &'a ManagedSpec,
    pub(super) context: &'a Context,
}

pub(super) fn permissions(managed: &ManagedSpec, permissions: &mut Permissions) {
    permissions.over(CONFIG_MAP, &managed.set.namespace, &["create"]);
    permissions.on(&managed.record, &["get", "patch"]);
    permissions.over(CLAIM, &managed.set.namespace, &["list"]);
}

impl Resize<'_> {
    /// A CronJob may have the older plan, and so only notes that the cluster has formed.
    pub(super) async fn prepare(&self) -> Result<()> {
        let managed = self.managed;
        let (mut record, around) = tokio::try_join!(self.record(), self.surroundings())?;
        if around.is_fresh(&record) && !self.context.options.is_renewal {
            record = ClusterRecord {
                new_cluster: managed.new_cluster,
                ..ClusterRecord::default()
            };
            return self
                .store(
                    &record,
                    "no claim is left of an earlier cluster, so a new one may start",
                )
                .await;
        }
        let live = around.set.as_ref().map(|set| set.replicas);
        if let Some(set) = around
            .set
            .as_ref()
            .filter(|set| set.has_ready_pod && !record.is_formed)
        {
            record = self.formed(&record, set, set.replicas);
            self.store(&record, FORMED).await?;
        }
        if self.context.options.is_renewal {
            return Ok(());
        }
        let pods = managed.size.max(record.size).max(live.unwrap_or(0));
        if managed.new_cluster > record.new_cluster {
            return self.start_over(pods).await;
        }
        if record.is_formed && record.domain != managed.domain {
            return Err(EtcdError::DomainChanged {
                stored: record.domain,
            }
            .into());
        }
        let had = if record.is_formed {
            record.size
        } else {
            live.unwrap_or(around.claims.len() as u32)
        };
        let is_stopped = live.is_none_or(|live| live == 0);
        match had.cmp(&managed.size) {
            Ordering::Equal if is_stopped || !record.is_formed && live == Some(had) => Ok(()),
            Ordering::Equal if live <= Some(had) => self.align().await,
            _ if is_stopped && had == 0 => Ok(()),
            _ if is_stopped => Err(EtcdError::ResizedWhileStopped { had }.into()),
            _ => {
                self.resize(pods).await?;
                let set = around
                    .set
                    .iter()
                    .map(|set| self.formed(&record, set, managed.size))
                    .next();
                self.store(
                    &set.unwrap_or(record),
                    &format!("the cluster's size is now {}", managed.size),
                )
                .await
            }
        }
    }

    /// Notes the cluster, once its members are as planned.
    pub(super) async fn conclude(&self) -> Result<()> {
        let (record, around) = tokio::try_join!(self.record(), self.surroundings())?;
        if let Some(set) = around
            .set
            .as_ref()
            .filter(|set| !record.is_formed || set.uid != record.set_uid)
        {
            self.store(&self.formed(&record, set, self.managed.size), FORMED)
                .await?;
        }
        Ok(())
    }

    /// Brings the size in etcd up with the plan, where the members can be asked. A snapshot brings an old one along, and a late pod may leave a learner behind.
    async fn align(&self) -> Result<()> {
        let Attempt::Done(credentials) = Credentials::load(self.spec, self.context).await? else {
            return Ok(());
        };
        let size = self.managed.size;
        match self.roster(&credentials).view(0..size).await {
            View::Quorum {
                members,
                size: stored,
            } if stored != Some(size)
                && members
                    .iter()
                    .all(|member| member.is_healthy || member.is_learner)
                || members
                    .iter()
                    .any(|member| member.is_surplus(size) && member.is_learner) =>
            {
                let pods = members
                    .iter()
                    .filter_map(|member| member.ordinal)
                    .max()
                    .map_or(size, |last| size.max(last + 1));
                self.resize(pods).await
            }
            _ => Ok(()),
        }
    }

    fn formed(&self, record: &ClusterRecord, set: &Set, size: u32) -> ClusterRecord {
        let managed = self.managed;
        let new_cluster = if record.is_formed {
            record.new_cluster
        } else {
            managed.new_cluster
        };
        ClusterRecord {
            is_formed: true,
            size,
            domain: managed.domain.clone(),
            set_uid: set.uid.clone(),
            new_cluster,
        }
    }

    async fn start_over(&self, pods: u32) -> Result<()> {
        if let Attempt::Done(credentials) = Credentials::load(self.spec, self.context).await?
            && self.roster(&credentials).is_any_running(pods).await
        {
            return Err(EtcdError::StillAnswers.into());
        }
        let record = ClusterRecord {
            new_cluster: self.managed.new_cluster,
            ..ClusterRecord::default()
        };
        self.store(
            &record,
            "newCluster was raised, so empty members may start a new cluster",
        )
        .await
    }

    /// `pods` is how many may be members.
    async fn resize(&self, pods: u32) -> Result<()> {
        let context = self.context;
        let size = self.managed.size;
        let look = async || {
            Ok(self
                .look(pods)
                .await?
                .map_or_else(Attempt::NotYet, Attempt::Done))
        };
        let patience = if context.options.dry_run {
            Duration::ZERO
        } else {
            PATIENCE
        };
        let members = match context
            .poll_until(context.limit().min(Instant::now() + patience), "etcd", look)
            .await?
        {
            Attempt::Done(members) => members,
            Attempt::NotYet(why) => return Err(EtcdError::NotResized { size, why }.into()),
        };
        if context.options.dry_run {
            members
                .iter()
                .filter(|member| member.is_surplus(size))
                .for_each(|member| self.note_removal(member));
            return Ok(());
        }
        context.poll("etcd", async || self.step(pods).await).await
    }

    /// The members, if they can take the change; or why not.
    async fn look(&self, pods: u32) -> Result<Result<Vec<Entry>, String>> {
        let credentials = match Credentials::load(self.spec, self.context).await? {
            Attempt::Done(credentials) => credentials,
            Attempt::NotYet(why) => return Ok(Err(why)),
        };
        let size = self.managed.size;
        let members = match self.roster(&credentials).view(0..pods).await {
            View::Quorum { members, .. } => members,
            View::NoQuorum => return Ok(Err("it has no quorum".to_owned())),
            View::Silent(why) => return Ok(Err(format!("no member answers ({why})"))),
        };
        let sick = members
            .iter()
            .find(|member| !member.is_learner && !member.is_healthy && !member.is_surplus(size))
            .and_then(|member| member.ordinal);
        Ok(match (next_shrink(&members, size), sick) {
            (Shrink::Blocked(ordinal), _) | (_, Some(ordinal)) => Err(format!(
                "its member {}-{ordinal} is to stay, and is not healthy",
                self.managed.set.name
            )),
            _ => Ok(members),
        })
    }

    async fn step(&self, pods: u32) -> Result<Attempt<()>> {
        let size = self.managed.size;
        let credentials = match Credentials::load(self.spec, self.context).await? {
            Attempt::Done(credentials) => credentials,
            Attempt::NotYet(why) => return Ok(Attempt::NotYet(why)),
        };
        let roster = self.roster(&credentials);
        let View::Quorum {
            members,
            size: stored,
        } = roster.view(0..pods).await
        else {
            return Ok(Attempt::NotYet("it has no quorum".to_owned()));
        };
        let (outcome, what) = match next_shrink(&members, size) {
            _ if stored != Some(size) => (
                roster.set_size(&members, size).await,
                "storing its size".to_owned(),
            ),
            Shrink::Done => return Ok(Attempt::Done(())),
            Shrink::Blocked(ordinal) => (
                Ok(()),
                format!(
                    "its member {}-{ordinal} is to stay, and is not healthy",
                    roster.set
                ),
            ),
            Shrink::MoveLeader { from, to } => (
                roster.move_leader(&members, to.id).await,
                format!("moving its leadership from {} to {}", from.name, to.name),
            ),
            Shrink::Remove(member) => (
                roster
                    .remove(&members, member.id)
                    .await
                    .map(|()| self.note_removal(&member)),
                format!("removing {}", member.name),
            ),
        };
        Ok(Attempt::NotYet(outcome.map_or_else(
            |error| format!("{what}: {error}"),
            |()| what.clone(),
        )))
    }

    fn note_removal(&self, member: &Entry) {
        let name = format!(
            "etcd-member/{}-{}",
            self.managed.set.name,
            member.ordinal.unwrap_or_default()
        );
        self.context.record(
            "deleted",
            name,
            "",
            "Surplus",
            format!(
                "the plan has {} members; its claim stays",
                self.managed.size
            ),
        );
    }

    fn roster<'a>(&'a self, credentials: &'a Credentials) -> Roster<'a> {
        Roster {
            set: &self.managed.set.name,
            domain: &self.managed.domain,
            port: self.managed.port,
            credentials,
        }
    }

    async fn record(&self) -> Result<ClusterRecord> {
        Ok(parse(
            self.context
                .store
                .read(&self.managed.record)
                .await?
                .as_ref(),
        ))
    }

    /// A record that says nothing is not worth creating.
    async fn store(&self, record: &ClusterRecord, why: &str) -> Result<()> {
        let context = self.context;
        let address = &self.managed.record;
        let mut races = LostRaces::default();
        loop {
            let stored = context.store.read(address).await?;
            if parse(stored.as_ref()) == *record {
                return Ok(());
            }
            let mut edit = record.edit();
            edit.labels
                .insert(MANAGED_BY.0.to_owned(), Some(MANAGED_BY.1.to_owned()));
            if context.options.dry_run
                || context
                    .store
                    .write(address, stored.as_ref(), &edit)
                    .await?
                    .is_some()
            {
                context.changed(
                    if stored.is_none() {
                        "created"
                    } else {
                        "updated"
                    },
                    address,
                    "Membership",
                    why,
                );
                return Ok(());
            }
            races.back_off().await?;
        }
    }

    async fn surroundings(&self) -> Result<Surroundings> {
        let cluster = self.context.cluster()?;
        let address = &self.managed.set;
        let all = Filter::Labels(String::new());
        let (set, claims) = tokio::try_join!(
            cluster.get(address),
            cluster.list(CLAIM, &address.namespace, &all)
        )?;
        let count =
            |set: &Value, path: &str| set.pointer(path).and_then(Value::as_u64).unwrap_or(0) as u32;
        let claims = claims
            .iter()
            .filter_map(|claim| Claim::of(typed(&claim["metadata"]).ok()?));
        Ok(Surroundings {
            set: set.map(|set| Set {
                uid: set.uid().to_owned(),
                created_at: Time::parse(set.text("/metadata/creationTimestamp")).unwrap_or(Time(0)),
                replicas: count(&set, "/spec/replicas"),
                has_ready_pod: count(&set, "/status/readyReplicas") > 0,
            }),
            claims: claims
                .filter(|claim| {
                    claim
                        .address
                        .name
                        .starts_with(&format!("data-{}-", address.name))
                        && claim.is_named_after(address)
                })
                .map(|claim| claim.created_at)
                .collect(),
        })
    }
}

const FORMED: &str = "the cluster has formed, so no member starts another";

fn parse(stored: Option<&Record>) -> ClusterRecord {
    let text = |key: &'static str| {
        Some((
            key,
            String::from_utf8_lossy(stored?.get(key)?.expose()).into_owned(),
        ))
    };
    ClusterRecord::parse(&KEYS.into_iter().filter_map(text).collect())
}
