//! `keystrap patch`: a Secret's CA into webhook configurations and APIServices.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::lifecycle::{Component, Context, Deployed};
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
        let absent = |address: &Address| match Instant::now() < give_up {
            true => Ok("it does not exist yet".to_owned()),
            false => Err(Error::Failed(format!("{} does not exist", address.located()))),
        };
        let read = async || {
            context
                .store
                .read(&self.secret)
                .await?
                .map_or_else(|| absent(&self.secret).map(Err), |record| Ok(Ok(record)))
        };
        let record = context.poll(&self.secret.to_string(), read).await?;
        // cert-manager calls it ca.crt.
        let Some((key, bundle)) =
            [self.ca_key.as_str(), "ca", "ca.crt"].into_iter().find_map(|key| Some((key, record.get(key)?)))
        else {
            let found = Vec::from_iter(record.data.keys().cloned()).join(", ");
            return Err(Error::Failed(format!(
                "{} has no CA under `{}` or `ca.crt`; its keys are: {found}",
                self.secret.located(),
                self.ca_key
            )));
        };
        Certificate::parse_all(bundle)
            .map_err(|error| Error::Failed(format!("{key} of {}: {error}", self.secret.located())))?;
        for target in &self.targets {
            let attempt = async || match context.cluster()?.get(target).await? {
                Some(object) => self.inject(target, &object, bundle, context).await,
                None => absent(target).map(Err),
            };
            context.poll(&target.to_string(), attempt).await?;
        }
        context.report().healthy(
            true,
            "Valid",
            format!("objects with the CA of {}: {}", self.secret, self.targets.len()),
        );
        Ok(Deployed::Reported)
    }
}

impl PatchWebhooks {
    async fn inject(
        &self,
        target: &Address,
        object: &Value,
        bundle: &[u8],
        context: &Context,
    ) -> Result<Result<(), String>> {
        let mut patched = object.clone();
        injection::bundles(target.kind, object)
            .keys()
            .for_each(|place| injection::set_bundle(target.kind, &mut patched, place, bundle));
        if let (Some(policy), Some(Value::Array(webhooks))) = (&self.failure_policy, patched.get_mut("webhooks")) {
            webhooks
                .iter_mut()
                .for_each(|webhook| crate::json::set(webhook, &["failurePolicy"], policy.as_str().into()));
        }
        if patched == *object {
            return Ok(Ok(()));
        }
        let cluster = context.cluster()?;
        let written = match (context.options.dry_run, self.by_patch) {
            (true, _) => Ok(patched),
            (false, false) => injection::replace(cluster, target, &patched).await,
            (false, true) => {
                if patched.get("spec").is_some() {
                    crate::json::set(&mut patched, &["spec", "insecureSkipTLSVerify"], Value::Null);
                }
                cluster.patch(target, PatchType::Merge, &patched).await
            }
        };
        match written {
            Err(failure) if failure.is_conflict() || failure.is_not_found() => {
                return Ok(Err("someone else is changing it".to_owned()));
            }
            written => written?,
        };
        context.changed("updated", target, "BundleChanged", format!("it has the CA of {}", self.secret));
        Ok(Ok(()))
    }
}
