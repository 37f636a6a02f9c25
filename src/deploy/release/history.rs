//! Helm's release records: one Secret for each revision, holding base64 of gzip of JSON.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::contents::Contents;
use super::error::ReleaseError;
use super::identity::Identity;
use crate::clock::Time;
use crate::cluster::Filter;
use crate::digest::fingerprint;
use crate::error::Result;
use crate::json;
use crate::lifecycle::Context;
use crate::objects::kind::SECRET;
use crate::objects::{Address, PatchType, typed};
use crate::plan::Version;
use crate::plan::manifest::{self, Manifest};

const LARGEST_RELEASE: usize = 24 << 20;

/// A label on the revisions that keystrap starts: the revision's own number, since later ones inherit labels.
const STARTED_REVISION: &str = "keystrap/revision";
/// A label that Helm writes with the revision: the version hook whose `after` has yet to complete.
const AFTER_OWED: &str = "keystrap/after";
/// Beside it: the first revision that owed it.
const OWED_SINCE: &str = "keystrap/after-since";
/// A label that says whether the revision's objects were rendered with an owner.
const OWNED: &str = "keystrap/owned";
/// A label with the digest of a local chart's files.
const CONTENTS: &str = "keystrap/chart";
/// A label set ahead of our own uninstall: `purge` for a first install that failed, else `destroy`.
const REMOVING: &str = "keystrap/removing";

#[derive(Default)]
pub(super) struct History {
    /// A release is judged by its highest revision: lower ones may claim any state for good.
    pub(super) latest: Option<Revision>,
    /// The chart version of the last good revision since the last uninstall.
    pub(super) installed: Option<Version>,
    /// That revision's number.
    pub(super) installed_revision: u64,
    pub(super) ever_good: bool,
}

pub(super) struct Revision {
    pub(super) number: u64,
    pub(super) status: Status,
    pub(super) chart: Identity,
    pub(super) values: Value,
    pub(super) manifest: String,
    pub(super) templates: Contents,
    /// When the operation that made it, or that is removing it, began.
    pub(super) since: Time,
    pub(super) is_ours: bool,
    pub(super) is_server_side: bool,
    pub(super) after_owed: Option<String>,
    /// An uninstall of it was begun, so it may have been good whatever its status says.
    pub(super) was_leaving: bool,
    pub(super) secret: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[serde(other)]
    Unknown,
}

impl Status {
    pub(super) fn is_pending(self) -> bool {
        matches!(
            self,
            Self::PendingInstall
                | Self::PendingUpgrade
                | Self::PendingRollback
                | Self::Uninstalling
        )
    }
}

/// The chart's other files, which are most of a record, are skipped.
#[derive(Deserialize)]
struct Payload {
    info: Info,
    chart: StoredChart,
    #[serde(default)]
    config: Value,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    apply_method: String,
}

#[derive(Deserialize)]
struct Info {
    status: Status,
    /// Helm 3 writes an empty string for never.
    #[serde(default)]
    deleted: String,
}

#[derive(Deserialize)]
struct StoredChart {
    metadata: BTreeMap<String, Value>,
    templates: Option<Vec<StoredFile>>,
}

#[derive(Deserialize)]
struct StoredFile {
    name: String,
    data: Option<ByteString>,
}

impl History {
    pub(super) async fn read(namespace: &str, name: &str, context: &Context) -> Result<Self> {
        let records = Filter::Labels(format!("owner=helm,name={name}"));
        let listed = context.cluster()?.list(SECRET, namespace, &records).await?;
        let mut secrets: Vec<Secret> = listed
            .into_iter()
            .map(|secret| typed(&secret))
            .collect::<Result<_, _>>()?;
        secrets.sort_by_key(|secret| std::cmp::Reverse(number(secret)));
        Self::of(secrets.into_iter().map(Revision::decode))
    }

