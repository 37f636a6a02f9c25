//! What the processes of one start of a container see: its user, files and variables, under bubblewrap.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::environment::{self, Variables};
use super::image::Image;
use super::pod::Pod;
use super::volumes::Volumes;
use crate::{Cmd, items, text, tool};

/// Why a container can't start, in the words of its status.
#[derive(PartialEq)]
pub(super) struct Waiting {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

pub(super) struct Sandbox {
    bubblewrap: Cmd,
    variables: Variables,
    entrypoint: Option<PathBuf>,
    /// The pods share the machine's network, so each has an address that stands for its own 127.0.0.1.
    loopback: Ipv4Addr,
    /// Holds the termination message and the root folder, which an exec probe shares.
    folder: TempDir,
}

impl Sandbox {
    pub(super) fn new(spec: &Value, pod: &Pod<'_>, volumes: &Volumes) -> Result<Self, Waiting> {
        let image = Image::of(spec).ok_or_else(|| Waiting {
            reason: "ErrImagePull",
            message: format!("the image {} does not exist", spec["image"]),
        })?;
        let misconfigured = |message: String| Waiting {
            reason: "CreateContainerConfigError",
            message,
        };
        let setting = |name: &str| match &spec["securityContext"][name] {
            Value::Null => &pod.object["spec"]["securityContext"][name],
            own => own,
        };
        let user = setting("runAsUser")
            .as_u64()
            .or(image.user.map(u64::from))
            .unwrap_or(0);
        if user == 0 && setting("runAsNonRoot") == true {
            let message = "it has runAsNonRoot, and would run as root";
            return Err(misconfigured(message.to_owned()));
        }
        let variables = environment::of(spec, &image, pod).map_err(misconfigured)?;

        let folder = tempfile::tempdir_in(pod.node.folder.path()).unwrap();
        let root = folder.path().join("root");
        let message = folder.path().join("message");
        let run = folder.path().join("run");
        fs::create_dir(&root).unwrap();
        fs::create_dir(&run).unwrap();
        fs::write(&message, "").unwrap();
        let mut command = tool("bwrap")
            .line("--die-with-parent --unshare-pid --as-pid-1 --unshare-ipc --unshare-uts")
            .line(&format!(
                "--unshare-user --uid {user} --hostname {}",
                pod.name()
            ))
            .line("--clearenv --chdir /");
        command = bind(command, "--bind", &root, "/");
        command = with_image(command, &image, &run).line(&pod.node.name_service());
        command = bind(
            command,
            "--bind",
            &message,
            text(&spec["terminationMessagePath"]),
        );
        command = with_mounts(command, spec, volumes);
        if setting("readOnlyRootFilesystem") == true {
            command = command.line("--remount-ro /");
        }
        for (name, value) in &variables {
            command = command.arg("--setenv").arg(name).arg(value);
        }
        Ok(Self {
            bubblewrap: command.arg("--"),
            loopback: loopback_of(text(&pod.object["status"]["podIP"]).parse().unwrap()),
            variables,
            entrypoint: image.entrypoint.as_ref().map(|path| image.place_of(path)),
            folder,
        })
    }

    /// The `command` and `args` of a container or an exec probe.
    pub(super) fn command(&self, spec: &Value) -> Cmd {
        let mut command = self.bubblewrap.clone();
        if spec["command"].is_null() {
            command = command.arg(self.entrypoint.as_ref().unwrap());
        }
        for word in items(&spec["command"]).iter().chain(items(&spec["args"])) {
            let word = environment::expand(text(word), &self.variables);
            command = command.arg(if word.starts_with("--listen-") {
                word.replace("//127.0.0.1:", &format!("//{}:", self.loopback))
            } else {
                word
            });
        }
        command
    }

    pub(super) fn termination_message(&self) -> String {
        fs::read_to_string(self.folder.path().join("message")).unwrap()
    }
}

fn loopback_of(address: Ipv4Addr) -> Ipv4Addr {
    let [first, second, third, fourth] = address.octets();
    Ipv4Addr::new(first, second, third, fourth | 128)
}

/// `run` is mounted on /run, which stays writable under a read-only root.
fn with_image(mut command: Cmd, image: &Image, run: &Path) -> Cmd {
    command = command.line(
        "--dev /dev --ro-bind /usr/lib /usr/lib --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64",
    );
    for program in image.entrypoint.iter().chain(&image.companion) {
        command = bind(command, "--ro-bind", program, image.place_of(program));
    }
    let Some(prefix) = &image.prefix else {
        return command;
    };
    command = bind(command, "--bind", run, "/run");
    bind(command, "--ro-bind", prefix, prefix)
        .line("--ro-bind /usr/bin /usr/bin --ro-bind /bin /bin --ro-bind /etc/passwd /etc/passwd")
        .line("--ro-bind-try /etc/alternatives /etc/alternatives --proc /proc --dir /tmp")
}

fn with_mounts(mut command: Cmd, container: &Value, volumes: &Volumes) -> Cmd {
    for mount in items(&container["volumeMounts"]) {
        let (folder, is_writable) = &volumes.folders[text(&mount["name"])];
        let flag = if *is_writable && mount["readOnly"] != true {
            "--bind"
        } else {
            "--ro-bind"
        };
        // Links are followed now, so that a later probe sees the container's version of a `subPath`.
        let source = folder.join(text(&mount["subPath"]));
        let source = source.canonicalize().unwrap_or(source);
        command = bind(command, flag, &source, text(&mount["mountPath"]));
    }
    command
}

fn bind(command: Cmd, flag: &str, source: &Path, target: impl AsRef<Path>) -> Cmd {
    command.arg(flag).arg(source).arg(target.as_ref())
}
