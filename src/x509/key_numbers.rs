//! The numbers that a private key consists of, for the formats that spell them out.

use num_bigint::BigUint;
use yasna::Tag;
use yasna::models::ObjectIdentifier;

use super::der;
use super::error::Error;
use super::key::{Key, KeyType};

/// All are big-endian.
pub(crate) enum KeyNumbers {
    /// In the names of RFC 8017 section 3.2, without leading zeros.
    Rsa {
        n: Vec<u8>,
        e: Vec<u8>,
        d: Vec<u8>,
        p: Vec<u8>,
        q: Vec<u8>,
        q_inv: Vec<u8>,
    },
    /// For ECDSA the uncompressed point and the scalar. For Ed25519 the public key and the seed.
    Curve {
        kind: KeyType,
        point: Vec<u8>,
        scalar: Vec<u8>,
    },
}

impl KeyNumbers {
    pub(crate) fn of(key: &Key) -> Result<Self, Error> {
        Self::read(key).ok_or(Error::UnsupportedKey)
    }

    fn read(key: &Key) -> Option<Self> {
        let bare = key.bare_der()?;
        let octets = |field: &[u8]| yasna::parse_der(field, |reader| reader.read_bytes()).ok();
        let scalar = match key.kind {
            KeyType::Ed25519 => octets(&bare)?,
            KeyType::P256 | KeyType::P384 | KeyType::P521 => octets(der::split(&bare)?.get(1)?)?,
            KeyType::Rsa(_) => {
                let fields = der::split(&bare)?;
                let number = |place: usize| {
                    let read =
                        yasna::parse_der(fields.get(place)?, |reader| reader.read_bigint_bytes());
                    Some(BigUint::from_bytes_be(&read.ok()?.0).to_bytes_be())
                };
                return Some(Self::Rsa {
                    n: number(1)?,
                    e: number(2)?,
                    d: number(3)?,
                    p: number(4)?,
                    q: number(5)?,
                    q_inv: number(8)?,
                });
            }
        };
        Some(Self::Curve {
            kind: key.kind,
            point: key.public_bytes().to_vec(),
            scalar,
        })
    }

    /// RSA's private exponent modulo one less than a prime. Empty for what is no prime.
    pub(crate) fn crt_exponent(d: &[u8], prime: &[u8]) -> Vec<u8> {
        let prime = BigUint::from_bytes_be(prime);
        let one = BigUint::from(1_u8);
        if prime <= one {
            return Vec::new();
        }
        (BigUint::from_bytes_be(d) % (prime - one)).to_bytes_be()
    }

    /// Fails unless the numbers fit each other.
    pub(crate) fn into_key(self) -> Result<Key, Error> {
        let integer =
            |number: &[u8]| yasna::construct_der(|writer| writer.write_bigint_bytes(number, true));
        let octets = |bytes: &[u8]| yasna::construct_der(|writer| writer.write_bytes(bytes));
        let oid = |arcs: &[u64]| {
            yasna::construct_der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(arcs)))
        };
        let tagged = |tag: u64, field: &[u8]| {
            yasna::construct_der(|writer| {
                writer.write_tagged(Tag::context(tag), |inner| inner.write_der(field))
            })
        };
        let fields: Vec<Vec<u8>> = match self {
            Self::Rsa {
                n,
                e,
                d,
                p,
                q,
                q_inv,
            } => {
                let d_p = Self::crt_exponent(&d, &p);
                let d_q = Self::crt_exponent(&d, &q);
                let numbers = [vec![0], n, e, d, p, q, d_p, d_q, q_inv];
                numbers.iter().map(|number| integer(number)).collect()
            }
            Self::Curve {
                kind: KeyType::Ed25519,
                scalar,
                ..
            } => vec![
                integer(&[0]),
                der::join(&[oid(&[1, 3, 101, 112])]),
                octets(&octets(&scalar)),
            ],
            Self::Curve {
                kind,
                point,
                scalar,
            } => {
                let curve: &[u64] = match kind {
                    KeyType::P256 => &[1, 2, 840, 10045, 3, 1, 7],
                    KeyType::P384 => &[1, 3, 132, 0, 34],
                    _ => &[1, 3, 132, 0, 35],
                };
                let zeros = vec![0; (point.len() / 2).saturating_sub(scalar.len())];
                let point = yasna::construct_der(|writer| {
                    writer.write_bitvec_bytes(&point, point.len() * 8)
                });
                vec![
                    integer(&[1]),
                    octets(&[zeros, scalar].concat()),
                    tagged(0, &oid(curve)),
                    tagged(1, &point),
                ]
            }
        };
        // The content tells the encoding, whatever the label.
        Key::parse(&der::armour("PRIVATE KEY", &der::join(&fields)))
    }
}
