//! One look at every member, each on a new connection, since open ones outlive an expired certificate.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::api;
use super::connection::{CallError, Connection, PERMISSION_DENIED};
use super::tls::{Credentials, NO_CONNECTION};
use crate::engine::readers::gate::Fault;
use crate::engine::status::{Finding, ObjectRow, Status};
use crate::objects::readiness::State;
use crate::prose::first_few;

pub(super) struct Survey {
    /// One for each endpoint of the plan.
    pub(super) members: Vec<Member>,
    pub(super) faults: Vec<Fault>,
}

pub(super) struct Member {
    pub(super) name: String,
    pub(super) id: u64,
    pub(super) endpoint: (String, u16),
    pub(super) peer_endpoint: Option<(String, u16)>,
    pub(super) outcome: Result<api::Status, String>,
}

type Answer = Result<(api::Status, Vec<api::Member>), String>;

impl Survey {
    pub(super) async fn take(endpoints: &[(String, u16)], credentials: &Credentials) -> Self {
        let answers = join_all(endpoints.iter().map(async |endpoint| {
            ask(endpoint, credentials)
                .await
                .map_err(|error| error.message)
        }))
        .await;
        Self::judge(endpoints, answers)
    }

    pub(super) fn impossible(why: String) -> Self {
        Self {
            members: Vec::new(),
            faults: vec![Fault {
                of: None,
                message: why,
            }],
        }
    }

    fn judge(endpoints: &[(String, u16)], answers: Vec<Answer>) -> Self {
        let roster = answers
            .iter()
            .flatten()
            .map(|(_, roster)| roster.clone())
            .next()
            .unwrap_or_default();
        let members: Vec<Member> = endpoints
            .iter()
            .zip(answers)
            .map(|(endpoint, answer)| {
                Member::new(endpoint, answer.map(|(status, _)| status), &roster)
            })
            .collect();
        let mut faults: Vec<Fault> = (members.iter())
            .filter_map(|member| {
                Some(Fault {
                    of: Some(member.name.clone()),
                    message: format!(
                        "etcd member {} is unhealthy ({})",
                        member.name,
                        member.outcome.as_ref().err()?
                    ),
                })
            })
            .collect();
        let statuses: Vec<&api::Status> =
            members.iter().flat_map(|member| &member.outcome).collect();
        let distinct = |field: fn(&api::Status) -> u64| {
            statuses
                .iter()
                .map(|status| field(status))
                .collect::<BTreeSet<u64>>()
                .len()
        };
        let voters: Vec<&str> = roster
            .iter()
            .filter(|member| !member.is_learner)
            .map(|member| member.name.as_str())
            .collect();
        let mut of_the_whole: BTreeSet<String> = statuses
            .iter()
            .flat_map(|status| &status.errors)
            .map(|error| format!("etcd reports: {}", error.trim()))
            .collect();
        if distinct(|status| status.header.cluster_id) > 1 {
            of_the_whole.insert("the endpoints belong to different etcd clusters".to_owned());
        } else if distinct(|status| status.header.member_id) < statuses.len() {
            of_the_whole.insert(
                "two endpoints lead to the same etcd member; each needs its own address".to_owned(),
            );
        } else if distinct(|status| status.leader) > 1 {
            of_the_whole.insert("etcd's members disagree on their leader".to_owned());
        }
        if !roster.is_empty() && voters.len() != endpoints.len() {
            of_the_whole.insert(format!(
                "etcd has {} voting members ({}), but the plan expects {}",
                voters.len(),
                voters.join(", "),
                endpoints.len()
            ));
        }
        faults.splice(
            ..0,
            of_the_whole
                .into_iter()
                .map(|message| Fault { of: None, message }),
        );
        Self { members, faults }
    }

    pub(super) fn leader(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.is_leader())
    }

    /// An example, if not one member could be connected to.
    pub(super) fn unreachable(&self) -> Option<&str> {
        let causes: Option<Vec<&String>> = self
            .members
            .iter()
            .map(|member| {
                member
                    .outcome
                    .as_ref()
                    .err()
                    .filter(|why| why.starts_with(NO_CONNECTION))
            })
            .collect();
        causes?.first().map(|why| why.as_str())
    }

    fn describe_faults(&self) -> String {
        first_few(
            self.faults
                .iter()
                .map(|fault| fault.message.clone())
                .collect(),
        )
    }

    pub(super) fn status(&self) -> Status {
        let row = |member: &Member| {
            let verdict = match &member.outcome {
                Ok(status) => State::Ready.because(format!(
                    "{}, etcd {}",
                    if member.is_leader() {
                        "leader"
                    } else {
                        "follower"
                    },
                    status.version
                )),
                Err(why) => State::Unready.because(why),
            };
            ObjectRow::new(format!("member/{}", member.name), "", verdict)
        };
        let health = if self.faults.is_empty() {
            let message = format!(
                "{} members serve reads, with one leader and no alarm",
                self.members.len()
            );
            Ok(Finding::new("Ready", message))
        } else {
            Err(Finding::new("NotReady", self.describe_faults()))
        };
        Status {
            health,
            objects: self.members.iter().map(row).collect(),
            ..Status::default()
        }
    }
}

