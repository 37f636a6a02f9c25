//! Following objects as they change: by a watch, or by polling where RBAC allows no more.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::client::{Cluster, delays};
use super::failure::Failure;
use super::request::{Filter, Request};
use crate::json::Fields;
use crate::objects::Address;
use crate::objects::kind::Kind;

const POLL: Duration = Duration::from_secs(1);
/// After this many polls a watch is tried again, in case its role binding came late.
const POLLS_BETWEEN_TRIES: u32 = 30;
/// The server ends each watch after this many seconds, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 30;

pub(crate) struct Watch {
    cluster: Cluster,
    kind: &'static Kind,
    namespace: String,
    filter: Filter,
    objects: BTreeMap<String, Value>,
    state: State,
    /// Pauses before listing again, which grow while watches keep ending with nothing said.
    delays: Box<dyn Iterator<Item = Duration>>,
}

enum State {
    /// Nothing has been read. One object is first read with `get`, which is often all that it takes.
    Fresh,
    Unlisted,
    Listed {
        version: String,
    },
    Streaming {
        body: Body,
        buffer: Vec<u8>,
    },
    Polling {
        polls: u32,
    },
}

impl Watch {
    pub(crate) fn object(cluster: &Cluster, address: &Address) -> Self {
        Self::new(
            cluster,
            address.kind,
            &address.namespace,
            Filter::Name(address.name.clone()),
        )
    }

    pub(crate) fn new(
        cluster: &Cluster,
        kind: &'static Kind,
        namespace: &str,
        filter: Filter,
    ) -> Self {
        let delays = Box::new(delays());
        Self {
            cluster: cluster.clone(),
            kind,
            namespace: namespace.to_owned(),
            filter,
            objects: BTreeMap::new(),
            state: State::Fresh,
            delays,
        }
    }

    /// The objects by name: at once on the first call, and later when they may have changed.
    pub(crate) async fn next(&mut self) -> Result<&BTreeMap<String, Value>, Failure> {
        loop {
            let (state, has_news) = match std::mem::replace(&mut self.state, State::Unlisted) {
                State::Fresh => (self.read().await?, true),
                State::Unlisted => match self.list(&self.cluster.optional()).await {
                    Err(failure) if failure.is_forbidden() => (State::Polling { polls: 0 }, false),
                    // A kind whose CRD has been deleted has no objects.
                    Err(failure) if failure.is_not_found() => (
                        State::Polling {
                            polls: POLLS_BETWEEN_TRIES,
                        },
                        false,
                    ),
                    listed => (listed?, true),
                },
                State::Listed { version } => (self.open(&version).await?, false),
                State::Streaming {
                    mut body,
                    mut buffer,
                } => match self.receive(&mut body, &mut buffer).await {
                    Some(()) => (State::Streaming { body, buffer }, true),
                    None => (self.pause().await, false),
                },
                State::Polling { polls } => {
                    sleep(POLL).await;
                    self.read().await?;
                    (
                        if polls < POLLS_BETWEEN_TRIES {
                            State::Polling { polls: polls + 1 }
                        } else {
                            State::Unlisted
                        },
                        true,
                    )
                }
            };
            self.state = state;
            if has_news {
                return Ok(&self.objects);
            }
        }
    }

    /// Reads with the least verb that can.
    async fn read(&mut self) -> Result<State, Failure> {
        let Filter::Name(name) = &self.filter else {
            return self.list(&self.cluster.clone()).await;
        };
        let found = self
            .cluster
            .get(&Address::new(self.kind, &self.namespace, name))
            .await?;
        self.objects = found
            .into_iter()
            .map(|object| (name.clone(), object))
            .collect();
        Ok(State::Unlisted)
    }

    async fn list(&mut self, cluster: &Cluster) -> Result<State, Failure> {
        let mut objects = BTreeMap::new();
        let version = cluster
            .visit(self.kind, &self.namespace, &self.filter, &mut |object| {
                drop(objects.insert(object.name().to_owned(), object))
            })
            .await?;
        self.objects = objects;
        Ok(State::Listed { version })
    }

    async fn open(&mut self, version: &str) -> Result<State, Failure> {
        let request = Request::watch(
            self.kind,
            &self.namespace,
            &self.filter,
            version,
            WATCH_SECONDS,
        );
        match self.cluster.optional().open(&request).await {
            Ok(body) => Ok(State::Streaming {
                body,
                buffer: Vec::new(),
            }),
            Err(failure) if failure.is_expired() => Ok(self.pause().await),
            Err(failure)
                if failure.is_forbidden() || failure.is_not_found() || failure.is_unsupported() =>
            {
                Ok(State::Polling { polls: 0 })
            }
            Err(failure) => Err(failure),
        }
    }

    /// Takes in one event. None when the watch has ended, broken or expired.
    async fn receive(&mut self, body: &mut Body, buffer: &mut Vec<u8>) -> Option<()> {
        let end = loop {
            if let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                break end;
            }
            let frame = timeout(
                Duration::from_secs(u64::from(WATCH_SECONDS) + 5),
                body.frame(),
            )
            .await
            .ok()??
            .ok()?;
            buffer.extend_from_slice(frame.data_ref()?);
        };
        let mut event: Value = serde_json::from_slice(buffer.drain(..=end).as_slice()).ok()?;
        let object = event.get_mut("object")?.take();
        match event.text("/type") {
            "ADDED" | "MODIFIED" => self.objects.insert(object.name().to_owned(), object),
            "DELETED" => self.objects.remove(object.name()),
            _ => return None,
        };
        self.delays = Box::new(delays());
        Some(())
    }

    async fn pause(&mut self) -> State {
        sleep(self.delays.next().unwrap_or(POLL)).await;
        State::Unlisted
    }
}
