//! What keystrap is tested against: a real control plane on loopback, a stand-in node, a proxy that
//! injects faults, and a client that keeps writing to etcd.
//!
//! Every child gets an empty environment and an explicit kubeconfig, so no default can reach a
//! cluster that wasn't started here. Everything blocks, and panics when it fails.

mod api;
mod caller;
mod control_plane;
pub mod database;
pub mod etcd;
pub mod inner_api;
mod namespace;
pub mod node;
mod process;
pub mod proxy;
pub mod relay;
pub mod released;
pub mod server;
pub mod service;
pub mod several;
pub mod tls;
pub mod tripwire;
mod writer;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use api::Api;
pub use caller::{Caller, Reply};
pub use control_plane::ControlPlane;
pub use namespace::{Account, Namespace, Secret};
pub use process::{Cmd, Output, Running, keystrap, keystrap_path, tool, tool_path};
pub use writer::{Writer, Writes};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
        .unwrap()
});

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
        .join(path)
}

/// Whether the fault matrices run whole, and not as a sample.
pub fn is_full() -> bool {
    std::env::var_os("KEYSTRAP_TEST_FULL").is_some()
}

/// All the cases in a full run, and else `count` of them, chosen by KEYSTRAP_TEST_SEED.
pub fn sample<T>(cases: impl IntoIterator<Item = T>, count: usize) -> Vec<T> {
    let mut cases: Vec<T> = cases.into_iter().collect();
    if !is_full() {
        let seed = std::env::var("KEYSTRAP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        fastrand::Rng::with_seed(seed).shuffle(&mut cases);
        cases.truncate(count);
    }
    cases
}

/// Waits until `look` finds something. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            start.elapsed() < Duration::from_secs(150),
            "gave up waiting until {what}"
        );
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Every document of a YAML text.
pub fn documents(yaml: &str) -> Vec<serde_json::Value> {
    let all: Vec<serde_json::Value> = serde_saphyr::from_multiple(yaml).unwrap();
    all.into_iter()
        .filter(|document| !document.is_null())
        .collect()
}

/// A list's items, or none.
pub fn items(list: &serde_json::Value) -> &[serde_json::Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn free_port() -> u16 {
    // Below the range from which the kernel picks, so no connection takes it before its server does.
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
