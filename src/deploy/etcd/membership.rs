//! The next change to an etcd cluster's members, from its member list alone. So a killed run or pod carries on.
//!
//! A pod joins by itself, since Helm may run no hook until it is ready. A hook removes members, before their pods go.

/// One entry of the member list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) id: u64,
    /// None for a member that is no pod of the StatefulSet.
    pub(super) ordinal: Option<u32>,
    pub(super) name: String,
    pub(super) peer_urls: Vec<String>,
    pub(super) is_learner: bool,
    /// Whether it has ever served.
    pub(super) has_started: bool,
    /// Whether it has just served a linearizable read.
    pub(super) is_healthy: bool,
    pub(super) is_leader: bool,
}

/// What the members say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum View {
    Quorum {
        members: Vec<Entry>,
        /// The size that a hook has stored in etcd.
        size: Option<u32>,
    },
    NoQuorum,
    /// With an example of why.
    Silent(String),
}

/// A pod that is about to start etcd.
#[derive(Clone, Copy)]
pub(super) struct Starter {
    pub(super) ordinal: u32,
    pub(super) has_log: bool,
    /// The chart's `replicas`.
    pub(super) replicas: u32,
    /// Whether there has been a cluster.
    pub(super) is_formed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Start {
    /// On its own data.
    Resume,
    Bootstrap,
    /// On an empty disk, under the entry that it has among these.
    Join(Vec<Entry>),
    /// Its data is that of a member which is gone.
    SetAside,
    Remove(u64),
    AddLearner,
    Wait(Waiting),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Waiting {
    #[error(
        "the cluster's size is {0}, which leaves this pod out. Set `replicas` by `helm upgrade`"
    )]
    Surplus(u32),
    #[error("another member is joining")]
    OtherLearner,
    #[error(
        "its disk is empty, and the other members have no quorum. It starts no second cluster. If their volumes are lost too, restore a snapshot; or, for an empty cluster, raise the chart's value `newCluster`"
    )]
    NoQuorum,
}

