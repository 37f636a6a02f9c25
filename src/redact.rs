//! Keeping secret values out of messages that other programs wrote.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// Shorter values would blot out ordinary words, and are poor secrets.
const SHORTEST: usize = 6;

/// `message` without any scalar of `values`, whether plain, quoted, encoded or decoded.
pub(crate) fn redact(message: &str, values: &[Value]) -> String {
    let mut forms = Vec::new();
    values.iter().for_each(|value| collect(value, &mut forms));
    forms.retain(|form| form.len() >= SHORTEST);
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(message.to_owned(), |message, form| {
        message.replace(form, "[redacted]")
    })
}

/// `message` without the user and password of any URL in it.
pub(crate) fn without_logins(message: &str) -> String {
    let mut parts = message.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        clean += "://";
        match login_of(part) {
            Some(login) => clean += &format!("[redacted]{}", &part[login.len()..]),
            None => clean += part,
        }
    }
    clean
}

/// The login at the start of what follows a URL's `://`. A password may hold a slash that was never encoded.
fn login_of(rest: &str) -> Option<&str> {
    let url = rest
        .split(|letter: char| letter.is_whitespace() || letter == '"')
        .next()?;
    let (login, _) = url.split("@sha256:").next()?.rsplit_once('@')?;
    let is_path = login.contains('/') && !login.contains(':');
    if is_path { None } else { Some(login) }
}

fn collect(value: &Value, forms: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, forms)),
        Value::Object(entries) => entries.values().for_each(|item| collect(item, forms)),
        Value::Number(number) => forms.push(number.to_string()),
        Value::String(text) => {
            let decoded = BASE64_STANDARD
                .decode(text)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default();
            forms.extend([
                text.clone(),
                value.to_string().trim_matches('"').to_owned(),
                BASE64_STANDARD.encode(text),
            ]);
            forms.extend(
                text.lines()
                    .chain(decoded.lines())
                    .map(|line| line.trim().to_owned()),
            );
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_and_nothing_else() {
        for (text, clean) in [
            (
                "see \"https://me:p@ss@host/a\" now",
                "see \"https://[redacted]@host/a\" now",
            ),
            (
                "oci://token@host/a, http://me:12/34@host",
                "oci://[redacted]@host/a, http://[redacted]@host",
            ),
            (
                "https://host/a@v1 for me@example.org",
                "https://host/a@v1 for me@example.org",
            ),
            ("oci://host:5000/a@sha256:00", "oci://host:5000/a@sha256:00"),
        ] {
            assert_eq!(without_logins(text), clean);
        }
    }

    #[test]
    fn a_value_is_hidden_in_each_form() {
        let values = [serde_json::json!({"a": ["hunter2!", "on"], "data": "c2VzYW1lMTI="})];
        assert_eq!(
            redact("on hunter2! aHVudGVyMiE= sesame12", &values),
            "on [redacted] [redacted] [redacted]"
        );
    }
}
