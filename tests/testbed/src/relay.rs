//! A TCP relay in front of the API server, which delays each packet and counts the round trips in sequence.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::JoinHandle;

use crate::{Cmd, Namespace, RUNTIME};

/// A delay that is longer than any step's work, so that the count of round trips is exact.
pub const COUNTING_DELAY: Duration = Duration::from_secs(1);

/// How the random bytes of a ServerHello begin if it is a HelloRetryRequest (RFC 8446, 4.1.3).
const HELLO_RETRY: [u8; 8] = [0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11];
/// Where they lie: after the headers of the record and the message, and the version.
const HELLO_RANDOM: std::ops::Range<usize> = 11..19;

#[derive(Default)]
struct Counts {
    /// The number of the latest round trip whose answer has reached the client.
    completed: AtomicUsize,
    hello_retries: AtomicUsize,
}

pub struct Relay {
    pub port: u16,
    counts: Arc<Counts>,
    kubeconfig: PathBuf,
    accepting: JoinHandle<()>,
}

impl Relay {
    /// TCP's own handshake ends at the relay, so it is neither delayed nor counted.
    pub fn start(namespace: &Namespace, round_trip: Duration) -> Self {
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .unwrap();
        let plane = &namespace.plane;
        let port = listener.local_addr().unwrap().port();
        let kubeconfig = namespace.write(
            &format!("relay-{port}.kubeconfig"),
            plane.kubeconfig(port, json!({"token": plane.token}), &namespace.name),
        );
        let counts = Arc::new(Counts::default());
        let server_port = plane.port;
        let counter = counts.clone();
        let accepting = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let client = client.into_std().unwrap();
                client.set_nonblocking(false).unwrap();
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).unwrap();
                join(client, server, round_trip / 2, counter.clone());
            }
        });
        Self {
            port,
            counts,
            kubeconfig,
            accepting,
        }
    }

    /// The command, pointed at this relay.
    pub fn front(&self, command: Cmd) -> Cmd {
        command.env("KUBECONFIG", &self.kubeconfig)
    }

    /// The longest chain so far of packets that were each sent after the answer to the one before.
    /// That is exact only if the delay outlasts the work between two steps.
    pub fn round_trips(&self) -> usize {
        self.counts.completed.load(Ordering::SeqCst)
    }

    /// How often the server has asked for another key share, at the cost of a round trip.
    pub fn hello_retries(&self) -> usize {
        self.counts.hello_retries.load(Ordering::SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// A request's number is one more than that of any answer that the client had. An answer has its request's number.
fn join(client: TcpStream, server: TcpStream, delay: Duration, counts: Arc<Counts>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let had = counts.clone();
    let arrived = asked.clone();
    forward(
        &client,
        &server,
        delay,
        move || had.completed.load(Ordering::SeqCst) + 1,
        move |number, _| arrived.store(number, Ordering::SeqCst),
    );
    forward(
        &server,
        &client,
        delay,
        move || asked.load(Ordering::SeqCst),
        move |number, bytes| {
            counts.completed.fetch_max(number, Ordering::SeqCst);
            if bytes.get(HELLO_RANDOM) == Some(&HELLO_RETRY) {
                counts.hello_retries.fetch_add(1, Ordering::SeqCst);
            }
        },
    );
}

/// Threads, since tokio's timers are a millisecond coarse.
fn forward(
    from: &TcpStream,
    to: &TcpStream,
    delay: Duration,
    number_packet: impl Fn() -> usize + Send + 'static,
    note_delivery: impl Fn(usize, &[u8]) + Send + 'static,
) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    let (sender, packets) = mpsc::channel::<(Instant, usize, Vec<u8>)>();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((
                Instant::now() + delay,
                number_packet(),
                buffer[..length].to_vec(),
            ));
        }
    });
    std::thread::spawn(move || {
        for (due, number, bytes) in packets {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            note_delivery(number, &bytes);
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
