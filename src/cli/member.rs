//! `keystrap member`: what charts/etcd runs in each of its pods, whose image has no shell.

use std::path::PathBuf;
use std::process::Command;

use clap::{Args, Subcommand};

use crate::deploy::etcd::launcher::Launcher;
use crate::error::{Cause, Result};

const VOTER: &str = "voter";

#[derive(Subcommand)]
pub(super) enum Member {
    /// Copy this program to a volume
    Install { target: PathBuf },
    /// Join the cluster if need be, and become etcd
    Run {
        #[command(flatten)]
        pod: Pod,
        #[arg(last = true, required = true)]
        etcd: Vec<String>,
    },
    /// Make this learner a voter once it has caught up
    Promote(Pod),
    /// Succeed once this member is a voter
    Started,
}

#[derive(Args)]
pub(super) struct Pod {
    #[arg(long, value_parser = set_and_ordinal)]
    pod: (String, u32),
    #[arg(long)]
    domain: String,
    #[arg(long)]
    data: PathBuf,
    /// It has the folders `cluster` and `root`
    #[arg(long)]
    mounts: PathBuf,
}

#[derive(Debug, thiserror::Error)]
enum MemberError {
    #[error("cannot copy keystrap: {0}")]
    Copy(std::io::Error),
    #[error("this member is not a voter yet; its log says what it waits for")]
    NoVoter,
    #[error("cannot listen for signals: {0}")]
    Signals(std::io::Error),
}

impl Cause for MemberError {}

pub(super) async fn run(command: &Member) -> Result<()> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let voter = program.with_file_name(VOTER);
    match command {
        Member::Install { target } => Ok(std::fs::copy(&program, target)
            .map(drop)
            .map_err(MemberError::Copy)?),
        Member::Started if voter.exists() => Ok(()),
        Member::Started => Err(MemberError::NoVoter.into()),
        Member::Promote(pod) => pod.launcher(voter).promote().await,
        Member::Run { pod, etcd } => {
            let mut promoter = Command::new(&program);
            promoter
                .args(["member", "promote"])
                .args(std::env::args_os().skip(3).take_while(|word| word != "--"));
            // Process 1 gets no signal for which it has no handler.
            let mut terminate =
                tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
                    .map_err(MemberError::Signals)?;
            let launcher = pod.launcher(voter);
            tokio::select! {
                biased;
                _ = terminate.recv() => Ok(()),
                failure = launcher.launch(Command::new(&etcd[0]), &etcd[1..], promoter) => failure.map(drop),
            }
        }
    }
}

impl Pod {
    fn launcher(&self, voter: PathBuf) -> Launcher {
        let (set, ordinal) = self.pod.clone();
        Launcher {
            set,
            ordinal,
            domain: self.domain.clone(),
            data: self.data.clone(),
            cluster: self.mounts.join("cluster"),
            root: self.mounts.join("root"),
            voter,
        }
    }
}

fn set_and_ordinal(pod: &str) -> Result<(String, u32), String> {
    let parts = pod
        .rsplit_once('-')
        .and_then(|(set, ordinal)| Some((set.to_owned(), u32::from(ordinal.parse::<u16>().ok()?))));
    parts.ok_or_else(|| "must be the name of a StatefulSet's pod".to_owned())
}
