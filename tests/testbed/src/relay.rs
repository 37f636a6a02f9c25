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

pub struct Relay {
    /// The number of the latest round trip whose answer has reached the client.
    completed: Arc<AtomicUsize>,
    kubeconfig: PathBuf,
    accepting: JoinHandle<()>,
}

impl Relay {
    /// TCP's own handshake ends at the relay, so it is neither delayed nor counted.
    pub fn start(namespace: &Namespace, round_trip: Duration) -> Self {
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .unwrap();
        let (plane, port) = (&namespace.plane, listener.local_addr().unwrap().port());
        let kubeconfig = namespace.write(
            &format!("relay-{port}.kubeconfig"),
            plane.kubeconfig(port, json!({"token": plane.token}), &namespace.name),
        );
        let (completed, server_port) = (Arc::new(AtomicUsize::new(0)), plane.port);
        let counter = completed.clone();
        let accepting = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let client = client.into_std().unwrap();
                client.set_nonblocking(false).unwrap();
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).unwrap();
                join(client, server, round_trip / 2, counter.clone());
            }
        });
        Self {
            completed,
            kubeconfig,
            accepting,
        }
    }

    /// The command, pointed at this relay.
    pub fn front(&self, command: Cmd) -> Cmd {
        command.env("KUBECONFIG", &self.kubeconfig)
    }

    /// The longest chain so far of packets that were each sent after the answer to the one before.
    /// With several connections, that is exact only if the delay outlasts the work between two steps.
    pub fn round_trips(&self) -> usize {
        self.completed.load(Ordering::SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// A request's number is one more than that of any answer that the client had. An answer has its request's number.
fn join(client: TcpStream, server: TcpStream, delay: Duration, completed: Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let (had, arrived) = (completed.clone(), asked.clone());
    forward(
        &client,
        &server,
        delay,
        move || had.load(Ordering::SeqCst) + 1,
        move |number| arrived.store(number, Ordering::SeqCst),
    );
    forward(
        &server,
        &client,
        delay,
        move || asked.load(Ordering::SeqCst),
        move |number| {
            completed.fetch_max(number, Ordering::SeqCst);
        },
    );
}

/// Threads, since tokio's timers are a millisecond coarse.
fn forward(
    from: &TcpStream,
    to: &TcpStream,
    delay: Duration,
    number_packet: impl Fn() -> usize + Send + 'static,
    note_delivery: impl Fn(usize) + Send + 'static,
) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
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
            note_delivery(number);
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
