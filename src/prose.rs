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

/// The nearest of the right names, or all of them if none is near.
pub(crate) fn suggestion(given: &str, right: &[&str]) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    match right
        .iter()
        .max_by(|left, right| likeness(left).total_cmp(&likeness(right)))
    {
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        _ => format!("expected one of: {}", right.join(", ")),
    }
}
