//! kube-webhook-certgen's two jobs, within the little that charts allow them: `get` and `create` on
//! Secrets, and `get` and `update` on webhook configurations.

mod create;
mod error;
mod patch;

pub(crate) use create::CreateSecret;
pub(crate) use patch::PatchWebhooks;
