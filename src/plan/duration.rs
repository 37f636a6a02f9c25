//! Go's durations (`300s`, `1h30m`, `1.5h`), plus `d` for days.

use std::time::Duration;

use crate::clock::DAY;

const LONGEST_DAYS: u32 = 100_000;
const UNITS: [(&str, f64); 9] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("μs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
];

pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    let wrong = || {
        format!(
            "`{text}` is not a duration: write a number and a unit (s, m, h or d), as in 90s, 1h30m or 365d"
        )
    };
    let is_digit = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut seconds = 0.0;
    loop {
        let (number, tail) =
            rest.split_at(rest.find(|letter| !is_digit(letter)).ok_or_else(wrong)?);
        let (unit, tail) = tail.split_at(tail.find(is_digit).unwrap_or(tail.len()));
        let (_, scale) = UNITS
            .iter()
            .find(|(name, _)| *name == unit.trim())
            .ok_or_else(wrong)?;
        seconds += number.parse::<f64>().map_err(|_| wrong())? * scale;
        rest = tail;
        if rest.is_empty() {
            let span = Duration::try_from_secs_f64(seconds)
                .ok()
                .filter(|span| *span <= LONGEST_DAYS * DAY);
            return span
                .ok_or_else(|| format!("`{text}` is longer than the limit of {LONGEST_DAYS}d"));
        }
    }
}

pub(crate) fn positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?)
        .filter(|span| !span.is_zero())
        .ok_or_else(|| "must be longer than zero".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let [days, hours, minutes, seconds] = [0; 4].map(|_| random.u64(0..5000));
            let expected = Duration::from_secs(((days * 24 + hours) * 60 + minutes) * 60 + seconds);
            assert_eq!(
                parse(&format!("{days}d{hours}h{minutes}m{seconds}s")),
                Ok(expected)
            );
        }
        assert_eq!(parse("1.5h"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse("0"), Ok(Duration::ZERO));
    }

    #[test]
    fn what_is_ambiguous_or_absurd_is_refused() {
        for text in [
            "",
            "300",
            "h",
            "-5s",
            "1y",
            "1M",
            "1h30",
            "1..5h",
            "1e9s",
            "100001d",
            &format!("{}h", "9".repeat(400)),
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
