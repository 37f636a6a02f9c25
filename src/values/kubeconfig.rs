//! A kubeconfig that logs in with a certificate.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::error::ValueError;
use super::filter::json_string;
use super::standing::Standing;
use super::text::{Inputs, Text};

#[derive(Clone)]
pub(crate) struct Kubeconfig {
    pub(crate) server: Text,
    pub(crate) bundle: Text,
    pub(crate) chain: Text,
    pub(crate) key: Text,
}

impl Kubeconfig {
    pub(super) fn check(&self, stored: &[u8], inputs: &Inputs) -> Result<Standing, ValueError> {
        if self.make(inputs)? == stored {
            return Ok(Standing {
                agrees: true,
                ..Standing::default()
            });
        }
        let file: Value = serde_saphyr::from_slice(stored).unwrap_or_default();
        let count = |list: &str| file.get(list).and_then(Value::as_array).map_or(0, Vec::len);
        let is_shared = ["users", "clusters", "contexts"]
            .into_iter()
            .any(|list| count(list) > 1);
        let key = file
            .pointer("/users/0/user/client-key-data")
            .and_then(Value::as_str);
        let key = key.and_then(|text| BASE64_STANDARD.decode(text).ok());
        let has_our_key =
            key.as_deref().map(<[u8]>::trim_ascii) == Some(self.key.fill(inputs)?.trim_ascii());
        Ok(Standing {
            is_from_inputs: has_our_key && !is_shared,
            is_shared,
            ..Standing::default()
        })
    }

    /// Written out here, since a change of layout in a library would restart every consumer.
    pub(super) fn make(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
        let encoded = |text: &Text| text.fill(inputs).map(|pem| BASE64_STANDARD.encode(pem));
        let bundle = encoded(&self.bundle)?;
        let chain = encoded(&self.chain)?;
        let key = encoded(&self.key)?;
        let server = json_string(&self.server.fill_field("server", inputs)?);
        let text = format!(
            "apiVersion: v1
kind: Config
current-context: default
contexts:
- name: default
  context: {{cluster: default, user: default}}
clusters:
- name: default
  cluster:
    server: {server}
    certificate-authority-data: {bundle}
users:
- name: default
  user:
    client-certificate-data: {chain}
    client-key-data: {key}
"
        );
        Ok(text.into())
    }
}
