//! `init --from`: the plan that describes what existing Secrets hold.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::args::Shared;
use super::assemble;
use crate::error::{Cause, Class, Result};
use crate::objects::Record;
use crate::objects::kind::SECRET;
use crate::objects::{Address, ObjectRef};
use crate::x509::{AltName, Attribute, Certificate, Key, Usage, Usages};

const HEADER: &str = "# List the workloads that read these Secrets under `consumers`, and any webhook under `trust`.\n";

#[derive(Debug, thiserror::Error)]
enum InventoryError {
    #[error("--from: {0}")]
    WrongName(String),
    #[error("--from: {} does not exist", .0.located())]
    Missing(Address),
    #[error("--from: {} holds no certificate that keystrap can read", .0.located())]
    NoCertificate(Address),
    #[error("--from: none of the Secrets holds a certificate together with its key")]
    NoPair,
}

impl Cause for InventoryError {
    fn class(&self) -> Class {
        Class::Invalid
    }
}

/// One key of a Secret that holds certificates.
struct File {
    secret: String,
    key: String,
    certificates: Vec<Certificate>,
    /// The certificate whose private key is in the same Secret, and that key's name.
    pair: Option<(Certificate, String)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    api_version: &'static str,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    components: Vec<Value>,
}

pub(super) async fn plan(names: &[String], shared: &Shared) -> Result<String> {
    let (store, ambient) = shared.store()?;
    let namespace = assemble::namespace(shared, None, ambient.as_deref());
    let mut files: Vec<File> = Vec::new();
    for name in names {
        let object = ObjectRef::parse(name, &namespace).map_err(InventoryError::WrongName)?;
        let secret = object
            .among(&[SECRET])
            .ok_or_else(|| InventoryError::WrongName(format!("`{name}` is not a Secret")))?;
        if files.iter().any(|file| file.secret == secret.name) {
            continue;
        }
        let Some(record) = store.read(&secret).await? else {
            return Err(InventoryError::Missing(secret).into());
        };
        let found = files_in(&secret.name, &record);
        if found.is_empty() {
            return Err(InventoryError::NoCertificate(secret).into());
        }
        files.extend(found);
    }
    let components = components(&files);
    if components.is_empty() {
        return Err(InventoryError::NoPair.into());
    }
    let planned = json!(components).to_string();
    for file in files
        .iter()
        .filter(|file| !planned.contains(&format!("{}\"", file.secret)))
    {
        tracing::warn!(
            "the plan leaves out {} in secret/{}, which has no key and is no leaf's CA",
            file.key,
            file.secret
        );
    }
    let name: String = files[0].secret.replace('.', "-").chars().take(63).collect();
    let plan = Plan {
        api_version: "keystrap/v1",
        name: name.trim_end_matches('-').to_owned(),
        namespace: shared.namespace.clone(),
        components,
    };
    Ok(HEADER.to_owned()
        + &serde_saphyr::to_string(&plan).expect("YAML can hold all that JSON can"))
}

fn files_in(secret: &str, record: &Record) -> Vec<File> {
    let mut keys: Vec<(&String, String)> = Vec::new();
    for (name, bytes) in &record.data {
        keys.extend(Key::parse(bytes.expose()).ok().map(|key| (name, key.id())));
    }
    let mut files: Vec<File> = Vec::new();
    // Where a CA's certificate stands twice, as in cert-manager's Secrets, `tls.crt` is the one to pair.
    for (name, bytes) in record.data.iter().rev() {
        let Ok(certificates) = Certificate::parse_all(bytes.expose()) else {
            continue;
        };
        let own = keys
            .iter()
            .position(|(key, id)| *key != name && *id == certificates[0].key_id);
        let pair = own.map(|place| (certificates[0].clone(), keys.remove(place).0.clone()));
        files.insert(
            0,
            File {
                secret: secret.to_owned(),
                key: name.clone(),
                certificates,
                pair,
            },
        );
    }
    files
}

