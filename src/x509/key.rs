//! Private keys: generating, loading and changing their encoding.

use std::fmt;

use rcgen::{KeyPair, PublicKeyData, RsaKeySize};
use rustls::pki_types::PrivateKeyDer;
use yasna::Tag;

use super::der;
use super::error::Error;
use crate::digest::fingerprint;
use crate::secret::SecretBytes;

pub(crate) type KeyShape = (KeyType, Encoding);

/// A private key together with the PEM text that stores it.
pub(crate) struct Key {
    pub(super) pair: KeyPair,
    pub(crate) kind: KeyType,
    pub(crate) encoding: Encoding,
    pem: SecretBytes,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.pem == other.pem
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "<{} key>", self.kind)
    }
}

impl Key {
    pub(crate) fn generate(kind: KeyType, encoding: Encoding) -> Result<Self, Error> {
        let rsa = |size: RsaKeySize| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size);
        let pair = match kind {
            KeyType::P256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            KeyType::P384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
            KeyType::P521 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512),
            KeyType::Ed25519 => KeyPair::generate_for(&rcgen::PKCS_ED25519),
            KeyType::Rsa(..=2048) => rsa(RsaKeySize::_2048),
            KeyType::Rsa(..=3072) => rsa(RsaKeySize::_3072),
            KeyType::Rsa(_) => rsa(RsaKeySize::_4096),
        }?;
        let generated = Self {
            pair,
            kind,
            encoding: Encoding::Pkcs8,
            pem: SecretBytes::default(),
        };
        Ok(Self {
            pem: generated.encoded(encoding)?.into(),
            encoding: encoding.available_for(kind),
            ..generated
        })
    }

    /// Loads the first private key in `text`, past other blocks such as `EC PARAMETERS`.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Error> {
        let blocks = der::blocks(text)?;
        let block = blocks
            .iter()
            .find(|block| block.tag().ends_with("PRIVATE KEY"))
            .ok_or(Error::NoKey)?;
        if block.tag().starts_with("ENCRYPTED")
            || block
                .headers()
                .get("Proc-Type")
                .is_some_and(|kind| kind.contains("ENCRYPTED"))
        {
            return Err(Error::EncryptedKey);
        }
        let key = PrivateKeyDer::try_from(block.contents()).map_err(|_| Error::UnsupportedKey)?;
        // rcgen tries each algorithm in turn, and each try checks an RSA key anew, which takes milliseconds.
        let pair = KeyPair::from_der_and_sign_algo(&key, &rcgen::PKCS_RSA_SHA256)
            .or_else(|_| KeyPair::try_from(&key))
            .map_err(|_| Error::UnsupportedKey)?;
        let kind = KeyType::of(&pair).ok_or(Error::UnsupportedKey)?;
        let encoding = if matches!(key, PrivateKeyDer::Pkcs8(_)) {
            Encoding::Pkcs8
        } else {
            Encoding::Pkcs1
        };
        Ok(Self {
            pair,
            kind,
            encoding,
            pem: text.into(),
        })
    }

    /// The text as it was loaded or first written, byte for byte.
    pub(crate) fn pem(&self) -> &SecretBytes {
        &self.pem
    }

    pub(crate) fn shape(&self) -> KeyShape {
        (self.kind, self.encoding)
    }

    /// Equals the `key_id` of every certificate for this key.
    pub(crate) fn id(&self) -> String {
        fingerprint([self.pair.der_bytes()])
    }

    pub(crate) fn for_tls(&self) -> Result<PrivateKeyDer<'static>, Error> {
        PrivateKeyDer::try_from(self.pair.serialize_der()).map_err(|_| Error::UnsupportedKey)
    }

    /// What a certificate holds of it: RSA's two public numbers in DER, or the point.
    pub(crate) fn public_bytes(&self) -> &[u8] {
        self.pair.der_bytes()
    }

    /// As a SubjectPublicKeyInfo.
    pub(crate) fn public_pem(&self) -> Vec<u8> {
        der::armour("PUBLIC KEY", &self.pair.subject_public_key_info())
    }

    pub(crate) fn pkcs8_der(&self) -> Result<Vec<u8>, Error> {
        let block = der::blocks(&self.encoded(Encoding::Pkcs8)?)?.pop();
        block.map(pem::Pem::into_contents).ok_or(Error::NoKey)
    }

    /// In the algorithm's own format.
    pub(super) fn bare_der(&self) -> Option<Vec<u8>> {
        // A generated pair is in PKCS8, whatever the encoding of its text.
        match self.for_tls().ok()? {
            PrivateKeyDer::Pkcs8(_) => {
                let fields = der::split(self.pair.serialized_der())?;
                yasna::parse_der(fields.get(2)?, |reader| reader.read_bytes()).ok()
            }
            _ => Some(self.pair.serialize_der()),
        }
    }

    /// The same key as PEM in the given encoding.
    pub(crate) fn encoded(&self, encoding: Encoding) -> Result<Vec<u8>, Error> {
        self.try_encode(encoding.available_for(self.kind))
            .ok_or(Error::UnsupportedKey)
    }

    fn try_encode(&self, encoding: Encoding) -> Option<Vec<u8>> {
        let algorithm = der::split(&self.pair.subject_public_key_info())?
            .into_iter()
            .next()?;
        let bare = self.bare_der()?;
        Some(match (encoding, self.kind) {
            // Always version 1 of RFC 5958: OpenSSL 3.0 and Java can't read an Ed25519 key in version 2.
            (Encoding::Pkcs8, _) => {
                let version = yasna::construct_der(|writer| writer.write_u8(0));
                let wrapped = yasna::construct_der(|writer| writer.write_bytes(&bare));
                der::armour("PRIVATE KEY", &der::join(&[version, algorithm, wrapped]))
            }
            (Encoding::Pkcs1, KeyType::Rsa(_)) => der::armour("RSA PRIVATE KEY", &bare),
            // RFC 5915 section 3: on its own, the key must name its curve in field [0].
            (Encoding::Pkcs1, _) => {
                let curve = der::split(&algorithm)?.into_iter().nth(1)?;
                let curve = yasna::construct_der(|writer| {
                    writer.write_tagged(Tag::context(0), |field| field.write_der(&curve))
                });
                let mut fields = der::split(&bare)?;
                fields.retain(|field| *field != curve);
                fields.insert(fields.len().min(2), curve);
                der::armour("EC PRIVATE KEY", &der::join(&fields))
            }
        })
    }
}

