//! `keystrap patch`: a Secret's CA into webhook configurations and APIServices.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;

use super::error::CertgenError;
use crate::engine::status::{Finding, Status};
use crate::error::Result;
use crate::lifecycle::{Attempt, Component, Context, Deployed};
use crate::objects::Address;
use crate::objects::PatchType;
use crate::store::injection;
use crate::x509::Certificate;

/// In a static manifest both Jobs start together, so what is missing may be about to come.
const TIME_TO_APPEAR: Duration = Duration::from_secs(15);

pub(crate) struct PatchWebhooks {
    pub(crate) secret: Address,
    pub(crate) ca_key: String,
    pub(crate) targets: Vec<Address>,
    pub(crate) failure_policy: Option<String>,
    /// Write with the verb `patch`, in place of `update`.
    pub(crate) by_patch: bool,
}

#[async_trait(?Send)]
impl Component for PatchWebhooks {
    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let give_up = Instant::now() + TIME_TO_APPEAR;
        let read = async || match context.store.read(&self.secret).await? {
            Some(record) => Ok(Attempt::Done(record)),
            None => absent(&self.secret, give_up),
        };
        let record = context.poll(&self.secret.to_string(), read).await?;
        // cert-manager calls it ca.crt.
        let Some((key, bundle)) = [self.ca_key.as_str(), "ca", "ca.crt"]
            .into_iter()
            .find_map(|key| Some((key, record.get(key)?)))
        else {
            let found = record.data.keys().cloned().collect();
            return Err(CertgenError::NoCa {
                secret: self.secret.clone(),
                key: self.ca_key.clone(),
                found,
            }
            .into());
        };
        let bundle = bundle.expose();
        if let Err(error) = Certificate::parse_all(bundle) {
            return Err(CertgenError::UnreadableCa {
                secret: self.secret.clone(),
                key: key.to_owned(),
                error,
            }
            .into());
        }
        for target in &self.targets {
            let attempt = async || match context.cluster()?.get(target).await? {
                Some(object) => self.inject(target, &object, bundle, context).await,
                None => absent(target, give_up),
            };
            context.poll(&target.to_string(), attempt).await?;
        }
        Ok(Status::healthy(Finding::new(
            "Valid",
            format!(
                "objects with the CA of {}: {}",
                self.secret,
                self.targets.len()
            ),
        ))
        .into())
    }
}

fn absent<T>(object: &Address, give_up: Instant) -> Result<Attempt<T>> {
    if Instant::now() < give_up {
        Ok(Attempt::NotYet("it does not exist yet".to_owned()))
    } else {
        Err(CertgenError::Missing {
            object: object.clone(),
        }
        .into())
    }
}

impl PatchWebhooks {
    async fn inject(
        &self,
        target: &Address,
        object: &Value,
        bundle: &[u8],
        context: &Context,
    ) -> Result<Attempt<()>> {
        let mut patched = object.clone();
        injection::bundles(target.kind, object)?
            .keys()
            .for_each(|place| injection::set_bundle(target.kind, &mut patched, place, bundle));
        if let (Some(policy), Some(Value::Array(webhooks))) =
            (&self.failure_policy, patched.get_mut("webhooks"))
        {
            webhooks.iter_mut().for_each(|webhook| {
                crate::json::set(webhook, &["failurePolicy"], policy.as_str().into())
            });
        }
        if patched == *object {
            return Ok(Attempt::Done(()));
        }
        let cluster = context.cluster()?;
        let written = match (context.options.dry_run, self.by_patch) {
            (true, _) => Ok(patched),
            (false, false) => injection::replace(cluster, target, &patched).await,
            (false, true) => {
                if patched.get("spec").is_some() {
                    crate::json::set(
                        &mut patched,
                        &["spec", "insecureSkipTLSVerify"],
                        Value::Null,
                    );
                }
                cluster.patch(target, PatchType::Merge, &patched).await
            }
        };
        match written {
            Err(failure) if failure.is_conflict() || failure.is_not_found() => {
                return Ok(Attempt::NotYet("someone else is changing it".to_owned()));
            }
            written => written?,
        };
        context.changed(
            "updated",
            target,
            "BundleChanged",
            format!("it has the CA of {}", self.secret),
        );
        Ok(Attempt::Done(()))
    }
}
