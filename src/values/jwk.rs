//! A key as a JSON Web Key (RFC 7517). Its `kid` is its thumbprint (RFC 7638).

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::x509::{Error, Key, KeyNumbers, KeyType};

type Members = BTreeMap<&'static str, Value>;

pub(super) fn public(key: &Key) -> Result<String, Error> {
    let mut members = described(key)?;
    members.insert("key_ops", json!(["verify"]));
    Ok(json!(members).to_string())
}

pub(super) fn private(key: &Key) -> Result<String, Error> {
    let mut members = described(key)?;
    members.insert("key_ops", json!(["sign"]));
    match KeyNumbers::of(key)? {
        KeyNumbers::Curve { scalar, .. } => members.extend([("d", encode(&scalar))]),
        KeyNumbers::Rsa { d, p, q, q_inv, .. } => members.extend([
            ("d", encode(&d)),
            ("p", encode(&p)),
            ("q", encode(&q)),
            ("dp", encode(&KeyNumbers::crt_exponent(&d, &p))),
            ("dq", encode(&KeyNumbers::crt_exponent(&d, &q))),
            ("qi", encode(&q_inv)),
        ]),
    }
    Ok(json!(members).to_string())
}

pub(super) fn thumbprint(key: &Key) -> Result<Value, Error> {
    let text = json!(required(key)?).to_string();
    Ok(encode(digest(&SHA256, text.as_bytes()).as_ref()))
}

/// The name of its signatures in a JWT's header.
pub(super) fn algorithm(kind: KeyType) -> &'static str {
    match kind {
        KeyType::P256 => "ES256",
        KeyType::P384 => "ES384",
        KeyType::P521 => "ES512",
        KeyType::Rsa(_) => "RS256",
        KeyType::Ed25519 => "EdDSA",
    }
}

fn described(key: &Key) -> Result<Members, Error> {
    let mut members = required(key)?;
    members.extend([
        ("kid", thumbprint(key)?),
        ("alg", json!(algorithm(key.kind))),
        ("use", json!("sig")),
    ]);
    Ok(members)
}

fn required(key: &Key) -> Result<Members, Error> {
    let (kind, point) = match KeyNumbers::of(key)? {
        KeyNumbers::Curve { kind, point, .. } => (kind, point),
        KeyNumbers::Rsa { n, e, .. } => {
            return Ok([("kty", json!("RSA")), ("n", encode(&n)), ("e", encode(&e))].into());
        }
    };
    let curve = match kind {
        KeyType::P256 => "P-256",
        KeyType::P384 => "P-384",
        KeyType::P521 => "P-521",
        _ => {
            return Ok([
                ("kty", json!("OKP")),
                ("crv", json!("Ed25519")),
                ("x", encode(&point)),
            ]
            .into());
        }
    };
    let (x, y) = point[1..].split_at(point.len() / 2);
    Ok([
        ("kty", json!("EC")),
        ("crv", json!(curve)),
        ("x", encode(x)),
        ("y", encode(y)),
    ]
    .into())
}

fn encode(bytes: &[u8]) -> Value {
    BASE64_URL_SAFE_NO_PAD.encode(bytes).into()
}