/// What a plan says about a key. Whatever it leaves unsaid is inherited from the stored key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeySpec {
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) size: Option<u32>,
    pub(crate) encoding: Option<Encoding>,
    /// `rotationPolicy: Never`.
    pub(crate) is_kept: Option<bool>,
}

impl KeySpec {
    /// Checks the size against the algorithm, and lets the size alone choose one.
    pub(crate) fn sized(algorithm: Option<Algorithm>, size: Option<u32>) -> Result<Self, String> {
        let (algorithm, size) = match (algorithm, size) {
            (_, None | Some(0)) | (Some(Algorithm::Ed25519), Some(256)) => (algorithm, None),
            (None | Some(Algorithm::Ecdsa), Some(256 | 384)) => (Some(Algorithm::Ecdsa), size),
            (None | Some(Algorithm::Rsa), Some(2048 | 3072 | 4096)) => (Some(Algorithm::Rsa), size),
            (_, Some(size)) => {
                return Err(format!(
                    "size {size} is not supported here: ECDSA takes 256 or 384, RSA 2048, 3072 or 4096, and Ed25519 none"
                ));
            }
        };
        Ok(Self {
            algorithm,
            size,
            ..Self::default()
        })
    }

    /// The type and encoding that a key replacing `stored` must have.
    pub(crate) fn resolve(&self, stored: Option<KeyShape>) -> KeyShape {
        let inherited = stored.map(|(kind, _)| kind).filter(|kind| {
            self.algorithm
                .is_none_or(|stated| stated == kind.algorithm())
        });
        let kind = match (self.algorithm, self.size, inherited) {
            (_, None, Some(kind)) => kind,
            (Some(Algorithm::Rsa), size, _) => KeyType::Rsa(size.unwrap_or(2048)),
            (Some(Algorithm::Ed25519), ..) => KeyType::Ed25519,
            (_, Some(384), _) => KeyType::P384,
            _ => KeyType::P256,
        };
        let encoding = self
            .encoding
            .or(stored.map(|(_, encoding)| encoding))
            .unwrap_or(Encoding::Pkcs8);
        (kind, encoding.available_for(kind))
    }

