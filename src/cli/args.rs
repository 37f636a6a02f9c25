//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::member::Member;
use super::{certgen, init};
use crate::cluster::{Access, Cluster};
use crate::deploy::release::owner;
use crate::engine::{HelmRelease, Phase};
use crate::objects::names;
use crate::objects::readiness::WantedCondition;
use crate::plan::{Hook, duration};
use crate::store::Store;

/// Makes and rotates certificates, passwords and keys in Kubernetes Secrets, deploys, waits for rollouts and reports health.
#[derive(Parser)]
#[command(name = "keystrap", version, args_override_self = true, after_help = EXIT_CODES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) shared: Shared,
}

const EXIT_CODES: &str = "Exit codes:
  0  done and healthy
  1  failed, unhealthy or timed out: a rerun may help
  2  the plan or the arguments are wrong: nothing was written
  3  refused, to protect something: the message says how to go on";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Deploy each component in order, and wait until it is healthy
    Deploy(Deploy),
    /// Wait until a plan's components or the named objects are ready; writes nothing
    Wait(Wait),
    /// Take one look at health and expiry; writes nothing
    Status,
    /// Reissue the leaves now, replace the CA or a generated value, or go back to the old CA
    Rotate(Rotate),
    /// Destroy the components in reverse order, and wait for clean-up
    Destroy(Destroy),
    /// Print the Secrets that hold what a plan can't make again, ready for `kubectl apply --server-side`
    Backup,
    /// Check a plan, with no cluster
    Validate,
    /// Print the least Roles and bindings that a plan needs
    Rbac(Account),
    /// Print a starter plan, or the plan for existing Secrets
    Init {
        #[arg(value_parser = PossibleValuesParser::new(init::names()), required_unless_present = "from")]
        example: Option<String>,
        /// Describe what these Secrets hold
        #[arg(long, value_name = "secret/NAME", num_args = 1.., value_delimiter = ',', conflicts_with = "example")]
        from: Vec<String>,
    },
    /// Print the plan's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// kube-webhook-certgen's `create`: put a webhook's certificate into a Secret
    Create(certgen::Create),
    /// kube-webhook-certgen's `patch`: put that Secret's CA into the webhook's configuration
    Patch(certgen::Patch),
    /// Print the version
    Version,
    #[command(name = owner::COMMAND, hide = true)]
    PostRender,
    #[command(subcommand, hide = true)]
    Member(Member),
}

impl Command {
    pub(super) fn takes_plan(&self) -> bool {
        match self {
            Self::Wait(wait) => wait.objects.is_empty(),
            Self::Deploy(_)
            | Self::Status
            | Self::Rotate(_)
            | Self::Destroy(_)
            | Self::Backup
            | Self::Validate
            | Self::Rbac(_) => true,
            _ => false,
        }
    }

