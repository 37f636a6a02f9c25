//! Wording that messages of every kind share.

/// Joins a list that may be long.
pub(crate) fn first_few(mut items: Vec<String>) -> String {
    const SHOWN: usize = 5;
    if let Some(hidden) = items.len().checked_sub(SHOWN).filter(|hidden| *hidden > 1) {
        items.truncate(SHOWN);
        items.push(format!("and {hidden} more"));
    }
    items.join("; ")
}

/// Text from the cluster must neither forge a line nor steer the terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() || ['\u{2028}', '\u{2029}'].contains(&letter),
        " ",
    )
}

pub(crate) fn nearest<'a, T>(
    given: &str,
    candidates: &'a [T],
    name: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    candidates
        .iter()
        .max_by(|left, right| likeness(given, name(left)).total_cmp(&likeness(given, name(right))))
}

fn likeness(left: &str, right: &str) -> f64 {
    strsim::jaro_winkler(&left.to_lowercase(), &right.to_lowercase())
}

/// The nearest of the right names, or all of them if none is near.
pub(crate) fn suggestion(given: &str, right: &[&str]) -> String {
    match nearest(given, right, |name| name) {
        Some(name) if likeness(given, name) > 0.75 => format!("did you mean `{name}`?"),
        _ => format!("expected one of: {}", right.join(", ")),
    }
}
