//! The login and text queries of MySQL and MariaDB.

use bytes::BytesMut;
use mysql_common::auth::plugins::{ChallengeResponsePlugin, Context};
use mysql_common::constants::{CapabilityFlags, Command};
use mysql_common::io::{ParseBuf, ReadMysqlExt};
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use mysql_common::proto::codec::PacketCodec;
use mysql_common::proto::{MyDeserialize, MySerialize};
use tokio::io::AsyncWriteExt;

use super::transport::{self, Stream, Trust, broken, unusable};
use crate::engine::{Account, Reply};
use crate::plan::Endpoint;

const LONGEST_PACKET: u32 = 1 << 20;
const UTF8MB4: u8 = 45;
const MOST_ROWS: usize = 1000;
/// In a greeting, counted from the end of the server's version.
const NONCE_LENGTH_AT: usize = 20;

/// The first byte of a packet.
const OK: u8 = 0x00;
const MORE_DATA: u8 = 0x01;
const PROTOCOL_VERSION: u8 = 0x0a;
const END_OR_SWITCH: u8 = 0xfe;
const ERROR: u8 = 0xff;

const OTHER_PROTOCOL: &str = "it doesn't speak MySQL's protocol";

pub(crate) struct Connection {
    stream: Stream,
    codec: PacketCodec,
    received: BytesMut,
    pub(super) is_mariadb: bool,
    pub(super) is_encrypted: bool,
    /// The number of the last error.
    pub(super) error: u16,
}

/// What an authentication plugin goes by.
struct Challenge<'a> {
    password: &'a [u8],
    nonce: Vec<u8>,
    is_encrypted: bool,
}

