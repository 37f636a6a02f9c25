//! The `etcd` component: a cluster's health and its authentication, over gRPC with mutual TLS.

mod api;
mod auth;
mod connection;
mod survey;
mod tls;

use async_trait::async_trait;
use futures::future::join_all;

use crate::error::{Error, Result};
use crate::lifecycle::{Component, Context, Deployed, Gate, Handshake, Look, Needs, Permissions};
use crate::plan::EtcdSpec;
use connection::Connection;
use survey::Survey;
use tls::Credentials;

pub(crate) struct Etcd {
    pub(crate) spec: EtcdSpec,
}

impl Etcd {
    /// The Secrets are read anew each time, since a rotation changes them under a run.
    async fn survey(&self, context: &Context) -> Result<(Survey, Option<Credentials>)> {
        Ok(match Credentials::load(&self.spec, context).await? {
            Ok(credentials) => (Survey::take(&self.spec.endpoints, &credentials).await, Some(credentials)),
            Err(why) => (Survey::impossible(why), None),
        })
    }

    /// One look, or with `configures` one try at the auth settings. Gives the reason if it must be repeated.
    async fn attempt(&self, context: &Context, configures: bool) -> Result<Result<(), String>> {
        let (survey, credentials) = self.survey(context).await?;
        survey.report(context);
        let Some(credentials) = credentials.filter(|_| survey.faults.is_empty()) else {
            return Ok(Err(context.report().summary()));
        };
        let missing = match auth::converge(&self.spec, &credentials, context, configures).await {
            Ok(missing) => missing,
            Err(auth::Setback::Final(error)) => return Err(error),
            Err(auth::Setback::Passing(why)) => vec![why],
        };
        if missing.is_empty() {
            return Ok(Ok(()));
        }
        let why = format!("authentication is not as planned: {}", crate::prose::first_few(missing));
        context.report().healthy(false, "AuthIncomplete", &why);
        Ok(Err(why))
    }
}

#[async_trait(?Send)]
impl Component for Etcd {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions.on(&self.spec.client_secret, &["get"]);
        permissions.on(&self.spec.ca_secret, &["get"]);
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        if !context.options.no_wait && !context.options.dry_run {
            context.poll("etcd", async || self.attempt(context, true).await).await?;
        } else if let Err(why) = self.attempt(context, true).await? {
            let mut report = context.report();
            report.unknown("NotAwaited", format!("not waited for: {why}"));
            if auth::is_planned(&self.spec.auth) {
                report.applied(false, "Pending", "authentication is left to a run that finds the cluster healthy");
            }
        }
        Ok(Deployed::Reported)
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        context.poll("etcd", async || self.attempt(context, false).await).await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        self.attempt(context, false).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Gate for Etcd {
    async fn look(&self, context: &Context) -> Result<Look> {
        let (survey, _) = self.survey(context).await?;
        Ok(Look { leader: survey.leader().map(|leader| leader.name.clone()), faults: survey.faults })
    }

    async fn hand_over(&self, context: &Context, leader: &str) -> Result<()> {
        let (survey, credentials) = self.survey(context).await?;
        let from = survey.leader().filter(|member| member.name == leader);
        let to = survey.members.iter().find(|member| member.name != leader && member.outcome.is_ok());
        let (Some(from), Some(to), Some(credentials)) = (from, to, credentials) else {
            return Ok(());
        };
        let moved = async {
            Connection::open(&from.endpoint, &credentials)
                .await?
                .call::<api::Empty>("Maintenance/MoveLeader", &api::MoveLeader { target: to.id })
                .await
        };
        moved.await.map_err(|error| Error::Failed(format!("cannot move etcd's leadership: {error}")))?;
        tracing::info!("moved etcd's leadership from {leader} to {}", to.name);
        Ok(())
    }

    async fn handshakes(&self, context: &Context) -> Result<Vec<Handshake>> {
        let (survey, _) = self.survey(context).await?;
        if survey.members.is_empty() {
            return Err(Error::Failed(format!("cannot ask etcd's members: {}", survey.describe_faults())));
        }
        let ports = survey.members.iter().flat_map(|member| {
            [Some((member, &member.endpoint, false)), member.peer_endpoint.as_ref().map(|peer| (member, peer, true))]
        });
        let shake = async |(member, endpoint, is_peer_port): (&survey::Member, &(String, u16), bool)| Handshake {
            member: member.name.clone(),
            endpoint: format!("{}:{}", endpoint.0, endpoint.1),
            is_peer_port,
            outcome: tls::greet(endpoint).await,
        };
        Ok(join_all(ports.flatten().map(shake)).await)
    }
}
