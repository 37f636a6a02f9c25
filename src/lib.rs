//! keystrap issues and rotates a private CA's certificates in Kubernetes Secrets, deploys bundles
//! and Helm releases, waits for them and reports their health.
//!
//! The product is the command line. This library exposes only [`run`].

// A module imports only from those listed after it.
#[cfg(any(fuzzing, test))]
mod fuzzing;

mod cli;

mod run;

mod deploy;

mod pods;

mod database;

mod lifecycle;

mod store;

mod engine;

mod plan;

mod cluster;

mod objects;

mod values;

mod x509;

mod clock;
mod digest;
mod error;
mod json;
mod prose;
mod redact;
mod secret;

/// Runs the command line of this process and returns its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}

/// Exists only under cargo-fuzz.
#[cfg(fuzzing)]
pub fn fuzz(input: &[u8]) {
    fuzzing::parse_with_all(input);
}
