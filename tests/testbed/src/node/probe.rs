//! A container's startup, readiness or liveness probe: by HTTP, TCP or a command.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::pod::Pod;
use super::sandbox::Sandbox;
use crate::{items, text};

pub(super) struct Probe {
    /// Null if the container has no such probe.
    spec: Value,
    started: Instant,
    last: Option<Instant>,
    has_passed: bool,
    failures: u64,
}

impl Probe {
    pub(super) fn new(spec: &Value) -> Self {
        Self {
            spec: spec.clone(),
            started: Instant::now(),
            last: None,
            has_passed: false,
            failures: 0,
        }
    }

    pub(super) fn is_passing(&self) -> bool {
        self.spec.is_null() || self.has_passed && !self.has_failed()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.spec["failureThreshold"]
            .as_u64()
            .is_some_and(|threshold| self.failures >= threshold)
    }

    /// Makes an attempt if one is due.
    pub(super) fn tick(&mut self, container: &Value, sandbox: &Sandbox, pod: &Pod<'_>) {
        let is_due = match self.last {
            None => self.started.elapsed() >= self.seconds("initialDelaySeconds"),
            Some(last) => last.elapsed() >= self.seconds("periodSeconds"),
        };
        if self.spec.is_null() || !is_due {
            return;
        }
        self.last = Some(Instant::now());
        let has_passed = if self.spec["exec"].is_object() {
            self.execute(sandbox)
        } else {
            self.dial(container, pod).is_some()
        };
        if has_passed {
            self.has_passed = true;
            self.failures = 0;
        } else {
            self.failures += 1;
        }
    }

    /// Whether the command exits with 0 in time. It sees the container's files, but not its processes.
    fn execute(&self, sandbox: &Sandbox) -> bool {
        let mut process = sandbox.command(&self.spec["exec"]).spawn();
        let deadline = Instant::now() + self.seconds("timeoutSeconds");
        while process.code().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        process.code() == Some(0)
    }

    fn dial(&self, container: &Value, pod: &Pod<'_>) -> Option<()> {
        let action = ["httpGet", "tcpSocket"]
            .map(|kind| &self.spec[kind])
            .into_iter()
            .find(|action| action.is_object())
            .expect("the stand-in node has no gRPC probes");
        let port = action["port"].as_u64().or_else(|| {
            items(&container["ports"])
                .iter()
                .find(|port| port["name"] == action["port"])?["containerPort"]
                .as_u64()
        })?;
        let address = text(&pod.object["status"]["podIP"]);
        let mut socket = TcpStream::connect((address, u16::try_from(port).ok()?)).ok()?;
        let Some(path) = action["path"].as_str() else {
            return Some(());
        };
        let timeout = self.seconds("timeoutSeconds");
        socket.set_read_timeout(Some(timeout)).ok()?;
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        let mut status_line = [0; 10];
        socket.read_exact(&mut status_line).ok()?;
        b"23".contains(&status_line[9]).then_some(())
    }

    fn seconds(&self, field: &str) -> Duration {
        Duration::from_secs(self.spec[field].as_u64().unwrap_or(0))
    }
}
