//! A proxy in front of the real API server that spoils the requests it is told to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::json;

use crate::server::{Response, Server, respond};
use crate::{Api, Cmd, Namespace, Output, tls};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection ends, and the request never arrives.
    Drop,
    /// The request is carried out, and the connection ends before its answer.
    LoseAnswer,
    /// With Retry-After and a body of plain text, as the API server throttles.
    Throttle,
    Status(u16),
    /// No answer ever comes.
    Stall,
    /// A watch is told that its version has expired.
    ExpireWatch,
    /// The request is carried out, and the client gets SIGKILL before its answer.
    Kill,
    /// The answer says that this is the server's time.
    Date(&'static str),
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::Drop,
        Self::LoseAnswer,
        Self::Throttle,
        Self::Status(500),
        Self::Status(503),
        Self::Stall,
        Self::ExpireWatch,
        Self::Kill,
    ];
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// Counts from 0.
    pub index: usize,
    pub method: String,
    pub url: String,
    /// Whether keystrap sent it, and not Helm.
    pub is_ours: bool,
    /// The fault that it suffered.
    pub fault: Option<Fault>,
}

impl Seen {
    /// Events aside.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.url.contains("dryRun") && !self.url.contains("/events")
    }

    pub fn is_watch(&self) -> bool {
        self.url.contains("watch=true")
    }
}

type Rule = Box<dyn FnMut(&Seen) -> Option<Fault> + Send>;

struct Shared {
    api: Api,
    rule: Mutex<(Rule, Vec<Seen>)>,
    is_killing: AtomicBool,
    rewrite: OnceLock<fn(&str) -> String>,
}

pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: std::path::PathBuf,
    pub server: Server,
}

impl Proxy {
    pub fn start(
        namespace: &Namespace,
        rule: impl FnMut(&Seen) -> Option<Fault> + Send + 'static,
    ) -> Self {
        let plane = &namespace.plane;
        Self::serving(
            (&plane.read("api.crt"), &plane.read("api.key")),
            namespace,
            rule,
        )
    }

    /// One that shows this certificate in place of the API server's.
    pub fn serving(
        pair: tls::Pair<'_>,
        namespace: &Namespace,
        rule: impl FnMut(&Seen) -> Option<Fault> + Send + 'static,
    ) -> Self {
        let plane = &namespace.plane;
        let shared = Arc::new(Shared {
            api: plane.api.clone(),
            rule: Mutex::new((Box::new(rule), Vec::new())),
            is_killing: AtomicBool::new(false),
            rewrite: OnceLock::new(),
        });
        let config = tls::server(pair, None);
        let handler = shared.clone();
        let server = Server::start(Box::new(move || Some(config.clone())), move |request| {
            handler.clone().answer(request)
        });
        let kubeconfig = namespace.write(
            &format!("proxy-{}.kubeconfig", server.port),
            plane.kubeconfig(server.port, json!({"token": plane.token}), &namespace.name),
        );
        Self {
            shared,
            kubeconfig,
            server,
        }
    }

    /// One that changes the body of each request, as an admission policy would.
    pub fn rewriting(namespace: &Namespace, rewrite: fn(&str) -> String) -> Self {
        let proxy = Self::start(namespace, |_| None);
        proxy.shared.rewrite.get_or_init(|| rewrite);
        proxy
    }

    /// The command, pointed at this proxy.
    pub fn front(&self, command: Cmd) -> Cmd {
        command.env("KUBECONFIG", &self.kubeconfig)
    }

    /// Runs the command through this proxy. Its exit code is 137 if a fault killed it.
    pub fn run(&self, command: Cmd) -> Output {
        let mut running = self.front(command).spawn();
        while running.code().is_none() {
            if self.shared.is_killing.load(Ordering::SeqCst) {
                running.kill();
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        running.wait()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.rule.lock().unwrap().1.clone()
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, mut request: http::Request<Bytes>) -> Option<Response> {
        if let Some(rewrite) = self.rewrite.get() {
            *request.body_mut() = rewrite(str::from_utf8(request.body()).unwrap()).into();
            request.headers_mut().remove("content-length");
        }
        let fault = {
            let is_ours = request
                .headers()
                .get("user-agent")
                .is_some_and(|agent| agent.as_bytes().starts_with(b"keystrap"));
            let (rule, log) = &mut *self.rule.lock().unwrap();
            let mut seen = Seen {
                index: log.len(),
                method: request.method().to_string(),
                url: request.uri().to_string(),
                is_ours,
                fault: None,
            };
            let fault = rule(&seen).filter(|fault| *fault != Fault::ExpireWatch || seen.is_watch());
            seen.fault = fault;
            log.push(seen);
            fault
        };
        let api = self.api.clone();
        let forward = async move || api.send(request.map(Full::new)).await.ok();
        match fault {
            None => Some(forward().await?.map(BodyExt::boxed)),
            Some(Fault::Date(date)) => {
                let mut response = forward().await?.map(BodyExt::boxed);
                response.headers_mut().insert("date", date.parse().unwrap());
                Some(response)
            }
            Some(Fault::Drop) => None,
            Some(Fault::LoseAnswer) => forward().await.and(None),
            Some(Fault::Throttle) => {
                let mut response = respond(429, "Too many requests, please try again later.");
                response.headers_mut().extend(
                    [("retry-after", "1"), ("content-type", "text/plain")]
                        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                        as [(http::HeaderName, _); 2],
                );
                Some(response)
            }
            Some(Fault::Status(code)) => Some(respond(
                code,
                json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected"})
                    .to_string(),
            )),
            Some(Fault::ExpireWatch) => {
                let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 410, "reason": "Expired"});
                Some(respond(200, format!("{}\n", json!({"type": "ERROR", "object": status}))))
            }
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::Kill) => {
                // A task of its own, since this one ends if the client gives up on the request.
                tokio::spawn(async move {
                    forward().await;
                    self.is_killing.store(true, Ordering::SeqCst);
                });
                std::future::pending().await
            }
        }
    }
}

/// A rule that kills the client at the first request that `matches`, and lets nothing through after it.
pub fn kill_at(
    mut matches: impl FnMut(&Seen) -> bool + Send + 'static,
) -> impl FnMut(&Seen) -> Option<Fault> + Send + 'static {
    let mut is_dead = false;
    move |seen| {
        let was_dead = is_dead;
        is_dead = is_dead || matches(seen);
        is_dead.then_some(if was_dead { Fault::Stall } else { Fault::Kill })
    }
}
