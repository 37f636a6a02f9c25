//! PostgreSQL's login and simple queries.

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::transport::{self, Stream, Trust, broken, unusable};
use crate::engine::{Account, Reply};
use crate::plan::Endpoint;

const LONGEST_MESSAGE: i32 = 1 << 20;
const OTHER_PROTOCOL: &str = "it doesn't speak PostgreSQL's protocol";

pub(crate) struct Connection {
    stream: Stream,
    received: BytesMut,
    /// Whether the server has asked for the password. Under `trust` it doesn't.
    pub(super) was_challenged: bool,
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        trust: &Trust,
        database: &str,
        account: &Account,
    ) -> Result<Self, Reply> {
        let mut stream = transport::connect(endpoint).await?;
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await.map_err(broken)?;
        match stream.read_u8().await.map_err(broken)? {
            b'S' => stream = trust.secure(stream, &endpoint.host).await?,
            b'N' => trust.allow_plain_text()?,
            _ => return Err(unusable(OTHER_PROTOCOL)),
        }
        Self::start(stream, trust.verifies, database, account).await
    }

    pub(super) async fn start(
        stream: Stream,
        is_verified: bool,
        database: &str,
        account: &Account,
    ) -> Result<Self, Reply> {
        let mut connection = Self {
            stream,
            received: BytesMut::new(),
            was_challenged: false,
        };
        let settings = [
            ("user", account.role.as_str()),
            ("database", database),
            ("application_name", "keystrap"),
            ("client_encoding", "UTF8"),
        ];
        connection
            .send(|out| frontend::startup_message(settings, out))
            .await?;
        let password = account.password.expose();
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        loop {
            match connection.receive().await? {
                Message::AuthenticationSasl(_) => {
                    connection
                        .answer(|out| {
                            frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                        })
                        .await?
                }
                Message::AuthenticationSaslContinue(body) => {
                    scram.update(body.data()).map_err(unusable)?;
                    connection
                        .answer(|out| frontend::sasl_response(scram.message(), out))
                        .await?;
                }
                Message::AuthenticationSaslFinal(body) => {
                    scram.finish(body.data()).map_err(unusable)?
                }
                Message::AuthenticationMd5Password(body) => {
                    let hash = md5_hash(account.role.as_bytes(), password, body.salt());
                    connection
                        .answer(|out| frontend::password_message(hash.as_bytes(), out))
                        .await?;
                }
                Message::AuthenticationCleartextPassword if is_verified => {
                    connection
                        .answer(|out| frontend::password_message(password, out))
                        .await?
                }
                Message::AuthenticationCleartextPassword => {
                    return Err(unusable(
                        "it asks for the password in the clear, which takes a `caSecret`",
                    ));
                }
                Message::ErrorResponse(body) => return Err(reply_to(&body)),
                Message::ReadyForQuery(_) => return Ok(connection),
                Message::AuthenticationOk
                | Message::ParameterStatus(_)
                | Message::BackendKeyData(_)
                | Message::NoticeResponse(_) => {}
                _ => {
                    return Err(unusable(
                        "it asks for another kind of login than a password",
                    ));
                }
            }
        }
    }

    /// The first row's fields, with null as empty text. Several statements are one transaction.
    pub(super) async fn query(&mut self, text: &str) -> Result<Vec<String>, Reply> {
        self.send(|out| frontend::query(text, out)).await?;
        let mut fields = Vec::new();
        loop {
            match self.receive().await? {
                Message::DataRow(row) if fields.is_empty() => {
                    let field = |range: Option<std::ops::Range<usize>>| {
                        String::from_utf8_lossy(
                            range
                                .and_then(|range| row.buffer().get(range))
                                .unwrap_or_default(),
                        )
                        .into_owned()
                    };
                    fields = row
                        .ranges()
                        .map(|range| Ok(field(range)))
                        .collect()
                        .map_err(unusable)?;
                }
                Message::ErrorResponse(body) => return Err(reply_to(&body)),
                Message::ReadyForQuery(_) => return Ok(fields),
                _ => {}
            }
        }
    }

    pub(super) async fn close(mut self) -> Result<(), Reply> {
        self.send(|out| {
            frontend::terminate(out);
            Ok(())
        })
        .await?;
        self.stream.shutdown().await.map_err(broken)
    }

    async fn answer(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<(), Reply> {
        self.was_challenged = true;
        self.send(write).await
    }

    async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<(), Reply> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(unusable)?;
        self.stream.write_all(&message).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)
    }

    async fn receive(&mut self) -> Result<Message, Reply> {
        loop {
            // The parser makes room for whatever length a header states.
            if Header::parse(&self.received)
                .map_err(unusable)?
                .is_some_and(|header| header.len() > LONGEST_MESSAGE)
            {
                return Err(unusable(OTHER_PROTOCOL));
            }
            if let Some(message) = Message::parse(&mut self.received).map_err(unusable)? {
                return Ok(message);
            }
            transport::read_more(&mut self.stream, &mut self.received).await?;
        }
    }
}

/// By the SQLSTATE: class 28 is a refused login, and 08, 53 and 57 are a server that is busy, starting or stopping.
fn reply_to(body: &ErrorResponseBody) -> Reply {
    let field = |kind: u8| {
        let found = body
            .fields()
            .find(|field| Ok(field.type_() == kind))
            .ok()
            .flatten();
        found
            .map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
            .unwrap_or_default()
    };
    match field(b'C').get(..2) {
        Some("28") => Reply::Refused(field(b'M')),
        Some("08" | "53" | "57") => Reply::Unreachable(field(b'M')),
        _ => Reply::Unusable(field(b'M')),
    }
}
