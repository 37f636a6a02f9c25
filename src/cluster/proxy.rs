//! Which proxy the environment names for the API server, by Go's rules.

use std::net::IpAddr;

use http::Uri;
use http::uri::InvalidUri;
use hyper_util::client::proxy::matcher::Matcher;

pub(super) fn from_environment(server: &Uri) -> Result<Option<Uri>, InvalidUri> {
    let variable = |name: &str| {
        let values = [name.to_owned(), name.to_lowercase()].map(std::env::var);
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let name = if server.scheme_str() == Some("https") {
        "HTTPS_PROXY"
    } else {
        "HTTP_PROXY"
    };
    match variable(name) {
        Some(_) if is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => Ok(None),
        Some(proxy) if proxy.contains("://") => proxy.parse().map(Some),
        Some(proxy) => format!("http://{proxy}").parse().map(Some),
        None => Ok(None),
    }
}

/// hyper matches names and ranges as curl does. Go adds ports, wildcards and the loopback addresses.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
    {
        return true;
    }
    let usual_port = if server.scheme_str() == Some("https") {
        443
    } else {
        80
    };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let mut entries = Vec::new();
    for entry in no_proxy.split(',').map(str::trim) {
        if entry == "*" {
            return true;
        }
        let entry = entry.strip_suffix(&port).unwrap_or(entry);
        entries.push(entry.trim_start_matches('*').trim_matches(['[', ']']));
    }
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(entries.join(","))
        .build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, expected) in [
            ("api.corp.example", "", false),
            ("api.corp.example", "a,", false),
            ("api.corp.example", "corp.example", true),
            ("api.corp.example", "a, *.corp.example", true),
            ("apicorp.example", "corp.example", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1:443", false),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1", "a,*", true),
            ("[2001:db8::1]:6443", "2001:db8::/32", true),
            ("127.0.0.9:6443", "", true),
        ] {
            let server = format!("https://{server}").parse().unwrap();
            assert_eq!(
                is_exempt(&server, no_proxy),
                expected,
                "{server} {no_proxy}"
            );
        }
    }
}
