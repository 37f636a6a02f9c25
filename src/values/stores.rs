//! Java's key stores and trust stores, in PKCS#12.

use p12_keystore::{
    KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy, PrivateKey, PrivateKeyChain,
};

use super::error::ValueError;
use super::open_store;
use super::standing::Standing;
use super::text::{Inputs, Text};
use crate::x509::{Certificate, Key};

#[derive(Clone)]
pub(crate) struct Store {
    /// Empty for a trust store that anyone may open.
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

    pub(super) fn default_alias(&self) -> &'static str {
        match self.content {
            StoreContent::Key { .. } => "tls",
            StoreContent::Trust { .. } => "ca",
        }
    }

    pub(super) fn alias(&self) -> &str {
        self.alias.as_deref().unwrap_or(self.default_alias())
    }

    pub(super) fn make(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
        let mut store = KeyStore::new();
        match &self.content {
            StoreContent::Key { chain, key } => {
                let key = Key::parse(&key.fill(inputs)?)?;
                let private =
                    PrivateKey::from_der(&key.pkcs8_der()?).map_err(|_| ValueError::NotStored)?;
                let entry = PrivateKeyChain::new(key.id(), private, certificates(chain, inputs)?);
                store.add_entry(self.alias(), KeyStoreEntry::PrivateKeyChain(entry));
            }
            StoreContent::Trust { bundle } => {
                let first = self.alias();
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
        if self.password.is_empty() {
            return Ok(open_store::write(&store));
        }
        store
            .writer(&self.password(inputs)?)
            .write()
            .map_err(|_| ValueError::NotStored)
    }

    pub(super) fn password(&self, inputs: &Inputs) -> Result<String, ValueError> {
        if self.password.is_empty() {
            return Ok(String::new());
        }
        let password = self.password.fill_field("password", inputs)?;
        if password.contains(|letter: char| !(' '..='~').contains(&letter)) {
            return Err(ValueError::PasswordNotAscii);
        }
        Ok(password)
    }

    /// It agrees if it opens, and holds the material under the stated alias.
    pub(super) fn check(&self, stored: &[u8], inputs: &Inputs) -> Result<Standing, ValueError> {
        let password = self.password(inputs)?;
        let Ok(store) = KeyStore::from_pkcs12(stored, &password, Pkcs12ImportPolicy::Strict) else {
            return Ok(Standing::default());
        };
        let mut standing = match &self.content {
            StoreContent::Key { chain, key } => {
                let all = || Pkcs12Archive::from_pkcs12(stored, &password).unwrap_or_default();
                check_key(&store, all, &chain.fill(inputs)?, &key.fill(inputs)?)?
            }
            StoreContent::Trust { bundle } => self.check_trust(&store, &bundle.fill(inputs)?)?,
        };
        standing.agrees &= open_store::has_password(stored) != password.is_empty();
        standing.agrees &= self
            .alias
            .as_ref()
            .is_none_or(|alias| store.entry(alias).is_some());
        Ok(standing)
    }

    /// Under one of our aliases, a CA that the bundle lacks is one that has left it.
    fn check_trust(&self, store: &KeyStore, bundle: &[u8]) -> Result<Standing, ValueError> {
        let wanted = Certificate::parse_all(bundle)?;
        let is_wanted = |entry: &KeyStoreEntry| {
            certificate(entry)
                .is_some_and(|ca| wanted.iter().any(|other| other.key_id == ca.key_id))
        };
        let is_our_alias = |alias: &str| {
            let stem = alias
                .rsplit_once('-')
                .filter(|(_, number)| number.parse::<u32>().is_ok())
                .map(|(stem, _)| stem);
            [Some(alias), stem].contains(&Some(self.alias()))
        };
        let found: Vec<Option<Certificate>> = store
            .entries()
            .map(|(_, entry)| certificate(entry))
            .collect();
        let is_in_bundle =
            |ca: &Option<Certificate>| ca.as_ref().is_some_and(|ca| wanted.contains(ca));
        Ok(Standing {
            agrees: found.iter().all(is_in_bundle)
                && wanted.iter().all(|ca| found.contains(&Some(ca.clone()))),
            is_from_inputs: store.entries().all(|(_, entry)| is_wanted(entry)),
            is_shared: store
                .entries()
                .any(|(alias, entry)| !is_wanted(entry) && !is_our_alias(alias)),
            ..Standing::default()
        })
    }
}

/// Other tools add the root, to the chain or as an entry of its own.
fn check_key(
    store: &KeyStore,
    all: impl Fn() -> Pkcs12Archive,
    chain: &[u8],
    key: &[u8],
) -> Result<Standing, ValueError> {
    let chain = Certificate::parse_all(chain)?;
    let wanted = Key::parse(key)?.id();
    let Some((own, entry)) = store.private_key_chain() else {
        return Ok(Standing {
            is_shared: store.entries().next().is_some(),
            ..Standing::default()
        });
    };
    let found = pem::encode(&pem::Pem::new("PRIVATE KEY", entry.key().as_der()));
    let has_key = Key::parse(found.as_bytes()).is_ok_and(|key| key.id() == wanted);
    let linked = Vec::from_iter(entry.certs().iter().map(|link| link.as_der()));
    // The library links a chain by its names alone, and knows of only one path.
    let is_stored = |link: &Certificate| {
        linked.contains(&link.der.as_ref())
            || all()
                .certs
                .iter()
                .any(|bag| bag.cert.as_der() == link.der.as_ref())
    };
    let has_chain = linked.first().copied() == chain.first().map(|leaf| leaf.der.as_ref())
        && chain.iter().all(is_stored);
    let is_issuer = |entry: &KeyStoreEntry| {
        certificate(entry).is_some_and(|ca| chain.iter().any(|link| link.is_issued_by(&ca)))
    };
    let is_shared = store
        .entries()
        .any(|(alias, entry)| alias != own && !is_issuer(entry));
    Ok(Standing {
        agrees: has_key && has_chain,
        is_from_inputs: has_key && !is_shared,
        is_shared,
        ..Standing::default()
    })
}

fn certificate(entry: &KeyStoreEntry) -> Option<Certificate> {
    match entry {
        KeyStoreEntry::Certificate(one) => Certificate::from_der(one.as_der().to_vec()).ok(),
        _ => None,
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
