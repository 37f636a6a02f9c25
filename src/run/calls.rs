//! Carrying out the engine's calls to a database.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::observe;
use crate::database::{Server, Trust};
use crate::engine::{Account, Answer, Call, CallRequest, Outcome, Reply, Statement, Verb, World};
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::plan::Dialect;
use crate::x509::Certificate;

/// Past this, a later run carries on.
const REPLICA_PATIENCE: Duration = Duration::from_secs(60);

/// Makes the logins among the calls, side by side. Tells whether there were any.
pub(super) async fn try_logins(
    world: &mut World,
    calls: &[Call],
    context: &Context,
) -> Result<bool> {
    let tries: Vec<(&Call, &Account)> = calls
        .iter()
        .filter_map(|call| match &call.request {
            CallRequest::Try(account) => Some((call, account)),
            CallRequest::Tell(_) => None,
        })
        .collect();
    let answers = join_all(
        tries
            .iter()
            .map(|(call, account)| answer(world, call, account, context)),
    )
    .await;
    for ((call, account), answer) in tries.iter().zip(answers) {
        world
            .logins
            .note_answer(&call.place, (*account).clone(), answer?);
    }
    Ok(!tries.is_empty())
}

async fn answer(
    world: &World,
    call: &Call,
    account: &Account,
    context: &Context,
) -> Result<Answer> {
    let login = &*call.login;
    let trust = match trust(world, call) {
        Ok(trust) => trust,
        Err(primary) => {
            return Ok(Answer {
                primary,
                replicas: Vec::new(),
            });
        }
    };
    let primary = Server {
        login,
        endpoint: &login.primary,
        trust: &trust,
    }
    .try_login(account)
    .await;
    let is_admin = account.role != login.user
        && login
            .admin
            .as_ref()
            .is_some_and(|admin| admin.user == account.role);
    let mut replicas = Vec::new();
    let is_changing = world.logins.has_changed(&call.place)
        && matches!(primary, Reply::Accepted | Reply::Refused(_));
    let look = async || {
        let servers = login
            .replicas
            .iter()
            .filter(|_| !is_admin)
            .map(|endpoint| Server {
                login,
                endpoint,
                trust: &trust,
            });
        replicas = join_all(servers.map(|server| server.try_login(account))).await;
        let behind = replicas
            .iter()
            .position(|reply| std::mem::discriminant(reply) != std::mem::discriminant(&primary));
        Ok(
            match behind
                .filter(|_| is_changing && !context.must_pause_within(Duration::from_secs(10)))
            {
                Some(place) => {
                    Attempt::NotYet(format!("{} has yet to follow", login.replicas[place]))
                }
                None => Attempt::Done(()),
            },
        )
    };
    context
        .poll_until(
            context.limit().min(Instant::now() + REPLICA_PATIENCE),
            &login.primary.to_string(),
            look,
        )
        .await?;
    Ok(Answer { primary, replicas })
}

/// The statement goes only under the server's lock, and only if what it was decided on is still stored. So a run that is behind undoes nothing.
pub(super) async fn tell(
    world: &mut World,
    call: &Call,
    statement: &Statement,
    context: &Context,
) -> Result<Outcome> {
    if context.options.dry_run {
        world.logins.assume_told(&call.place, statement);
        announce(call, statement, context);
        return Ok(Outcome::Done);
    }
    let send = async || -> Result<Result<Outcome>, Reply> {
        let trust = trust(world, call)?;
        let server = Server {
            login: &call.login,
            endpoint: &call.login.primary,
            trust: &trust,
        };
        let mut session = server.open(&statement.by).await?;
        session.lock(&call.login.user).await?;
        let component = &world.components[call.component].component;
        let sources = component
            .state_secrets
            .iter()
            .chain([&call.place.object])
            .collect();
        let outcome = match observe::are_current(sources, &world.objects, context).await {
            Ok(true) => {
                let is_added = statement.verb == Verb::Add
                    && session.has_one_spare_slot()
                    && is_accepted(server, &statement.new).await?;
                if !is_added {
                    session.carry_out(statement, &call.login).await?;
                    announce(call, statement, context);
                }
                Ok(Outcome::Done)
            }
            other => other.map(|_| Outcome::Superseded),
        };
        session.close().await;
        Ok(outcome)
    };
    let failure = match send().await {
        Ok(Ok(Outcome::Done)) => None,
        Ok(other) => return other,
        Err(reply) => Some(reply),
    };
    world.logins.note_told(&call.place, statement, failure);
    Ok(Outcome::Done)
}

async fn is_accepted(server: Server<'_>, account: &Account) -> Result<bool, Reply> {
    match server.try_login(account).await {
        Reply::Accepted => Ok(true),
        Reply::Refused(_) => Ok(false),
        other => Err(other),
    }
}

fn announce(call: &Call, statement: &Statement, context: &Context) {
    let key = &call.place.key;
    let server = &call.login.primary;
    let (reason, message) = match statement.verb {
        Verb::Add => (
            "PasswordAdded",
            format!(
                "{key}: {server} has the new value, for {}",
                statement.new.role
            ),
        ),
        Verb::Drop => (
            "PasswordDropped",
            format!(
                "{key}: {server} has dropped the old value, of {}",
                statement.old.role
            ),
        ),
    };
    context.changed("updated", &call.place.object, reason, message);
    if statement.verb == Verb::Add
        && call.login.dialect == Dialect::Postgres
        && statement.new.role == statement.old.role
    {
        context.warn(format!(
            "PostgreSQL holds one password for {}, so a reader's new logins fail until it has restarted. With `alternate`, none would",
            statement.new.role
        ));
    }
}

/// A Secret that is yet to be made is like a server that is yet to start.
fn trust(world: &World, call: &Call) -> Result<Trust, Reply> {
    let Some(secret) = &call.login.ca_secret else {
        return Trust::new(None);
    };
    if !world.objects.exists(secret) {
        return Err(Reply::Unreachable(format!(
            "{} does not exist yet",
            secret.located()
        )));
    }
    let text = world
        .objects
        .value(secret, "ca.crt")
        .or(world.objects.value(secret, "tls.crt"));
    let cas = text.and_then(|text| Certificate::parse_all(text.expose()).ok());
    Trust::new(Some(&cas.ok_or_else(|| {
        Reply::Unusable(format!("{} has no ca.crt", secret.located()))
    })?))
}
