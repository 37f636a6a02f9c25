//! The images that the node has, whatever their registry and tag.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::process::tools;
use crate::{keystrap_path, text, tool_path};

/// What an image holds besides this machine's shared libraries.
pub(super) struct Image {
    pub(super) entrypoint: Option<PathBuf>,
    /// A second program.
    pub(super) companion: Option<PathBuf>,
    /// None for root.
    pub(super) user: Option<u32>,
    /// For an image with a shell: the installation that its programs are part of. It keeps its path, and is on PATH.
    pub(super) prefix: Option<PathBuf>,
}

impl Image {
    /// The image of a container. None for `nowhere`, and for an unknown image with no `command`.
    pub(super) fn of(container: &Value) -> Option<Self> {
        let name = text(&container["image"]).rsplit('/').next()?;
        let repository = name.split([':', '@']).next()?;
        let has_command = container["command"].is_array();
        match repository {
            "keystrap" => Some(Self::of_one(keystrap_path(), Some(65532))),
            "etcd" => Some(Self {
                companion: Some(etcd_path().with_file_name("etcdctl")),
                ..Self::of_one(etcd_path(), None)
            }),
            "postgres" => Some(Self::with_shell("postgres")),
            "redis" => Some(Self::with_shell("redis-server")),
            "nginx" => Some(Self::with_shell("nginx")),
            "nats" => Some(Self::with_shell("nats-server")),
            "mysql" => Some(Self::with_shell("mysqld")),
            "busybox" if has_command => Some(Self::of_this_machine(Some(65532))),
            "busybox" => Some(Self::of_one("/usr/bin/sleep".into(), Some(65532))),
            "nowhere" => None,
            _ if has_command => Some(Self::of_this_machine(None)),
            _ => None,
        }
    }

    /// Where a container sees one of the image's programs.
    pub(super) fn place_of(&self, program: &Path) -> PathBuf {
        match self.prefix {
            Some(_) => program.to_owned(),
            None => Path::new("/usr/local/bin").join(program.file_name().unwrap()),
        }
    }

    /// The value of PATH.
    pub(super) fn search_path(&self) -> String {
        match &self.prefix {
            Some(prefix) => format!("{0}/sbin:{0}/bin:/usr/bin:/bin", prefix.display()),
            None => "/usr/local/bin".to_owned(),
        }
    }

    fn of_one(program: PathBuf, user: Option<u32>) -> Self {
        Self {
            entrypoint: Some(program),
            companion: None,
            user,
            prefix: None,
        }
    }

    fn with_shell(program: &str) -> Self {
        let path = tool_path(program);
        let prefix = path.ancestors().nth(2).map(PathBuf::from);
        Self {
            entrypoint: Some(path),
            companion: None,
            user: Some(65534),
            prefix,
        }
    }

    /// The pinned programs and those in /usr/bin.
    fn of_this_machine(user: Option<u32>) -> Self {
        Self {
            entrypoint: None,
            companion: None,
            user,
            prefix: tools().parent().map(PathBuf::from),
        }
    }
}

/// KEYSTRAP_TEST_ETCD names another version to run as the members.
fn etcd_path() -> PathBuf {
    std::env::var_os("KEYSTRAP_TEST_ETCD").map_or_else(|| tool_path("etcd"), PathBuf::from)
}
