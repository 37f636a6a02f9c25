//! Running the `helm` program, version 3 or 4.
//!
//! Values go through standard input, so they are in no command line and no file. A user's text is
//! always joined to its flag by `=`, or follows `--`, so it is never taken for a flag.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::Instant;

use super::decision::Wanted;
use super::error::HelmError;
use super::history::{History, Revision};
use super::owner::{self, Brief};
use crate::cluster::Access;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::plan::ReleaseSpec;
use crate::redact::redact;

/// How long Helm gets after SIGTERM to record its operation as failed.
const TIME_TO_STOP: Duration = Duration::from_millis(1000);

pub(super) struct Helm<'a> {
    pub(super) spec: &'a ReleaseSpec,
    access: &'a Access,
    context: &'a Context,
    scratch: OnceCell<TempDir>,
}

impl<'a> Helm<'a> {
    pub(super) fn new(spec: &'a ReleaseSpec, access: &'a Access, context: &'a Context) -> Self {
        Self {
            spec,
            access,
            context,
            scratch: OnceCell::new(),
        }
    }

    /// Installs the chart if no revision is in place, and else upgrades to it.
    pub(super) async fn apply(
        &self,
        chart: &Path,
        wanted: &Wanted,
        history: &History,
        after_owed: Option<String>,
    ) -> Result<()> {
        let is_upgrade = history.installed.is_some();
        let is_four = self.is_version_four().await?;
        // On an install, undoing means uninstalling, which nothing that was ever good may suffer.
        let is_atomic = self.spec.atomic && (is_upgrade || !history.ever_good);
        let mut command = self.on_release(
            if is_upgrade { "upgrade" } else { "install" },
            if is_atomic { 2 } else { 1 },
        );
        // Without --reset-values, an upgrade with no values would keep the old ones.
        command.args([
            if is_upgrade {
                "--reset-values"
            } else {
                "--replace"
            },
            "--values=-",
        ]);
        command.arg(flag(
            "labels",
            Revision::next_labels(
                history.latest.as_ref(),
                wanted.owner.is_some(),
                wanted.contents.as_ref(),
                after_owed,
            ),
        ));
        if is_atomic {
            command.arg(if is_four {
                "--rollback-on-failure"
            } else {
                "--atomic"
            });
        }
        // Helm 3 overwrites a field that someone else has changed, and Helm 4 only if it is told to.
        if is_four
            && history
                .latest
                .as_ref()
                .is_none_or(|latest| latest.is_server_side)
        {
            command.arg("--force-conflicts");
        }
        if let Some(owner) = &wanted.owner {
            self.post_render(
                &mut command,
                &Brief {
                    owner: owner.clone(),
                    namespace: self.spec.namespace.clone(),
                    access: self.access.clone(),
                },
                is_four,
            )?;
        }
        command.arg("--").arg(&self.spec.name).arg(chart);
        self.run(command, Some(&wanted.values)).await.map(drop)
    }

    pub(super) async fn uninstall(&self, latest: &Revision, is_purge: bool) -> Result<()> {
        latest.announce_removal(is_purge, self.context).await?;
        let mut command = self.on_release("uninstall", 1);
        command.arg("--").arg(&self.spec.name);
        self.run(command, None).await.map(drop)
    }

    pub(super) async fn pull(
        &self,
        reference: &str,
        repo: Option<&str>,
        version: Option<&str>,
    ) -> Result<PathBuf> {
        let folder = tempfile::tempdir_in(self.scratch()?)
            .map_err(HelmError::NoScratch)?
            .keep();
        let mut command = helm("pull");
        command
            .arg(flag("destination", &folder))
            .args(version.map(|version| flag("version", version)));
        match repo {
            Some(url) => command
                .args(self.repositories([url]).await?)
                .args(["--", &format!("keystrap-0/{reference}")]),
            None => command.args(["--", reference]),
        };
        self.run(command, None).await?;
        let archive = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .next();
        archive.ok_or_else(|| HelmError::NoArchive(reference.to_owned()).into())
    }

    /// With a lock file, Helm wants each repository added first. That is done aside from the user's own list.
    pub(super) async fn build_dependencies(
        &self,
        chart: &Path,
        repositories: BTreeSet<&str>,
    ) -> Result<()> {
        let build = |flags: &[OsString]| {
            let mut command = helm("dependency");
            command.arg("build").args(flags).arg("--").arg(chart);
            self.run(command, None)
        };
        match build(&[]).await {
            Err(error) if error.to_string().contains("no repository definition") => {}
            outcome => return outcome.map(drop),
        }
        build(&self.repositories(repositories).await?)
            .await
            .map(drop)
    }

    /// The flags for a list of just these repositories. It lies in a private folder, since a URL may hold a login.
    async fn repositories(&self, urls: impl IntoIterator<Item = &str>) -> Result<[OsString; 2]> {
        let list = self.scratch()?.join("repositories.yaml");
        let entry =
            |(place, url): (usize, &str)| json!({"name": format!("keystrap-{place}"), "url": url});
        let entries = Vec::from_iter(urls.into_iter().enumerate().map(entry));
        std::fs::write(&list, json!({"repositories": entries}).to_string())
            .map_err(HelmError::NoScratch)?;
        let flags = [
            flag("repository-config", list),
            flag("repository-cache", self.scratch()?.join("cache")),
        ];
        let mut command = helm("repo");
        command.arg("update").args(&flags);
        let output = self.run(command, None).await;
        // Helm 3 tells of a failure only here, and Helm 4 of its cause.
        output.map(|_| flags)
    }

