//! Signed JSON Web Tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Map, Value, json};

use super::error::ValueError;
use super::filter::unbase64;
use super::standing::Standing;
use super::text::{Inputs, Text};
use super::{jwk, openssh};
use crate::clock::{HOUR, Time};
use crate::x509::{BACKDATE, Key, KeyType};

/// RFC 7518, section 3.2: an HS256 secret is at least as long as the hash.
pub(super) const MIN_SECRET_BYTES: usize = 32;

type Claims = Map<String, Value>;

#[derive(Clone)]
pub(crate) struct Jwt {
    pub(crate) key: Text,
    pub(crate) claims: BTreeMap<String, Claim>,
    pub(crate) duration: Option<Duration>,
}

#[derive(Clone)]
pub(crate) enum Claim {
    Text(Text),
    List(Vec<Claim>),
    Map(BTreeMap<String, Claim>),
    Other(Value),
}

impl Claim {
    fn texts(&self) -> Vec<&Text> {
        match self {
            Self::Text(text) => vec![text],
            Self::List(claims) => claims.iter().flat_map(Self::texts).collect(),
            Self::Map(claims) => claims.values().flat_map(Self::texts).collect(),
            Self::Other(_) => Vec::new(),
        }
    }

    fn fill(&self, inputs: &Inputs) -> Result<Value, ValueError> {
        match self {
            Self::Text(text) => String::from_utf8(text.fill(inputs)?)
                .map(Value::String)
                .map_err(|_| ValueError::Blank { field: "claims" }),
            Self::List(claims) => claims.iter().map(|claim| claim.fill(inputs)).collect(),
            Self::Map(claims) => fill_all(claims, inputs).map(Value::Object),
            Self::Other(value) => Ok(value.clone()),
        }
    }
}

fn fill_all(claims: &BTreeMap<String, Claim>, inputs: &Inputs) -> Result<Claims, ValueError> {
    claims
        .iter()
        .map(|(name, claim)| Ok((name.clone(), claim.fill(inputs)?)))
        .collect()
}

enum Signer {
    Shared(Box<hmac::Key>),
    Private(Box<Key>),
}

impl Jwt {
    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.claims
            .values()
            .flat_map(Claim::texts)
            .chain([&self.key])
    }

    pub(super) fn make(&self, inputs: &Inputs, now: Time) -> Result<Vec<u8>, ValueError> {
        let signer = self.signer(inputs)?;
        let mut claims = fill_all(&self.claims, inputs)?;
        claims.entry("iat").or_insert((now - BACKDATE).0.into());
        if let Some(duration) = self.duration {
            claims.insert("exp".to_owned(), (now + duration).0.into());
        }
        let mut header = json!({"alg": signer.algorithm(), "typ": "JWT"});
        if let Signer::Private(key) = &signer {
            header["kid"] = jwk::thumbprint(key)?;
        }
        let parts =
            [header, claims.into()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signer.sign(signed.as_bytes())?);
        Ok(format!("{signed}.{signature}").into())
    }

    pub(super) fn check(
        &self,
        stored: &[u8],
        inputs: &Inputs,
        now: Time,
    ) -> Result<Standing, ValueError> {
        let signer = self.signer(inputs)?;
        let stated = fill_all(&self.claims, inputs)?;
        let Some(mut claims) = verified_claims(stored, &signer) else {
            return Ok(Standing::default());
        };
        let signed = Standing {
            is_from_inputs: true,
            ..Standing::default()
        };
        let [issued_at, expires_at] =
            ["iat", "exp"].map(|name| claims.get(name)?.as_i64().map(Time));
        claims.retain(|name, _| stated.contains_key(name) || name != "iat" && name != "exp");
        // Other tools count years with leap days.
        let outlasts = |duration: Duration| {
            expires_at.is_none_or(|end| end > now + (duration + duration / 100 + HOUR))
        };
        let falls_short = |duration: Duration| {
            let span = issued_at
                .zip(expires_at)
                .filter(|_| !stated.contains_key("iat"));
            span.is_some_and(|(start, end)| end.since(start) + duration / 100 < duration)
        };
        if claims != stated
            || self
                .duration
                .is_some_and(|duration| outlasts(duration) || falls_short(duration))
        {
            return Ok(signed);
        }
        let mut standing = Standing {
            agrees: true,
            expires_at,
            ..signed
        };
        if let Some(end) = expires_at
            && !stated.contains_key("exp")
        {
            let actual = issued_at.map(|start| end.since(start));
            let lifetime = actual.into_iter().chain(self.duration).min();
            standing.renew_at = Some(end - lifetime.unwrap_or_default() / 3);
        }
        Ok(standing)
    }

    pub(super) fn check_key(&self, inputs: &Inputs) -> Result<(), ValueError> {
        self.signer(inputs).map(drop)
    }

    fn signer(&self, inputs: &Inputs) -> Result<Signer, ValueError> {
        let key = self.key.fill(inputs)?;
        if key.is_empty() {
            return Err(ValueError::Blank { field: "key" });
        }
        // A public key or a certificate is no secret, so any PEM block or DER must be a private key.
        if is_pem_or_der(&key) {
            return Ok(Signer::Private(Box::new(openssh::any_key(&key)?)));
        }
        if let Some(what) = disguised_key(&key) {
            return Err(ValueError::NoSigningKey(what));
        }
        Ok(Signer::Shared(Box::new(hmac::Key::new(
            hmac::HMAC_SHA256,
            &key,
        ))))
    }
}