/// One for each CA whose key is there, and one for each other CA that has signed a leaf.
fn components(files: &[File]) -> Vec<Value> {
    let pairs = files
        .iter()
        .filter_map(|file| Some((file, file.pair.as_ref()?)));
    // A self-signed certificate that names hosts serves as a leaf, whatever else it may do.
    let is_authority =
        |ca: &Certificate| is_issuer(ca, files) || ca.may_sign() && ca.names.is_empty();
    let (authorities, mut leaves): (Vec<_>, Vec<_>) =
        pairs.partition(|(_, (certificate, _))| is_authority(certificate));
    let mut sections = Vec::new();
    for (file, (ca, key)) in authorities {
        let issued = leaves.extract_if(.., |(_, (leaf, _))| leaf.is_issued_by(ca));
        let certificates: Vec<Value> = issued
            .map(|(leaf, _)| describe_leaf(leaf, Some(file), files))
            .collect();
        let mut authority = json!({"secretName": file.secret});
        if (file.key.as_str(), key.as_str()) != ("tls.crt", "tls.key") {
            authority["keys"] = json!({"cert": file.key, "key": key});
        }
        sections.push(section(
            authority,
            certificates,
            trust_targets(Some(ca), Some(file), files),
        ));
    }
    while let Some((first, (sample, _))) = leaves.first().copied() {
        let mut known = files.iter().flat_map(|file| &file.certificates);
        let ca = known.find(|ca| sample.is_issued_by(ca));
        tracing::warn!(
            "no Secret holds the key of the CA of {} in secret/{}, so `deploy` starts to replace that CA in phases{}",
            first.key,
            first.secret,
            if ca.is_some() {
                ""
            } else {
                ". List a webhook or ConfigMap that has its certificate under `trust`"
            }
        );
        let siblings = leaves.extract_if(.., |(_, (leaf, _))| {
            leaf == sample || ca.is_some_and(|ca| leaf.is_issued_by(ca))
        });
        let certificates: Vec<Value> = siblings
            .map(|(leaf, _)| describe_leaf(leaf, None, files))
            .collect();
        let suffix = if sections.is_empty() {
            String::new()
        } else {
            format!("-{}", sections.len() + 1)
        };
        let authority =
            json!({"secretName": format!("{}-ca{suffix}", first.secret), "ifMissing": "rotate"});
        sections.push(section(
            authority,
            certificates,
            trust_targets(ca, None, files),
        ));
    }
    let named = |(place, pki): (usize, Value)| match place {
        0 => json!({"name": "certs", "pki": pki}),
        _ => json!({"name": format!("certs-{}", place + 1), "pki": pki}),
    };
    sections.into_iter().enumerate().map(named).collect()
}

fn section(authority: Value, certificates: Vec<Value>, trust: Vec<Value>) -> Value {
    let mut section = json!({"authority": authority, "certificates": certificates});
    if !trust.is_empty() {
        section["trust"] = trust.into();
    }
    section
}

/// The copies of this CA's certificate in Secrets that hold no key.
fn trust_targets(ca: Option<&Certificate>, authority: Option<&File>, files: &[File]) -> Vec<Value> {
    let is_alone = |file: &File| {
        !files
            .iter()
            .any(|other| other.secret == file.secret && other.pair.is_some())
    };
    let has_ca = |file: &File| ca.is_some_and(|ca| file.certificates.contains(ca));
    files
        .iter()
        .filter(|file| is_alone(file) && has_ca(file) && can_keep_up(file, authority))
        .map(|file| json!({"object": format!("secret/{}", file.secret), "key": file.key}))
        .collect()
}

/// Whether keystrap could keep this bundle up without changing it now. Warns if not.
fn can_keep_up(bundle: &File, authority: Option<&File>) -> bool {
    let Some(authority) = authority.filter(|authority| authority.certificates[0].is_root()) else {
        return true;
    };
    let is_same = bundle.certificates == authority.certificates;
    if !is_same {
        tracing::warn!(
            "{} in secret/{} holds other CAs than the authority's certificate does, so the plan leaves that key alone, also in a rotation. Make the two the same, and run this again",
            bundle.key,
            bundle.secret
        );
    }
    is_same
}

fn is_issuer(ca: &Certificate, files: &[File]) -> bool {
    let mut all = files.iter().flat_map(|file| &file.certificates);
    all.any(|other| other != ca && other.is_issued_by(ca))
}