pub(super) fn next_start(starter: Starter, view: &View) -> Start {
    let View::Quorum { members, size } = view else {
        return match view {
            _ if starter.has_log => Start::Resume,
            View::Silent(_) if !starter.is_formed && starter.ordinal < starter.replicas => {
                Start::Bootstrap
            }
            _ => Start::Wait(Waiting::NoQuorum),
        };
    };
    let size = size.unwrap_or(starter.replicas);
    let own = members
        .iter()
        .find(|member| member.ordinal == Some(starter.ordinal));
    let learner = members.iter().find(|member| member.is_learner);
    match (own, learner) {
        (Some(own), _) if starter.has_log && own.has_started => Start::Resume,
        // An entry and a disk that don't fit each other. The quorum that has answered does without this member.
        (Some(own), _) if starter.has_log || own.has_started => Start::Remove(own.id),
        _ if starter.ordinal >= size => Start::Wait(Waiting::Surplus(size)),
        (Some(_), _) => Start::Join(members.clone()),
        (None, _) if starter.has_log => Start::SetAside,
        (None, Some(learner)) if learner.is_surplus(size) => Start::Remove(learner.id),
        (None, Some(_)) => Start::Wait(Waiting::OtherLearner),
        (None, None) => Start::AddLearner,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Shrink {
    Done,
    Remove(Entry),
    MoveLeader {
        from: Entry,
        to: Entry,
    },
    /// The ordinal of a member that is to stay, and is no healthy voter.
    Blocked(u32),
}

/// Only while every member that stays is healthy does no removal cost the quorum.
pub(super) fn next_shrink(members: &[Entry], size: u32) -> Shrink {
    let surplus = members.iter().filter(|member| member.is_surplus(size));
    let Some(next) = surplus.max_by_key(|member| {
        (
            member.is_learner,
            !member.is_healthy,
            !member.is_leader,
            member.ordinal,
        )
    }) else {
        return Shrink::Done;
    };
    let staying = |ordinal: u32| {
        members.iter().find(|member| {
            member.ordinal == Some(ordinal) && member.is_healthy && !member.is_learner
        })
    };
    if let Some(ordinal) = (0..size).find(|ordinal| !next.is_learner && staying(*ordinal).is_none())
    {
        return Shrink::Blocked(ordinal);
    }
    match staying(0).filter(|_| next.is_leader) {
        Some(to) => Shrink::MoveLeader {
            from: next.clone(),
            to: to.clone(),
        },
        None => Shrink::Remove(next.clone()),
    }
}

impl Entry {
    pub(super) fn is_surplus(&self, size: u32) -> bool {
        self.ordinal.is_some_and(|ordinal| ordinal >= size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PODS: u32 = 5;

    /// A disk holds the ID of the member whose log it has.
    #[derive(Clone, Copy, Default)]
    struct Pod {
        disk: Option<u64>,
        is_running: bool,
    }

    struct Model {
        members: Vec<Entry>,
        pods: [Pod; PODS as usize],
        size: u32,
        last_id: u64,
        joins: usize,
    }

    impl Model {
        fn is_up(&self, member: &Entry) -> bool {
            let pod = self.pods[member.ordinal.unwrap() as usize];
            pod.is_running && pod.disk == Some(member.id)
        }

        fn has_quorum(&self) -> bool {
            let voters = Vec::from_iter(self.members.iter().filter(|member| !member.is_learner));
            2 * voters.iter().filter(|voter| self.is_up(voter)).count() > voters.len()
        }

        fn view(&self) -> View {
            let seen = |member: &Entry| Entry {
                is_healthy: self.is_up(member) && !member.is_learner,
                ..member.clone()
            };
            if self.has_quorum() {
                View::Quorum {
                    members: self.members.iter().map(seen).collect(),
                    size: Some(self.size),
                }
            } else {
                View::Silent(String::new())
            }
        }

        fn add(&mut self, ordinal: u32, is_learner: bool) {
            self.last_id += 1;
            self.members.push(Entry {
                id: self.last_id,
                ordinal: Some(ordinal),
                name: String::new(),
                peer_urls: Vec::new(),
                is_learner,
                has_started: !is_learner,
                is_healthy: false,
                is_leader: self.last_id == 1,
            });
        }

        fn remove(&mut self, id: u64) {
            self.members.retain(|member| member.id != id);
            self.pods
                .iter_mut()
                .filter(|pod| pod.disk == Some(id))
                .for_each(|pod| pod.is_running = false);
        }

        fn step_pod(&mut self, ordinal: u32) {
            let pod = self.pods[ordinal as usize];
            let own = self
                .members
                .iter()
                .position(|member| member.ordinal == Some(ordinal));
            let is_member = own.is_some_and(|own| pod.disk == Some(self.members[own].id));
            if pod.is_running {
                if let Some(own) = own.filter(|_| ordinal < self.size && self.has_quorum()) {
                    self.members[own].is_learner = false;
                }
                return;
            }
            match next_start(
                Starter {
                    ordinal,
                    has_log: pod.disk.is_some(),
                    replicas: PODS,
                    is_formed: true,
                },
                &self.view(),
            ) {
                Start::Resume => self.pods[ordinal as usize].is_running = is_member,
                Start::Bootstrap => panic!("a second cluster"),
                Start::Join(_) => {
                    let member = &mut self.members[own.unwrap()];
                    assert!(member.is_learner && !std::mem::replace(&mut member.has_started, true));
                    self.pods[ordinal as usize] = Pod {
                        disk: Some(member.id),
                        is_running: true,
                    };
                    self.joins += 1;
                }
                Start::SetAside => {
                    assert!(!is_member);
                    self.pods[ordinal as usize].disk = None;
                }
                Start::Remove(id) => self.remove(id),
                Start::AddLearner => self.add(ordinal, true),
                Start::Wait(_) => {}
            }
        }

        fn step_hook(&mut self) {
            let View::Quorum { members, .. } = self.view() else {
                return;
            };
            match next_shrink(&members, self.size) {
                Shrink::Remove(member) => {
                    assert!(!member.is_leader);
                    self.remove(member.id);
                }
                Shrink::MoveLeader { to, .. } => self
                    .members
                    .iter_mut()
                    .for_each(|member| member.is_leader = member.id == to.id),
                Shrink::Done | Shrink::Blocked(_) => {}
            }
        }
    }

    #[test]
    fn no_step_costs_the_quorum_and_the_cluster_reaches_its_size() {
        let mut joins = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut model = Model {
                members: Vec::new(),
                pods: Default::default(),
                size: 1,
                last_id: 0,
                joins: 0,
            };
            model.add(0, false);
            model.pods[0] = Pod {
                disk: Some(1),
                is_running: true,
            };
            for moment in 0..900 {
                let ordinal = random.u32(..PODS);
                let had_quorum = model.has_quorum();
                match random.u8(..if moment < 500 { 40 } else { 34 }) {
                    0..26 => model.step_pod(ordinal),
                    26..34 => model.step_hook(),
                    34..36 => model.size = random.u32(1..=PODS),
                    fault => {
                        let before = model.pods[ordinal as usize];
                        model.pods[ordinal as usize].is_running = false;
                        // A volume is lost only where the others can do without it.
                        model.pods[ordinal as usize].disk =
                            before.disk.filter(|_| fault < 39 || !model.has_quorum());
                        continue;
                    }
                }
                assert!(
                    model.has_quorum() || !had_quorum,
                    "seed {seed}, moment {moment}"
                );
            }
            assert!(
                model.members.len() == model.size as usize
                    && model
                        .members
                        .iter()
                        .all(|member| model.is_up(member) && !member.is_learner),
                "seed {seed}"
            );
            joins += model.joins;
        }
        assert!(joins > 1000);
    }

    #[test]
    fn only_silence_before_any_cluster_lets_a_pod_start_one() {
        let silent = View::Silent(String::new());
        let starter = Starter {
            ordinal: 1,
            has_log: false,
            replicas: 3,
            is_formed: false,
        };
        assert_eq!(next_start(starter, &silent), Start::Bootstrap);
        for (starter, view) in [
            (starter, &View::NoQuorum),
            (
                Starter {
                    is_formed: true,
                    ..starter
                },
                &silent,
            ),
            (
                Starter {
                    replicas: 1,
                    ..starter
                },
                &silent,
            ),
        ] {
            assert_eq!(next_start(starter, view), Start::Wait(Waiting::NoQuorum));
        }
    }
}