fn is_pem_or_der(key: &[u8]) -> bool {
    key.windows(11).any(|word| word == b"-----BEGIN ") || openssh::is_der(key)
}

fn disguised_key(key: &[u8]) -> Option<&'static str> {
    if unbase64(key).is_some_and(|inner| is_pem_or_der(&inner)) {
        Some("a key or certificate in base64")
    } else if key.windows(10).any(|word| word == b"B\0E\0G\0I\0N\0") {
        Some("a key or certificate in UTF-16")
    } else if key.windows(5).any(|word| word == b"\"kty\"") {
        Some("a JSON Web Key")
    } else if key.starts_with(b"ssh-") && key.contains(&b' ') || key.starts_with(b"ecdsa-sha2-") {
        Some("an OpenSSH public key")
    } else {
        None
    }
}

fn verified_claims(token: &[u8], signer: &Signer) -> Option<Claims> {
    let (signed, signature) = str::from_utf8(token).ok()?.trim().rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let parse = |part: &str| -> Option<Claims> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
    };
    let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
    if parse(header)?.get("alg")? != signer.algorithm() {
        return None;
    }
    signer.verify(signed.as_bytes(), &signature).ok()?;
    parse(claims)
}

impl Signer {
    fn algorithm(&self) -> &'static str {
        match self {
            Self::Shared(_) => "HS256",
            Self::Private(key) => jwk::algorithm(key.kind),
        }
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, ValueError> {
        match self {
            Self::Shared(key) => Ok(hmac::sign(key, message).as_ref().to_vec()),
            Self::Private(key) => {
                sign(key.kind, &key.pkcs8_der()?, message).map_err(|_| ValueError::NotSigned)
            }
        }
    }

    fn verify(&self, message: &[u8], found: &[u8]) -> Result<(), Unspecified> {
        let key = match self {
            Self::Shared(key) => return hmac::verify(key, message, found),
            Self::Private(key) => key,
        };
        let algorithm: &dyn signature::VerificationAlgorithm = match key.kind {
            KeyType::P256 => &signature::ECDSA_P256_SHA256_FIXED,
            KeyType::P384 => &signature::ECDSA_P384_SHA384_FIXED,
            KeyType::P521 => &signature::ECDSA_P521_SHA512_FIXED,
            KeyType::Rsa(_) => &signature::RSA_PKCS1_2048_8192_SHA256,
            KeyType::Ed25519 => &signature::ED25519,
        };
        UnparsedPublicKey::new(algorithm, key.public_bytes()).verify(message, found)
    }
}

fn sign(kind: KeyType, pkcs8: &[u8], message: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let random = SystemRandom::new();
    let algorithm = match kind {
        KeyType::P256 => &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
        KeyType::P384 => &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
        KeyType::P521 => &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
        KeyType::Ed25519 => {
            return Ok(Ed25519KeyPair::from_pkcs8(pkcs8)?
                .sign(message)
                .as_ref()
                .to_vec());
        }
        KeyType::Rsa(_) => {
            let pair = RsaKeyPair::from_pkcs8(pkcs8)?;
            let mut signed = vec![0; pair.public_modulus_len()];
            pair.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed)?;
            return Ok(signed);
        }
    };
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, pkcs8)?;
    Ok(pair.sign(&random, message)?.as_ref().to_vec())
}
