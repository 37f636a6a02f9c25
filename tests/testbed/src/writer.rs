//! A client that writes to etcd every 50 ms, as an application would during a rotation.
//!
//! A write tries one endpoint after another within two seconds. The client reloads its Secret when
//! that changes, and drops a connection now and then, since an open one hides a failure of trust.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::etcd::{Etcd, PODS};
use crate::{Api, RUNTIME, text, tls};

const PACE: Duration = Duration::from_millis(50);
const DEADLINE: Duration = Duration::from_secs(2);
const TRY: Duration = Duration::from_millis(600);

#[derive(Debug, Default)]
pub struct Writes {
    pub acknowledged: usize,
    pub failed: usize,
    /// Acknowledged, but not there at the end.
    pub lost: usize,
    /// The longest time between two acknowledgements.
    pub longest_pause: Duration,
    /// The fewest members that ran at any moment.
    pub fewest_members: usize,
}

pub struct Writer<'a> {
    etcd: &'a Etcd,
    stop: Arc<AtomicBool>,
    prefix: String,
    thread: Option<JoinHandle<(Writes, Vec<String>)>>,
}

impl<'a> Writer<'a> {
    pub(crate) fn start(etcd: &'a Etcd) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let prefix = format!("/load-{}/", fastrand::u32(..));
        let mut client = Client {
            api: etcd.namespace.plane.api.clone(),
            secrets: etcd
                .client_secrets
                .map(|name| etcd.namespace.url(&format!("secrets/{name}"))),
            endpoints: Vec::from_iter(
                PODS.iter()
                    .filter_map(|pod| Some((etcd.host(pod), etcd.node.slot(pod).address?))),
            ),
            credentials: Default::default(),
            current: 0,
            connection: None,
        };
        let stopped = stop.clone();
        let key_prefix = prefix.clone();
        let members = etcd.node.counter(PODS.map(str::to_owned).into());
        let thread = std::thread::spawn(move || {
            let mut writes = Writes {
                fewest_members: members(),
                ..Writes::default()
            };
            let mut keys = Vec::new();
            let mut last = Instant::now();
            for count in (0..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let began = Instant::now();
                let key = format!("{key_prefix}{count}");
                if count % 5 == 0 {
                    client.reload();
                    client.move_on();
                }
                if client.put(&key) {
                    writes.longest_pause = writes
                        .longest_pause
                        .max(std::mem::replace(&mut last, Instant::now()).elapsed());
                    keys.push(key);
                } else {
                    writes.failed += 1;
                }
                writes.fewest_members = writes.fewest_members.min(members());
                std::thread::sleep(PACE.saturating_sub(began.elapsed()));
            }
            (writes, keys)
        });
        Self {
            etcd,
            stop,
            prefix,
            thread: Some(thread),
        }
    }

    /// Stops, and reads back with etcdctl all that was acknowledged.
    pub fn finish(mut self) -> Writes {
        std::thread::sleep(20 * PACE);
        self.stop.store(true, Ordering::Relaxed);
        let (writes, keys) = self.thread.take().unwrap().join().unwrap();
        let stored = self
            .etcd
            .etcdctl(
                &self.etcd.root(),
                &format!("get --prefix --keys-only {}", self.prefix),
            )
            .ok()
            .stdout;
        let stored: BTreeSet<&str> = stored.lines().collect();
        Writes {
            acknowledged: keys.len(),
            lost: keys
                .iter()
                .filter(|key| !stored.contains(key.as_str()))
                .count(),
            ..writes
        }
    }

    #[track_caller]
    pub fn finish_unharmed(self) {
        let writes = self.finish();
        assert!(
            writes.acknowledged > 5
                && writes.failed == 0
                && writes.lost == 0
                && writes.fewest_members >= 2,
            "{writes:?}"
        );
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, PartialEq, Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
}

struct Client {
    api: Api,
    secrets: [String; 2],
    endpoints: Vec<(String, Ipv4Addr)>,
    /// Certificate, key and bundle.
    credentials: [String; 3],
    current: usize,
    connection: Option<SendRequest<Full<Bytes>>>,
}

impl Client {
    fn reload(&mut self) {
        if let [Some(pair), Some(bundle)] = self.secrets.each_ref().map(|url| self.api.get(url)) {
            let values = [
                &pair["data"]["tls.crt"],
                &pair["data"]["tls.key"],
                &bundle["data"]["ca.crt"],
            ];
            self.credentials = values.map(|value| {
                String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
            });
        }
    }

    fn move_on(&mut self) {
        self.current = (self.current + 1) % self.endpoints.len();
        self.connection = None;
    }

    fn put(&mut self, key: &str) -> bool {
        let began = Instant::now();
        while let Some(left) = DEADLINE.checked_sub(began.elapsed()) {
            if RUNTIME
                .block_on(async { tokio::time::timeout(left.min(TRY), self.try_put(key)).await })
                == Ok(Some(()))
            {
                return true;
            }
            self.move_on();
            std::thread::sleep(Duration::from_millis(10));
        }
        false
    }

    async fn try_put(&mut self, key: &str) -> Option<()> {
        let (host, address) = &self.endpoints[self.current];
        if self.connection.is_none() {
            let [cert, key, bundle] = &self.credentials;
            let mut config = tls::client(bundle, Some((cert, key)));
            config.alpn_protocols = vec![b"h2".to_vec()];
            let socket = TcpStream::connect((*address, 2379)).await.ok()?;
            socket.set_nodelay(true).ok()?;
            let stream = TlsConnector::from(Arc::new(config))
                .connect(host.clone().try_into().ok()?, socket)
                .await
                .ok()?;
            let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(stream))
                .await
                .ok()?;
            tokio::spawn(driver);
            self.connection = Some(sender);
        }
        let message = Put {
            key: key.to_owned(),
        }
        .encode_to_vec();
        let frame = [
            &[0, 0, 0, 0, u8::try_from(message.len()).unwrap()][..],
            &message,
        ]
        .concat();
        let request = http::Request::post(format!("https://{host}/etcdserverpb.KV/Put"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let answer = self
            .connection
            .as_mut()?
            .send_request(request.body(frame.into()).unwrap())
            .await
            .ok()?
            .collect()
            .await
            .ok()?;
        (answer.trailers()?.get("grpc-status")? == "0").then_some(())
    }
}
