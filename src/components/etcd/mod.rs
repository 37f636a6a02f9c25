//! The `etcd` component: a cluster's health and its authentication, over gRPC with mutual TLS.

mod api;
mod auth;
mod connection;
mod error;
mod survey;
mod tls;

use std::cell::Cell;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;

use crate::cluster::is_in_pod;
use crate::consumers::probe::{Origin, Target};
use crate::consumers::{Members, fit};
use crate::error::Result;
use crate::lifecycle::{
    Attempt, Component, Context, Deployed, Gate, GateStatus, Needs, Permissions,
};
use crate::objects::kind::STATEFUL_SET;
use crate::objects::readiness::{self, State};
use crate::objects::{Address, PodFacts};
use crate::plan::{EtcdSpec, Protocol};
use crate::x509::AltName;
use connection::Connection;
use error::EtcdError;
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
    async fn attempt(&self, context: &Context, configures: bool) -> Result<Attempt<()>> {
        let (survey, credentials) = self.survey(context).await?;
        self.judge(&survey, credentials, context, configures).await
    }

    async fn judge(
        &self,
        survey: &Survey,
        credentials: Option<Credentials>,
        context: &Context,
        configures: bool,
    ) -> Result<Attempt<()>> {
        survey.report(context);
        let (Some(credentials), []) = (credentials, survey.faults.as_slice()) else {
            return Ok(Attempt::NotYet(context.report().summary()));
        };
        let missing = match auth::converge(&self.spec, &credentials, context, configures).await {
            Ok(missing) => missing,
            Err(auth::Setback::Final(error)) => return Err(error.into()),
            Err(auth::Setback::Passing(why)) => vec![why],
        };
        if missing.is_empty() {
            return Ok(Attempt::Done(()));
        }
        let why = format!(
            "authentication is not as planned: {}",
            crate::prose::first_few(missing)
        );
        context.report().healthy(false, "AuthIncomplete", &why);
        Ok(Attempt::NotYet(why))
    }

    /// Outside any pod, members that no connection reaches are judged by their StatefulSet, if that is ready.
    async fn assume_from_api(&self, survey: &Survey, context: &Context) -> Result<bool> {
        let (Some(set), Some(example), false) =
            (self.spec.stateful_set(), survey.unreachable(), is_in_pod())
        else {
            return Ok(false);
        };
        let found = context
            .cluster()?
            .optional()
            .get(set)
            .await
            .unwrap_or_default();
        let verdict = readiness::judge(set.kind.group, set.kind.kind, found.as_ref());
        if verdict.state != State::Ready {
            return Ok(false);
        }
        context.warn(format!("no etcd member can be reached from here ({example}), so their health is assumed. For proof, run keystrap in the cluster"));
        let mut report = context.report();
        report.healthy(
            true,
            "Assumed",
            format!("assumed from {set}: {}", verdict.message),
        );
        report.progressing(false, "Settled", "nothing is under way");
        Ok(true)
    }
}

#[async_trait(?Send)]
impl Component for Etcd {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions.on(&self.spec.client_secret, &["get"]);
        permissions.on(&self.spec.ca_secret, &["get"]);
        fit::permissions(&self.spec.members, permissions);
    }

    async fn misfits(&self, context: &Context) -> Result<Vec<String>> {
        fit::of(&[], &self.spec.members, context).await
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        if !context.options.no_wait && !context.options.dry_run {
            context
                .poll("etcd", async || self.attempt(context, true).await)
                .await?;
        } else if let Attempt::NotYet(why) = self.attempt(context, true).await? {
            let mut report = context.report();
            report.unknown("NotAwaited", format!("not waited for: {why}"));
            if auth::is_planned(&self.spec.auth) {
                report.applied(
                    false,
                    "Pending",
                    "authentication is left to a run that finds the cluster healthy",
                );
            }
        }
        Ok(Deployed::Reported)
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        context
            .poll("etcd", async || self.attempt(context, false).await)
            .await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        let (survey, credentials) = self.survey(context).await?;
        if !self.assume_from_api(&survey, context).await? {
            self.judge(&survey, credentials, context, false).await?;
        }
        Ok(())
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
    async fn targets(
        &self,
        workload: &Address,
        pods: &[Pod],
        context: &Context,
    ) -> Result<Vec<Target>> {
        let target = |pod: &str, host: String, port: u16, name: &str, origin: Origin| Target {
            pod: pod.to_owned(),
            host,
            port,
            protocol: Protocol::Tls,
            server_name: AltName::dns(name).ok(),
            origin,
        };
        let mut targets = Vec::new();
        if self.spec.stateful_set() != Some(workload) {
            for member in self.survey(context).await?.0.members {
                let peer = member
                    .peer_endpoint
                    .map(|endpoint| (endpoint, Origin::ImpliedIfOpen));
                for ((host, port), origin) in
                    std::iter::once((member.endpoint, Origin::Implied)).chain(peer)
                {
                    targets.push(target(&member.name, host.clone(), port, &host, origin));
                }
            }
            return Ok(targets);
        }
        if self.peer_port.get().is_none() {
            self.survey(context).await?;
        }
        for (name, port) in &self.spec.endpoints {
            let is_member =
                |pod: &&Pod| name.split('.').next() == Some(pod.name()) && !pod.is_terminating();
            let Some((pod, ip)) = pods
                .iter()
                .find(is_member)
                .and_then(|pod| Some((pod.name(), pod.ip()?)))
            else {
                continue;
            };
            targets.push(target(pod, ip.to_string(), *port, name, Origin::Implied));
            targets.extend(
                self.peer_port
                    .get()
                    .map(|port| target(pod, ip.to_string(), port, name, Origin::ImpliedIfOpen)),
            );
        }
        Ok(targets)
    }
}
