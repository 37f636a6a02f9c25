//! Logging in to PostgreSQL, MySQL and MariaDB, and changing a password there. Every step has a time limit.

mod mysql;
mod mysql_accounts;
mod postgres;
mod postgres_roles;
mod transport;

use std::time::Duration;

use crate::engine::{Account, Reply, Statement};
use crate::plan::{Dialect, Endpoint, LoginSpec};
pub(crate) use transport::Trust;

const LOGIN_LIMIT: Duration = Duration::from_secs(5);
/// The lock may be another run's for a moment.
const STATEMENT_LIMIT: Duration = Duration::from_secs(20);

/// One of a login's servers.
#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub(crate) login: &'a LoginSpec,
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) trust: &'a Trust,
}

pub(crate) enum Session {
    Postgres(postgres::Connection),
    Mysql(mysql::Connection),
}

impl Server<'_> {
    pub(crate) async fn try_login(self, account: &Account) -> Reply {
        let attempt = async {
            let mut session = self.open(account).await?;
            let is_checked = match &mut session {
                Session::Postgres(connection) => connection.was_challenged,
                Session::Mysql(connection) => {
                    within(LOGIN_LIMIT, mysql_accounts::is_checked(connection, account)).await?
                }
            };
            session.close().await;
            Ok(if is_checked {
                Reply::Accepted
            } else {
                Reply::Open
            })
        };
        attempt.await.unwrap_or_else(|reply| reply)
    }

    pub(crate) async fn open(self, account: &Account) -> Result<Session, Reply> {
        let database = self.login.database.as_deref();
        within(LOGIN_LIMIT, async {
            Ok(match self.login.dialect {
                Dialect::Postgres => Session::Postgres(
                    postgres::Connection::open(
                        self.endpoint,
                        self.trust,
                        database.unwrap_or("postgres"),
                        account,
                    )
                    .await?,
                ),
                Dialect::Mysql => Session::Mysql(
                    mysql::Connection::open(self.endpoint, self.trust, account).await?,
                ),
            })
        })
        .await
    }
}

impl Session {
    /// Keeps other runs from changing this user until the session ends.
    pub(crate) async fn lock(&mut self, user: &str) -> Result<(), Reply> {
        match self {
            Self::Postgres(connection) => {
                within(STATEMENT_LIMIT, postgres_roles::lock(connection, user)).await
            }
            Self::Mysql(connection) => {
                within(STATEMENT_LIMIT, mysql_accounts::lock(connection, user)).await
            }
        }
    }

    /// Whether adding a password twice would push the old one out.
    pub(crate) fn has_one_spare_slot(&self) -> bool {
        matches!(self, Self::Mysql(connection) if !connection.is_mariadb)
    }

    pub(crate) async fn carry_out(
        &mut self,
        statement: &Statement,
        login: &LoginSpec,
    ) -> Result<(), Reply> {
        match self {
            Self::Postgres(connection) => {
                within(
                    STATEMENT_LIMIT,
                    postgres_roles::carry_out(connection, statement, login),
                )
                .await
            }
            Self::Mysql(connection) => {
                within(
                    STATEMENT_LIMIT,
                    mysql_accounts::carry_out(connection, statement, login.admin.is_some()),
                )
                .await
            }
        }
    }

    /// Without a goodbye, the server logs an aborted connection.
    pub(crate) async fn close(self) {
        let _ = match self {
            Self::Postgres(connection) => within(LOGIN_LIMIT, connection.close()).await,
            Self::Mysql(connection) => within(LOGIN_LIMIT, connection.close()).await,
        };
    }
}

async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, Reply>>,
) -> Result<T, Reply> {
    let silent = |_| Reply::Unreachable(format!("no answer within {}s", limit.as_secs()));
    tokio::time::timeout(limit, step).await.map_err(silent)?
}

/// Logs in to a server that says just this, and asks it something.
#[cfg(any(fuzzing, test))]
pub(crate) fn against(dialect: Dialect, said: &[u8]) -> Result<(), Reply> {
    let stream = Box::new(tokio::io::join(
        std::io::Cursor::new(said.to_vec()),
        tokio::io::sink(),
    ));
    let account = Account {
        role: "app".to_owned(),
        password: "password".into(),
    };
    let talk = async {
        match dialect {
            Dialect::Postgres => postgres::Connection::start(stream, false, "app", &account)
                .await?
                .query("")
                .await
                .map(drop),
            Dialect::Mysql => mysql::Connection::start(stream, None, &account)
                .await?
                .query("")
                .await
                .map(drop),
        }
    };
    futures::FutureExt::now_or_never(talk).expect("bytes in memory never wait")
}
