//! Where a release's chart comes from, and what a release may be called.

use std::fmt;
use std::path::PathBuf;

use super::scope::Scope;
use crate::objects::names;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ChartRef {
    /// A folder or an archive.
    Local(PathBuf),
    /// An `oci://` reference, or a name in `repo`. The version may be a range.
    Remote {
        reference: String,
        repo: Option<String>,
        version: Option<String>,
    },
}

impl ChartRef {
    pub(super) fn parse(
        text: &str,
        repo: Option<&str>,
        version: Option<&str>,
        scope: &Scope<'_>,
    ) -> Result<Self, String> {
        let remote = |repo: Option<&str>| Self::Remote {
            reference: text.to_owned(),
            repo: repo.map(str::to_owned),
            version: version.map(str::to_owned),
        };
        match repo {
            Some(_) if names::label_value(text).is_ok() => Ok(remote(repo)),
            Some(_) => Err(format!("with `repo`, this is a chart's name, and `{text}` is none")),
            None if text.starts_with("oci://") => {
                // Helm would refuse it too, and quote it.
                if text.split("@sha256:").next().is_some_and(|reference| reference.contains('@')) {
                    return Err("an oci:// reference can't hold a login; name a file of logins in HELM_REGISTRY_CONFIG".to_owned());
                }
                Ok(remote(None))
            }
            None => std::path::absolute(scope.path(text))
                .ok()
                .filter(|path| path.is_file() || path.join("Chart.yaml").exists())
                .map(Self::Local)
                .ok_or_else(|| format!("{} is no chart; a chart is a folder with a Chart.yaml, an archive, an oci:// reference, or a name with `repo`", scope.path(text).display())),
        }
    }
}

impl fmt::Display for ChartRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(out),
            Self::Remote { reference, .. } => out.write_str(reference),
        }
    }
}

pub(super) fn repository_url(url: &str) -> Result<String, String> {
    if !url.starts_with("https://") && !url.starts_with("http://") {
        return Err(
            "must be an http or https URL; for a registry, write the whole oci:// reference as `chart`".to_owned()
        );
    }
    check_login(url)?;
    Ok(url.to_owned())
}

/// Helm would refuse such a URL too, and quote pieces of the password that no redaction could find.
fn check_login(url: &str) -> Result<(), String> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let Some((before, _)) = rest.rsplit_once('@') else {
        return Ok(());
    };
    let is_login_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@%".contains(&byte);
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_login =
        |text: &str| text.bytes().all(is_login_byte) && text.split('%').skip(1).all(is_escape);
    let is_valid = match before.split_once('/') {
        None => is_login(before),
        // The `@` is part of the path, if what stands before the path has a host and a port that can be.
        Some((authority, _)) => {
            let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            let port = host
                .rsplit(']')
                .next()
                .and_then(|host| host.split_once(':'));
            is_login(login) && port.is_none_or(|(_, port)| port.parse::<u16>().is_ok())
        }
    };
    if is_valid {
        Ok(())
    } else {
        Err(
            "its login holds a character that a URL can't; percent-encode it, as %2F for a slash"
                .to_owned(),
        )
    }
}

pub(super) fn release_name(text: &str) -> Result<String, String> {
    let name = names::subdomain(text)?;
    if name.len() > 53 {
        return Err("a release's name holds at most 53 characters".to_owned());
    }
    Ok(name)
}
