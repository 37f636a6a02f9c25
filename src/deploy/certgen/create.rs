//! `keystrap create`: a webhook's certificate in a Secret, from a CA whose key is thrown away.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::error::{CertgenError, Remedy};
use crate::clock::{DAY, Time};
use crate::cluster::{Cluster, Failure};
use crate::engine::cert_manager_claim;
use crate::engine::status::{Finding, Status};
use crate::error::Result;
use crate::json::set;
use crate::lifecycle::{Attempt, Component, Context, Deployed};
use crate::objects::Address;
use crate::objects::PatchType;
use crate::objects::Record;
use crate::x509::{
    self, AltName, Attribute, Certificate, Encoding, Identity, Key, KeyType, Signer, Subject,
    Usage, Usages,
};

/// Nothing renews these certificates.
const LIFETIME: Duration = DAY.saturating_mul(36_500);

pub(crate) struct CreateSecret {
    pub(crate) secret: Address,
    pub(crate) secret_type: String,
    /// Of the CA, the certificate and the private key.
    pub(crate) keys: [String; 3],
    pub(crate) hosts: BTreeSet<AltName>,
}

struct Defect {
    reason: &'static str,
    message: String,
    /// Whether the webhook can still be called by some of its names.
    is_usable: bool,
}

#[async_trait(?Send)]
impl Component for CreateSecret {
    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let attempt = async || {
            Ok(Attempt::done_if(
                self.converge(context).await?,
                "another run is writing it",
            ))
        };
        context.poll(&self.secret.to_string(), attempt).await?;
        Ok(Status::healthy(Finding::new(
            "Valid",
            format!("{} holds the certificate", self.secret),
        ))
        .into())
    }
}

