//! Running programs with a clean environment, and ending only what was started here.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{LazyLock, mpsc};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::wait_for;

/// The folder of the pinned programs.
pub(crate) fn tools() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(
        || std::env::home_dir().unwrap().join(".cache"),
        PathBuf::from,
    );
    std::env::var_os("KEYSTRAP_TEST_TOOLS")
        .map_or_else(|| cache.join("keystrap-tools"), PathBuf::from)
        .join("bin")
}

pub fn tool_path(name: &str) -> PathBuf {
    tools()
        .join(name)
        .canonicalize()
        .unwrap_or_else(|_| panic!("{name} is not installed: run scripts/tools"))
}

/// One of the pinned programs.
pub fn tool(name: &str) -> Cmd {
    Cmd::new(tool_path(name))
}

/// KEYSTRAP_TEST_BINARY, or else the one that Cargo built beside this program.
pub fn keystrap_path() -> PathBuf {
    std::env::var_os("KEYSTRAP_TEST_BINARY").map_or_else(
        || {
            std::env::current_exe()
                .unwrap()
                .ancestors()
                .nth(2)
                .unwrap()
                .join("keystrap")
        },
        PathBuf::from,
    )
}

pub fn keystrap() -> Cmd {
    Cmd::new(keystrap_path())
}

#[derive(Clone)]
pub struct Cmd {
    words: Vec<PathBuf>,
    variables: Vec<(String, PathBuf)>,
    folder: Option<PathBuf>,
    input: Vec<u8>,
}

impl Cmd {
    pub fn new(program: impl AsRef<Path>) -> Self {
        Self {
            words: vec![program.as_ref().to_owned()],
            variables: Vec::new(),
            folder: None,
            input: Vec::new(),
        }
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.words.push(word.as_ref().into());
        self
    }

    /// Arguments parted by spaces.
    pub fn line(self, line: &str) -> Self {
        line.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .push((name.to_owned(), value.as_ref().into()));
        self
    }

    pub fn dir(self, folder: impl AsRef<Path>) -> Self {
        Self {
            folder: Some(folder.as_ref().to_owned()),
            ..self
        }
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    /// Runs this command by way of another.
    pub fn under(mut self, wrapper: Cmd) -> Self {
        self.words.splice(..0, wrapper.words);
        self
    }

    /// With the whole file system as it is, but for what these bubblewrap arguments change.
    pub fn sandboxed(self, arguments: &str) -> Self {
        self.under(
            tool("bwrap")
                .line("--die-with-parent --dev-bind / /")
                .line(arguments),
        )
    }

    /// Ends with this process, also if that is killed.
    pub fn daemon(self) -> Running {
        self.sandboxed("").spawn()
    }

    /// For a caller that sets up the standard streams itself.
    pub fn command(&self, home: &Path) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env_clear()
            .current_dir(self.folder.as_deref().unwrap_or(home))
            .process_group(0);
        command
            .env("PATH", format!("{}:/usr/bin:/bin", tools().display()))
            .env("HOME", home)
            .env("KUBECONFIG", "/dev/null");
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn spawn(self) -> Running {
        let home = tempfile::tempdir().unwrap();
        let file = |name: &str| home.path().join(name);
        fs::write(file("stdin"), &self.input).unwrap();
        let mut command = self.command(home.path());
        command
            .stdin(File::open(file("stdin")).unwrap())
            .stdout(File::create(file("stdout")).unwrap())
            .stderr(File::create(file("stderr")).unwrap());
        Running {
            child: spawn_for_good(command),
            home,
            line: self
                .words
                .iter()
                .map(|word| word.display().to_string())
                .collect::<Vec<String>>()
                .join(" "),
        }
    }

    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn ok(self) -> Output {
        self.run().exits(0)
    }
}

/// "Die with the parent" means the parent thread, so children are started by one that never ends.
fn spawn_for_good(command: Command) -> Child {
    type Order = (Command, mpsc::Sender<Child>);
    static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = mpsc::channel::<Order>();
        std::thread::spawn(move || {
            orders.into_iter().for_each(|(mut command, reply)| {
                drop(command.spawn().map(|child| reply.send(child)))
            })
        });
        sender
    });
    let description = format!("{:?}", command.get_program());
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).unwrap();
    child
        .recv()
        .unwrap_or_else(|_| panic!("cannot start {description}"))
}

