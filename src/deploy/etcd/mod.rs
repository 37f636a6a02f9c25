//! The `etcd` component: a cluster's health, its authentication and its members, over gRPC with mutual TLS.

mod api;
mod auth;
mod connection;
mod error;
pub(crate) mod launcher;
mod ledger;
mod membership;
mod record;
mod resize;
mod revoke;
mod roster;
mod survey;
mod tls;

use std::cell::Cell;

use async_trait::async_trait;

use crate::cluster::is_in_pod;
use crate::engine::readers::gate::GateStatus;
use crate::engine::readers::probe::{Origin, Probe};
use crate::engine::status::{Finding, Status};
use crate::error::Result;
use crate::lifecycle::{Attempt, Component, Context, Deployed, Gate, Needs, Permissions};
use crate::objects::kind::STATEFUL_SET;
use crate::objects::readiness::{self, State};
use crate::objects::{Address, Pod};
use crate::plan::{EtcdSpec, Protocol};
use crate::pods::{Members, mismatches};
use crate::prose::first_few;
use crate::x509::AltName;
use connection::Connection;
use error::EtcdError;
use resize::Resize;
use survey::Survey;
use tls::Credentials;

pub(crate) struct Etcd {
    spec: EtcdSpec,
    /// As the members have last told it.
    peer_port: Cell<Option<u16>>,
}

impl Etcd {
    pub(crate) fn new(spec: EtcdSpec) -> Self {
        Self {
            spec,
            peer_port: Cell::default(),
        }
    }

    fn resize<'a>(&'a self, context: &'a Context) -> Option<Resize<'a>> {
        Some(Resize {
            spec: &self.spec,
            managed: self.spec.managed.as_ref()?,
            context,
        })
    }

    /// The Secrets are read anew each time, since a rotation changes them under a run.
    async fn survey(&self, context: &Context) -> Result<(Survey, Option<Credentials>)> {
        let credentials = match Credentials::load(&self.spec, context).await? {
            Attempt::Done(credentials) => credentials,
            Attempt::NotYet(why) => return Ok((Survey::impossible(why), None)),
        };
        let survey = Survey::take(&self.spec.endpoints, &credentials).await;
        if let Some((_, port)) = survey
            .members
            .iter()
            .find_map(|member| member.peer_endpoint.as_ref())
        {
            self.peer_port.set(Some(*port));
        }
        Ok((survey, Some(credentials)))
    }

    /// One look, or with `configures` one try at the auth settings.
    async fn attempt(&self, context: &Context, configures: bool) -> Result<Attempt<Status>> {
        let (survey, credentials) = self.survey(context).await?;
        let status = self
            .judge(&survey, credentials, context, configures)
            .await?;
        context.publish(&status);
        Ok(if status.is_healthy() {
            Attempt::Done(status)
        } else {
            Attempt::NotYet(status.summary().to_owned())
        })
    }

    async fn judge(
        &self,
        survey: &Survey,
        credentials: Option<Credentials>,
        context: &Context,
        configures: bool,
    ) -> Result<Status> {
        let mut status = survey.status();
        context.publish(&status);
        let (Some(credentials), []) = (credentials, survey.faults.as_slice()) else {
            return Ok(status);
        };
        let missing = match auth::converge(&self.spec, &credentials, context, configures).await {
            Ok(missing) => missing,
            Err(auth::Setback::Final(error)) => return Err(error.into()),
            Err(auth::Setback::Passing(why)) => vec![why],
        };
        if !missing.is_empty() {
            let why = format!("authentication is not as planned: {}", first_few(missing));
            status.note_fault(Finding::new("AuthIncomplete", why));
        }
        Ok(status)
    }

    /// Outside any pod, members that no connection reaches are judged by their StatefulSet, if that is ready.
    async fn assume_from_api(&self, survey: &Survey, context: &Context) -> Result<Option<Status>> {
        let (Some(set), Some(example), false) =
            (self.spec.stateful_set(), survey.unreachable(), is_in_pod())
        else {
            return Ok(None);
        };
        let found = context
            .cluster()?
            .optional()
            .get(set)
            .await
            .unwrap_or_default();
        let verdict = readiness::judge(set.kind.group, set.kind.kind, found.as_ref());
        if verdict.state != State::Ready {
            return Ok(None);
        }
        context.warn(format!("no etcd member can be reached from here ({example}), so their health is assumed. For proof, run keystrap in the cluster"));
        let assumed = Finding::new(
            "Assumed",
            format!("assumed from {set}: {}", verdict.message),
        );
        Ok(Some(Status {
            health: Ok(assumed),
            ..Status::default()
        }))
    }
}

