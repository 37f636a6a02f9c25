//! Asking a StatefulSet's members for their list, and changing it.

use futures::future::join_all;
use prost::Message;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::api;
use super::connection::{CallError, Connection};
use super::ledger::Ledger;
use super::membership::{Entry, View};
use super::survey;
use super::tls::{CONNECT_TIMEOUT, Credentials};

const PEER_PORT: u16 = 2380;
/// It holds the size that the members go by. A ConfigMap would reach a pod that was just removed too late to keep it out.
const SIZE_LEDGER: &str = "keystrap:size";

/// The pods of one StatefulSet.
pub(super) struct Roster<'a> {
    pub(super) set: &'a str,
    /// What follows a pod's name in its DNS name.
    pub(super) domain: &'a str,
    pub(super) port: u16,
    pub(super) credentials: &'a Credentials,
}

enum Answer {
    Quorum(api::Status, Vec<api::Member>),
    NoQuorum,
    Silent(String),
}

pub(super) fn peer_url(set: &str, ordinal: u32, domain: &str) -> String {
    format!("https://{set}-{ordinal}.{domain}:{PEER_PORT}")
}

impl Roster<'_> {
    /// Asks the pods with these ordinals.
    pub(super) async fn view(&self, ordinals: impl Iterator<Item = u32>) -> View {
        let answers =
            join_all(ordinals.map(async |ordinal| (ordinal, self.ask(ordinal).await))).await;
        let healthy: Vec<(u32, &api::Status, &Vec<api::Member>)> = answers
            .iter()
            .filter_map(|(ordinal, answer)| match answer {
                Answer::Quorum(status, members) => Some((*ordinal, status, members)),
                _ => None,
            })
            .collect();
        let Some((source, status, members)) = healthy
            .iter()
            .max_by_key(|(_, status, _)| status.applied_index)
        else {
            let causes = answers.iter().map(|(_, answer)| match answer {
                Answer::Silent(why) => Some(why.clone()),
                _ => None,
            });
            let causes: Option<Vec<String>> = causes.collect();
            return causes.map_or(View::NoQuorum, |causes| {
                View::Silent(causes.into_iter().next().unwrap_or_default())
            });
        };
        let entry = |member: &api::Member| Entry {
            id: member.id,
            ordinal: member.peer_urls.iter().find_map(|url| self.ordinal_of(url)),
            name: member.name.clone(),
            peer_urls: member.peer_urls.clone(),
            is_learner: member.is_learner,
            has_started: !member.client_urls.is_empty(),
            is_healthy: healthy
                .iter()
                .any(|(_, status, _)| status.header.member_id == member.id),
            is_leader: status.leader == member.id,
        };
        match self.size(*source).await {
            Ok(size) => View::Quorum {
                members: members.iter().map(entry).collect(),
                size,
            },
            Err(_) => View::NoQuorum,
        }
    }

    /// A member that has restarted without a quorum listens, and never answers.
    pub(super) async fn is_any_running(&self, pods: u32) -> bool {
        let listens = async |ordinal: u32| {
            matches!(
                timeout(CONNECT_TIMEOUT, TcpStream::connect(self.endpoint(ordinal))).await,
                Ok(Ok(_))
            )
        };
        join_all((0..pods).map(listens)).await.contains(&true)
    }

    async fn ask(&self, ordinal: u32) -> Answer {
        let status = match self.status(ordinal).await {
            Ok(status) => status,
            Err(error) => return Answer::Silent(format!("{}-{ordinal}: {error}", self.set)),
        };
        if status.is_learner || status.leader == 0 {
            return Answer::NoQuorum;
        }
        let answer = survey::ask(&self.endpoint(ordinal), self.credentials).await;
        answer.map_or(Answer::NoQuorum, |(status, members)| {
            Answer::Quorum(status, members)
        })
    }

    pub(super) async fn status(&self, ordinal: u32) -> Result<api::Status, CallError> {
        self.open(ordinal)
            .await?
            .call("Maintenance/Status", &api::Empty {})
            .await
    }

    /// While it is being changed there are two, and the lower holds.
    async fn size(&self, ordinal: u32) -> Result<Option<u32>, CallError> {
        let ledger = Ledger::read(&mut self.open(ordinal).await?, SIZE_LEDGER).await?;
        Ok(ledger
            .lines
            .iter()
            .filter_map(|line| line.parse().ok())
            .min())
    }

    pub(super) async fn set_size(&self, members: &[Entry], size: u32) -> Result<(), CallError> {
        let connection = &mut self.open_any(members, |_| true).await?;
        let mut ledger = Ledger::read(connection, SIZE_LEDGER).await?;
        let wanted = size.to_string();
        ledger.add(connection, &wanted).await?;
        for other in ledger.lines.clone().iter().filter(|line| **line != wanted) {
            ledger.strike(connection, other).await?;
        }
        Ok(())
    }

    pub(super) async fn add_learner(
        &self,
        members: &[Entry],
        ordinal: u32,
    ) -> Result<(), CallError> {
        let request = api::MemberAdd {
            peer_urls: vec![peer_url(self.set, ordinal, self.domain)],
            is_learner: true,
        };
        self.send(members, |_| true, "Cluster/MemberAdd", &request)
            .await
    }

    pub(super) async fn remove(&self, members: &[Entry], id: u64) -> Result<(), CallError> {
        self.send(
            members,
            |member| member.id != id,
            "Cluster/MemberRemove",
            &api::MemberId { id },
        )
        .await
    }

    /// A follower would pass it on without our identity.
    pub(super) async fn promote(&self, members: &[Entry], id: u64) -> Result<(), CallError> {
        self.send(
            members,
            |member| member.is_leader,
            "Cluster/MemberPromote",
            &api::MemberId { id },
        )
        .await
    }

    pub(super) async fn move_leader(
        &self,
        members: &[Entry],
        target: u64,
    ) -> Result<(), CallError> {
        self.send(
            members,
            |member| member.is_leader,
            "Maintenance/MoveLeader",
            &api::MoveLeader { target },
        )
        .await
    }

    async fn send(
        &self,
        members: &[Entry],
        may_take_it: impl Fn(&Entry) -> bool,
        method: &str,
        request: &impl Message,
    ) -> Result<(), CallError> {
        self.open_any(members, may_take_it)
            .await?
            .call::<api::Empty>(method, request)
            .await
            .map(drop)
    }

    async fn open_any(
        &self,
        members: &[Entry],
        is_fit: impl Fn(&Entry) -> bool,
    ) -> Result<Connection, CallError> {
        let fit = members
            .iter()
            .filter(|member| member.is_healthy && is_fit(member))
            .filter_map(|member| member.ordinal)
            .min();
        self.open(fit.ok_or_else(|| {
            CallError::unavailable("no healthy member can take the call".to_owned())
        })?)
        .await
    }

    async fn open(&self, ordinal: u32) -> Result<Connection, CallError> {
        Connection::open(&self.endpoint(ordinal), self.credentials).await
    }

    fn endpoint(&self, ordinal: u32) -> (String, u16) {
        (format!("{}-{ordinal}.{}", self.set, self.domain), self.port)
    }

    fn ordinal_of(&self, peer_url: &str) -> Option<u32> {
        let (pod, domain) = peer_url.strip_prefix("https://")?.split_once('.')?;
        let ordinal = pod
            .strip_prefix(self.set)?
            .strip_prefix('-')?
            .parse()
            .ok()?;
        (domain == format!("{}:{PEER_PORT}", self.domain)).then_some(ordinal)
    }
}
