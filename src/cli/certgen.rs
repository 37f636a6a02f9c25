//! kube-webhook-certgen's command line, so that changing the image is the whole migration.
//!
//! The flags are those of its three lineages together, and they parse as Go's pflag does.

use clap::Args;

use super::error::UsageError;
use crate::deploy::certgen::{CreateSecret, PatchWebhooks};
use crate::error::Result;
use crate::objects::kind::{API_SERVICE, MUTATING_WEBHOOK, SECRET, VALIDATING_WEBHOOK};
use crate::objects::{Address, names};
use crate::x509::AltName;

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct Create {
    /// The certificate's DNS names and addresses, parted by commas
    #[arg(long, value_name = "HOSTS")]
    host: String,
    #[command(flatten)]
    secret: Secret,
    /// The Secret's key for the certificate
    #[arg(long, default_value = "cert", value_name = "KEY", value_parser = names::data_key)]
    cert_name: String,
    /// The Secret's key for the private key
    #[arg(long, default_value = "key", value_name = "KEY", value_parser = names::data_key)]
    key_name: String,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct Patch {
    #[command(flatten)]
    secret: Secret,
    /// The name of the validating and the mutating webhook configuration
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        value_name = "NAME"
    )]
    webhook_name: String,
    /// The name of an APIService
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        value_name = "NAME"
    )]
    apiservice_name: String,
    /// Patch the validating webhook configuration
    #[arg(long, default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, value_parser = go_bool, value_name = "BOOL")]
    patch_validating: bool,
    /// Patch the mutating webhook configuration
    #[arg(long, default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, value_parser = go_bool, value_name = "BOOL")]
    patch_mutating: bool,
    /// Also set each webhook's failurePolicy: Ignore or Fail
    #[arg(long, default_value = "", hide_default_value = true, hide_possible_values = true, value_parser = ["", "Ignore", "Fail"], value_name = "POLICY")]
    patch_failure_policy: String,
    /// The verb to write with
    #[arg(long, default_value = "update", value_parser = ["update", "patch"], value_name = "VERB")]
    patch_mode: String,
}

#[derive(Args)]
struct Secret {
    /// The Secret's name
    #[arg(long, value_name = "NAME", value_parser = names::subdomain)]
    secret_name: String,
    /// The Secret's key for the CA's certificate
    #[arg(long, default_value = "ca", value_name = "KEY", value_parser = names::data_key)]
    ca_name: String,
    /// The type of a new Secret
    #[arg(long, default_value = "Opaque", value_name = "TYPE")]
    secret_type: String,
    /// Ignored, as kube-webhook-certgen ignores them.
    #[arg(hide = true)]
    stray_arguments: Vec<String>,
}

impl Secret {
    fn address(&self, namespace: Option<&str>) -> Result<Address> {
        Ok(Address::new(
            SECRET,
            namespace.ok_or(UsageError::NoNamespace)?,
            &self.secret_name,
        ))
    }
}

impl Create {
    pub(super) fn component(&self, namespace: Option<&str>) -> Result<CreateSecret> {
        let hosts = self
            .host
            .split(',')
            .map(str::trim)
            .filter(|host| !host.is_empty());
        let hosts: Vec<AltName> = hosts
            .map(|host| AltName::ip(host).or_else(|_| AltName::dns(host)))
            .collect::<Result<_, String>>()
            .map_err(UsageError::WrongHost)?;
        let keys = [
            self.secret.ca_name.clone(),
            self.cert_name.clone(),
            self.key_name.clone(),
        ];
        if hosts.is_empty() {
            return Err(UsageError::NoHost.into());
        }
        if keys[0] == keys[1] || keys[1] == keys[2] || keys[0] == keys[2] {
            return Err(UsageError::SameKeys.into());
        }
        Ok(CreateSecret {
            secret: self.secret.address(namespace)?,
            secret_type: self.secret.secret_type.clone(),
            keys,
            hosts: hosts.into_iter().collect(),
        })
    }
}

impl Patch {
    pub(super) fn component(&self, namespace: Option<&str>) -> Result<PatchWebhooks> {
        let failure_policy =
            Some(self.patch_failure_policy.clone()).filter(|policy| !policy.is_empty());
        if !self.patch_validating && !self.patch_mutating && self.apiservice_name.is_empty() {
            return Err(UsageError::NothingToPatch.into());
        }
        if failure_policy.is_some() && self.webhook_name.is_empty() {
            return Err(UsageError::PolicyWithoutWebhook.into());
        }
        let named = [
            (true, API_SERVICE, &self.apiservice_name),
            (
                self.patch_validating,
                VALIDATING_WEBHOOK,
                &self.webhook_name,
            ),
            (self.patch_mutating, MUTATING_WEBHOOK, &self.webhook_name),
        ];
        Ok(PatchWebhooks {
            secret: self.secret.address(namespace)?,
            ca_key: self.secret.ca_name.clone(),
            targets: named
                .into_iter()
                .filter(|(is_wanted, _, name)| *is_wanted && !name.is_empty())
                .map(|(_, kind, name)| Address::new(kind, "", name))
                .collect(),
            failure_policy,
            by_patch: self.patch_mode == "patch",
        })
    }
}

fn go_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("must be true or false".to_owned()),
    }
}
