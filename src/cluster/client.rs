//! The handle on the API server, which sends a request until it is answered, or until that can't be hoped for.
//!
//! Any request may be sent twice. That is safe because every write is either a compare-and-swap or
//! idempotent, and callers take "it exists already" for a lost race.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http_body_util::BodyExt;
use k8s_openapi::jiff::fmt::rfc2822;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::connect;
use super::error::ClusterError;
use super::failure::{ACCESS_DELAY, Failure, Outlook, is_from_admission};
use super::request::Request;
use super::secret_values::SecretValues;
use crate::clock::{HOUR, Time, brief};
use crate::digest::{hex, random};
use crate::error::{Result, with_causes};
use crate::objects::Address;
use crate::objects::kind::Kind;
use crate::x509::BACKDATE;

/// How long the first try waits for an answer. Each stall doubles it, for slow admission webhooks.
const FIRST_STALL: Duration = Duration::from_secs(5);
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Even at the end of the run's time, a request gets this long.
const LAST_CHANCE: Duration = Duration::from_millis(500);

/// Each copy has its own limits on how long a request may be retried.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub(super) shared: Rc<Shared>,
    patience: Duration,
    deadline: Option<Instant>,
    /// Whether a 403 is an answer, and not a role binding that has yet to arrive.
    optional: bool,
}

pub(super) struct Shared {
    config: kube::Config,
    client: RefCell<kube::Client>,
    pub(super) discovered: RefCell<Vec<&'static Kind>>,
    /// This process as a Lease's holder, and the Leases that it may hold.
    pub(super) holder: String,
    pub(super) leases: RefCell<BTreeSet<Address>>,
    secret_values: RefCell<SecretValues>,
    /// The time by our clock and by the API server's, at its last answer.
    clocks: Cell<Option<(Time, Time)>>,
}

