//! Taking DER sequences apart and putting them together, and their PEM wrapping.

use super::error::Error;

/// The encoded members of a SEQUENCE.
pub(super) fn split(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| {
        reader.collect_sequence_of(|member| member.read_der())
    })
    .ok()
}

pub(super) fn join<M: AsRef<[u8]>>(members: &[M]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|sequence| {
            members
                .iter()
                .for_each(|member| sequence.next().write_der(member.as_ref()))
        });
    })
}

/// Every PEM block, whatever text or line endings surround them.
pub(super) fn blocks(text: &[u8]) -> Result<Vec<pem::Pem>, Error> {
    pem::parse_many(text).map_err(|_| Error::DamagedPem)
}

pub(super) fn armour(label: &str, der: &[u8]) -> Vec<u8> {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config).into_bytes()
}
