//! The engine's rules, on a cluster in memory.

mod ca;
mod cluster;
mod guards;
mod leaves;
mod losses;
mod model;
mod overwrite;
mod ownership;
mod readers;
mod restarts;
mod run;
mod schedule;
mod values;

/// A `pki` component with the CA `ca` and the leaf `a`.
fn one_leaf(authority: &str, leaf: &str) -> String {
    format!(
        "- {{name: c, pki: {{authority: {{secretName: ca, {authority}}}, certificates: [{{secretName: a, {leaf}}}]}}}}"
    )
}

const CLIENT: &str = "profile: client, commonName: x";
mod given;
mod logins;