    /// Helm may wait `waits` times in a row, and all of that must fit into the run.
    fn on_release(&self, verb: &str, waits: u32) -> Command {
        let seconds = self.context.time_for_each(waits).as_secs().max(1);
        let mut command = helm(verb);
        command.args([
            flag("namespace", &self.spec.namespace),
            flag("timeout", format!("{seconds}s")),
        ]);
        command
            .args(
                self.access
                    .kubeconfig
                    .as_ref()
                    .map(|path| flag("kubeconfig", path)),
            )
            .args(
                self.access
                    .context
                    .as_ref()
                    .map(|name| flag("kube-context", name)),
            );
        command
    }

    /// Has Helm pipe what it renders through this very program. Helm 4 takes only a plugin for that.
    fn post_render(&self, command: &mut Command, brief: &Brief, is_four: bool) -> Result<()> {
        let program = std::env::current_exe().map_err(HelmError::NoPostRenderer)?;
        command.env(owner::BRIEF_VARIABLE, json!(brief).to_string());
        if !is_four {
            command.args([
                flag("post-renderer", &program),
                flag("post-renderer-args", owner::COMMAND),
            ]);
            return Ok(());
        }
        let plugins = self.scratch()?.join("plugins");
        let plugin = json!({
            "apiVersion": "v1", "type": "postrenderer/v1", "name": "keystrap", "version": env!("CARGO_PKG_VERSION"), "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": program, "args": [owner::COMMAND]}]},
        });
        std::fs::create_dir_all(plugins.join("keystrap"))
            .and_then(|()| std::fs::write(plugins.join("keystrap/plugin.yaml"), plugin.to_string()))
            .map_err(HelmError::NoScratch)?;
        command
            .env("HELM_PLUGINS", plugins)
            .arg("--post-renderer=keystrap");
        Ok(())
    }

    async fn is_version_four(&self) -> Result<bool> {
        let mut command = helm("version");
        command.arg("--short");
        match self
            .run(command, None)
            .await?
            .trim()
            .trim_start_matches('v')
        {
            three if three.starts_with("3.") => Ok(false),
            four if four.starts_with("4.") => Ok(true),
            other => Err(HelmError::OtherVersion(other.to_owned()).into()),
        }
    }

    /// Returns the standard output, which is never shown: a chart's notes may print its passwords.
    async fn run(&self, mut command: Command, values: Option<&Value>) -> Result<String> {
        let program = command.as_std().get_program().display().to_string();
        let verb = command
            .as_std()
            .get_args()
            .next()
            .unwrap_or_default()
            .display()
            .to_string();
        let started = Instant::now();
        let progress = format!("release/{}", self.spec.name);
        tracing::info!(progress, "{progress}: running helm {verb}");
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.map_err(|error| HelmError::NotStarted { program, error })?;
        // The pipes must outlive the child: told to stop, Helm says so first, and would die of a closed one.
        let stdin = child.stdin.take();
        let mut stdout = child.stdout.take();
        let mut stderr = child.stderr.take();
        let mut child = Stopping(child);
        let feed = async {
            if let (Some(mut stdin), Some(values)) = (stdin, values) {
                // If Helm has ended early, its own message says more.
                let _ = stdin.write_all(values.to_string().as_bytes()).await;
            }
        };
        let whole = async {
            tokio::join!(
                feed,
                drain(stdout.as_mut()),
                drain(stderr.as_mut()),
                child.0.wait()
            )
        };
        let ((), output, errors, status) = self
            .context
            .within_run(whole)
            .await
            .ok_or_else(|| self.context.timed_out(&format!("helm {verb} was stopped")))?;
        tracing::info!(progress, done = true);
        tracing::debug!("helm {verb} took {:?}", started.elapsed());
        match status {
            Ok(status) if status.success() => Ok(output),
            _ => {
                let cause = errors
                    .find("Error:")
                    .map_or(errors.as_str(), |start| &errors[start + 6..])
                    .trim();
                let ending =
                    status.map_or_else(|error| error.to_string(), |status| status.to_string());
                let cause = redact(
                    if cause.is_empty() { &ending } else { cause },
                    values.cloned().as_slice(),
                );
                let cause = self.context.cluster()?.hide_quoted_secrets(&cause);
                Err(HelmError::Failed {
                    verb,
                    cause: cause.chars().take(2000).collect(),
                }
                .into())
            }
        }
    }

    fn scratch(&self) -> Result<&Path> {
        if let Some(folder) = self.scratch.get() {
            return Ok(folder.path());
        }
        let folder = tempfile::Builder::new()
            .prefix("keystrap-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .map_err(HelmError::NoScratch)?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }
}

fn helm(verb: &str) -> Command {
    let mut command = Command::new(
        std::env::var_os("KEYSTRAP_HELM")
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| "helm".into()),
    );
    // The records must be where keystrap reads them, and debug output shows values.
    command
        .env("HELM_DRIVER", "secret")
        .env_remove("HELM_DEBUG")
        .arg(verb);
    // These would point Helm at another cluster, or as another user, than keystrap looks at.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_KUBE"))
    {
        command.env_remove(name);
    }
    command
}

fn flag(name: &str, value: impl AsRef<std::ffi::OsStr>) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(value);
    flag
}

async fn drain(pipe: Option<impl AsyncReadExt + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = pipe.read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Ends Helm when its run is cut short, gently first: on SIGTERM it leaves no pending record.
struct Stopping(Child);

impl Drop for Stopping {
    fn drop(&mut self) {
        let Some(pid) = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        else {
            return;
        };
        let _ = kill_process(pid, Signal::TERM);
        let start = std::time::Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && start.elapsed() < TIME_TO_STOP {
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = self.0.start_kill();
    }
}
