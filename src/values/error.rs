//! Why a value can't be made.

use crate::x509;

/// No variant carries a value, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ValueError {
    #[error("holds no private key in PEM. Helm reads a file with `--set-file`")]
    NoGivenKey,
    #[error("OpenSSH reads an Ed25519 key only in the encoding OpenSSH, as ssh-keygen writes it")]
    NotForOpenSsh,
    #[error("it would be larger than the limit of 1 MiB")]
    TooLarge,
    #[error("the filter `{filter}` needs {needs}")]
    WrongInput {
        filter: &'static str,
        needs: &'static str,
    },
    #[error("what it reads holds one of the characters that `without` rules out")]
    HoldsSeparator,
    #[error("what it reads is no usable key or certificate: {0}")]
    Material(#[from] x509::Error),
    #[error("its `{field}` is empty, or is not UTF-8 text")]
    Blank { field: &'static str },
    #[error("bcrypt takes at most 72 bytes and no zero byte, and would ignore the rest")]
    PasswordTooLong,
    #[error("its `user` holds a colon or a line break")]
    WrongUser,
    #[error("the stored hash has the cost {0}, which would take too long to verify")]
    CostTooHigh(u32),
    #[error("what was made does not read back")]
    Unverifiable,
    #[error("its `password` holds more than printable ASCII, and Java opens no such store")]
    PasswordNotAscii,
    #[error(
        "its `key` is {0}, which must not pass for an HS256 secret. Name the private key, in PEM or DER; the filter `unbase64` unwraps one"
    )]
    NoSigningKey(&'static str),
    #[error(
        "its `key` has fewer than the 32 bytes that HS256 demands, and some JWT libraries refuse such a secret"
    )]
    SecretTooShort,
    #[error("signing failed")]
    NotSigned,
    #[error("PKCS#12 can't hold it; see that `password` and `alias` are plain text")]
    NotStored,
}