fn describe_leaf(file: &File, authority: Option<&File>, files: &[File]) -> Value {
    let leaf = &file.certificates[0];
    let mut entry = Map::new();
    let neighbours: Vec<&File> = files
        .iter()
        .filter(|other| other.secret == file.secret && other.key != file.key)
        .collect();
    entry.insert("secretName".to_owned(), json!(file.secret));
    if neighbours.iter().any(|other| other.pair.is_some()) {
        entry.insert(
            "name".to_owned(),
            json!(format!("{}/{}", file.secret, file.key)),
        );
    }

    let key = file.pair.as_ref().map_or("", |(_, key)| key);
    let bundle = bundle_key(file, authority, &neighbours);
    let keys = [
        ("cert", file.key.as_str(), "tls.crt"),
        ("key", key, "tls.key"),
        ("ca", bundle, "ca.crt"),
    ];
    for (field, name, _) in keys.into_iter().filter(|(_, name, usual)| name != usual) {
        entry.entry("keys").or_insert(json!({}))[field] = json!(name);
    }

    for attribute in Attribute::ALL {
        let values = leaf.subject.values(attribute);
        let Some(first) = values.first() else {
            continue;
        };
        let (field, value) = match attribute {
            Attribute::CommonName => {
                entry.insert("commonName".to_owned(), json!(first));
                continue;
            }
            // No field states it, and a renewal keeps it.
            Attribute::Email => continue,
            Attribute::SerialNumber => ("serialNumber", json!(first)),
            Attribute::Country => ("countries", json!(values)),
            Attribute::Province => ("provinces", json!(values)),
            Attribute::Locality => ("localities", json!(values)),
            Attribute::Street => ("streetAddresses", json!(values)),
            Attribute::PostalCode => ("postalCodes", json!(values)),
            Attribute::Organization => ("organizations", json!(values)),
            Attribute::Unit => ("organizationalUnits", json!(values)),
        };
        entry.entry("subject").or_insert(json!({}))[field] = value;
    }

    for name in &leaf.names {
        let field = match name {
            AltName::Dns(_) => "dnsNames",
            AltName::Ip(_) => "ipAddresses",
            AltName::Uri(_) => "uris",
            AltName::Email(_) => "emailAddresses",
        };
        if let Value::Array(list) = entry.entry(field).or_insert(json!([])) {
            list.push(json!(name.to_string()));
        }
    }
    let (field, usages) = usages(leaf);
    entry.insert(field.to_owned(), usages);
    Value::Object(entry)
}

/// Empty where the Secret has no bundle for keystrap to keep up.
fn bundle_key<'a>(leaf: &File, authority: Option<&File>, neighbours: &[&'a File]) -> &'a str {
    let chain = &leaf.certificates;
    let vouches = |file: &&&File| {
        file.certificates
            .iter()
            .any(|ca| chain.iter().any(|link| link.is_issued_by(ca)))
    };
    match neighbours.iter().find(vouches) {
        Some(bundle) if can_keep_up(bundle, authority) => &bundle.key,
        _ => "",
    }
}

fn usages(leaf: &Certificate) -> (&'static str, Value) {
    use Usage::{ClientAuth, ServerAuth};
    if leaf.may_sign() && leaf.usages.has(Usage::CertSign) {
        return ("isCA", json!(true));
    }
    let profiles: [(&str, &[Usage]); 3] = [
        ("server", &[ServerAuth]),
        ("client", &[ClientAuth]),
        ("peer", &[ServerAuth, ClientAuth]),
    ];
    // A profile asks nothing of the key's type.
    let fits =
        |usages: &[Usage]| Usages::of(usages).met_by(&leaf.usages, crate::x509::KeyType::P256);
    if let Some((profile, _)) = profiles.into_iter().find(|(_, usages)| fits(usages)) {
        return ("profile", json!(profile));
    }
    if leaf.usages.0.is_empty() {
        tracing::warn!(
            "the certificate with serial {} states no usage, which a plan can't say, so it is reissued as a peer's",
            leaf.serial
        );
        return ("profile", json!("peer"));
    }
    (
        "usages",
        json!(Vec::from_iter(leaf.usages.describe().split(", "))),
    )
}
