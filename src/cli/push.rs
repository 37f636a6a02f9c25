//! Sending a run's metrics to a Pushgateway.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Uri};
use http_body_util::Full;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::BoxError;

use super::error::UsageError;
use super::prometheus;
use crate::clock::Time;
use crate::cluster::basic_login;
use crate::error::with_causes;
use crate::lifecycle::Report;

const LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Pushgateway {
    /// Without a login, and without a slash at its end.
    base: String,
    login: Option<HeaderValue>,
}

impl Pushgateway {
    pub(super) fn parse(text: &str) -> Result<Self, UsageError> {
        let url: Uri = text
            .trim()
            .parse()
            .map_err(|_| UsageError::WrongPushgateway)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (url.scheme_str(), url.authority())
        else {
            return Err(UsageError::WrongPushgateway);
        };
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let path = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/metrics");
        Ok(Self {
            base: format!("{scheme}://{host}{path}"),
            login: basic_login(&url),
        })
    }

    /// Replaces the plan's group of metrics. A failure is only a warning, since an alert covers metrics that have stopped.
    pub(super) async fn push(&self, report: &Report, namespace: &str) {
        let url = format!(
            "{}/metrics/job/keystrap/instance/{namespace}.{}",
            self.base, report.name
        );
        let why = match tokio::time::timeout(
            LIMIT,
            self.put(&url, prometheus::render(report, Time::now())),
        )
        .await
        {
            Ok(Ok(status)) if status.is_success() => {
                return tracing::debug!("pushed the metrics to {url}");
            }
            Ok(Ok(status)) => format!("it answers {status}"),
            Ok(Err(error)) => with_causes(error.as_ref()),
            Err(_) => format!("no answer within {}s", LIMIT.as_secs()),
        };
        tracing::warn!("cannot push the metrics to {url}: {why}");
    }

    async fn put(&self, url: &str, metrics: String) -> Result<http::StatusCode, BoxError> {
        let mut request = http::Request::put(url).header(CONTENT_TYPE, "text/plain; version=0.0.4");
        if let Some(login) = &self.login {
            request = request.header(AUTHORIZATION, login);
        }
        let request = request.body(Full::new(Bytes::from(metrics)))?;
        let client = Client::builder(TokioExecutor::new());
        // The image has no roots, so they are loaded only where they are needed.
        if !url.starts_with("https:") {
            return Ok(client.build_http().request(request).await?.status());
        }
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider())?;
        Ok(client
            .build(tls.https_only().enable_http1().build())
            .request(request)
            .await?
            .status())
    }
}