    pub(super) fn is_certgen(&self) -> bool {
        matches!(self, Self::Create(_) | Self::Patch(_))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Shared flags")]
pub(super) struct Shared {
    /// The plan, in YAML or JSON, or a chart as `helm template` prints it; - is standard input
    #[arg(short, long, global = true, env = "KEYSTRAP_FILE", value_name = "PLAN")]
    pub(super) file: Option<PathBuf>,
    /// In place of -f: the plan that this Helm release of charts/keystrap stores
    #[arg(long, global = true, env = "KEYSTRAP_RELEASE", value_name = "NAME")]
    pub(super) release: Option<String>,
    /// The namespace of whatever names none itself
    #[arg(short, long, global = true, env = "KEYSTRAP_NAMESPACE", value_parser = names::label)]
    pub(super) namespace: Option<String>,
    /// Work without a cluster: each Secret is the folder PATH/<namespace>/<secret>
    #[arg(long, global = true, env = "KEYSTRAP_DIR", value_name = "PATH")]
    pub(super) dir: Option<PathBuf>,
    /// The kubeconfig file, in place of KUBECONFIG, ~/.kube/config or the pod's account
    #[arg(long, global = true, env = "KEYSTRAP_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context
    #[arg(long, global = true, env = "KEYSTRAP_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// Run only these components
    #[arg(
        long,
        global = true,
        env = "KEYSTRAP_ONLY",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub(super) only: Vec<String>,
    /// Bound the whole run, and each wait of a component that has no timeout of its own
    #[arg(long, global = true, env = "KEYSTRAP_TIMEOUT", value_name = "DURATION", value_parser = duration::positive)]
    pub(super) timeout: Option<Duration>,
    /// When `deploy` runs again, if the plan has no `schedule`
    #[arg(long, global = true, env = "KEYSTRAP_SCHEDULE", value_name = "CRON")]
    pub(super) schedule: Option<String>,
    /// Set by charts/keystrap: where it stands among a release's charts
    #[arg(long, global = true, env = "KEYSTRAP_CHART", hide = true)]
    pub(super) chart: Option<String>,
    /// Set by charts/keystrap: the release, as NAMESPACE/NAME
    #[arg(long, global = true, env = "KEYSTRAP_HELM_RELEASE", hide = true, value_parser = helm_release)]
    pub(super) helm_release: Option<HelmRelease>,
    /// Set by charts/keystrap: the revision for which this hook was rendered
    #[arg(long, global = true, env = "KEYSTRAP_REVISION", hide = true)]
    pub(super) revision: Option<u32>,
    /// Set by charts/keystrap: no post hook follows
    #[arg(long, global = true, env = "KEYSTRAP_LAST_HOOK", hide = true, value_parser = BoolishValueParser::new())]
    pub(super) last_hook: bool,
    /// Set by charts/keystrap: this is the release's CronJob
    #[arg(long, global = true, env = "KEYSTRAP_RENEWAL", hide = true, value_parser = BoolishValueParser::new())]
    pub(super) renewal: bool,
    /// Print what would change and why, and change nothing
    #[arg(long, global = true, env = "KEYSTRAP_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub(super) dry_run: bool,
    /// The report's format; prometheus is for `status`
    #[arg(
        short,
        long,
        global = true,
        env = "KEYSTRAP_OUTPUT",
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub(super) output: Output,
    /// Send the metrics of `deploy`, `rotate` or `status` to this Prometheus Pushgateway
    #[arg(
        long,
        global = true,
        env = "KEYSTRAP_PUSHGATEWAY",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub(super) pushgateway: Option<String>,
    /// The format of the log on standard error [default: text]
    #[arg(
        long,
        global = true,
        env = "KEYSTRAP_LOG_FORMAT",
        value_name = "FORMAT"
    )]
    pub(super) log_format: Option<LogFormat>,
    /// Log every request too
    #[arg(short, long, global = true, env = "KEYSTRAP_VERBOSE", value_parser = BoolishValueParser::new())]
    pub(super) verbose: bool,
    /// Log only warnings and errors
    #[arg(short, long, global = true, env = "KEYSTRAP_QUIET", value_parser = BoolishValueParser::new())]
    pub(super) quiet: bool,
    /// kube-webhook-certgen's way to say -v or -q
    #[arg(long, global = true, hide = true, ignore_case = true, value_parser = ["panic", "fatal", "error", "warn", "warning", "info", "debug", "trace"])]
    pub(super) log_level: Option<String>,
}

