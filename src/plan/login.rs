//! Checking a `login`.

use super::field::{At, Checked};
use super::generators::Setting;
use super::login_spec::{Admin, Dialect, Endpoint, LoginSpec};
use super::scope::Scope;
use super::{duration, format, formerly};
use crate::clock::DAY;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::values::Inputs;

const MOST_REPLICAS: usize = 50;
/// PostgreSQL cuts a longer name short, and two roles could become one.
const LONGEST_NAME: usize = 63;

pub(super) fn check(
    entry: &format::Login,
    setting: &Setting<'_>,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<LoginSpec> {
    let (dialect, server, usual_port, server_at) = match (&entry.postgres, &entry.mysql) {
        (Some(server), None) => (Dialect::Postgres, server, 5432, at.field("postgres")),
        (None, Some(server)) => (Dialect::Mysql, server, 3306, at.field("mysql")),
        _ => return Err(at.problem("needs exactly one of postgres and mysql")),
    };
    let port = server.port.unwrap_or(usual_port);
    let endpoint = |text: &str| endpoint(text, port, setting);
    if server.replicas.len() > MOST_REPLICAS {
        return Err(server_at
            .field("replicas")
            .problem(format!("is past the limit of {MOST_REPLICAS} hosts")));
    }
    let ca_secret = at
        .field("caSecret")
        .optional(&entry.ca_secret, formerly::secret_name)?;
    if ca_secret.is_some() == entry.insecure.unwrap_or(false) {
        return Err(at.problem(
            "needs either `caSecret`, whose ca.crt verifies the server, or `insecure: true`",
        ));
    }
    let login = LoginSpec {
        dialect,
        primary: server_at.field("host").required(&server.host, endpoint)?,
        replicas: server_at
            .field("replicas")
            .all(&server.replicas, endpoint)?,
        database: server_at
            .field("database")
            .optional(&server.database, name)?,
        user: at.field("user").required(&entry.user, name)?,
        ca_secret: ca_secret.map(|name| Address::new(SECRET, &setting.object.namespace, &name)),
        admin: entry
            .admin
            .as_ref()
            .map(|stated| admin(stated, setting, &at.field("admin"), scope))
            .transpose()?,
        alternate: at.field("alternate").optional(&entry.alternate, name)?,
        user_key: at
            .field("userKey")
            .optional(&entry.user_key, names::data_key)?,
        overlap: at
            .field("overlap")
            .optional(&entry.overlap, duration::parse)?
            .unwrap_or(DAY),
    };
    objection_to_alternate(&login).map_or(Ok(login), |why| Err(at.field("alternate").problem(why)))
}

fn objection_to_alternate(login: &LoginSpec) -> Option<&'static str> {
    let alternate = login.alternate.as_ref()?;
    Some(match &login.admin {
        _ if login.dialect == Dialect::Mysql => {
            "is for PostgreSQL; MySQL and MariaDB hold two passwords for one user"
        }
        None => "needs `admin`, who makes that role",
        Some(admin)
            if *alternate == login.user || [alternate, &login.user].contains(&&admin.user) =>
        {
            "needs three different roles: itself, `user` and the admin"
        }
        Some(_) if login.user_key.is_none() => {
            "needs `userKey`, from which the clients learn the current role"
        }
        Some(_) => return None,
    })
}

fn admin(
    stated: &format::Admin,
    setting: &Setting<'_>,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<Admin> {
    let password_at = at.field("password");
    let password = password_at.required(&stated.password, |_| setting.parse(&stated.password.0))?;
    let mut reads = Vec::new();
    for reference in password.references() {
        let home = setting.object;
        let secret = reference.secret.as_ref().map(|name| {
            Address::new(
                SECRET,
                reference.namespace.as_ref().unwrap_or(&home.namespace),
                name,
            )
        });
        reads.push((reference.clone(), secret.unwrap_or_else(|| home.clone())));
        scope
            .late_reads
            .push((password_at.clone(), reference.clone(), home.clone()));
    }
    Ok(Admin {
        user: at.field("user").required(&stated.user, name)?,
        password,
        reads,
    })
}

/// A name or an address, which may have a port of its own.
fn endpoint(text: &str, port: u16, setting: &Setting<'_>) -> Result<Endpoint, String> {
    let parsed = setting.parse(text)?;
    let filled = parsed
        .fill(&Inputs::new())
        .ok()
        .filter(|_| parsed.references().next().is_none());
    let text = String::from_utf8(filled.unwrap_or_default()).unwrap_or_default();
    if text.parse::<std::net::IpAddr>().is_ok() {
        return Ok(Endpoint { host: text, port });
    }
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (
            host,
            port.parse()
                .map_err(|_| "has no port after its colon".to_owned())?,
        ),
        None => (text.as_str(), port),
    };
    Ok(Endpoint {
        host: names::subdomain(host)?,
        port,
    })
}

fn name(text: &str) -> Result<String, String> {
    if text.len() > LONGEST_NAME || text.contains(char::is_control) || text.contains("$(") {
        return Err(format!(
            "must be a plain name of at most {LONGEST_NAME} bytes"
        ));
    }
    Ok(text.to_owned())
}
