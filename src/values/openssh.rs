//! Keys in OpenSSH's formats: PROTOCOL.key for the private, and one line for the public half.

use ssh_key::private::{EcdsaKeypair, Ed25519Keypair, KeypairData, RsaKeypair, RsaPrivateKey};
use ssh_key::public::{EcdsaPublicKey, RsaPublicKey};
use ssh_key::{EcdsaCurve, LineEnding, Mpint, PrivateKey, PublicKey};

use crate::x509::{Error, Key, KeyNumbers, KeyType};

pub(super) const LABEL: &str = "OPENSSH PRIVATE KEY";

/// Whether it is one DER sequence, as long as the shortest key.
pub(super) fn is_der(bytes: &[u8]) -> bool {
    bytes.len() >= 44
        && yasna::parse_der(bytes, |reader| {
            reader.collect_sequence_of(|member| member.read_der())
        })
        .is_ok_and(|members| members.len() > 1)
}

/// A private key in DER, or in PEM in OpenSSH's format or any other.
pub(super) fn any_key(text: &[u8]) -> Result<Key, Error> {
    if is_der(text) {
        return Key::parse(pem::encode(&pem::Pem::new("PRIVATE KEY", text)).as_bytes());
    }
    match read(text)? {
        Some(key) => numbers(key.key_data())?.into_key(),
        None => Key::parse(text),
    }
}

/// OpenSSH's own format holds the public half in the clear, so it may be of any type, or encrypted.
pub(super) fn public_line(text: &[u8]) -> Result<String, Error> {
    let key = match read(text)? {
        Some(key) => key,
        None => convert(&Key::parse(text)?)?,
    };
    let without_comment = PublicKey::from(key.public_key().key_data().clone());
    without_comment.to_openssh().map_err(unsupported)
}

pub(super) fn private_pem(key: &Key) -> Result<Vec<u8>, Error> {
    let text = convert(key)?
        .to_openssh(LineEnding::LF)
        .map_err(unsupported)?;
    Ok(text.as_bytes().to_vec())
}

/// The text's blocks in lines as ssh-keygen writes them. OpenSSH reads its own format only with
/// plain line ends, the last one included.
pub(super) fn rewrapped(text: &str) -> Result<String, Error> {
    public_line(text.as_bytes())?;
    let blocks = pem::parse_many(text).map_err(|_| Error::UnsupportedKey)?;
    let lines = pem::EncodeConfig::new()
        .set_line_ending(pem::LineEnding::LF)
        .set_line_wrap(70);
    Ok(pem::encode_many_config(&blocks, lines))
}

/// The text's key in OpenSSH's format, if it has one. `ssh-key`'s own PEM reader would refuse
/// another line length, and other blocks beside the key.
fn read(text: &[u8]) -> Result<Option<PrivateKey>, Error> {
    let blocks = pem::parse_many(text).unwrap_or_default();
    let Some(block) = blocks.iter().find(|block| block.tag() == LABEL) else {
        return Ok(None);
    };
    let key = PrivateKey::from_bytes(block.contents()).map_err(unsupported)?;
    Ok(Some(key))
}

fn numbers(pair: &KeypairData) -> Result<KeyNumbers, Error> {
    match pair {
        KeypairData::Rsa(pair) => Ok(KeyNumbers::Rsa {
            n: pair.public().n().as_bytes().to_vec(),
            e: pair.public().e().as_bytes().to_vec(),
            d: pair.private().d().as_bytes().to_vec(),
            p: pair.private().p().as_bytes().to_vec(),
            q: pair.private().q().as_bytes().to_vec(),
            q_inv: pair.private().iqmp().as_bytes().to_vec(),
        }),
        KeypairData::Ed25519(pair) => Ok(KeyNumbers::Curve {
            kind: KeyType::Ed25519,
            point: pair.public.0.to_vec(),
            scalar: pair.private.to_bytes().to_vec(),
        }),
        KeypairData::Ecdsa(pair) => Ok(KeyNumbers::Curve {
            kind: match pair.curve() {
                EcdsaCurve::NistP256 => KeyType::P256,
                EcdsaCurve::NistP384 => KeyType::P384,
                EcdsaCurve::NistP521 => KeyType::P521,
            },
            point: pair.public_key_bytes().to_vec(),
            scalar: pair.private_key_bytes().to_vec(),
        }),
        KeypairData::Encrypted(_) => Err(Error::EncryptedKey),
        _ => Err(Error::UnsupportedKey),
    }
}

/// The same key as `ssh-key` holds it, with no comment.
fn convert(key: &Key) -> Result<PrivateKey, Error> {
    let pair = key_pair(&KeyNumbers::of(key)?).map_err(unsupported)?;
    PrivateKey::try_from(pair).map_err(unsupported)
}

fn key_pair(numbers: &KeyNumbers) -> ssh_key::Result<KeypairData> {
    match numbers {
        KeyNumbers::Rsa {
            n,
            e,
            d,
            p,
            q,
            q_inv,
        } => {
            let public = RsaPublicKey::new(Mpint::from_bytes(e)?, Mpint::from_bytes(n)?)?;
            let private = RsaPrivateKey::new(
                Mpint::from_bytes(d)?,
                Mpint::from_bytes(q_inv)?,
                Mpint::from_bytes(p)?,
                Mpint::from_bytes(q)?,
            )?;
            Ok(RsaKeypair::new(public, private)?.into())
        }
        KeyNumbers::Curve {
            kind: KeyType::Ed25519,
            point,
            scalar,
        } => {
            let both = [&scalar[..], point].concat();
            Ok(Ed25519Keypair::try_from(&both[..])?.into())
        }
        KeyNumbers::Curve { point, scalar, .. } => {
            let pair = match EcdsaPublicKey::from_sec1_bytes(point)? {
                EcdsaPublicKey::NistP256(public) => EcdsaKeypair::NistP256 {
                    public,
                    private: padded(scalar)?.into(),
                },
                EcdsaPublicKey::NistP384(public) => EcdsaKeypair::NistP384 {
                    public,
                    private: padded(scalar)?.into(),
                },
                EcdsaPublicKey::NistP521(public) => EcdsaKeypair::NistP521 {
                    public,
                    private: padded(scalar)?.into(),
                },
            };
            Ok(pair.into())
        }
    }
}

/// A scalar at its curve's full length.
fn padded<const SIZE: usize>(scalar: &[u8]) -> ssh_key::Result<[u8; SIZE]> {
    let zeros = SIZE
        .checked_sub(scalar.len())
        .ok_or(ssh_key::Error::Crypto)?;
    let mut bytes = [0; SIZE];
    bytes[zeros..].copy_from_slice(scalar);
    Ok(bytes)
}

fn unsupported(_: ssh_key::Error) -> Error {
    Error::UnsupportedKey
}
