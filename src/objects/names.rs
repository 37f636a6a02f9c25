//! The rules that the names, keys and labels of Kubernetes objects obey.

/// An RFC 1123 label, as for a namespace. Kubernetes has no capitals, so they can only mean small letters.
pub(crate) fn label(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase();
    if name.len() <= 63 && is_label(&name) {
        Ok(name)
    } else {
        Err(format!(
            "`{text}` is not a valid name: use at most 63 letters, digits and hyphens, with no hyphen at either end"
        ))
    }
}

/// An RFC 1123 subdomain, as for a Secret. Such a name is also safe as a folder's.
pub(crate) fn subdomain(text: &str) -> Result<String, String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    if name.len() <= 253 && name.split('.').all(is_label) {
        Ok(name)
    } else {
        Err(format!(
            "`{text}` is not a valid name: use at most 253 letters, digits, hyphens and dots, with a letter or digit at each end"
        ))
    }
}

/// A key of a Secret or ConfigMap. Such a key is also safe as a file's name.
pub(crate) fn data_key(text: &str) -> Result<String, String> {
    if (1..=240).contains(&text.len())
        && text.bytes().all(is_name_byte)
        && text != "."
        && !text.starts_with("..")
    {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "`{text}` is not a valid key: use at most 240 letters, digits, `-`, `_` and `.`, not starting with `..`"
        ))
    }
}

/// The key of a label or annotation.
pub(crate) fn metadata_key(text: &str) -> Result<String, String> {
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if prefix.is_none_or(|prefix| subdomain(prefix).as_deref() == Ok(prefix))
        && !name.is_empty()
        && label_value(name).is_ok()
    {
        Ok(text.to_owned())
    } else {
        Err(format!("`{text}` is not a valid label or annotation key"))
    }
}

pub(crate) fn label_value(text: &str) -> Result<String, String> {
    let is_inner = |letter: char| !letter.is_ascii_alphanumeric();
    if text.len() <= 63
        && text.bytes().all(is_name_byte)
        && !text.starts_with(is_inner)
        && !text.ends_with(is_inner)
    {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "`{text}` is not a valid label value: use at most 63 letters, digits, `-`, `_` and `.`"
        ))
    }
}

/// A label selector that selects something less than everything. The API server checks its grammar.
pub(crate) fn selector(text: &str) -> Result<String, String> {
    if !text.bytes().any(|byte| byte.is_ascii_alphanumeric()) {
        return Err("an empty selector would match everything".to_owned());
    }
    if text
        .bytes()
        .all(|byte| is_name_byte(byte) || b"/=!,()<> ".contains(&byte))
    {
        Ok(text.trim().to_owned())
    } else {
        Err(format!(
            "`{text}` is not a label selector, such as app=etcd,tier!=test"
        ))
    }
}

pub(super) fn path_segment(text: &str) -> Result<String, String> {
    if ["", ".", ".."].contains(&text)
        || text.len() > 253
        || text.contains(|letter: char| letter.is_control() || "/%".contains(letter))
    {
        Err(format!("`{text}` is not a valid object name"))
    } else {
        Ok(text.to_owned())
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn is_label(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_accepted_name_can_leave_its_folder() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let text: String = (0..random.usize(0..5))
                .map(|_| random.choice(['a', '.', '/', '\\', '-', '\0']).unwrap())
                .collect();
            for name in [label(&text), subdomain(&text), data_key(&text)]
                .into_iter()
                .flatten()
            {
                let parts: Vec<_> = std::path::Path::new(&name).components().collect();
                assert_eq!(parts, [std::path::Component::Normal(name.as_ref())]);
            }
        }
    }
}