    /// This spec, with `defaults` filling in what it leaves unsaid.
    pub(crate) fn or(self, defaults: Self) -> Self {
        let same_algorithm = self.algorithm.is_none() || self.algorithm == defaults.algorithm;
        Self {
            algorithm: self.algorithm.or(defaults.algorithm),
            size: if same_algorithm {
                self.size.or(defaults.size)
            } else {
                self.size
            },
            encoding: self.encoding.or(defaults.encoding),
            is_kept: self.is_kept.or(defaults.is_kept),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Ecdsa,
    Rsa,
    Ed25519,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyType {
    P256,
    P384,
    P521,
    Rsa(u32),
    Ed25519,
}

impl KeyType {
    fn of(pair: &KeyPair) -> Option<Self> {
        let algorithm = pair.algorithm();
        if *algorithm == rcgen::PKCS_ED25519 {
            return Some(Self::Ed25519);
        }
        if *algorithm == rcgen::PKCS_RSA_SHA256 {
            let modulus = der::split(pair.der_bytes())?.into_iter().next()?;
            let (digits, _) =
                yasna::parse_der(&modulus, |reader| reader.read_bigint_bytes()).ok()?;
            let bytes = digits.iter().skip_while(|digit| **digit == 0).count();
            return u32::try_from(bytes * 8).ok().map(Self::Rsa);
        }
        match pair.der_bytes().len() {
            65 => Some(Self::P256),
            97 => Some(Self::P384),
            133 => Some(Self::P521),
            _ => None,
        }
    }

    pub(crate) fn algorithm(self) -> Algorithm {
        match self {
            Self::P256 | Self::P384 | Self::P521 => Algorithm::Ecdsa,
            Self::Rsa(_) => Algorithm::Rsa,
            Self::Ed25519 => Algorithm::Ed25519,
        }
    }
}

impl fmt::Display for KeyType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::P256 => out.write_str("ECDSA P-256"),
            Self::P384 => out.write_str("ECDSA P-384"),
            Self::P521 => out.write_str("ECDSA P-521"),
            Self::Rsa(bits) => write!(out, "RSA {bits}"),
            Self::Ed25519 => out.write_str("Ed25519"),
        }
    }
}

/// As in cert-manager, `Pkcs1` stands for the algorithm's own format: SEC1 for ECDSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Encoding {
    Pkcs8,
    Pkcs1,
}

impl Encoding {
    fn available_for(self, kind: KeyType) -> Self {
        if kind == KeyType::Ed25519 {
            Self::Pkcs8
        } else {
            self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_the_same_through_both_encodings() {
        for kind in [
            KeyType::P256,
            KeyType::P384,
            KeyType::P521,
            KeyType::Rsa(2048),
            KeyType::Ed25519,
        ] {
            let key = Key::generate(kind, Encoding::Pkcs8).unwrap();
            let bare = Key::parse(&key.encoded(Encoding::Pkcs1).unwrap()).unwrap();
            let back = Key::parse(&bare.encoded(Encoding::Pkcs8).unwrap()).unwrap();
            assert_eq!(
                (bare.id(), bare.kind, bare.encoding),
                (key.id(), kind, Encoding::Pkcs1.available_for(kind))
            );
            assert_eq!((back.id(), back.encoding), (key.id(), Encoding::Pkcs8));
        }
    }

    #[test]
    fn what_a_spec_leaves_unsaid_comes_from_the_stored_key() {
        let stored = Key::generate(KeyType::P384, Encoding::Pkcs1).unwrap();
        let spec = |algorithm, size| KeySpec {
            algorithm,
            size,
            ..KeySpec::default()
        };
        assert_eq!(
            spec(None, None).resolve(None),
            (KeyType::P256, Encoding::Pkcs8)
        );
        assert_eq!(
            spec(None, None).resolve(Some(stored.shape())),
            (KeyType::P384, Encoding::Pkcs1)
        );
        assert_eq!(
            spec(Some(Algorithm::Ecdsa), None)
                .resolve(Some(stored.shape()))
                .0,
            KeyType::P384
        );
        assert_eq!(
            spec(Some(Algorithm::Ecdsa), Some(256))
                .resolve(Some(stored.shape()))
                .0,
            KeyType::P256
        );
        assert_eq!(
            spec(Some(Algorithm::Rsa), None).resolve(Some(stored.shape())),
            (KeyType::Rsa(2048), Encoding::Pkcs1)
        );
        assert_eq!(
            spec(Some(Algorithm::Ed25519), None).resolve(Some(stored.shape())),
            (KeyType::Ed25519, Encoding::Pkcs8)
        );
    }

    #[test]
    fn debug_output_shows_no_key() {
        assert_eq!(
            format!(
                "{:?}",
                Key::generate(KeyType::P256, Encoding::Pkcs8).unwrap()
            ),
            "<ECDSA P-256 key>"
        );
    }
}
