//! Material for unit tests.

use std::time::Duration;

use super::*;
use crate::clock::Time;

pub(crate) const NOW: Time = Time(1_800_000_000);

pub(crate) fn key() -> Key {
    Key::generate(KeyType::P256, Encoding::Pkcs8).unwrap()
}

pub(crate) fn server(name: &str) -> Identity {
    Identity {
        subject: Subject::default(),
        names: [AltName::dns(name).unwrap()].into(),
        usages: Usages::of(&[Usage::ServerAuth]),
        role: Role::EndEntity,
    }
}

pub(crate) struct TestCa {
    pub(crate) certificate: Certificate,
    pub(crate) key: Key,
}

impl TestCa {
    pub(crate) fn new(name: &str, lifetime: Duration) -> Self {
        let key = key();
        let certificate = self_sign(
            &Subject::default().with(Attribute::CommonName, name),
            None,
            None,
            &key,
            lifetime,
            NOW,
        )
        .unwrap();
        Self { certificate, key }
    }

    pub(crate) fn signer(&self) -> Signer<'_> {
        Signer {
            certificate: &self.certificate,
            issuers: &[],
            key: &self.key,
        }
    }
}
