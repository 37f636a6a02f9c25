//! What starts etcd in each pod of charts/etcd. It decides anew at every start, and then becomes etcd.

use std::convert::Infallible;
use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::error::EtcdError;
use super::membership::{Entry, Start, Starter, View, next_start};
use super::record::{ClusterRecord, KEYS};
use super::roster::{Roster, peer_url};
use super::tls::Credentials;
use crate::clock::Time;
use crate::error::Result;

const CLIENT_PORT: u16 = 2379;
const PAUSE: Duration = Duration::from_millis(500);

/// One pod of the StatefulSet.
pub(crate) struct Launcher {
    pub(crate) set: String,
    pub(crate) ordinal: u32,
    /// What follows its name in its DNS name.
    pub(crate) domain: String,
    /// etcd's `--data-dir`.
    pub(crate) data: PathBuf,
    /// The cluster's record, and the file `replicas`.
    pub(crate) cluster: PathBuf,
    /// The root user's Secret.
    pub(crate) root: PathBuf,
    /// The file that lets the startup probe pass. A learner has none, and so takes no clients.
    pub(crate) voter: PathBuf,
}

/// The message is told once, however long it holds.
#[derive(Default)]
struct Log(String);

impl Log {
    async fn wait(&mut self, why: String) {
        if self.0 != why {
            tracing::info!("waiting: {why}");
            self.0 = why;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Launcher {
    /// `promoter` is run beside an etcd that may be a learner.
    pub(crate) async fn launch(
        &self,
        mut etcd: Command,
        more: &[String],
        mut promoter: Command,
    ) -> Result<Infallible> {
        let flags = self.prepare().await.map_err(EtcdError::Volume)?;
        if self.learner_mark().exists() {
            promoter.spawn().map_err(EtcdError::NotStarted)?;
        } else {
            fs::write(&self.voter, "").map_err(EtcdError::Volume)?;
        }
        // The later flag wins, so the user's come last.
        Err(EtcdError::NotStarted(etcd.args(flags).args(more).exec()).into())
    }

    async fn prepare(&self) -> io::Result<Vec<String>> {
        remove_if_there(&self.voter)?;
        let mut log = Log::default();
        loop {
            let record = self.record();
            let starter = Starter {
                ordinal: self.ordinal,
                has_log: self.has_log(),
                replicas: self.replicas(),
                is_formed: record.is_formed,
            };
            let credentials = Credentials::read(&self.root);
            let view = self.view(&credentials).await;
            let members = match &view {
                View::Quorum { members, .. } => members.as_slice(),
                _ => &[],
            };
            let outcome = match (next_start(starter, &view), &credentials) {
                (Start::Resume, _) => {
                    return Ok(self.flags(
                        "existing",
                        self.peers(self.ordinal..self.ordinal + 1),
                        &record,
                    ));
                }
                (Start::Bootstrap, _) => {
                    tracing::info!("there has been no cluster, so this member starts one");
                    remove_if_there(&self.learner_mark())?;
                    return Ok(self.flags("new", self.peers(0..starter.replicas), &record));
                }
                (Start::Join(members), _) => {
                    tracing::info!("joining the cluster on an empty disk");
                    fs::write(self.learner_mark(), "")?;
                    return Ok(self.flags(
                        "existing",
                        members
                            .iter()
                            .flat_map(|member| self.peers_of(member))
                            .collect(),
                        &record,
                    ));
                }
                (Start::SetAside, _) => Ok(self.set_aside()?),
                (Start::Remove(id), Ok(credentials)) => self
                    .roster(credentials)
                    .remove(members, id)
                    .await
                    .map(|()| {
                        format!("removed the member {id:x}, which has lost its data or is surplus")
                    }),
                (Start::AddLearner, Ok(credentials)) => self
                    .roster(credentials)
                    .add_learner(members, self.ordinal)
                    .await
                    .map(|()| "added this member as a learner".to_owned()),
                (Start::Wait(why), _) => {
                    log.wait(
                        credentials
                            .as_ref()
                            .err()
                            .map_or(why.to_string(), |cause| format!("{why} ({cause})")),
                    )
                    .await;
                    continue;
                }
                (_, Err(_)) => continue,
            };
            match outcome {
                Ok(done) => tracing::info!("{done}"),
                Err(error) => {
                    log.wait(format!("the member list can't change yet: {error}"))
                        .await
                }
            }
        }
    }

    /// Ends once this member is a voter.
    pub(crate) async fn promote(&self) -> Result<()> {
        let mut log = Log::default();
        while let Err(why) = self.try_promoting().await {
            log.wait(why).await;
        }
        tracing::info!("this member is a voter");
        remove_if_there(&self.learner_mark())
            .and_then(|()| fs::write(&self.voter, ""))
            .map_err(|error| EtcdError::Volume(error).into())
    }

    /// etcd itself would promote a learner that has nine tenths of the log, or has never started.
    async fn try_promoting(&self) -> Result<(), String> {
        let credentials = Credentials::read(&self.root)?;
        let roster = self.roster(&credentials);
        let own = async || {
            roster
                .status(self.ordinal)
                .await
                .map_err(|error| format!("this member doesn't answer yet: {error}"))
        };
        if !own().await?.is_learner {
            return Ok(());
        }
        let View::Quorum { members, size } = roster.view(self.others()).await else {
            return Err("the other members have no quorum".to_owned());
        };
        if size.is_some_and(|size| self.ordinal >= size) {
            return Err("the cluster's size leaves this pod out".to_owned());
        }
        let leader = members
            .iter()
            .find(|member| member.is_leader)
            .and_then(|leader| leader.ordinal)
            .ok_or("there is no leader")?;
        let goal = roster
            .status(leader)
            .await
            .map_err(|error| error.to_string())?
            .applied_index;
        tokio::time::sleep(PAUSE).await;
        let status = own().await?;
        if status.applied_index < goal {
            return Err("this member is catching up".to_owned());
        }
        roster
            .promote(&members, status.header.member_id)
            .await
            .map_err(|error| format!("this member isn't promoted yet: {error}"))
    }

    async fn view(&self, credentials: &Result<Credentials, String>) -> View {
        match credentials {
            Ok(credentials) => self.roster(credentials).view(self.others()).await,
            Err(why) => View::Silent(why.clone()),
        }
    }

    fn others(&self) -> impl Iterator<Item = u32> {
        (0..self.replicas().max(self.record().size).max(self.ordinal))
            .filter(|other| *other != self.ordinal)
    }

    fn roster<'a>(&'a self, credentials: &'a Credentials) -> Roster<'a> {
        Roster {
            set: &self.set,
            domain: &self.domain,
            port: CLIENT_PORT,
            credentials,
        }
    }

    /// Another token keeps a new cluster's IDs apart from those on an old volume.
    fn flags(&self, state: &str, peers: Vec<String>, record: &ClusterRecord) -> Vec<String> {
        let suffix = if record.new_cluster == 0 {
            String::new()
        } else {
            format!("-{}", record.new_cluster)
        };
        vec![
            format!("--initial-cluster-state={state}"),
            format!("--initial-cluster={}", peers.join(",")),
            format!("--initial-cluster-token={}{suffix}", self.domain),
        ]
    }

    fn peers(&self, ordinals: impl Iterator<Item = u32>) -> Vec<String> {
        ordinals
            .map(|ordinal| {
                format!(
                    "{}-{ordinal}={}",
                    self.set,
                    peer_url(&self.set, ordinal, &self.domain)
                )
            })
            .collect()
    }

    fn peers_of(&self, member: &Entry) -> Vec<String> {
        match member.ordinal {
            Some(ordinal) => self.peers(ordinal..ordinal + 1),
            None => member
                .peer_urls
                .iter()
                .map(|url| format!("{:x}={url}", member.id))
                .collect(),
        }
    }

    fn set_aside(&self) -> io::Result<String> {
        let aside = self
            .data
            .with_extension(format!("removed-{}", Time::now().0));
        fs::rename(&self.data, &aside)?;
        Ok(format!(
            "the data is that of a removed member, or of an earlier cluster, and now lies in {}",
            aside.display()
        ))
    }

    /// As etcd tells it. A folder that can't be read is no proof of an empty disk.
    fn has_log(&self) -> bool {
        match fs::read_dir(self.data.join("member/wal")) {
            Ok(mut files) => files.next().is_some(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    fn learner_mark(&self) -> PathBuf {
        self.data.with_extension("learner")
    }

    fn record(&self) -> ClusterRecord {
        ClusterRecord::parse(
            &KEYS
                .into_iter()
                .filter_map(|key| Some((key, fs::read_to_string(self.cluster.join(key)).ok()?)))
                .collect(),
        )
    }

    fn replicas(&self) -> u32 {
        fs::read_to_string(self.cluster.join("replicas"))
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(0)
    }
}

fn remove_if_there(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}