impl Member {
    /// A member that doesn't answer is named by its peer URL's host, or else by its own first label.
    fn new(
        endpoint: &(String, u16),
        outcome: Result<api::Status, String>,
        roster: &[api::Member],
    ) -> Self {
        let is_address = endpoint.0.parse::<std::net::IpAddr>().is_ok();
        let first_label = if is_address {
            None
        } else {
            endpoint.0.split('.').next()
        };
        let listed = match &outcome {
            Ok(status) => roster
                .iter()
                .find(|member| member.id == status.header.member_id),
            Err(_) => {
                let mut alike = roster.iter().filter(|member| {
                    Some(member.name.as_str()) == first_label
                        || peer_endpoint(member).is_some_and(|(host, _)| host == endpoint.0)
                });
                match (alike.next(), alike.next()) {
                    (only, None) => only,
                    _ => None,
                }
            }
        };
        let name = listed
            .map(|member| member.name.as_str())
            .filter(|name| !name.is_empty())
            .or(first_label);
        Self {
            name: name.map_or_else(|| format!("{}:{}", endpoint.0, endpoint.1), str::to_owned),
            id: listed.map_or(0, |member| member.id),
            endpoint: endpoint.clone(),
            peer_endpoint: listed.and_then(peer_endpoint),
            outcome,
        }
    }

    fn is_leader(&self) -> bool {
        self.outcome
            .as_ref()
            .is_ok_and(|status| status.leader == status.header.member_id)
    }
}

fn peer_endpoint(member: &api::Member) -> Option<(String, u16)> {
    let url = member
        .peer_urls
        .iter()
        .filter_map(|url| url.parse::<http::Uri>().ok())
        .find(|url| url.scheme_str() == Some("https"))?;
    Some((
        url.host()?.trim_matches(['[', ']']).to_owned(),
        url.port_u16()?,
    ))
}

/// A linearizable read proves that the member has a quorum behind it and has caught up with it.
/// Alarms come with the status, which unlike the Alarm call adds nothing to the raft log.
pub(super) async fn ask(
    endpoint: &(String, u16),
    credentials: &Credentials,
) -> Result<(api::Status, Vec<api::Member>), CallError> {
    let mut connection = Connection::open(endpoint, credentials).await?;
    match connection
        .call::<api::Empty>(
            "KV/Range",
            &api::Range {
                key: b"keystrap-health".to_vec(),
                count_only: true,
            },
        )
        .await
    {
        // etcd checks permissions only after the read has reached its quorum.
        Err(error) if error.code != PERMISSION_DENIED => return Err(error),
        _ => {}
    }
    let status = connection
        .call("Maintenance/Status", &api::Empty {})
        .await?;
    Ok((
        status,
        connection
            .call::<api::MemberList>("Cluster/MemberList", &api::Empty {})
            .await?
            .members,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer is a member's id and the leader that it names.
    fn faults(answers: &[Option<(u64, u64)>], roster_size: u64) -> Vec<String> {
        let roster: Vec<api::Member> = (1..=roster_size)
            .map(|id| api::Member {
                id,
                name: format!("db-{id}"),
                ..Default::default()
            })
            .collect();
        let endpoints: Vec<(String, u16)> = (1..=answers.len())
            .map(|id| (format!("db-{id}.db"), 2379))
            .collect();
        let answer = |answer: &Option<(u64, u64)>| {
            let (member_id, leader) = answer.ok_or("refused")?;
            Ok((
                api::Status {
                    header: api::Header {
                        cluster_id: 9,
                        member_id,
                    },
                    leader,
                    ..Default::default()
                },
                roster.clone(),
            ))
        };
        Survey::judge(&endpoints, answers.iter().map(answer).collect())
            .faults
            .into_iter()
            .map(|fault| fault.message)
            .collect()
    }

    #[test]
    fn a_cluster_is_healthy_only_whole_and_agreed() {
        assert_eq!(
            faults(&[Some((1, 1)), Some((2, 1)), Some((3, 1))], 3),
            [""; 0]
        );
        assert_eq!(
            faults(&[Some((1, 1)), None, Some((3, 1))], 3),
            ["etcd member db-2 is unhealthy (refused)"]
        );
        assert_eq!(
            faults(&[Some((1, 1)), Some((2, 2))], 2),
            ["etcd's members disagree on their leader"]
        );
        assert!(
            faults(&[Some((1, 1)), Some((1, 1))], 2)[0]
                .starts_with("two endpoints lead to the same")
        );
        assert!(
            faults(&[Some((1, 1)), Some((2, 1))], 3)[0].starts_with(
                "etcd has 3 voting members (db-1, db-2, db-3), but the plan expects 2"
            )
        );
    }
}