impl CreateSecret {
    /// False if another run wrote first.
    async fn converge(&self, context: &Context) -> Result<bool> {
        let cluster = context.cluster()?;
        let Some(record) = context.store.read(&self.secret).await? else {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.secret.name}, "type": self.secret_type, "data": self.generate(Vec::new())?});
            let written = if context.options.dry_run {
                Ok(secret)
            } else {
                cluster.create(&self.secret, &secret).await
            };
            return self.note(
                written,
                "created",
                "Missing",
                "a new CA and certificate",
                context,
            );
        };
        let Some(defect) = self.inspect(&record, Time::now()) else {
            return Ok(true);
        };
        let remedy = match (
            cert_manager_claim(&record),
            record.annotation("keystrap/owner"),
            record.immutable,
        ) {
            (Some(_), ..) => Remedy::CertManager,
            (_, Some(plan), _) => Remedy::Plan(plan.to_owned()),
            (.., true) => Remedy::Immutable(self.secret.clone()),
            _ => match self
                .repair(
                    &record,
                    self.generate(self.still_in_use(&record))?,
                    context.cluster()?,
                    context,
                )
                .await
            {
                Err(failure) if failure.is_forbidden() => Remedy::Forbidden(self.secret.clone()),
                written => {
                    return self.note(written, "updated", defect.reason, &defect.message, context);
                }
            },
        };
        let finding = CertgenError::NotRepaired {
            secret: self.secret.clone(),
            defect: defect.message,
            remedy,
        };
        if !defect.is_usable {
            return Err(finding.into());
        }
        context.warn(finding.to_string());
        Ok(true)
    }

    fn inspect(&self, record: &Record, now: Time) -> Option<Defect> {
        let unusable = |reason: &'static str, message: String| Defect {
            reason,
            message,
            is_usable: false,
        };
        let text = |key: &str| {
            record.get(key).ok_or_else(|| {
                unusable(
                    "Missing",
                    format!(
                        "it has no key `{key}` (found: {})",
                        Vec::from_iter(record.data.keys().cloned()).join(", ")
                    ),
                )
            })
        };
        let unreadable =
            |key: &str, error: x509::Error| unusable("Unreadable", format!("{key}: {error}"));
        let check = || -> Result<(), Defect> {
            let [ca_key, cert_key, key_key] = &self.keys;
            let bundle = Certificate::parse_all(text(ca_key)?.expose())
                .map_err(|error| unreadable(ca_key, error))?;
            let served = Certificate::parse_all(text(cert_key)?.expose())
                .map_err(|error| unreadable(cert_key, error))?;
            let key =
                Key::parse(text(key_key)?.expose()).map_err(|error| unreadable(key_key, error))?;
            let chain = served[0].chain_in(&[bundle.clone(), served.clone()].concat());
            if served[0].key_id != key.id() {
                return Err(unusable(
                    "KeyMismatch",
                    "its key is not its certificate's".to_owned(),
                ));
            }
            if !chain.iter().any(|link| bundle.contains(link)) {
                return Err(unusable(
                    "OtherIssuer",
                    "its certificate is not signed by its CA".to_owned(),
                ));
            }
            if let Some(expired) = chain.iter().find(|link| now >= link.not_after) {
                return Err(unusable(
                    "Expired",
                    format!("its certificate or CA expired on {}", expired.not_after),
                ));
            }
            let lacking: Vec<String> = self
                .hosts
                .iter()
                .filter(|host| !served[0].names.iter().any(|name| name.covers(host)))
                .map(AltName::to_string)
                .collect();
            match lacking.len() {
                0 => Ok(()),
                count => Err(Defect {
                    reason: "SpecChanged",
                    message: format!("its certificate lacks the host {}", lacking.join(", ")),
                    is_usable: count < self.hosts.len(),
                }),
            }
        };
        check().err()
    }

    /// The old CA stays in the bundle, for pods that still serve its certificate.
    fn still_in_use(&self, record: &Record) -> Vec<Certificate> {
        let stored = |key: &str| {
            record
                .get(key)
                .and_then(|text| Certificate::parse_all(text.expose()).ok())
                .unwrap_or_default()
        };
        let served = stored(&self.keys[1]);
        let mut old = stored(&self.keys[0]);
        old.retain(|ca| {
            Time::now() < ca.not_after && served.iter().any(|leaf| leaf.is_issued_by(ca))
        });
        old
    }

    /// Writes by whichever verb is granted.
    async fn repair(
        &self,
        record: &Record,
        data: Value,
        cluster: &Cluster,
        context: &Context,
    ) -> Result<Value, Failure> {
        let cluster = cluster.optional();
        if context.options.dry_run {
            return Ok(data);
        }
        match cluster
            .patch(
                &self.secret,
                PatchType::Merge,
                &json!({"metadata": {"resourceVersion": record.version}, "data": data}),
            )
            .await
        {
            Err(failure) if failure.is_forbidden() => {}
            patched => return patched,
        }
        let mut secret = cluster.get(&self.secret).await?.unwrap_or_default();
        self.keys
            .iter()
            .for_each(|key| set(&mut secret, &["data", key], data[key].clone()));
        set(
            &mut secret,
            &["metadata", "resourceVersion"],
            record.version.as_str().into(),
        );
        cluster.replace(&self.secret, &secret).await
    }

    /// The Secret's data: P-256 keys, the leaf's in SEC1, as kube-webhook-certgen writes them.
    fn generate(&self, still_trusted: Vec<Certificate>) -> Result<Value> {
        let make = || -> Result<[Vec<u8>; 3], x509::Error> {
            let ca_key = Key::generate(KeyType::P256, Encoding::Pkcs8)?;
            let key = Key::generate(KeyType::P256, Encoding::Pkcs1)?;
            let now = Time::now();
            let named =
                |organization: &str| Subject::default().with(Attribute::Organization, organization);
            let ca = x509::self_sign(
                &named("keystrap webhook CA"),
                None,
                None,
                &ca_key,
                LIFETIME,
                now,
            )?;
            let identity = Identity {
                subject: named("keystrap webhook"),
                names: self.hosts.clone(),
                usages: Usages::of(&[Usage::ServerAuth]),
                role: x509::Role::EndEntity,
            };
            let leaf = Signer {
                certificate: &ca,
                issuers: &[],
                key: &ca_key,
            }
            .issue(&identity, &key, LIFETIME, now)?;
            Ok([
                Certificate::pem(std::iter::once(&ca).chain(&still_trusted)),
                Certificate::pem([&leaf]),
                key.pem().expose().to_vec(),
            ])
        };
        let texts = make().map_err(CertgenError::Issuing)?;
        Ok(self
            .keys
            .iter()
            .zip(texts)
            .map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text)))
            .collect())
    }

    fn note(
        &self,
        written: Result<Value, Failure>,
        action: &'static str,
        reason: &'static str,
        message: &str,
        context: &Context,
    ) -> Result<bool> {
        match written {
            Err(failure) if failure.is_conflict() => return Ok(false),
            written => written?,
        };
        context.changed(action, &self.secret, reason, message);
        Ok(true)
    }
}
