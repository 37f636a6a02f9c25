//! A probe: one handshake with one port of a pod, and what it can show.

use std::io::{self, ErrorKind};
use std::time::Duration;

use crate::plan::Protocol;
use crate::x509::{AltName, Certificate};

#[derive(Clone)]
pub(crate) struct Probe {
    pub(crate) pod: String,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) protocol: Protocol,
    pub(crate) server_name: Option<AltName>,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The plan lists it under `probes`.
    Stated,
    /// A gate implies it, and the leaf there may be another component's.
    Implied,
    /// The same, for a port that a NetworkPolicy may rightly close to keystrap.
    ImpliedIfOpen,
}

#[derive(Clone, Debug)]
pub(crate) struct Greeting {
    pub(crate) leaf: Certificate,
    /// What the server sent after its leaf.
    pub(crate) chain: Vec<Certificate>,
    /// The subjects of the CAs whose clients it accepts. None if it asks for no client certificate.
    pub(crate) accepts: Option<Vec<Vec<u8>>>,
}

/// Why a port has shown nothing. No variant quotes what the server sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProbeFailure {
    #[error("none of its containers has a port of that name")]
    NoSuchPort,
    #[error("cannot connect: {0}")]
    NoConnection(String),
    #[error("it accepts the connection, but gives no answer within {}s", limit.as_secs())]
    Silent { limit: Duration },
    #[error("it closes the connection before the handshake")]
    Closed,
    #[error("it speaks plain text, or something else that is not TLS; see the probe's `protocol`")]
    NotTls,
    #[error("it does not answer as {0} does; see the probe's `protocol`")]
    OtherProtocol(&'static str),
    #[error("this {0} server offers no TLS, only plain text")]
    TlsOff(&'static str),
    #[error(
        "the MySQL server turns this address away, with error {0}; 1130 means that no account's host matches it"
    )]
    MysqlError(u16),
    #[error("the TLS handshake fails: {0}")]
    Handshake(String),
}

impl From<io::Error> for ProbeFailure {
    fn from(error: io::Error) -> Self {
        match (
            error.kind(),
            error
                .get_ref()
                .and_then(|inner| inner.downcast_ref::<rustls::Error>()),
        ) {
            (_, Some(rustls::Error::InvalidMessage(_))) => Self::NotTls,
            (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe, _) => {
                Self::Closed
            }
            _ => Self::Handshake(error.to_string()),
        }
    }
}
