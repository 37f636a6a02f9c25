//! A CA's chain as a whole: which of several paths to take, and whether clients accept what it signs.

use super::certificate::Certificate;
use super::error::Error;
use crate::clock::{HOUR, Time};

/// Cross-signed copies of one CA can be chained in very many ways.
const MOST_STEPS: usize = 256;

/// webpki follows no longer chain, and Java by default only five.
pub(crate) const MOST_INTERMEDIATES: usize = 6;

/// The paths from one of `starts` through `pool`: the sound one that lasts longest, and then one to each other root that is sound.
pub(crate) fn best_paths(
    starts: &[&Certificate],
    pool: &[Certificate],
    now: Time,
) -> Vec<Vec<Certificate>> {
    let mut open: Vec<Vec<Certificate>> = starts
        .iter()
        .rev()
        .map(|start| vec![(*start).clone()])
        .collect();
    let mut whole: Vec<Vec<Certificate>> = Vec::new();
    for _ in 0..MOST_STEPS {
        let Some(path) = open.pop() else { break };
        let top = &path[path.len() - 1];
        let is_issuer = |other: &&Certificate| {
            !top.is_root() && !path.contains(other) && top.is_issued_by(other)
        };
        let issuers: Vec<&Certificate> = pool.iter().filter(is_issuer).collect();
        open.extend(
            issuers
                .iter()
                .rev()
                .map(|issuer| [path.clone(), vec![(*issuer).clone()]].concat()),
        );
        if issuers.is_empty() {
            whole.push(path);
        }
    }
    let rank = |path: &Vec<Certificate>| {
        let end = path.iter().map(|link| link.not_after).min();
        (
            check_chain(path, false, now).is_ok() && end > Some(now),
            end,
        )
    };
    whole.sort_by_cached_key(|path| std::cmp::Reverse(rank(path)));
    let mut tops = std::collections::BTreeSet::new();
    whole.retain(|path| {
        (tops.is_empty() || rank(path).0) && tops.insert(path[path.len() - 1].raw_issuer.clone())
    });
    whole
}

/// What webpki leaves out of the top link, and OpenSSL and Go enforce. `for_ca` asks for room for one more CA.
pub(crate) fn check_chain<'a>(
    chain: impl IntoIterator<Item = &'a Certificate>,
    for_ca: bool,
    now: Time,
) -> Result<(), Error> {
    for (needed, link) in (u32::from(for_ca)..).zip(chain) {
        // An hour's grace, for a clock that runs behind.
        if link.not_before > now + HOUR {
            return Err(Error::NotYetValid(link.not_before));
        }
        if !link.may_sign() {
            return Err(Error::IssuerIsNoCa);
        }
        if let Some(limit) = link.max_path_len
            && limit < needed
        {
            return Err(Error::PathTooLong { limit, needed });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::DAY;
    use crate::x509::fixtures::{NOW, TestCa, key, server};
    use crate::x509::renew_authority;

    #[test]
    fn of_two_certificates_of_a_root_the_path_takes_the_one_that_still_holds() {
        let root = TestCa::new("root", 10 * DAY);
        let short = renew_authority(&root.certificate, &root.key, DAY, false, NOW).unwrap();
        let leaf = root
            .signer()
            .issue(&server("a"), &key(), 5 * DAY, NOW)
            .unwrap();
        let expected = [[leaf.clone(), root.certificate.clone()]];
        for pool in [
            [short.clone(), root.certificate.clone()],
            [root.certificate.clone(), short.clone()],
        ] {
            assert_eq!(best_paths(&[&leaf], &pool, NOW + 2 * DAY), expected);
        }
    }
}
