//! A `secrets` component, as checked.

use super::consumer_spec::{ConsumerSpec, SelectorSpec};
use super::data_spec::DataSpec;
use super::schedule::Schedule;
use super::secret_fields::Template;
use crate::objects::Address;

pub(crate) struct SecretsSpec {
    /// The namespace of whatever in it names none itself.
    pub(crate) namespace: String,
    /// One for each item that is not external, in the plan's order.
    pub(crate) data: Vec<DataSpec>,
    /// In the same order.
    pub(crate) items: Vec<ItemSpec>,
    pub(crate) external: Vec<Address>,
    pub(crate) consumers: Vec<ConsumerSpec>,
    pub(crate) selectors: Vec<SelectorSpec>,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) delete_on_destroy: bool,
}

pub(crate) struct ItemSpec {
    pub(crate) secret_type: Option<String>,
    pub(crate) template: Template,
}
