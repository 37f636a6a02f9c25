//! Checking `pki.authority`.

use super::shared;
use crate::clock::DAY;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::plan::field::{At, Checked};
use crate::plan::pki_spec::{AuthoritySpec, DEFAULT_CA_LIFETIME};
use crate::plan::scope::Scope;
use crate::plan::{cfssl, duration, format, secret_fields};
use crate::x509::KeySpec;

pub(super) fn check(
    entry: &format::Authority,
    default_key: KeySpec,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<AuthoritySpec> {
    let name = at
        .field("secretName")
        .required(&entry.secret_name, names::subdomain)?;
    let (cert_key, key_key, root_key) = shared::keys(entry.keys.as_ref(), at)?;
    let external = entry.external.unwrap_or(false);
    if external && entry.generation.is_some_and(|generation| generation > 0) {
        return Err(at
            .field("generation")
            .problem("an external authority is rotated by its owner"));
    }
    let max_age = at
        .field("maxAge")
        .optional(&entry.max_age, duration::positive)?;
    if external && max_age.is_some() {
        return Err(at
            .field("maxAge")
            .problem("an external authority is rotated by its owner"));
    }
    let takes_over = at
        .field("ifMissing")
        .choice(&entry.if_missing, &[("refuse", false), ("rotate", true)])?
        .unwrap_or(false);
    if external && takes_over {
        return Err(at
            .field("ifMissing")
            .problem("an external authority is rotated by its owner"));
    }
    let request = cfssl::authority(entry.cfssl.as_ref(), &at.field("cfssl"), scope)?;
    let stated = shared::Stated {
        common_name: &entry.common_name,
        subject: entry.subject.as_ref(),
        literal_subject: &entry.literal_subject,
        private_key: entry.private_key.as_ref(),
        duration: &entry.duration,
        max_path_len: entry.max_path_len,
    };
    let cfssl::Request {
        subject,
        key,
        duration,
        max_path_len,
        ..
    } = stated.with_request(request, at)?;
    if key.is_kept == Some(false) {
        return Err(at
            .field("privateKey")
            .field("rotationPolicy")
            .problem("a CA's key is replaced only by `rotate --authority` or `generation`"));
    }
    scope.warnings.extend(shared::odd_country(&subject, at));
    let duration = duration.or(entry.cfssl.as_ref().map(|_| cfssl::DEFAULT_CA_LIFETIME));
    Ok(AuthoritySpec {
        secret: Address::new(SECRET, &scope.namespace_or(&entry.namespace, at)?, &name),
        cert_key,
        key_key,
        root_key,
        subject,
        max_path_len,
        key: key.or(default_key),
        lifetime: shared::lifetime(duration, DEFAULT_CA_LIFETIME, &entry.renew_before, at)?,
        template: secret_fields::template(entry.secret_template.as_ref(), at)?,
        external,
        takes_over,
        max_age,
        generation: entry.generation.unwrap_or(0),
        overlap: at
            .field("overlap")
            .optional(&entry.overlap, duration::parse)?
            .unwrap_or(DAY),
    })
}