#[async_trait(?Send)]
impl Component for Etcd {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions.on(&self.spec.client_secret, &["get"]);
        permissions.on(&self.spec.ca_secret, &["get"]);
        mismatches::permissions(&self.spec.members, permissions);
        if let Some(managed) = &self.spec.managed {
            resize::permissions(managed, permissions);
        }
    }

    async fn mismatches(&self, context: &Context) -> Result<Vec<String>> {
        mismatches::of(&[], &self.spec.members, context).await
    }

    async fn prepare(&self, context: &Context) -> Result<()> {
        let Some(resize) = self.resize(context) else {
            return Ok(());
        };
        resize.prepare().await
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        if !context.options.no_wait && !context.options.dry_run {
            let resize = self.resize(context);

            let status = context
                .poll("etcd", async || self.attempt(context, true).await)
                .await?;
            if let Some(resize) = resize {
                resize.conclude().await?;
            }
            return Ok(status.into());
        }
        let why = match self.attempt(context, true).await? {
            Attempt::Done(status) => return Ok(status.into()),
            Attempt::NotYet(why) => why,
        };
        if auth::is_planned(&self.spec.auth) {
            context.report().applied(
                false,
                "Pending",
                "authentication is left to a run that finds the cluster healthy",
            );
        }
        Ok(Status::unknown(Finding::new("NotAwaited", format!("not waited for: {why}"))).into())
    }

    async fn wait(&self, context: &Context) -> Result<Status> {
        context
            .poll("etcd", async || self.attempt(context, false).await)
            .await
    }

    async fn status(&self, context: &Context) -> Result<Status> {
        let (survey, credentials) = self.survey(context).await?;
        match self.assume_from_api(&survey, context).await? {
            Some(assumed) => Ok(assumed),
            None => self.judge(&survey, credentials, context, false).await,
        }
    }
}

#[async_trait(?Send)]
impl Gate for Etcd {
    async fn check(&self, context: &Context) -> Result<GateStatus> {
        let (survey, _) = self.survey(context).await?;
        Ok(GateStatus {
            leader: survey.leader().map(|leader| leader.name.clone()),
            faults: survey.faults,
        })
    }

    async fn hand_over(&self, context: &Context, leader: &str) -> Result<()> {
        let (survey, credentials) = self.survey(context).await?;
        let from = survey.leader().filter(|member| member.name == leader);
        let to = survey
            .members
            .iter()
            .find(|member| member.name != leader && member.outcome.is_ok());
        let (Some(from), Some(to), Some(credentials)) = (from, to, credentials) else {
            return Ok(());
        };
        let moved = async {
            Connection::open(&from.endpoint, &credentials)
                .await?
                .call::<api::Empty>("Maintenance/MoveLeader", &api::MoveLeader { target: to.id })
                .await
        };
        moved.await.map_err(EtcdError::LeaderNotMoved)?;
        tracing::info!("moved etcd's leadership from {leader} to {}", to.name);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Members for Etcd {
    fn may_run_in(&self, workload: &Address) -> bool {
        match self.spec.stateful_set() {
            Some(set) => set == workload,
            None => workload.kind.is(STATEFUL_SET),
        }
    }

    /// Each member's client port and peer port: at its pod's address, or by name if it is no pod of this workload.
    async fn probes(
        &self,
        workload: &Address,
        pods: &[Pod],
        context: &Context,
    ) -> Result<Vec<Probe>> {
        let probe = |pod: &str, host: String, port: u16, name: &str, origin: Origin| Probe {
            pod: pod.to_owned(),
            host,
            port,
            protocol: Protocol::Tls,
            server_name: AltName::dns(name).ok(),
            origin,
        };
        let mut probes = Vec::new();
        if self.spec.stateful_set() != Some(workload) {
            for member in self.survey(context).await?.0.members {
                let peer = member
                    .peer_endpoint
                    .map(|endpoint| (endpoint, Origin::ImpliedIfOpen));
                for ((host, port), origin) in
                    std::iter::once((member.endpoint, Origin::Implied)).chain(peer)
                {
                    probes.push(probe(&member.name, host.clone(), port, &host, origin));
                }
            }
            return Ok(probes);
        }
        if self.peer_port.get().is_none() {
            self.survey(context).await?;
        }
        for (name, port) in &self.spec.endpoints {
            let is_member = |pod: &&Pod| {
                name.split('.').next() == Some(pod.name.as_str()) && !pod.is_terminating
            };
            let Some((pod, ip)) = pods
                .iter()
                .find(is_member)
                .and_then(|pod| Some((pod.name.as_str(), pod.ip?)))
            else {
                continue;
            };
            probes.push(probe(pod, ip.to_string(), *port, name, Origin::Implied));
            probes.extend(
                self.peer_port
                    .get()
                    .map(|port| probe(pod, ip.to_string(), port, name, Origin::ImpliedIfOpen)),
            );
        }
        Ok(probes)
    }
}
