//! A kubeconfig that logs in with a certificate.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::error::ValueError;
use super::filter::json_string;
use super::text::{Inputs, Text};

#[derive(Clone)]
pub(crate) struct Kubeconfig {
    pub(crate) server: Text,
    pub(crate) bundle: Text,
    pub(crate) chain: Text,
    pub(crate) key: Text,
}

impl Kubeconfig {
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
