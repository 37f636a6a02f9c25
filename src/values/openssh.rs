//! Keys in OpenSSH's formats: PROTOCOL.key for the private, and one line for the public half.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::digest::random;
use crate::x509::{Error, Key, KeyNumbers, KeyType};

const LABEL: &str = "OPENSSH PRIVATE KEY";
const MAGIC: &[u8] = b"openssh-key-v1\0";
const BLOCK_SIZE: usize = 8;
const CURVES: [(KeyType, &str); 3] = [
    (KeyType::P256, "nistp256"),
    (KeyType::P384, "nistp384"),
    (KeyType::P521, "nistp521"),
];

/// A private key in PEM, in OpenSSH's format or any other.
pub(super) fn any_key(text: &[u8]) -> Result<Key, Error> {
    let Some(contents) = contents(text) else {
        return Key::parse(text);
    };
    let file = File::read(&contents).ok_or(Error::UnsupportedKey)?;
    if file.cipher != b"none" {
        return Err(Error::EncryptedKey);
    }
    read_private(file.private)
        .ok_or(Error::UnsupportedKey)?
        .into_key()
}

/// OpenSSH's own format holds the public half in the clear, so it may be of any type, or encrypted.
pub(super) fn public_line(text: &[u8]) -> Result<String, Error> {
    let blob = match contents(text) {
        Some(contents) => File::read(&contents)
            .ok_or(Error::UnsupportedKey)?
            .public
            .to_vec(),
        None => public_blob(&KeyNumbers::of(&Key::parse(text)?)?),
    };
    match Reader(&blob).string().map(str::from_utf8) {
        Some(Ok(kind)) => Ok(format!("{kind} {}", BASE64_STANDARD.encode(&blob))),
        _ => Err(Error::UnsupportedKey),
    }
}

pub(super) fn private_pem(key: &Key) -> Result<Vec<u8>, Error> {
    let numbers = KeyNumbers::of(key)?;
    let public = public_blob(&numbers);
    let check = random::<4>();
    let fields: Vec<u8> = match &numbers {
        KeyNumbers::Rsa {
            n,
            e,
            d,
            p,
            q,
            q_inv,
        } => {
            let numbers = [n, e, d, q_inv, p, q].map(|number| mpint(number));
            [string(b"ssh-rsa"), numbers.concat()].concat()
        }
        KeyNumbers::Curve {
            kind: KeyType::Ed25519,
            point,
            scalar,
        } => [public.clone(), string(&[&scalar[..], point].concat())].concat(),
        KeyNumbers::Curve { scalar, .. } => [public.clone(), mpint(scalar)].concat(),
    };
    let comment = string(b"");
    let mut private = [&check[..], &check, &fields, &comment].concat();
    let missing = private.len().next_multiple_of(BLOCK_SIZE) - private.len();
    private.extend((1..=u8::MAX).take(missing));
    let none = string(b"none");
    let no_options = string(b"");
    let one_key = 1_u32.to_be_bytes();
    let file = [
        MAGIC,
        &none,
        &none,
        &no_options,
        &one_key,
        &string(&public),
        &string(&private),
    ];
    let config = pem::EncodeConfig::new()
        .set_line_ending(pem::LineEnding::LF)
        .set_line_wrap(70);
    Ok(pem::encode_config(&pem::Pem::new(LABEL, file.concat()), config).into_bytes())
}

fn public_blob(numbers: &KeyNumbers) -> Vec<u8> {
    match numbers {
        KeyNumbers::Rsa { n, e, .. } => [string(b"ssh-rsa"), mpint(e), mpint(n)].concat(),
        KeyNumbers::Curve { kind, point, .. } => {
            match CURVES.iter().find(|(other, _)| other == kind) {
                Some((_, curve)) => [
                    string(format!("ecdsa-sha2-{curve}").as_bytes()),
                    string(curve.as_bytes()),
                    string(point),
                ]
                .concat(),
                None => [string(b"ssh-ed25519"), string(point)].concat(),
            }
        }
    }
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// RFC 4251 section 5: as short as can be, with a zero before a set top bit.
fn mpint(number: &[u8]) -> Vec<u8> {
    match without_leading_zeros(number) {
        digits @ [0x80..=0xff, ..] => string(&[&[0], digits].concat()),
        digits => string(digits),
    }
}

fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|byte| **byte == 0).count()..]
}

fn contents(text: &[u8]) -> Option<Vec<u8>> {
    let blocks = pem::parse_many(text).ok()?;
    let block = blocks.into_iter().find(|block| block.tag() == LABEL)?;
    Some(block.into_contents())
}

struct File<'a> {
    cipher: &'a [u8],
    public: &'a [u8],
    private: &'a [u8],
}

impl<'a> File<'a> {
    fn read(contents: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(contents.strip_prefix(MAGIC)?);
        let cipher = reader.string()?;
        let _kdf = reader.string()?;
        let _options = reader.string()?;
        let _count = reader.bytes(4)?;
        Some(Self {
            cipher,
            public: reader.string()?,
            private: reader.string()?,
        })
    }
}

fn read_private(section: &[u8]) -> Option<KeyNumbers> {
    let mut reader = Reader(section);
    let _check = reader.bytes(8)?;
    match reader.string()? {
        b"ssh-rsa" => Some(KeyNumbers::Rsa {
            n: reader.mpint()?,
            e: reader.mpint()?,
            d: reader.mpint()?,
            q_inv: reader.mpint()?,
            p: reader.mpint()?,
            q: reader.mpint()?,
        }),
        b"ssh-ed25519" => Some(KeyNumbers::Curve {
            kind: KeyType::Ed25519,
            point: reader.string()?.to_vec(),
            scalar: reader.string()?.get(..32)?.to_vec(),
        }),
        _ => {
            let name = reader.string()?;
            let (kind, _) = CURVES.iter().find(|(_, curve)| curve.as_bytes() == name)?;
            Some(KeyNumbers::Curve {
                kind: *kind,
                point: reader.string()?.to_vec(),
                scalar: reader.mpint()?,
            })
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.bytes(4)?.try_into().ok()?);
        self.bytes(length.try_into().ok()?)
    }

    /// No longer than an RSA key of 16,384 bits needs.
    fn mpint(&mut self) -> Option<Vec<u8>> {
        let digits = without_leading_zeros(self.string()?);
        if digits.is_empty() || digits.len() > 2048 {
            return None;
        }
        Some(digits.to_vec())
    }
}