impl Context for &Challenge<'_> {
    fn pass(&self) -> &[u8] {
        self.password
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        trust: &Trust,
        account: &Account,
    ) -> Result<Self, Reply> {
        Self::start(
            transport::connect(endpoint).await?,
            Some((trust, &endpoint.host)),
            account,
        )
        .await
    }

    pub(super) async fn start(
        stream: Stream,
        tls: Option<(&Trust, &str)>,
        account: &Account,
    ) -> Result<Self, Reply> {
        let mut connection = Self {
            stream,
            codec: PacketCodec::default(),
            received: BytesMut::new(),
            is_mariadb: false,
            is_encrypted: false,
            error: 0,
        };
        connection.codec.max_allowed_packet = LONGEST_PACKET as usize;
        let first = connection.receive().await?;
        let greeting = parse_greeting(&first)?;
        connection.is_mariadb = greeting.server_version_str().contains("MariaDB");
        let mut flags = CapabilityFlags::CLIENT_LONG_PASSWORD
            | CapabilityFlags::CLIENT_PROTOCOL_41
            | CapabilityFlags::CLIENT_SECURE_CONNECTION
            | CapabilityFlags::CLIENT_PLUGIN_AUTH;
        match tls {
            Some((trust, host))
                if greeting
                    .capabilities()
                    .contains(CapabilityFlags::CLIENT_SSL) =>
            {
                flags |= CapabilityFlags::CLIENT_SSL;
                connection
                    .send(&bytes_of(&SslRequest::new(flags, LONGEST_PACKET, UTF8MB4)))
                    .await?;
                // Whatever came before TLS must not pass for a part of it.
                connection.received.clear();
                connection.stream = trust.secure(connection.stream, host).await?;
                connection.is_encrypted = true;
            }
            Some((trust, _)) => trust.allow_plain_text()?,
            None => {}
        }
        let challenge = Challenge {
            password: account.password.expose(),
            nonce: greeting.nonce(),
            is_encrypted: connection.is_encrypted,
        };
        let plugin = greeting
            .auth_plugin()
            .filter(|plugin| *plugin == AuthPlugin::CachingSha2Password)
            .unwrap_or(AuthPlugin::MysqlNativePassword);
        connection
            .authenticate(plugin, challenge, flags, &account.role)
            .await?;
        Ok(connection)
    }

    async fn authenticate(
        &mut self,
        first: AuthPlugin<'_>,
        mut challenge: Challenge<'_>,
        flags: CapabilityFlags,
        user: &str,
    ) -> Result<(), Reply> {
        let mut plugin = first.init().map_err(unusable)?;
        let proof = plugin.run(&challenge, &challenge.nonce).map_err(unusable)?;
        let response = HandshakeResponse::new(
            proof.data(),
            (8, 0, 0),
            Some(user.as_bytes()),
            None::<&[u8]>,
            Some(first),
            flags,
            None,
            LONGEST_PACKET,
        );
        self.send(&bytes_of(&response)).await?;
        loop {
            let packet = self.receive().await?;
            let answer = match packet.split_first() {
                Some((&OK, _)) => return Ok(()),
                Some((&MORE_DATA, data)) if self.is_encrypted || data.len() == 1 && data != [4] => {
                    plugin.run(&challenge, data)
                }
                Some((&MORE_DATA, _)) => {
                    return Err(unusable(
                        "it offers no TLS, and asks for the password itself",
                    ));
                }
                Some((&END_OR_SWITCH, _)) => {
                    let switch: AuthSwitchRequest<'_> = parse(&packet)?;
                    let other = switch.auth_plugin();
                    if ![
                        AuthPlugin::MysqlNativePassword,
                        AuthPlugin::CachingSha2Password,
                    ]
                    .contains(&other)
                    {
                        return Err(unusable(format!(
                            "it asks for a login by {}",
                            String::from_utf8_lossy(other.as_bytes())
                        )));
                    }
                    plugin = other.init().map_err(unusable)?;
                    challenge.nonce = switch.plugin_data().to_vec();
                    plugin.run(&challenge, &challenge.nonce)
                }
                _ => return Err(unusable(OTHER_PROTOCOL)),
            };
            if let Some(data) = answer.map_err(unusable)?.data() {
                self.send(data).await?;
            }
        }
    }

    /// The first field of each row.
    pub(super) async fn query(&mut self, text: &str) -> Result<Vec<String>, Reply> {
        self.codec.reset_seq_id();
        self.send(&[&[Command::COM_QUERY as u8], text.as_bytes()].concat())
            .await?;
        let mut rows = Vec::new();
        if self.receive().await?.first() == Some(&OK) {
            return Ok(rows);
        }
        while self.receive().await?.first() != Some(&END_OR_SWITCH) {}
        loop {
            let packet = self.receive().await?;
            if packet.first() == Some(&END_OR_SWITCH) || rows.len() == MOST_ROWS {
                return Ok(rows);
            }
            let mut rest = packet.as_slice();
            let length = rest.read_lenenc_int().map_err(unusable)?;
            rows.push(
                String::from_utf8_lossy(rest.get(..length as usize).unwrap_or_default())
                    .into_owned(),
            );
        }
    }

    pub(super) async fn close(mut self) -> Result<(), Reply> {
        self.codec.reset_seq_id();
        self.send(&[Command::COM_QUIT as u8]).await?;
        self.stream.shutdown().await.map_err(broken)
    }

    async fn send(&mut self, mut packet: &[u8]) -> Result<(), Reply> {
        let mut framed = BytesMut::new();
        self.codec
            .encode(&mut packet, &mut framed)
            .map_err(unusable)?;
        self.stream.write_all(&framed).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)
    }

    /// An error packet comes as the error.
    async fn receive(&mut self) -> Result<Vec<u8>, Reply> {
        let mut packet = Vec::new();
        while !self
            .codec
            .decode(&mut self.received, &mut packet)
            .map_err(|_| unusable(OTHER_PROTOCOL))?
        {
            transport::read_more(&mut self.stream, &mut self.received).await?;
        }
        let [ERROR, low, high, rest @ ..] = packet.as_slice() else {
            return Ok(packet);
        };
        self.error = u16::from_le_bytes([*low, *high]);
        let text = rest
            .strip_prefix(b"#")
            .and_then(|rest| rest.get(5..))
            .unwrap_or(rest);
        let message = format!("error {}: {}", self.error, String::from_utf8_lossy(text));
        Err(match self.error {
            // A wrong password, an account that has none, and one that is locked or expired.
            1045 | 1698 | 1862 | 3118 | 3955 | 4151 => Reply::Refused(message),
            // Too many connections, and a shutdown.
            1040 | 1053 | 1203 | 1927 => Reply::Unreachable(message),
            // This one quotes the statement.
            1064 => unusable(
                "it doesn't know the statement. Two passwords take MySQL 8.0.14 or MariaDB 10.4",
            ),
            _ => Reply::Unusable(message),
        })
    }
}

fn parse_greeting(packet: &[u8]) -> Result<HandshakePacket<'_>, Reply> {
    // The library takes the nonce's length for a signed byte, and overflows on a large one.
    let after_version = packet.splitn(2, |byte| *byte == 0).nth(1);
    let nonce_length = after_version.and_then(|rest| rest.get(NONCE_LENGTH_AT));
    match (packet.first(), nonce_length) {
        (Some(&PROTOCOL_VERSION), Some(..128)) => parse(packet),
        _ => Err(unusable(OTHER_PROTOCOL)),
    }
}

fn parse<'a, T: MyDeserialize<'a, Ctx = ()>>(packet: &'a [u8]) -> Result<T, Reply> {
    ParseBuf(packet)
        .parse(())
        .map_err(|_| unusable(OTHER_PROTOCOL))
}

fn bytes_of(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_with_an_outsize_nonce_is_another_protocol() {
        let greeting = |nonce_length: u8| {
            let mut fields = [0x01; 200];
            fields[NONCE_LENGTH_AT] = nonce_length;
            [b"\x0a9.6.0\0", &fields[..]].concat()
        };
        for length in 0..=u8::MAX {
            assert_eq!(parse_greeting(&greeting(length)).is_ok(), length < 128);
        }
    }
}
