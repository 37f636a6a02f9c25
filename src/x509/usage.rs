//! What a certificate may be used for, by the names that cert-manager and cfssl share.

use std::collections::BTreeSet;

use rcgen::{ExtendedKeyUsagePurpose, KeyUsagePurpose};

use super::key::{Algorithm, KeyType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Usage {
    DigitalSignature,
    ContentCommitment,
    KeyEncipherment,
    DataEncipherment,
    KeyAgreement,
    CertSign,
    CrlSign,
    Any,
    ServerAuth,
    ClientAuth,
    CodeSigning,
    EmailProtection,
    TimeStamping,
    OcspSigning,
    /// An extended usage that keystrap has no name for. It is noted only where it stands alone.
    Other,
}

const NAMES: [(&str, Usage); 16] = [
    ("digital signature", Usage::DigitalSignature),
    ("signing", Usage::DigitalSignature),
    ("content commitment", Usage::ContentCommitment),
    ("key encipherment", Usage::KeyEncipherment),
    ("data encipherment", Usage::DataEncipherment),
    ("key agreement", Usage::KeyAgreement),
    ("cert sign", Usage::CertSign),
    ("crl sign", Usage::CrlSign),
    ("any", Usage::Any),
    ("server auth", Usage::ServerAuth),
    ("client auth", Usage::ClientAuth),
    ("code signing", Usage::CodeSigning),
    ("email protection", Usage::EmailProtection),
    ("s/mime", Usage::EmailProtection),
    ("timestamping", Usage::TimeStamping),
    ("ocsp signing", Usage::OcspSigning),
];

impl Usage {
    /// A usage that a leaf may have.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let allowed = || {
            NAMES
                .iter()
                .filter(|(_, usage)| !matches!(usage, Self::CertSign | Self::CrlSign))
        };
        allowed()
            .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()))
            .map(|(_, usage)| *usage)
            .ok_or_else(|| {
                let names: Vec<&str> = allowed().map(|(name, _)| *name).collect();
                format!(
                    "`{text}` is not a usage that keystrap gives a leaf; choose from: {}",
                    names.join(", ")
                )
            })
    }

    pub(crate) fn parse_for_ca(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "cert sign" => Ok(Self::CertSign),
            "crl sign" => Ok(Self::CrlSign),
            _ => Self::parse(text),
        }
    }

    fn is_extended(self) -> bool {
        self >= Self::Any
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usages(pub(crate) BTreeSet<Usage>);

impl Usages {
    pub(crate) fn of(usages: &[Usage]) -> Self {
        Self(usages.iter().copied().collect())
    }

    pub(crate) fn has(&self, usage: Usage) -> bool {
        self.0.contains(&usage)
    }

    /// Whether these leave an extended usage open, as they do by stating none.
    pub(crate) fn allows(&self, purpose: Usage) -> bool {
        self.extended().next().is_none() || self.has(purpose) || self.has(Usage::Any)
    }

    /// Whether a certificate with the `stored` usages does what these ask for.
    pub(crate) fn met_by(&self, stored: &Self, key: KeyType) -> bool {
        // Only an RSA key can encipher, so with any other the bit means nothing.
        let effective = |usages: &Self| -> Vec<Usage> {
            usages
                .basic()
                .filter(|usage| {
                    *usage != Usage::KeyEncipherment || key.algorithm() == Algorithm::Rsa
                })
                .collect()
        };
        let basic_met = if self.has_basic() {
            effective(self) == effective(stored)
        } else {
            !stored.has_basic() || stored.has(Usage::DigitalSignature)
        };
        basic_met && self.extended().eq(stored.extended())
    }

    /// The same for a CA, which other tools give all kinds of further key usages.
    pub(crate) fn met_by_ca(&self, stored: &Self) -> bool {
        self.extended().next().is_none() || self.extended().eq(stored.extended())
    }

    pub(crate) fn describe(&self) -> String {
        let names: Vec<&str> = self
            .0
            .iter()
            .filter_map(|usage| NAMES.iter().find(|(_, named)| named == usage))
            .map(|(name, _)| *name)
            .collect();
        names.join(", ")
    }

    pub(super) fn has_basic(&self) -> bool {
        self.basic().next().is_some()
    }

    fn basic(&self) -> impl Iterator<Item = Usage> {
        self.0.iter().copied().filter(|usage| !usage.is_extended())
    }

    fn extended(&self) -> impl Iterator<Item = Usage> {
        self.0.iter().copied().filter(|usage| usage.is_extended())
    }

    /// The two extensions. Unless key usages are stated, they are what TLS needs of this key.
    pub(super) fn extensions(
        &self,
        key: KeyType,
    ) -> (Vec<KeyUsagePurpose>, Vec<ExtendedKeyUsagePurpose>) {
        let mut basic = Vec::new();
        let mut extended = Vec::new();
        for usage in &self.0 {
            match usage {
                Usage::DigitalSignature => basic.push(KeyUsagePurpose::DigitalSignature),
                Usage::ContentCommitment => basic.push(KeyUsagePurpose::ContentCommitment),
                Usage::KeyEncipherment => basic.push(KeyUsagePurpose::KeyEncipherment),
                Usage::DataEncipherment => basic.push(KeyUsagePurpose::DataEncipherment),
                Usage::KeyAgreement => basic.push(KeyUsagePurpose::KeyAgreement),
                Usage::CertSign => basic.push(KeyUsagePurpose::KeyCertSign),
                Usage::CrlSign => basic.push(KeyUsagePurpose::CrlSign),
                Usage::Any => extended.push(ExtendedKeyUsagePurpose::Any),
                Usage::ServerAuth => extended.push(ExtendedKeyUsagePurpose::ServerAuth),
                Usage::ClientAuth => extended.push(ExtendedKeyUsagePurpose::ClientAuth),
                Usage::CodeSigning => extended.push(ExtendedKeyUsagePurpose::CodeSigning),
                Usage::EmailProtection => extended.push(ExtendedKeyUsagePurpose::EmailProtection),
                Usage::TimeStamping => extended.push(ExtendedKeyUsagePurpose::TimeStamping),
                Usage::OcspSigning => extended.push(ExtendedKeyUsagePurpose::OcspSigning),
                Usage::Other => {}
            }
        }
        if basic.is_empty() {
            basic.push(KeyUsagePurpose::DigitalSignature);
            if key.algorithm() == Algorithm::Rsa {
                basic.push(KeyUsagePurpose::KeyEncipherment);
            }
        }
        (basic, extended)
    }
}