    /// From the revisions, highest first. It decodes no more of them than it must.
    pub(super) fn of(revisions: impl Iterator<Item = Result<Revision>>) -> Result<Self> {
        let mut history = Self::default();
        for revision in revisions {
            let revision = match revision {
                Ok(revision) => revision,
                // An older record that can't be read may have been a good one.
                Err(_) if history.latest.is_some() => {
                    history.ever_good = true;
                    continue;
                }
                Err(error) => return Err(error),
            };
            // An install over an uninstalled revision supersedes it, and a rollback that fails supersedes a failed one.
            let (is_good, is_end) = match (revision.status, revision.was_leaving) {
                (Status::Uninstalled, _) | (Status::Superseded, true) => (false, true),
                (Status::Deployed, _) | (_, true) => (true, true),
                (Status::Superseded, _) => (history.installed.is_none(), false),
                _ => (false, false),
            };
            if is_good {
                history.installed = Some(revision.chart.version.clone());
                history.installed_revision = revision.number;
            }
            history.ever_good |= is_good || is_end;
            history.latest.get_or_insert(revision);
            if is_end {
                break;
            }
        }
        Ok(history)
    }
}

impl Revision {
    pub(super) fn decode(secret: Secret) -> Result<Self> {
        let unreadable = |why: String| ReleaseError::UnreadableRecord {
            record: address(&secret),
            why,
        };
        let payload: Payload = serde_json::from_slice(&unpack(&secret).map_err(unreadable)?)
            .map_err(|error| {
                unreadable(format!("it is not a release, at column {}", error.column()))
            })?;
        let metadata = |field: &str| {
            payload
                .chart
                .metadata
                .get(field)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let deleted = Time::parse(&payload.info.deleted).filter(|time| *time > Time(0));
        Ok(Self {
            number: number(&secret),
            status: payload.info.status,
            chart: Identity {
                name: metadata("name").to_owned(),
                version: Version::parse(metadata("version")).map_err(unreadable)?,
            },
            values: if payload.config.is_null() {
                json!({})
            } else {
                payload.config
            },
            manifest: payload.manifest,
            templates: Contents(
                payload
                    .chart
                    .templates
                    .into_iter()
                    .flatten()
                    .map(|file| (file.name, fingerprint([file.data.unwrap_or_default().0])))
                    .collect(),
            ),
            // The time labels may be those of the revision before.
            since: deleted
                .or(secret.metadata.creation_timestamp.as_ref().map(Time::from))
                .unwrap_or(Time(0)),
            is_ours: if deleted.is_some() {
                !label(&secret, REMOVING).is_empty()
            } else {
                label(&secret, STARTED_REVISION) == label(&secret, "version")
            },
            is_server_side: payload.apply_method == "ssa",
            after_owed: Some(label(&secret, AFTER_OWED).to_owned())
                .filter(|label| !label.is_empty()),
            was_leaving: deleted.is_some() && label(&secret, REMOVING) != "purge",
            secret,
        })
    }

    /// Whether it was made from these files. Of one that someone else has made, only the templates can tell.
    pub(super) fn is_of(&self, contents: &Contents) -> bool {
        match label(&self.secret, CONTENTS) {
            digest if self.is_ours && !digest.is_empty() => digest == contents.digest(),
            _ => contents.includes(&self.templates),
        }
    }

    pub(super) fn describe(&self) -> String {
        format!(
            "revision {} ({}) is {}",
            self.number,
            self.chart,
            label(&self.secret, "status")
        )
    }

    pub(super) fn manifests(&self) -> Result<Vec<Manifest>> {
        let documents =
            manifest::rendered(&self.manifest).map_err(ReleaseError::UnreadableManifest)?;
        let manifests = documents
            .into_iter()
            .flat_map(|document| {
                Manifest::from_document(document, &address(&self.secret).namespace)
            })
            .flatten();
        Ok(manifests.collect())
    }

    /// Unblocks Helm, which reads the status from the payload and not from the label. False if the record has changed.
    pub(super) async fn mark_failed(&self, context: &Context) -> Result<bool> {
        let repack = || -> Result<String, tower::BoxError> {
            // Untyped, to keep the fields of whichever Helm wrote it.
            let mut payload: Value = serde_json::from_slice(&unpack(&self.secret)?)?;
            json::set(&mut payload, &["info", "status"], "failed".into());
            json::set(
                &mut payload,
                &["info", "description"],
                format!(
                    "Marked failed by keystrap: found dead in {}",
                    label(&self.secret, "status")
                )
                .into(),
            );
            let mut packer = GzEncoder::new(Vec::new(), Compression::best());
            packer.write_all(payload.to_string().as_bytes())?;
            Ok(BASE64_STANDARD.encode(BASE64_STANDARD.encode(packer.finish()?)))
        };
        let packed = repack().map_err(|error| ReleaseError::UnwritableRecord {
            record: address(&self.secret),
            error,
        })?;
        let patch = json!({"metadata": {"resourceVersion": self.secret.metadata.resource_version, "labels": {"status": "failed"}}, "data": {"release": packed}});
        match context
            .cluster()?
            .patch(&address(&self.secret), PatchType::Merge, &patch)
            .await
        {
            Err(failure) if failure.is_conflict() || failure.is_not_found() => Ok(false),
            patched => Ok(patched.map(|_| true)?),
        }
    }

    pub(super) async fn clear_after_owed(&self, context: &Context) -> Result<()> {
        self.relabel(json!({AFTER_OWED: null}), context).await
    }

    /// So that the next run knows a dead uninstall for ours.
    pub(super) async fn announce_removal(&self, is_purge: bool, context: &Context) -> Result<()> {
        self.relabel(
            json!({REMOVING: if is_purge { "purge" } else { "destroy" }}),
            context,
        )
        .await
    }

    /// The labels that Helm is to put on the next revision, which would otherwise inherit this one's.
    pub(super) fn next_labels(
        latest: Option<&Self>,
        is_owned: bool,
        contents: Option<&Contents>,
        after_owed: Option<String>,
    ) -> String {
        let number = latest.map_or(1, |latest| latest.number + 1);
        let since = latest
            .filter(|latest| latest.after_owed == after_owed)
            .map_or(number, Self::owed_since);
        let mut labels = format!("{STARTED_REVISION}={number},{OWNED}={is_owned}");
        labels
            .extend(after_owed.map(|label| format!(",{AFTER_OWED}={label},{OWED_SINCE}={since}")));
        if contents.is_some()
            || latest.is_some_and(|latest| !label(&latest.secret, CONTENTS).is_empty())
        {
            labels += &format!(
                ",{CONTENTS}={}",
                contents.map(Contents::digest).unwrap_or_default()
            );
        }
        if latest.is_some_and(|latest| !label(&latest.secret, REMOVING).is_empty()) {
            labels += &format!(",{REMOVING}=");
        }
        labels
    }

    pub(super) fn owed_since(&self) -> u64 {
        label(&self.secret, OWED_SINCE)
            .parse()
            .unwrap_or(self.number)
    }

    pub(super) fn is_owned(&self) -> bool {
        label(&self.secret, OWNED) == "true"
    }

    async fn relabel(&self, labels: Value, context: &Context) -> Result<()> {
        context
            .cluster()?
            .patch(
                &address(&self.secret),
                PatchType::Merge,
                &json!({"metadata": {"labels": labels}}),
            )
            .await?;
        Ok(())
    }
}

fn label<'a>(secret: &'a Secret, name: &str) -> &'a str {
    secret
        .metadata
        .labels
        .as_ref()
        .and_then(|labels| labels.get(name))
        .map_or("", String::as_str)
}

fn number(secret: &Secret) -> u64 {
    label(secret, "version").parse().unwrap_or_default()
}

fn address(secret: &Secret) -> Address {
    let metadata = &secret.metadata;
    Address::new(
        SECRET,
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

fn unpack(secret: &Secret) -> Result<Vec<u8>, String> {
    let encoded = secret
        .data
        .as_ref()
        .and_then(|data| data.get("release"))
        .map_or(&[][..], |bytes| &bytes.0);
    let packed = BASE64_STANDARD
        .decode(encoded)
        .map_err(|_| "it is not base64".to_owned())?;
    if !packed.starts_with(&[0x1f, 0x8b]) {
        return Ok(packed);
    }
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice())
        .take(LARGEST_RELEASE as u64 + 1)
        .read_to_end(&mut json)
        .map_err(|error| error.to_string())?;
    if json.len() > LARGEST_RELEASE {
        Err(format!(
            "it unpacks past the limit of {} MiB",
            LARGEST_RELEASE >> 20
        ))
    } else {
        Ok(json)
    }
}
