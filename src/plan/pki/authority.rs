//! Checking `pki.authority`.

use super::shared;
use crate::clock::DAY;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::plan::field::{At, Checked};
use crate::plan::pki_spec::{AuthoritySpec, DEFAULT_CA_LIFETIME};
use crate::plan::scope::Scope;
use crate::plan::{cfssl, duration, format};
use crate::x509::KeySpec;

pub(super) fn check(
    entry: &format::Authority,
    default_key: KeySpec,
    at: &At,
    scope: &Scope<'_>,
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
    let subject = shared::subject(&entry.common_name, entry.subject.as_ref(), at)?;
    let (subject, key) = shared::with_request(
        subject,
        shared::key(entry.private_key.as_ref(), at)?,
        &request,
        at,
    )?;
    let duration = shared::once(
        "duration",
        shared::stated_duration(&entry.duration, at)?,
        request.duration,
        at,
    )?;
    let duration = duration.or(entry.cfssl.as_ref().map(|_| cfssl::DEFAULT_CA_LIFETIME));
    Ok(AuthoritySpec {
        secret: Address::new(SECRET, &scope.namespace_or(&entry.namespace, at)?, &name),
        cert_key,
        key_key,
        root_key,
        subject,
        key: key.or(default_key),
        lifetime: shared::lifetime(duration, DEFAULT_CA_LIFETIME, &entry.renew_before, at)?,
        template: shared::template(entry.secret_template.as_ref(), at)?,
        external,
        takes_over,
        generation: entry.generation.unwrap_or(0),
        overlap: at
            .field("overlap")
            .optional(&entry.overlap, duration::parse)?
            .unwrap_or(DAY),
    })
}
