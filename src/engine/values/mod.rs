//! The keys of `data` maps. An original, such as a password, can't be made again. A derived value follows its inputs.

pub(super) mod assess;
mod loss;
pub(super) mod problem;
pub(super) mod verified;
pub(super) mod writes;
