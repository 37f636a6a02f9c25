//! A client that keeps calling every pod of a server under mutual TLS, each time on a new connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};

use crate::namespace::decode;
use crate::service::{Kind, addresses};
use crate::{Namespace, Secret, tls};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Served,
    /// One side has turned the other's certificate away.
    Refused(String),
    /// A client would try again, or try another pod.
    Unavailable,
}

pub struct Caller {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Vec<Reply>>>,
}

impl Caller {
    /// It calls with the stored credentials, and with those before them, as a client with a late volume would.
    pub(crate) fn start(namespace: &Namespace, kind: Kind) -> Self {
        let api = namespace.plane.api.clone();
        let stop = Arc::new(AtomicBool::new(false));
        let pods = namespace.url("pods");
        let secret = namespace.url(&format!("secrets/{}", kind.client_secret()));
        let is_stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            let stored = || decode(&api.get(&secret).unwrap());
            let mut replies = Vec::new();
            let mut versions = [stored(), stored()];
            while !is_stopped.load(Ordering::Relaxed) {
                let mut round = Vec::new();
                for address in addresses(&api.list(&pods), kind) {
                    round.extend(
                        versions
                            .iter()
                            .map(|credentials| call(kind, address, credentials)),
                    );
                }
                match stored() {
                    same if same == versions[1] => replies.extend(round),
                    // The older version may have been two phases behind for a part of this round.
                    newer => versions = [versions[1].clone(), newer],
                }
                std::thread::sleep(Duration::from_millis(150));
            }
            replies
        });
        Self {
            stop,
            thread: Some(thread),
        }
    }

    #[track_caller]
    pub fn finish_unharmed(mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let replies = self.thread.take().unwrap().join().unwrap();
        let refusals: Vec<&Reply> = replies
            .iter()
            .filter(|reply| matches!(reply, Reply::Refused(_)))
            .collect();
        let served = replies
            .iter()
            .filter(|reply| **reply == Reply::Served)
            .count();
        assert!(
            refusals.is_empty() && served >= 4,
            "{served} served, and {refusals:?}"
        );
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

pub(crate) fn call(kind: Kind, address: SocketAddr, credentials: &Secret) -> Reply {
    let (request, success): (&[u8], &str) = match kind {
        Kind::Postgresql => (
            b"\0\0\0\x24\0\x03\0\0user\0app\0database\0postgres\0\0",
            "R\0\0\0\x08\0\0\0\0",
        ),
        Kind::Nats => (b"CONNECT {\"verbose\":false}\r\nPING\r\n", "PONG"),
        Kind::Redis => (b"PING\r\n", "+PONG"),
        Kind::Nginx => (b"GET / HTTP/1.0\r\n\r\n", "HTTP/1.1 200"),
        Kind::Mysql => panic!("the caller doesn't speak MySQL"),
    };
    match exchange(kind, address, credentials, request) {
        Ok(answer) if answer.starts_with(success) => Reply::Served,
        // nginx finishes the handshake first, and refuses afterwards.
        Ok(answer) if answer.starts_with("HTTP/1.1 400") => Reply::Refused(answer),
        Err(error)
            if error
                .get_ref()
                .is_some_and(|cause| cause.is::<rustls::Error>()) =>
        {
            Reply::Refused(error.to_string())
        }
        Ok(_) | Err(_) => Reply::Unavailable,
    }
}

fn exchange(
    kind: Kind,
    address: SocketAddr,
    credentials: &Secret,
    request: &[u8],
) -> io::Result<String> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    socket.set_nodelay(true)?;
    if kind == Kind::Postgresql {
        socket.write_all(b"\0\0\0\x08\x04\xd2\x16\x2f")?;
        socket.read_exact(&mut [0])?;
    } else if kind == Kind::Nats {
        BufReader::new(&socket).read_line(&mut String::new())?;
    }
    let config = tls::client(
        &credentials["ca.crt"],
        Some((&credentials["tls.crt"], &credentials["tls.key"])),
    );
    let mut stream = StreamOwned::new(
        ClientConnection::new(config.into(), kind.name().try_into().unwrap()).unwrap(),
        socket,
    );
    // A server that has refused the certificate may be gone before the request, and its alert is still there to read.
    if let Err(error) = stream.write_all(request)
        && stream.conn.is_handshaking()
    {
        return Err(error);
    }
    let mut answer = [0; 64];
    let length = stream.read(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer[..length]).into_owned())
}
