//! Java's key stores and trust stores, in PKCS#12.

use std::collections::BTreeSet;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy, PrivateKey, PrivateKeyChain};

use super::error::ValueError;
use super::text::{Inputs, Text};
use crate::x509::{Certificate, Key};

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) password: Text,
    /// In small letters, as Java reads it. Without one, a stored alias is not compared.
    pub(crate) alias: Option<String>,
    pub(crate) content: StoreContent,
}

#[derive(Clone)]
pub(crate) enum StoreContent {
    Key { chain: Text, key: Text },
    Trust { bundle: Text },
}

impl Store {
    pub(super) fn texts(&self) -> Vec<&Text> {
        match &self.content {
            StoreContent::Key { chain, key } => vec![&self.password, chain, key],
            StoreContent::Trust { bundle } => vec![&self.password, bundle],
        }
    }

    pub(super) fn make(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
        let mut store = KeyStore::new();
        match &self.content {
            StoreContent::Key { chain, key } => {
                let key = Key::parse(&key.fill(inputs)?)?;
                let private =
                    PrivateKey::from_der(&key.pkcs8_der()?).map_err(|_| ValueError::NotStored)?;
                let entry = PrivateKeyChain::new(key.id(), private, certificates(chain, inputs)?);
                store.add_entry(
                    self.alias.as_deref().unwrap_or("tls"),
                    KeyStoreEntry::PrivateKeyChain(entry),
                );
            }
            StoreContent::Trust { bundle } => {
                let first = self.alias.as_deref().unwrap_or("ca");
                for (number, ca) in (1..).zip(certificates(bundle, inputs)?) {
                    let alias = if number == 1 {
                        first.to_owned()
                    } else {
                        format!("{first}-{number}")
                    };
                    store.add_entry(&alias, KeyStoreEntry::Certificate(ca));
                }
            }
        }
        let password = self.password.fill_field("password", inputs)?;
        store
            .writer(&password)
            .write()
            .map_err(|_| ValueError::NotStored)
    }

    /// Whether it opens, and holds the material and no other.
    pub(super) fn is_met_by(&self, stored: &[u8], inputs: &Inputs) -> Result<bool, ValueError> {
        let password = self.password.fill_field("password", inputs)?;
        let Ok(store) = KeyStore::from_pkcs12(stored, &password, Pkcs12ImportPolicy::Strict) else {
            return Ok(false);
        };
        if self
            .alias
            .as_ref()
            .is_some_and(|alias| store.entry(alias).is_none())
        {
            return Ok(false);
        }
        match &self.content {
            StoreContent::Key { chain, key } => {
                let Some((_, entry)) = store.private_key_chain() else {
                    return Ok(false);
                };
                let found = pem::encode(&pem::Pem::new("PRIVATE KEY", entry.key().as_der()));
                let wanted = Key::parse(&key.fill(inputs)?)?.id();
                // Other tools add the root to the chain.
                Ok(entry.certs().starts_with(&certificates(chain, inputs)?)
                    && Key::parse(found.as_bytes()).is_ok_and(|key| key.id() == wanted))
            }
            StoreContent::Trust { bundle } => {
                let wanted = certificates(bundle, inputs)?;
                let wanted: BTreeSet<Option<&[u8]>> =
                    wanted.iter().map(|ca| Some(ca.as_der())).collect();
                let found = store.entries().map(|(_, entry)| match entry {
                    KeyStoreEntry::Certificate(ca) => Some(ca.as_der()),
                    _ => None,
                });
                Ok(wanted == found.collect())
            }
        }
    }
}

fn certificates(
    text: &Text,
    inputs: &Inputs,
) -> Result<Vec<p12_keystore::Certificate>, ValueError> {
    Certificate::parse_all(&text.fill(inputs)?)?
        .iter()
        .map(|one| p12_keystore::Certificate::from_der(&one.der).map_err(|_| ValueError::NotStored))
        .collect()
}
