//! One container: its process under bubblewrap, its probes and its status.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::pod::Pod;
use super::volumes::{Volumes, keys_of};
use crate::{Cmd, Running, items, text, tool};

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Container {
    spec: Value,
    process: Option<(Running, Instant)>,
    /// How and when its last process ended.
    ended: Option<(Value, Instant)>,
    starts: u64,
    started_at: String,
    is_finished: bool,
    is_stopping: bool,
    /// Why it can't start.
    obstacle: Option<(&'static str, String)>,
    readiness: Probe,
    liveness: Probe,
}

#[derive(Default)]
struct Probe {
    last: Option<Instant>,
    has_passed: bool,
    failures: u64,
}

impl Container {
    pub(super) fn new(spec: Value) -> Self {
        let (readiness, liveness) = Default::default();
        Self {
            spec,
            process: None,
            ended: None,
            starts: 0,
            started_at: String::new(),
            is_finished: false,
            is_stopping: false,
            obstacle: None,
            readiness,
            liveness,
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

    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
        self.process
            .iter_mut()
            .for_each(|(process, _)| process.terminate_wrapped());
    }

    pub(super) fn tick(&mut self, pod: &Pod<'_>, volumes: &Volumes, must_be_down: bool) {
        let Some((process, since)) = &mut self.process else {
            let is_due = self
                .ended
                .as_ref()
                .is_none_or(|(_, when)| when.elapsed() > RESTART_DELAY);
            if is_due && !must_be_down && !self.is_finished && !self.is_stopping {
                match self.command(pod, volumes) {
                    Ok(command) => {
                        self.started_at = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
                        (self.process, self.starts, self.readiness, self.liveness) = (
                            Some((command.spawn(), Instant::now())),
                            self.starts + 1,
                            Probe::default(),
                            Probe::default(),
                        )
                    }
                    Err(obstacle) if self.obstacle.as_ref() == Some(&obstacle) => {}
                    Err(obstacle) => pod.warn("Failed", &self.obstacle.insert(obstacle).1),
                }
            }
            return;
        };
        self.readiness
            .run(&self.spec["readinessProbe"], &self.spec, pod, *since);
        self.liveness
            .run(&self.spec["livenessProbe"], &self.spec, pod, *since);
        if must_be_down || self.liveness.has_failed(&self.spec["livenessProbe"]) {
            process.kill();
        }
        if let Some(code) = process.code() {
            let log = process.log();
            let mut message = fs::read_to_string(self.termination_log(pod)).unwrap();
            if message.is_empty()
                && code != 0
                && self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError"
            {
                message = log[log.ceil_char_boundary(log.len().saturating_sub(2048))..].to_owned();
            }
            self.save_log(pod);
            let policy = text(&pod.object["spec"]["restartPolicy"]);
            self.is_finished =
                self.is_stopping || policy == "Never" || policy == "OnFailure" && code == 0;
            self.ended = Some((
                json!({"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }, "message": message}),
                Instant::now(),
            ));
            self.process = None;
        }
    }

    pub(super) fn save_log(&self, pod: &Pod<'_>) {
        self.process
            .iter()
            .for_each(|(process, _)| pod.node.slot(pod.name(), |slot| slot.log += &process.log()));
    }

    pub(super) fn status(&self) -> Value {
        let ended = self
            .ended
            .as_ref()
            .map(|(how, _)| json!({"terminated": how}));
        let (state, last) = match (&self.process, &self.obstacle, ended) {
            (Some(_), _, last) => (
                json!({"running": {"startedAt": self.started_at}, "waiting": null}),
                last,
            ),
            (_, _, Some(ended)) if self.is_finished => (ended, None),
            (_, _, Some(ended)) => (
                json!({"waiting": {"reason": "CrashLoopBackOff"}}),
                Some(ended),
            ),
            (_, Some((reason, message)), _) => (
                json!({"waiting": {"reason": reason, "message": message}}),
                None,
            ),
            _ => (json!({"waiting": {"reason": "ContainerCreating"}}), None),
        };
        let probe = &self.spec["readinessProbe"];
        let is_ready = self.is_running()
            && (probe.is_null() || self.readiness.has_passed && !self.readiness.has_failed(probe));
        json!({"name": self.spec["name"], "image": self.spec["image"], "imageID": "", "ready": is_ready, "restartCount": self.starts.saturating_sub(1), "state": state, "lastState": last})
    }

    fn command(&self, pod: &Pod<'_>, volumes: &Volumes) -> Result<Cmd, (&'static str, String)> {
        let repository = text(&self.spec["image"])
            .rsplit('/')
            .next()
            .unwrap()
            .split([':', '@'])
            .next()
            .unwrap();
        let image = pod.node.images.get(repository).ok_or((
            "ErrImagePull",
            format!("the image {} does not exist", self.spec["image"]),
        ))?;
        let setting = |name: &str| {
            [&self.spec, &pod.object["spec"]]
                .map(|holder| &holder["securityContext"][name])
                .into_iter()
                .find(|value| !value.is_null())
        };
        let user = setting("runAsUser")
            .and_then(Value::as_u64)
            .or(image.user.map(u64::from))
            .unwrap_or(0);
        if user == 0 && setting("runAsNonRoot") == Some(&Value::Bool(true)) {
            return Err((
                "CreateContainerConfigError",
                "it has runAsNonRoot, and would run as root".to_owned(),
            ));
        }
        let inside = |program: &PathBuf| match image.prefix {
            Some(_) => program.display().to_string(),
            None => format!("/usr/local/bin/{}", program.file_name().unwrap().display()),
        };
        let mut command = tool("bwrap").line(&format!("--die-with-parent --unshare-user --uid {user} --unshare-pid --as-pid-1 --unshare-ipc --unshare-uts --hostname {} --chdir /", pod.name()));
        command = command
            .line(
                "--clearenv --dev /dev --ro-bind /usr/lib /usr/lib --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64",
            )
            .line(&pod.node.name_service());
        command = image.programs.iter().fold(command, |command, program| {
            command.arg("--ro-bind").arg(program).arg(inside(program))
        });
        let mut variables = self.variables(pod);
        if let Some(prefix) = image.prefix.as_ref().map(|prefix| prefix.display()) {
            command = command.line(&format!(
                "--ro-bind {prefix} {prefix} --ro-bind /usr/bin /usr/bin --ro-bind /bin /bin --ro-bind /etc/passwd /etc/passwd --proc /proc --tmpfs /run"
            ));
            variables.insert(
                "PATH".to_owned(),
                format!("{prefix}/sbin:{prefix}/bin:/usr/bin:/bin"),
            );
        }
        fs::write(self.termination_log(pod), "").unwrap();
        command = command
            .arg("--bind")
            .arg(self.termination_log(pod))
            .arg(text(&self.spec["terminationMessagePath"]));
        for mount in items(&self.spec["volumeMounts"]) {
            let (folder, is_writable) = &volumes.folders[text(&mount["name"])];
            let flag = if *is_writable && mount["readOnly"] != true {
                "--bind"
            } else {
                "--ro-bind"
            };
            command = command
                .arg(flag)
                .arg(folder.join(text(&mount["subPath"])))
                .arg(text(&mount["mountPath"]));
        }
        if setting("readOnlyRootFilesystem") == Some(&Value::Bool(true)) {
            command = command.line("--remount-ro /");
        }

        command = variables.iter().fold(command, |command, (name, value)| {
            command.arg("--setenv").arg(name).arg(value)
        });
        let entrypoint = [Value::from(inside(&image.programs[0]))];
        let program = if self.spec["command"].is_array() {
            items(&self.spec["command"])
        } else {
            &entrypoint
        };
        Ok(program
            .iter()
            .chain(items(&self.spec["args"]))
            .fold(command.arg("--"), |command, word| {
                command.arg(expand(text(word), &variables))
            }))
    }

    fn variables(&self, pod: &Pod<'_>) -> BTreeMap<String, String> {
        let given = [
            ("PATH", "/usr/local/bin"),
            ("HOSTNAME", pod.name()),
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", &pod.node.api_port.to_string()),
        ];
        let mut variables =
            BTreeMap::from(given.map(|(name, value)| (name.to_owned(), value.to_owned())));
        for variable in items(&self.spec["env"]) {
            let source = &variable["valueFrom"];
            let value = if source.is_null() {
                expand(text(&variable["value"]), &variables)
            } else if let Some(secret) = source["secretKeyRef"]["name"].as_str() {
                let keys = keys_of(pod, "secrets", secret).unwrap();
                String::from_utf8_lossy(&keys[text(&source["secretKeyRef"]["key"])]).into_owned()
            } else if let Some(map) = source["configMapKeyRef"]["name"].as_str() {
                let keys = keys_of(pod, "configmaps", map).unwrap_or_default();
                let Some(bytes) = keys.get(text(&source["configMapKeyRef"]["key"])) else {
                    assert_eq!(source["configMapKeyRef"]["optional"], true);
                    continue;
                };
                String::from_utf8_lossy(bytes).into_owned()
            } else {
                pod.field(&source["fieldRef"])
            };
            variables.insert(text(&variable["name"]).to_owned(), value);
        }
        variables
    }

    fn termination_log(&self, pod: &Pod<'_>) -> PathBuf {
        pod.node.path(&format!(
            "{}-{}.message",
            text(&pod.object["metadata"]["uid"]),
            text(&self.spec["name"])
        ))
    }
}

fn expand(word: &str, variables: &BTreeMap<String, String>) -> String {
    variables
        .iter()
        .fold(word.to_owned(), |word, (name, value)| {
            word.replace(&format!("$({name})"), value)
        })
}

impl Probe {
    fn has_failed(&self, spec: &Value) -> bool {
        spec["failureThreshold"]
            .as_u64()
            .is_some_and(|threshold| self.failures >= threshold)
    }

    fn run(&mut self, spec: &Value, container: &Value, pod: &Pod<'_>, started: Instant) {
        let seconds = |field: &str| Duration::from_secs(spec[field].as_u64().unwrap_or(0));
        if spec.is_null()
            || started.elapsed() < seconds("initialDelaySeconds")
            || self
                .last
                .is_some_and(|last| last.elapsed() < seconds("periodSeconds"))
        {
            return;
        }
        self.last = Some(Instant::now());
        let action = ["httpGet", "tcpSocket"]
            .map(|kind| &spec[kind])
            .into_iter()
            .find(|action| action.is_object())
            .expect("the stand-in node probes only by HTTP and TCP");
        let port = action["port"].as_u64().or_else(|| {
            items(&container["ports"])
                .iter()
                .find(|port| port["name"] == action["port"])?["containerPort"]
                .as_u64()
        });
        let attempt = || -> Option<()> {
            let mut socket = TcpStream::connect((
                text(&pod.object["status"]["podIP"]),
                u16::try_from(port?).ok()?,
            ))
            .ok()?;
            let Some(path) = action["path"].as_str() else {
                return Some(());
            };
            let mut status_line = [0; 10];
            socket
                .set_read_timeout(Some(seconds("timeoutSeconds")))
                .and_then(|()| write!(socket, "GET {path} HTTP/1.0\r\n\r\n"))
                .ok()?;
            socket
                .read_exact(&mut status_line)
                .ok()
                .filter(|()| b"23".contains(&status_line[9]))
        };
        match attempt() {
            Some(()) => (self.has_passed, self.failures) = (true, 0),
            None => self.failures += 1,
        }
    }
}