impl Cluster {
    pub(crate) fn new(config: kube::Config) -> Result<Self> {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "keystrap".to_owned());
        let shared = Shared {
            client: RefCell::new(connect::client(&config)?),
            config,
            discovered: RefCell::default(),
            holder: format!("{host}_{}", hex(&random::<6>())),
            leases: RefCell::default(),
            secret_values: RefCell::default(),
            clocks: Cell::default(),
        };
        Ok(Self {
            shared: Rc::new(shared),
            patience: Duration::from_secs(60),
            deadline: None,
            optional: false,
        })
    }

    /// Retries each request for at most `patience`, and never past `deadline`.
    pub(crate) fn within(&self, patience: Duration, deadline: Option<Instant>) -> Self {
        Self {
            patience,
            deadline,
            ..self.clone()
        }
    }

    /// For requests that RBAC may rightly forbid.
    pub(crate) fn optional(&self) -> Self {
        Self {
            optional: true,
            ..self.clone()
        }
    }

    /// For requests that only add detail, also once the run's time is up.
    pub(crate) fn briefly(&self) -> Self {
        self.within(Duration::from_secs(2), None).optional()
    }

    /// A clock that is ahead would issue certificates that nobody accepts yet, and one that is behind would misjudge them.
    pub(crate) fn check_clock(&self) -> Result<()> {
        match self.shared.clocks.get() {
            Some((ours, theirs)) if ours > theirs + BACKDATE || ours + HOUR < theirs => {
                Err(ClusterError::ClockSkew { ours, theirs }.into())
            }
            _ => Ok(()),
        }
    }

    /// For what another program passes on from the API server.
    pub(crate) fn hide_quoted_secrets(&self, message: &str) -> String {
        if is_from_admission(message) {
            self.shared.secret_values.borrow().hide_in(message)
        } else {
            message.to_owned()
        }
    }

    pub(super) async fn call(&self, request: &Request) -> Result<Value, Failure> {
        let attempt = async || {
            let bytes = read(self.send(request).await?, request).await?;
            serde_json::from_slice(&bytes)
                .map_err(|_| Failure::unanswered(request, "the answer is not JSON".to_owned()))
        };
        let answer: Value = self.retry(request, attempt).await?;
        if request.is_for_secret {
            self.shared.secret_values.borrow_mut().note(&answer);
        }
        Ok(answer)
    }

    /// Opens a response that goes on for long.
    pub(super) async fn open(&self, request: &Request) -> Result<Body, Failure> {
        self.retry(request, async || self.send(request).await).await
    }

    async fn retry<T>(
        &self,
        request: &Request,
        attempt: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let start = Instant::now();
        let end = self.deadline.map_or(start + self.patience, |deadline| {
            deadline.min(start + self.patience)
        });
        let mut delays = delays();
        let mut stall = FIRST_STALL;
        let mut denied_since = None;
        let mut warned = false;
        loop {
            let allowed = stall.min(
                end.saturating_duration_since(Instant::now())
                    .max(LAST_CHANCE),
            );
            let failure = match timeout(allowed, attempt()).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    stall = LONGEST_STALL.min(stall * 2);
                    Failure::unanswered(
                        request,
                        format!("the API server gave no answer within {}", brief(allowed)),
                    )
                }
            };
            let give_up = match failure.outlook() {
                Outlook::Final => return Err(failure),
                Outlook::AwaitingAccess if self.optional && failure.is_forbidden() => {
                    return Err(failure);
                }
                Outlook::AwaitingAccess => {
                    end.min(*denied_since.get_or_insert_with(Instant::now) + ACCESS_DELAY)
                }
                Outlook::Transient => end,
            };
            let delay = delays
                .next()
                .unwrap_or_default()
                .max(failure.retry_after.unwrap_or_default());
            let left = give_up.saturating_duration_since(Instant::now());
            if left.is_zero() || failure.retry_after.is_some_and(|asked| asked > left) {
                return Err(failure);
            }
            if failure.is_unauthorized() {
                self.reread_credentials();
            }
            if !warned && start.elapsed() > Duration::from_secs(1) {
                tracing::warn!("{failure}; retrying for up to {}", brief(left));
                warned = true;
            }
            tracing::debug!("{failure}; next try in {}", brief(delay));
            sleep(delay.min(left)).await;
        }
    }

    async fn send(&self, request: &Request) -> Result<Body, Failure> {
        tracing::debug!("{}", request.action);
        let client = self.shared.client.borrow().clone();
        let built = request
            .to_http()
            .map_err(|error| Failure::unsendable(request, error.to_string()))?;
        let unreachable = |error: kube::Error| {
            let cause = with_causes(&error).replace("ServiceError: ", "");
            Failure::unanswered(
                request,
                format!(
                    "no answer from the API server at {}: {cause}",
                    self.shared.config.cluster_url
                ),
            )
        };
        let (head, body) = client.send(built).await.map_err(unreachable)?.into_parts();
        let date = head
            .headers
            .get(http::header::DATE)
            .and_then(|date| rfc2822::parse(date.to_str().ok()?).ok());
        self.shared
            .clocks
            .set(date.map(|date| (Time::now(), Time(date.timestamp().as_second()))));
        if head.status.is_success() {
            return Ok(body);
        }
        let body = read(body, request).await?;
        let mut values = self.shared.secret_values.borrow_mut();
        if request.is_for_secret {
            values.note(&request.body());
        }
        Err(Failure::answered(request, &head, &body, &values))
    }

    /// kube keeps a token file's content for a minute, also once the token has been revoked.
    fn reread_credentials(&self) {
        if let Ok(client) = connect::client(&self.shared.config) {
            self.shared.client.replace(client);
        }
    }
}

pub(super) fn delays() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_jitter()
        .with_min_delay(Duration::from_millis(25))
        .with_max_delay(Duration::from_secs(1))
        .without_max_times()
        .build()
}

async fn read(body: Body, request: &Request) -> Result<bytes::Bytes, Failure> {
    let whole = body.collect().await.map_err(|error| {
        Failure::unanswered(
            request,
            format!("the answer broke off: {}", with_causes(&error)),
        )
    })?;
    Ok(whole.to_bytes())
}
