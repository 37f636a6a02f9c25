//! Reading users' files as text, however their editor or shell encoded them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub(crate) const MAX_FILE_BYTES: usize = 8 << 20;

pub(crate) fn read(path: &Path) -> Result<String, String> {
    let name = path.display().to_string();
    read_from(
        File::open(path).map_err(|error| format!("cannot read {name}: {error}"))?,
        &name,
    )
}

pub(crate) fn read_from(reader: impl Read, name: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!(
            "{name}: larger than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        ));
    }
    decode(&bytes).map_err(|cause| format!("{name}: {cause}"))
}

/// UTF-8 or UTF-16, told apart as YAML 1.2 section 5.2 does: by the mark, or by where ASCII's zero falls.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err("saved as UTF-32; save it as UTF-8".to_owned());
        }
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = bytes[..error.utf8_error().valid_up_to()]
                .split(|byte| *byte == b'\n')
                .count();
            format!("line {line} is neither UTF-8 nor UTF-16; save the file as UTF-8")
        })?,
    };
    // Files joined with `cat` have a mark at the start of each part, and DOS tools end one with Ctrl-Z.
    let text = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches('\u{1a}');
    Ok(text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit))
        .map(Result::ok)
        .collect();
    match text {
        Some(text) if rest.is_empty() => Ok(text),
        _ => Err("damaged UTF-16; save the file as UTF-8".to_owned()),
    }
}
