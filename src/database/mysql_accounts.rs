//! The statements for MySQL and MariaDB.
//!
//! MariaDB gets hashes, since it logs a statement as it comes. MySQL gets the password, over TLS, and masks it in its logs.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::mysql::Connection;
use super::transport::unusable;
use crate::digest::{fingerprint, hex};
use crate::engine::{Account, Reply, Statement, Verb};

const WRONG_CURRENT_PASSWORD: u16 = 3891;
const LACKS_PRIVILEGE: u16 = 1227;

/// With `--skip-grant-tables`, or by an anonymous account, a login becomes someone else.
pub(super) async fn is_checked(
    connection: &mut Connection,
    account: &Account,
) -> Result<bool, Reply> {
    let current = connection.query("SELECT CURRENT_USER()").await?.concat();
    Ok(current
        .rsplit_once('@')
        .is_some_and(|(user, host)| user == account.role && !host.is_empty()))
}

pub(super) async fn lock(connection: &mut Connection, user: &str) -> Result<(), Reply> {
    // From here on a quote is all that text must escape.
    connection
        .query("SET SESSION sql_mode = 'NO_BACKSLASH_ESCAPES'")
        .await?;
    connection.query("SET NAMES utf8mb4").await?;
    match connection
        .query(&format!(
            "SELECT GET_LOCK('keystrap {}', 15)",
            fingerprint([user])
        ))
        .await?
        .concat()
        .as_str()
    {
        "1" => Ok(()),
        _ => Err(Reply::Unreachable(
            "another run is changing this user".to_owned(),
        )),
    }
}

pub(super) async fn carry_out(
    connection: &mut Connection,
    statement: &Statement,
    has_admin: bool,
) -> Result<(), Reply> {
    let accounts = accounts(connection, statement, has_admin).await?;
    let outcome = if connection.is_mariadb {
        on_mariadb(connection, statement, &accounts).await
    } else {
        on_mysql(connection, statement, &accounts, !has_admin).await
    };
    match outcome {
        Err(Reply::Unusable(why)) if connection.error == LACKS_PRIVILEGE => Err(unusable(format!(
            "{why}. Grant that, or name an `admin` who has it"
        ))),
        other => other,
    }
}

/// A user may have an account for each of several hosts. An admin changes all that log in by a password alone.
async fn accounts(
    connection: &mut Connection,
    statement: &Statement,
    has_admin: bool,
) -> Result<Vec<String>, Reply> {
    let user = &statement.new.role;
    let table = if connection.is_mariadb {
        r#"mysql.global_priv WHERE Priv NOT REGEXP '"plugin": *"(?!mysql_native_password)[^"]' AND JSON_VALUE(Priv, '$.authentication_string') LIKE '*%'"#
    } else {
        "mysql.user WHERE authentication_string <> '' AND plugin LIKE '%password'"
    };
    let listed = connection
        .query(&format!(
            "SELECT Host FROM {table} AND User = {}",
            quoted(user)
        ))
        .await;
    let hosts = match listed {
        listed if has_admin => listed?,
        Ok(hosts) if hosts.len() > 1 => {
            return Err(unusable(format!(
                "{user} has an account for each of {}, and could change only one. Name an `admin`, which may be that user itself, to change them all",
                hosts.join(", ")
            )));
        }
        // Few users may read that table.
        _ => {
            let current = connection.query("SELECT CURRENT_USER()").await?.concat();
            Vec::from_iter(current.rsplit_once('@').map(|(_, host)| host.to_owned()))
        }
    };
    if hosts.is_empty() {
        return Err(unusable(format!(
            "it has no account {user} that logs in by a password"
        )));
    }
    Ok(hosts
        .iter()
        .map(|host| format!("{}@{}", quoted(user), quoted(host)))
        .collect())
}

/// It sets the whole list of passwords.
async fn on_mariadb(
    connection: &mut Connection,
    statement: &Statement,
    accounts: &[String],
) -> Result<(), Reply> {
    let method = |account: &Account| {
        let hash = digest(
            &SHA1_FOR_LEGACY_USE_ONLY,
            digest(&SHA1_FOR_LEGACY_USE_ONLY, account.password.expose()).as_ref(),
        );
        format!(
            "mysql_native_password USING '*{}'",
            hex(hash.as_ref()).to_uppercase()
        )
    };
    let methods = match statement.verb {
        Verb::Add => format!("{} OR {}", method(&statement.old), method(&statement.new)),
        Verb::Drop => method(&statement.new),
    };
    alter(connection, accounts, &format!("IDENTIFIED VIA {methods}")).await
}

async fn on_mysql(
    connection: &mut Connection,
    statement: &Statement,
    accounts: &[String],
    is_own: bool,
) -> Result<(), Reply> {
    if !connection.is_encrypted {
        return Err(unusable(
            "it offers no TLS, and MySQL takes a new password as text",
        ));
    }
    let text = |account: &Account| {
        str::from_utf8(account.password.expose())
            .map(quoted)
            .map_err(|_| unusable("MySQL takes only text as a password"))
    };
    let set = |current: &Account| -> Result<String, Reply> {
        let proof = if is_own {
            format!(" REPLACE {}", text(current)?)
        } else {
            String::new()
        };
        Ok(format!("IDENTIFIED BY {}{proof}", text(&statement.new)?))
    };
    if statement.verb == Verb::Add {
        return alter(
            connection,
            accounts,
            &format!("{} RETAIN CURRENT PASSWORD", set(&statement.by)?),
        )
        .await;
    }
    // After an abort the password that stays may be the spare one. If the old one isn't the current, that is seen to already.
    if statement.goes_back {
        match alter(connection, accounts, &set(&statement.old)?).await {
            Err(_) if connection.error == WRONG_CURRENT_PASSWORD => {}
            other => other?,
        }
    }
    alter(connection, accounts, "DISCARD OLD PASSWORD").await
}

async fn alter(
    connection: &mut Connection,
    accounts: &[String],
    change: &str,
) -> Result<(), Reply> {
    let changes: Vec<String> = accounts
        .iter()
        .map(|account| format!("{account} {change}"))
        .collect();
    connection
        .query(&format!("ALTER USER {}", changes.join(", ")))
        .await
        .map(drop)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
