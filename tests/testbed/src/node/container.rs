//! One container: its starts, its log and its status.

use std::fs::File;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::pod::Pod;
use super::probe::Probe;
use super::sandbox::{Sandbox, Waiting};
use super::volumes::Volumes;
use crate::{Running, text};

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Container {
    spec: Value,
    restart_policy: String,
    process: Option<Process>,
    /// How its last process ended.
    ended: Option<Value>,
    next_start: Instant,
    starts: u64,
    is_finished: bool,
    is_stopping: bool,
    waiting: Option<Waiting>,
}

/// One start of a container.
struct Process {
    running: Running,
    sandbox: Sandbox,
    started_at: String,
    /// Its output, read as far as it has been copied to `log`.
    streams: [File; 2],
    log: File,
    startup: Probe,
    readiness: Probe,
    liveness: Probe,
}

impl Container {
    pub(super) fn new(spec: &Value, restart_policy: &str) -> Self {
        Self {
            spec: spec.clone(),
            restart_policy: restart_policy.to_owned(),
            process: None,
            ended: None,
            next_start: Instant::now(),
            starts: 0,
            is_finished: false,
            is_stopping: false,
            waiting: None,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub(super) fn has_started(&self) -> bool {
        self.starts > 0
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.is_finished && self.ended.as_ref().is_some_and(|how| how["exitCode"] == 0)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.process
            .as_ref()
            .is_some_and(|process| process.startup.is_passing() && process.readiness.is_passing())
    }

    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
        if let Some(process) = &mut self.process {
            process.running.terminate_wrapped();
        }
    }

    pub(super) fn tick(&mut self, pod: &Pod<'_>, volumes: &Volumes, must_be_down: bool) {
        let Some(process) = &mut self.process else {
            let is_due = Instant::now() >= self.next_start;
            if is_due && !must_be_down && !self.is_finished && !self.is_stopping {
                self.start(pod, volumes);
            }
            return;
        };
        if process.startup.is_passing() {
            process.readiness.tick(&self.spec, &process.sandbox, pod);
            process.liveness.tick(&self.spec, &process.sandbox, pod);
        } else {
            process.startup.tick(&self.spec, &process.sandbox, pod);
        }
        if must_be_down || process.startup.has_failed() || process.liveness.has_failed() {
            process.running.kill();
        }
        let code = process.running.code();
        for stream in &mut process.streams {
            std::io::copy(stream, &mut process.log).unwrap();
        }
        if let Some(code) = code {
            self.end(pod, code);
        }
    }

    pub(super) fn save_log(&self, pod: &Pod<'_>) {
        if let Some(process) = &self.process {
            let log = process.running.log();
            pod.node.slot(pod.name(), |slot| slot.log += &log);
        }
    }

    /// `not_started` is the reason to give while it waits for nothing of its own.
    pub(super) fn status(&self, not_started: &str) -> Value {
        let mut last = self.ended.as_ref().map(|how| json!({"terminated": how}));
        let state = if let Some(process) = &self.process {
            json!({"running": {"startedAt": process.started_at}, "waiting": null})
        } else if self.is_finished {
            last.take().unwrap()
        } else if let Some(waiting) = &self.waiting {
            json!({"waiting": {"reason": waiting.reason, "message": waiting.message}})
        } else if self.has_started() {
            json!({"waiting": {"reason": "CrashLoopBackOff"}})
        } else {
            json!({"waiting": {"reason": not_started}})
        };
        json!({"name": self.spec["name"], "image": self.spec["image"], "imageID": "", "ready": self.is_ready(), "restartCount": self.starts.saturating_sub(1), "state": state, "lastState": last})
    }

    fn start(&mut self, pod: &Pod<'_>, volumes: &Volumes) {
        let sandbox = match Sandbox::new(&self.spec, pod, volumes) {
            Ok(sandbox) => sandbox,
            Err(waiting) => {
                if self.waiting.as_ref() != Some(&waiting) {
                    pod.warn("Failed", &waiting.message);
                }
                self.waiting = Some(waiting);
                self.next_start = Instant::now() + RESTART_DELAY;
                return;
            }
        };
        let name = text(&self.spec["name"]);
        let log = pod.node.path(&format!("logs/{}.{name}.log", pod.name()));
        let started_at = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let running = sandbox.command(&self.spec).spawn();
        self.process = Some(Process {
            streams: running.streams(),
            running,
            sandbox,
            started_at,
            log: File::options().create(true).append(true).open(log).unwrap(),
            startup: Probe::new(&self.spec["startupProbe"]),
            readiness: Probe::new(&self.spec["readinessProbe"]),
            liveness: Probe::new(&self.spec["livenessProbe"]),
        });
        self.waiting = None;
        self.starts += 1;
    }

    fn end(&mut self, pod: &Pod<'_>, code: i32) {
        self.save_log(pod);
        let process = self.process.take().unwrap();
        let mut message = process.sandbox.termination_message();
        let falls_back = self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError";
        if message.is_empty() && code != 0 && falls_back {
            let log = process.running.log();
            message = log[log.ceil_char_boundary(log.len().saturating_sub(2048))..].to_owned();
        }
        let policy = &self.restart_policy;
        self.is_finished =
            self.is_stopping || policy == "Never" || policy == "OnFailure" && code == 0;
        let reason = if code == 0 { "Completed" } else { "Error" };
        self.ended = Some(
            json!({"exitCode": code, "reason": reason, "message": message, "startedAt": process.started_at}),
        );
        self.next_start = Instant::now() + RESTART_DELAY;
    }
}
