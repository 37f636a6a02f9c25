//! Chart versions, compared as Helm compares them.

use std::cmp::Ordering;
use std::fmt;

/// Accepts what Helm does (`v1.2.3`, `1.2`, `2024.01.05`), and ignores build metadata in comparisons.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    text: String,
    order: semver::Version,
}

impl Version {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let (core, suffix) = bare.split_at(bare.find(['-', '+']).unwrap_or(bare.len()));
        let numbers: Option<Vec<u64>> = core.split('.').map(|part| part.parse().ok()).collect();
        let order = numbers
            .filter(|numbers| numbers.len() <= 3)
            .and_then(|numbers| {
                let [major, minor, patch] =
                    [0, 1, 2].map(|index| numbers.get(index).copied().unwrap_or(0));
                semver::Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()
            });
        order
            .map(|order| Self {
                text: text.to_owned(),
                order,
            })
            .ok_or_else(|| format!("`{text}` is not a chart version, such as 1.2.3"))
    }

    /// A version that names one chart. To Helm, `--version 1.2` is a range.
    pub(crate) fn exact(text: &str) -> Option<Self> {
        let core = text.split(['-', '+']).next().unwrap_or_default();
        if core.split('.').count() == 3 {
            Self::parse(text).ok()
        } else {
            None
        }
    }

    /// False only if this is surely not the version, or not in the range, that `wanted` names.
    pub(crate) fn may_satisfy(&self, wanted: &str) -> bool {
        match Self::exact(wanted) {
            Some(exact) => self.meets(&exact),
            None => semver::VersionReq::parse(wanted).map_or(true, |range| {
                !self.order.pre.is_empty() || range.matches(&self.order)
            }),
        }
    }

    /// Whether Helm may give this chart when it is asked for `wanted`, whose build counts only if it states one.
    pub(crate) fn meets(&self, wanted: &Self) -> bool {
        self == wanted && (wanted.order.build.is_empty() || wanted.order.build == self.order.build)
    }

    /// Two versions that compare equal may still name two charts.
    pub(crate) fn has_same_text(&self, other: &Self) -> bool {
        self.text == other.text
    }

    /// What asks a repository for this version and no other.
    pub(crate) fn for_pull(&self) -> String {
        match Self::exact(&self.text) {
            Some(_) => self.text.clone(),
            None => self.order.to_string(),
        }
    }

    /// All three numbers and any pre-release: the same for all versions that compare equal.
    pub(crate) fn canonical(&self) -> String {
        semver::Version {
            build: semver::BuildMetadata::EMPTY,
            ..self.order.clone()
        }
        .to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp_precedence(&other.order)
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_helm() {
        let version = |text| Version::parse(text).unwrap();
        assert!(
            [
                "0.9",
                "0.12.2-rc.1",
                "0.12.2",
                "1",
                "1.2-rc1",
                "v1.2.3",
                "1.10",
                "2024.01.05"
            ]
            .map(version)
            .is_sorted_by(|left, right| left < right)
        );
        assert_eq!(version("01.2.3+b.5"), version("v1.2.3"));
        assert_eq!(
            ["1.2.3", "1.2.4", "~1.2.0", "2.x.x", ">=1 <3"]
                .map(|range| version("1.2.3").may_satisfy(range)),
            [true, false, true, false, true]
        );
        for text in [
            "", "V1.2.3", "1.2.3.4", "1.2.3-01", "1.2.3_4", "1..3", "^1.2", "1.x",
        ] {
            assert!(Version::parse(text).is_err(), "{text}");
        }
        assert_eq!(
            [
                Version::exact("1.2").is_some(),
                Version::exact("1.2-rc.1").is_some(),
                Version::exact("v1.2.0-rc.1").is_some()
            ],
            [false, false, true]
        );
    }
}
