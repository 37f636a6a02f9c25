//! Checking a generator in a `data` map.

use std::time::Duration;

use super::field::{self, At, Checked};
use super::pki_spec::LeafSpec;
use super::yaml::Source;
use super::{duration, format, random, secret_fields};
use crate::clock::MINUTE;
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::values::{
    Bcrypt, COSTS, Inputs, Jwt, KeyFormat, Kubeconfig, Recipe, Reference, Store, StoreContent, Text,
};
use crate::x509::{Encoding, KeyType};

const MAX_PARTS: usize = 100;

/// What a generator stands beside.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) source: &'a Source,
    pub(super) object: &'a Address,
    pub(super) cluster_domain: &'a str,
    pub(super) leaf: Option<&'a LeafSpec>,
    pub(super) bundle_key: Option<&'a str>,
    /// Whether it is the key of a Secret of the type `kubernetes.io/ssh-auth`.
    pub(super) is_ssh_identity: bool,
}

impl Setting<'_> {
    pub(super) fn parse(&self, text: &str) -> Result<Text, String> {
        let constants = [
            ("NAMESPACE", self.object.namespace.as_str()),
            ("CLUSTER_DOMAIN", self.cluster_domain),
        ];
        let own_secret = self
            .object
            .kind
            .is(SECRET)
            .then_some(self.object.name.as_str());
        Text::parse(text, &constants, own_secret)
    }

    /// Spaces count, since they may be part of a password.
    fn required(&self, stated: &field::Text, at: &At) -> Checked<Text> {
        at.required(stated, |_| self.parse(&stated.0))
    }

    fn chain_and_key(&self, at: &At) -> Checked<(Text, Text)> {
        let leaf = self
            .leaf
            .ok_or_else(|| at.problem("belongs under `data` of a certificate"))?;
        Ok((Text::of_key(&leaf.cert_key), Text::of_key(&leaf.key_key)))
    }

    fn bundle(&self, at: &At) -> Checked<Text> {
        self.bundle_key.map(Text::of_key).ok_or_else(|| {
            at.problem(
                "belongs under `data` of a trust target, or of a certificate that has its `ca` key",
            )
        })
    }
}

pub(super) fn check(entry: &format::Generator, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    let mut recipes = Vec::new();
    if let Some(stated) = &entry.random.0 {
        recipes.push(Recipe::Random(random::check(stated, &at.field("random"))?));
    }
    if entry.uuid.0.is_some() {
        recipes.push(Recipe::Uuid);
    }
    if let Some(stated) = &entry.private_key.0 {
        recipes.push(private_key(stated, setting, &at.field("privateKey"))?);
    }
    if let Some(stated) = &entry.once.0 {
        recipes.push(once(stated, setting, &at.field("once"))?);
    }
    if let Some(stated) = &entry.bcrypt.0 {
        recipes.push(bcrypt(stated, setting, &at.field("bcrypt"))?);
    }
    if let Some(stated) = &entry.jwt.0 {
        recipes.push(jwt(stated, setting, &at.field("jwt"))?);
    }
    if let Some(stated) = &entry.key_store.0 {
        let at = at.field("keyStore");
        let (chain, key) = setting.chain_and_key(&at)?;
        recipes.push(store(
            stated,
            StoreContent::Key { chain, key },
            setting,
            &at,
        )?);
    }
    if let Some(stated) = &entry.trust_store.0 {
        let at = at.field("trustStore");
        let bundle = setting.bundle(&at)?;
        recipes.push(store(stated, StoreContent::Trust { bundle }, setting, &at)?);
    }
    if let Some(stated) = &entry.kubeconfig.0 {
        recipes.push(kubeconfig(stated, setting, &at.field("kubeconfig"))?);
    }
    if recipes.is_empty() && entry.value.0.is_some() {
        if entry.generation.is_some() {
            return Err(at
                .field("generation")
                .problem("needs a generator, which makes the new value"));
        }
        recipes.push(Recipe::Given);
    }
    let Ok([recipe]) = <[Recipe; 1]>::try_from(recipes) else {
        return Err(at.problem(
            "needs text, a `value`, or exactly one of random, uuid, privateKey, once, bcrypt, jwt, keyStore, trustStore and kubeconfig",
        ));
    };
    at.field(recipe.name()).check(
        recipe
            .check_fields(&Inputs::new())
            .map_err(|error| error.to_string()),
    )?;
    if is_replaceable(entry) && !recipe.is_original() {
        return Err(at.problem(format!(
            "`value`, `generation`, `previous`, `formerly`, `disposable`, `confirmed`, `maxAge` and `login` stand beside random, uuid, privateKey or once; {} follows its inputs",
            recipe.name()
        )));
    }
    Ok(recipe)
}

fn is_replaceable(entry: &format::Generator) -> bool {
    entry.value.0.is_some()
        || entry.generation.is_some()
        || entry.previous.get().is_some()
        || entry.formerly.get().is_some()
        || entry.disposable.is_some()
        || entry.confirmed.is_some()
        || entry.max_age.get().is_some()
        || entry.login.is_some()
}

