//! Handshakes with pods, which show what a port serves and whose clients it accepts. None ever logs in.

mod handshake;
pub(crate) mod preamble;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use crate::clock::SECOND;
use crate::plan::Protocol;

use crate::engine::readers::probe::{Greeting, Probe, ProbeFailure};

/// For each of connecting, what is said before TLS, and the handshake.
const STEP_LIMIT: Duration = Duration::from_secs(2);

/// MySQL blocks an address after a hundred broken-off logins, so each answer of one serves a second longer than the last.
#[derive(Default)]
pub(super) struct Prober {
    /// By the pod's UID and the port.
    answers: RefCell<BTreeMap<(String, u16), Remembered>>,
}

struct Remembered {
    outcome: Result<Greeting, ProbeFailure>,
    count: u32,
    until: Instant,
}

impl Prober {
    pub(super) async fn probe(&self, target: &Probe, uid: &str) -> Result<Greeting, ProbeFailure> {
        let key = (uid.to_owned(), target.port);
        let count = match self.answers.borrow().get(&key) {
            Some(last) if Instant::now() < last.until => return last.outcome.clone(),
            Some(last) => last.count + 1,
            None => 0,
        };
        let outcome = greet(target).await;
        if target.protocol == Protocol::Mysql
            && !matches!(outcome, Err(ProbeFailure::NoConnection(_)))
        {
            let until = Instant::now() + SECOND * count;
            self.answers.borrow_mut().insert(
                key,
                Remembered {
                    outcome: outcome.clone(),
                    count,
                    until,
                },
            );
        }
        outcome
    }
}

async fn greet(target: &Probe) -> Result<Greeting, ProbeFailure> {
    let mut socket = match timeout(
        STEP_LIMIT,
        TcpStream::connect((target.host.as_str(), target.port)),
    )
    .await
    {
        Ok(Ok(socket)) => socket,
        Ok(Err(error)) => return Err(ProbeFailure::NoConnection(error.kind().to_string())),
        Err(_) => {
            return Err(ProbeFailure::NoConnection(format!(
                "no answer within {}s",
                STEP_LIMIT.as_secs()
            )));
        }
    };
    socket.set_nodelay(true)?;
    let silent = |_| ProbeFailure::Silent { limit: STEP_LIMIT };
    timeout(
        STEP_LIMIT,
        preamble::negotiate(target.protocol, &mut socket),
    )
    .await
    .map_err(silent)??;
    let name = match &target.server_name {
        Some(name) => name.to_string(),
        None => target.host.clone(),
    };
    timeout(STEP_LIMIT, handshake::greet(socket, name))
        .await
        .map_err(silent)?
}