/// A child in a process group of its own, which is killed when this is dropped.
pub struct Running {
    child: Child,
    home: TempDir,
    line: String,
}

impl Running {
    /// The exit code once it has ended, or 137 if a signal ended it.
    pub fn code(&mut self) -> Option<i32> {
        self.child
            .try_wait()
            .unwrap()
            .map(|status| status.code().unwrap_or(137))
    }

    pub fn log(&self) -> String {
        self.read("stderr")
    }

    /// Its standard output and error, each open at the start.
    pub(crate) fn streams(&self) -> [File; 2] {
        ["stdout", "stderr"].map(|stream| File::open(self.home.path().join(stream)).unwrap())
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, phrase: &str) {
        wait_for(&format!("`{}` logs `{phrase}`", self.line), || {
            let has_ended = self.code().is_some();
            assert!(
                !has_ended || self.log().contains(phrase),
                "it ended without logging `{phrase}`:\n{}",
                self.log()
            );
            self.log().contains(phrase).then_some(())
        });
    }

    pub fn terminate(&mut self) {
        if self.code().is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        }
    }

    /// Sends SIGTERM to the program that a wrapper such as bubblewrap has started.
    pub fn terminate_wrapped(&mut self) {
        let parent = format!("\nPPid:\t{}\n", self.child.id());
        let child = |entry: fs::DirEntry| {
            let is_child = fs::read_to_string(entry.path().join("status"))
                .ok()?
                .contains(&parent);
            if is_child {
                Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
            } else {
                None
            }
        };
        if self.code().is_none()
            && let Some(child) = fs::read_dir("/proc").unwrap().flatten().find_map(child)
        {
            let _ = kill_process(child, Signal::TERM);
        }
    }

    pub fn kill(&mut self) {
        if self.code().is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.child.wait().unwrap();
        }
    }

    pub fn wait(mut self) -> Output {
        self.child.wait().unwrap();
        Output {
            code: self.code().unwrap(),
            stdout: self.read("stdout"),
            stderr: self.log(),
            line: self.line.clone(),
        }
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.home.path().join(stream)).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    line: String,
}

impl Output {
    /// Also sees to it that no run of keystrap ever shows a private key.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(
            self.code == code,
            "exit {} in place of {code}: {self}",
            self.code
        );
        let is_keystrap = self
            .line
            .split(' ')
            .any(|word| Path::new(word) == keystrap_path());
        // The second is how base64 shows the start of any PEM block.
        assert!(
            !is_keystrap
                || !["PRIVATE KEY-", "LS0tLS1CRUdJTi"]
                    .iter()
                    .any(|mark| self.to_string().contains(mark)),
            "key material in: {self}"
        );
        self
    }

    /// Asserts that the phrase is in the output or the log.
    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        assert!(
            self.stdout.contains(phrase) || self.stderr.contains(phrase),
            "`{phrase}` is missing from: {self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The changes of a JSON report, as `action object reason`, sorted.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let mut changes = self.changes_in_order();
        changes.sort();
        changes
    }

    #[track_caller]
    pub fn changes_in_order(&self) -> Vec<String> {
        let report = self.json();
        let changes = crate::items(&report["components"])
            .iter()
            .flat_map(|component| crate::items(&component["changes"]));
        changes
            .map(|change| {
                ["action", "object", "reason"]
                    .map(|field| crate::text(&change[field]))
                    .join(" ")
            })
            .collect()
    }

    /// A condition of a JSON report's component, as `status reason`.
    #[track_caller]
    pub fn condition(&self, component: usize, kind: &str) -> String {
        let report = self.json();
        let found = crate::items(&report["components"][component]["conditions"])
            .iter()
            .find(|condition| condition["type"] == kind);
        found
            .map(|found| {
                format!(
                    "{} {}",
                    crate::text(&found["status"]),
                    crate::text(&found["reason"])
                )
            })
            .unwrap_or_default()
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "{}\n--- stdout\n{}--- stderr\n{}",
            self.line, self.stdout, self.stderr
        )
    }
}
