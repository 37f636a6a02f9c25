//! The statements for PostgreSQL. They carry a SCRAM verifier, and never a password.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::password::scram_sha_256;

use super::postgres::Connection;
use super::transport::unusable;
use crate::engine::{Reply, Statement, Verb};
use crate::plan::LoginSpec;

pub(super) async fn lock(connection: &mut Connection, user: &str) -> Result<(), Reply> {
    let name = escape_literal(&format!("keystrap {user}"));
    // A role that logs in as another could not change its own password.
    connection
        .query(&format!(
            "SET ROLE NONE; SELECT pg_catalog.pg_advisory_lock(pg_catalog.hashtext({name}))"
        ))
        .await
        .map(drop)
}

pub(super) async fn carry_out(
    connection: &mut Connection,
    statement: &Statement,
    login: &LoginSpec,
) -> Result<(), Reply> {
    let Statement { verb, new, old, .. } = statement;
    let text = match verb {
        Verb::Drop => format!("ALTER ROLE {} PASSWORD NULL", escape_identifier(&old.role)),
        Verb::Add => {
            let preparation = if new.role == login.user {
                String::new()
            } else {
                preparation(connection, &new.role, &login.user).await?
            };
            let verifier = escape_literal(&scram_sha_256(new.password.expose()));
            format!(
                "{preparation} ALTER ROLE {} PASSWORD {verifier}",
                escape_identifier(&new.role)
            )
        }
    };
    connection.query(&text).await.map(drop)
}

/// The alternate role becomes at each login the role that the user does, so that one role owns all that either makes.
async fn preparation(
    connection: &mut Connection,
    alternate: &str,
    user: &str,
) -> Result<String, Reply> {
    let name = escape_literal(alternate);
    let user = escape_literal(user);
    let owner = format!(
        "coalesce((SELECT substr(setting, 6) FROM pg_catalog.pg_db_role_setting JOIN pg_catalog.pg_roles ON oid = setrole, unnest(setconfig) setting \
         WHERE rolname = {user} AND setting LIKE 'role=%' ORDER BY setdatabase LIMIT 1), {user})"
    );
    let standing = format!(
        "(SELECT CASE WHEN rolsuper THEN 'taken' WHEN pg_catalog.pg_has_role(oid, {owner}::name, 'MEMBER') THEN 'member' \
         WHEN EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE usename = rolname) THEN 'taken' ELSE 'free' END FROM pg_catalog.pg_roles WHERE rolname = {name})"
    );
    let found = connection
        .query(&format!("SELECT {owner}, {standing}"))
        .await?;
    let [owner, standing] =
        <[String; 2]>::try_from(found).map_err(|_| unusable("it doesn't tell its roles"))?;
    let role = escape_identifier(alternate);
    let grant = format!("GRANT {} TO {role};", escape_identifier(&owner));
    let membership = match standing.as_str() {
        "member" => String::new(),
        "free" => grant,
        "taken" => {
            return Err(unusable(format!(
                "the role {alternate} is a superuser, or someone else logs in as it. Name another `alternate`"
            )));
        }
        _ => format!("CREATE ROLE {role}; {grant}"),
    };
    Ok(format!(
        "{membership} ALTER ROLE {role} LOGIN; ALTER ROLE {role} SET role = {};",
        escape_literal(&owner)
    ))
}