fn private_key(stated: &format::PrivateKey, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    if stated.rotation_policy.get().is_some() {
        return Err(at
            .field("rotationPolicy")
            .problem("is for a certificate's key; this one is replaced only on request"));
    }
    let encodings = [
        ("PKCS8", Some(Encoding::Pkcs8)),
        ("PKCS1", Some(Encoding::Pkcs1)),
        ("OpenSSH", None),
    ];
    let encoding = at.field("encoding").choice(&stated.encoding, &encodings)?;
    let spec = secret_fields::key_of(stated, encoding.flatten(), at)?;
    let (kind, usual) = spec.resolve(None);
    let format = match encoding {
        Some(None) => KeyFormat::OpenSsh,
        _ if kind != KeyType::Ed25519 || !setting.is_ssh_identity => KeyFormat::Pem(usual),
        None => KeyFormat::OpenSsh,
        Some(Some(_)) => {
            return Err(at
                .field("encoding")
                .problem("OpenSSH reads an Ed25519 key only in the encoding OpenSSH"));
        }
    };
    Ok(Recipe::PrivateKey {
        kind,
        format,
        is_stated: encoding.is_some() || spec.algorithm.is_some(),
    })
}

fn once(stated: &format::Once, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    let text = setting.required(&stated.text, &at.field("text"))?;
    let mut parts = Vec::new();
    for (name, part) in stated.parts.iter().flatten() {
        let at = at.field("parts").field(name);
        if parts.len() == MAX_PARTS {
            return Err(at.problem(format!("is past the limit of {MAX_PARTS} parts")));
        }
        if is_replaceable(part) || part.once.0.is_some() {
            return Err(at.problem("a part is replaced only with the whole text, and has no once, value, generation, previous or formerly"));
        }
        if !text.references().any(|read| *read == Reference::own(name)) {
            return Err(at.problem(format!(
                "the text never names $({name}), and a part has no other home"
            )));
        }
        parts.push((at.check(names::data_key(name))?, check(part, setting, &at)?));
    }
    Ok(Recipe::Once {
        text,
        source: stated.text.0.clone(),
        parts,
    })
}

fn bcrypt(stated: &format::Bcrypt, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    let cost = stated.cost;
    if cost.is_some_and(|cost| !COSTS.contains(&cost)) {
        return Err(at.field("cost").problem(format!(
            "must be from {} to {}",
            COSTS.start(),
            COSTS.end()
        )));
    }
    let user = at.field("user").optional(&stated.user, |user| {
        if user.contains(':') {
            return Err("an htpasswd file allows no colon in a name".to_owned());
        }
        setting.parse(user)
    })?;
    Ok(Recipe::Bcrypt(Bcrypt {
        of: setting.required(&stated.of, &at.field("of"))?,
        cost,
        user,
    }))
}

fn jwt(stated: &format::Jwt, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    let claims = stated.claims.check(
        setting.source,
        &|text| setting.parse(text),
        &at.field("claims"),
    )?;
    let duration: Option<Duration> =
        at.field("duration")
            .optional(&stated.duration, |text| match duration::parse(text)? {
                _ if claims.contains_key("exp") => {
                    Err("sets the claim exp; keep one of the two".to_owned())
                }
                span if span < MINUTE => Err("must be at least 1m".to_owned()),
                span => Ok(span),
            })?;
    Ok(Recipe::Jwt(Jwt {
        key: setting.required(&stated.key, &at.field("key"))?,
        claims,
        duration,
    }))
}

fn store(
    stated: &format::Store,
    content: StoreContent,
    setting: &Setting<'_>,
    at: &At,
) -> Checked<Recipe> {
    if stated
        .alias
        .0
        .contains(|letter: char| letter.len_utf16() > 1 || letter.is_control())
    {
        return Err(at
            .field("alias")
            .problem("holds a character that PKCS#12 can't"));
    }
    let is_open = matches!(content, StoreContent::Trust { .. }) && stated.password.get().is_none();
    Ok(Recipe::Store(Store {
        password: if is_open {
            Text::default()
        } else {
            setting.required(&stated.password, &at.field("password"))?
        },
        alias: stated.alias.get().map(str::to_lowercase),
        content,
    }))
}

fn kubeconfig(stated: &format::Kubeconfig, setting: &Setting<'_>, at: &At) -> Checked<Recipe> {
    let (chain, key) = setting.chain_and_key(at)?;
    let server = at.field("server").required(&stated.server, |url| {
        if !url.starts_with("https://") && !url.starts_with("$(") {
            return Err("must start with https://".to_owned());
        }
        setting.parse(url)
    })?;
    Ok(Recipe::Kubeconfig(Kubeconfig {
        server,
        bundle: setting.bundle(at)?,
        chain,
        key,
    }))
}