fn helm_release(text: &str) -> Result<HelmRelease, String> {
    let (namespace, name) = text.split_once('/').ok_or("must be NAMESPACE/NAME")?;
    Ok(HelmRelease {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}

impl Shared {
    /// With the namespace of the pod or of the kubeconfig's context.
    pub(super) fn store(&self) -> crate::error::Result<(Store, Option<String>)> {
        if let Some(folder) = &self.dir {
            return Ok((Store::Folder(folder.clone()), None));
        }
        let config = self.access().config()?;
        let ambient = config.default_namespace.clone();
        Ok((Store::Cluster(Cluster::new(config)?), Some(ambient)))
    }

    pub(super) fn access(&self) -> Access {
        let stated = |value: &Option<String>| value.clone().filter(|text| !text.is_empty());
        Access {
            kubeconfig: stated(&self.kubeconfig).map(PathBuf::from),
            context: stated(&self.context),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Output {
    Table,
    Json,
    Prometheus,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub(super) struct Deploy {
    /// Skip waits and restarts
    #[arg(long)]
    pub(super) no_wait: bool,
    /// Run as a Helm hook
    #[arg(long)]
    pub(super) hook: Option<Hook>,
}

#[derive(Args)]
pub(super) struct Wait {
    /// Objects named as in kubectl, in place of a plan
    #[arg(value_name = "KIND/NAME")]
    pub(super) objects: Vec<String>,
    /// Wait until they are gone
    #[arg(long)]
    pub(super) deleted: bool,
    /// Wait for this condition alone
    #[arg(long = "for", value_name = "condition=TYPE", requires = "objects", conflicts_with = "deleted", value_parser = WantedCondition::parse)]
    pub(super) condition: Option<WantedCondition>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("phases").args(["authority", "abort", "key"]).multiple(true))]
pub(super) struct Rotate {
    /// Replace the CA, or carry on the rotation under way
    #[arg(long, conflicts_with_all = ["abort", "key"])]
    pub(super) authority: bool,
    /// Take the CA rotation under way back to the old CA, or with --key a login's password back to the old one
    #[arg(long, conflicts_with_all = ["force", "until"])]
    pub(super) abort: bool,
    /// Replace this password or key, and what follows from it
    #[arg(long, value_name = "SECRET/KEY", value_delimiter = ',', conflicts_with_all = ["force", "until"])]
    pub(super) key: Vec<String>,
    /// Hold the rotation after this phase
    #[arg(
        long,
        requires = "authority",
        conflicts_with = "force",
        value_name = "PHASE"
    )]
    pub(super) until: Option<Phase>,
    /// The least time between phases, or before a login's old password is dropped, in place of the plan's
    #[arg(long, requires = "phases", value_name = "DURATION", value_parser = duration::parse)]
    pub(super) overlap: Option<Duration>,
    /// For a cluster that is down already: no phases, and all pods are deleted at once
    #[arg(long)]
    pub(super) force: bool,
    /// Skip waits and restarts
    #[arg(long, conflicts_with = "force")]
    pub(super) no_wait: bool,
}

#[derive(Args)]
pub(super) struct Destroy {
    /// Don't wait for clean-up
    #[arg(long)]
    pub(super) no_wait: bool,
}

#[derive(Args)]
pub(super) struct Account {
    /// The service account to bind, in the run's namespace
    #[arg(long, value_name = "NAME", value_parser = names::subdomain)]
    pub(super) service_account: String,
    /// Also allow these commands
    #[arg(long, value_name = "COMMAND", value_delimiter = ',', value_parser = ["rotate", "destroy"])]
    pub(super) with: Vec<String>,
}

/// Arguments that don't parse, with the little that can still be told from them.
pub(super) struct Rejection {
    pub(super) error: clap::Error,
    pub(super) wants_json: bool,
    pub(super) is_certgen: bool,
}

pub(super) fn parse() -> Result<Cli, Rejection> {
    // Templates leave variables empty where they mean none.
    let is_empty =
        |name: &std::ffi::OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let command = Cli::command().mut_args(|arg| {
        if arg.get_env().is_some_and(is_empty) {
            arg.env(None)
        } else {
            arg
        }
    });
    command
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .map_err(|error| {
            let words: Vec<String> = std::env::args_os()
                .skip(1)
                .map(|word| word.to_string_lossy().into_owned())
                .collect();
            let line = format!(" {} ", words.join(" "));
            let in_line = [
                " -o json ",
                " -ojson ",
                " -o=json ",
                " --output json ",
                " --output=json ",
            ]
            .iter()
            .any(|form| line.contains(form));
            let verb = words.iter().find(|word| Command::has_subcommand(word));
            Rejection {
                error,
                wants_json: in_line
                    || std::env::var("KEYSTRAP_OUTPUT").is_ok_and(|format| format == "json"),
                is_certgen: verb.is_some_and(|verb| verb == "create" || verb == "patch"),
            }
        })
}

pub(super) fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keystrap", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
