//! What some servers want said in plain text before TLS starts.

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::engine::readers::probe::ProbeFailure;
use crate::plan::Protocol;

const LONGEST_GREETING: u64 = 64 << 10;

const POSTGRES_SSL_REQUEST: u32 = 80_877_103;

const MYSQL_PROTOCOL_VERSION: u8 = 10;
const MYSQL_ERROR: u8 = 0xff;
const MYSQL_CLIENT_PROTOCOL_41: u16 = 512;
const MYSQL_CLIENT_SSL: u16 = 2048;
const MYSQL_UTF8: u8 = 33;

pub(crate) async fn negotiate(
    protocol: Protocol,
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> Result<(), ProbeFailure> {
    match protocol {
        Protocol::Tls => Ok(()),
        Protocol::Postgres => postgres(stream).await,
        Protocol::Mysql => mysql(stream).await,
        Protocol::Nats => nats(stream).await,
    }
}

async fn postgres(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Result<(), ProbeFailure> {
    stream
        .write_all(&[8_u32.to_be_bytes(), POSTGRES_SSL_REQUEST.to_be_bytes()].concat())
        .await?;
    match stream.read_u8().await? {
        b'S' => Ok(()),
        b'N' => Err(ProbeFailure::TlsOff("PostgreSQL")),
        _ => Err(ProbeFailure::OtherProtocol("PostgreSQL")),
    }
}

/// A packet starts with three bytes of length and one of sequence.
async fn mysql(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Result<(), ProbeFailure> {
    let other = ProbeFailure::OtherProtocol("MySQL");
    let length = stream.read_u32_le().await?;
    if u64::from(length) > LONGEST_GREETING {
        return Err(other);
    }
    let mut greeting = vec![0; length as usize];
    stream.read_exact(&mut greeting).await?;
    let flags = match greeting.as_slice() {
        [MYSQL_ERROR, low, high, ..] => {
            return Err(ProbeFailure::MysqlError(u16::from_le_bytes([*low, *high])));
        }
        [MYSQL_PROTOCOL_VERSION, rest @ ..] => mysql_flags(rest).ok_or(other)?,
        _ => return Err(other),
    };
    if flags & MYSQL_CLIENT_SSL == 0 {
        return Err(ProbeFailure::TlsOff("MySQL"));
    }
    let mut request = vec![32, 0, 0, 1];
    request.extend(u32::from(MYSQL_CLIENT_SSL | MYSQL_CLIENT_PROTOCOL_41).to_le_bytes());
    let largest_packet: u32 = 1 << 24;
    request.extend(largest_packet.to_le_bytes());
    request.push(MYSQL_UTF8);
    request.extend([0; 23]);
    Ok(stream.write_all(&request).await?)
}

/// They follow the version's text, its ending zero, a connection id, eight bytes of salt and a filler.
fn mysql_flags(after_protocol: &[u8]) -> Option<u16> {
    let start = after_protocol.iter().position(|byte| *byte == 0)? + 1 + 4 + 8 + 1;
    Some(u16::from_le_bytes(
        *after_protocol.get(start..)?.first_chunk()?,
    ))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NatsInfo {
    tls_required: bool,
    tls_available: bool,
}

/// The server sends one line, and nothing more until TLS has started.
async fn nats(stream: &mut (impl AsyncRead + Unpin)) -> Result<(), ProbeFailure> {
    let mut line = Vec::new();
    if BufReader::new(stream.take(LONGEST_GREETING))
        .read_until(b'\n', &mut line)
        .await?
        == 0
    {
        return Err(ProbeFailure::Closed);
    }
    match line
        .strip_prefix(b"INFO ")
        .map(serde_json::from_slice::<NatsInfo>)
    {
        Some(Ok(info)) if info.tls_required || info.tls_available => Ok(()),
        Some(Ok(_)) => Err(ProbeFailure::TlsOff("NATS")),
        _ => Err(ProbeFailure::OtherProtocol("NATS")),
    }
}

/// Negotiates with a server that says just this.
#[cfg(any(fuzzing, test))]
pub(crate) fn against(protocol: Protocol, said: &[u8]) -> Result<(), ProbeFailure> {
    let mut stream = tokio::io::join(said, tokio::io::sink());
    futures::FutureExt::now_or_never(negotiate(protocol, &mut stream))
        .expect("bytes in memory never wait")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_answer_that_leads_to_no_tls_has_its_cause() {
        let mysql = |flags: u16| {
            [
                &b"\x12\0\0\0\x0a8\0idid12345678\0"[..],
                &flags.to_le_bytes(),
            ]
            .concat()
        };
        for (protocol, said, expected) in [
            (Protocol::Postgres, b"S".to_vec(), Ok(())),
            (
                Protocol::Postgres,
                b"N".to_vec(),
                Err(ProbeFailure::TlsOff("PostgreSQL")),
            ),
            (
                Protocol::Postgres,
                b"HTTP/1.1 400".to_vec(),
                Err(ProbeFailure::OtherProtocol("PostgreSQL")),
            ),
            (Protocol::Postgres, Vec::new(), Err(ProbeFailure::Closed)),
            (Protocol::Mysql, mysql(0x0a00), Ok(())),
            (
                Protocol::Mysql,
                mysql(0x0200),
                Err(ProbeFailure::TlsOff("MySQL")),
            ),
            (
                Protocol::Mysql,
                b"\x03\0\0\0\xff\x69\x04".to_vec(),
                Err(ProbeFailure::MysqlError(1129)),
            ),
            (
                Protocol::Mysql,
                b"INFO {}\r\n".to_vec(),
                Err(ProbeFailure::OtherProtocol("MySQL")),
            ),
            (
                Protocol::Nats,
                b"INFO {\"tls_required\":true} \r\n".to_vec(),
                Ok(()),
            ),
            (
                Protocol::Nats,
                b"INFO {\"port\":4222}\r\n".to_vec(),
                Err(ProbeFailure::TlsOff("NATS")),
            ),
            (
                Protocol::Nats,
                vec![b'x'; 100_000],
                Err(ProbeFailure::OtherProtocol("NATS")),
            ),
        ] {
            assert_eq!(against(protocol, &said), expected, "{protocol:?}");
        }
    }
}
