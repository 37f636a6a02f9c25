//! A TCP relay that counts what clients send, and goes dead after a chosen message. It can't read TLS, and needn't.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Cmd, Output, wait_for};

pub struct Tripwire {
    pub port: u16,
    counts: Arc<Counts>,
}

struct Counts {
    sent: AtomicUsize,
    limit: AtomicUsize,
}

impl Counts {
    fn has_tripped(&self) -> bool {
        self.sent.load(Ordering::SeqCst) >= self.limit.load(Ordering::SeqCst)
    }
}

impl Tripwire {
    pub fn start(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let counts = Arc::new(Counts {
            sent: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
        });
        let shared = counts.clone();
        std::thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .filter(|_| !shared.has_tripped())
            {
                if let Ok(server) = TcpStream::connect(target) {
                    carry(&client, &server, shared.clone(), 1);
                    carry(&server, &client, shared.clone(), 0);
                }
            }
        });
        Self { port, counts }
    }

    /// How many messages the command sends.
    pub fn count(&self, command: Cmd) -> usize {
        self.counts.sent.store(0, Ordering::SeqCst);
        command.ok();
        self.counts.sent.load(Ordering::SeqCst)
    }

    /// The server gets so many messages, and its answer to the last is lost. Then the command is killed, or else finds the server away.
    pub fn run(&self, command: Cmd, messages: usize, kills: bool) -> Output {
        self.counts.sent.store(0, Ordering::SeqCst);
        self.counts.limit.store(messages, Ordering::SeqCst);
        let mut running = command.spawn();
        wait_for("the run ends", || {
            if kills && self.counts.has_tripped() {
                running.kill();
            }
            running.code()
        });
        self.counts.limit.store(usize::MAX, Ordering::SeqCst);
        running.wait()
    }
}

fn carry(from: &TcpStream, to: &TcpStream, counts: Arc<Counts>, weight: usize) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if counts.has_tripped() {
                break;
            }
            counts.sent.fetch_add(weight, Ordering::SeqCst);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
