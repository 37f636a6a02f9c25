//! Short fingerprints, for telling whether something changed; hexadecimal; and random bytes.

use aws_lc_rs::digest::{Context, SHA256};

/// 64 bits of SHA-256 over the parts, in hexadecimal. Stored in annotations, so it must never change.
pub(crate) fn fingerprint<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_be_bytes());
        hash.update(part.as_ref());
    }
    hex(&hash.finish().as_ref()[..8])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    hex::encode(bytes)
}

pub(crate) fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    hex::decode(digits).ok()
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    fill_randomly(&mut bytes);
    bytes
}

pub(crate) fn fill_randomly(bytes: &mut [u8]) {
    aws_lc_rs::rand::fill(bytes).expect("aws-lc aborts rather than return without randomness");
}
