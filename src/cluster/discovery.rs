//! Asking the API server about kinds that aren't built in.

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::CONCURRENCY;
use super::client::Cluster;
use super::error::ClusterError;
use super::request::Request;
use super::verbs::absent_as_none;
use crate::error::Result;
use crate::objects::kind::{Kind, KindRef};
use crate::objects::typed;
use crate::objects::{Address, ObjectRef};

impl Cluster {
    /// The object's address, or None while its kind isn't served.
    pub(crate) async fn locate(&self, object: &ObjectRef) -> Result<Option<Address>> {
        Ok(self
            .resolve(&object.kind)
            .await?
            .map(|kind| Address::new(kind, &object.namespace, &object.name)))
    }

    /// The address as the API serves it, or None while its kind isn't served.
    pub(crate) async fn served(&self, address: &Address) -> Result<Option<Address>> {
        if !address.kind.is_undiscovered() {
            return Ok(Some(address.clone()));
        }
        let kind = self
            .resolve(&KindRef::unversioned(
                address.kind.group,
                address.kind.plural,
            ))
            .await?;
        Ok(kind.map(|kind| Address::new(kind, &address.namespace, &address.name)))
    }

    /// The object itself, or None if it or its kind doesn't exist.
    pub(crate) async fn find(&self, object: &ObjectRef) -> Result<Option<(Address, Value)>> {
        let Some(address) = self.locate(object).await? else {
            return Ok(None);
        };
        Ok(self.get(&address).await?.map(|found| (address, found)))
    }

    /// None while the kind isn't served. A word without a group that no group knows is taken for a mistake.
    pub(crate) async fn resolve(&self, named: &KindRef) -> Result<Option<&'static Kind>> {
        let (word, group, version) = match named {
            KindRef::BuiltIn(kind) => return Ok(Some(kind)),
            KindRef::Other {
                word,
                group,
                version,
            } => (word, group.as_deref(), version.as_str()),
        };
        let fits = |kind: &&'static Kind| {
            kind.is_called(word)
                && group.is_none_or(|group| group == kind.group)
                && ["", kind.version].contains(&version)
        };
        if let Some(known) = self.shared.discovered.borrow().iter().copied().find(fits) {
            return Ok(Some(known));
        }
        // One broken aggregated API must not hold up a search through all groups.
        let asker = if group.is_some() {
            self.clone()
        } else {
            self.briefly()
        };
        let mut lists = futures::stream::iter(self.group_versions(group, version).await?)
            .map(|served| asker.resources(served))
            .buffered(CONCURRENCY);
        while let Some(list) = lists.next().await {
            let list = if group.is_some() {
                list?
            } else {
                list.unwrap_or_default()
            };
            if let Some(resource) = list
                .resources
                .iter()
                .find(|resource| is_called(resource, word))
            {
                let kind = kind_of(&list.group_version, resource);
                self.shared.discovered.borrow_mut().push(kind);
                return Ok(Some(kind));
            }
        }
        match group {
            Some(_) => Ok(None),
            None => Err(ClusterError::UnknownKind { word: word.clone() }.into()),
        }
    }

    /// Where to look, preferred versions first.
    async fn group_versions(&self, group: Option<&str>, version: &str) -> Result<Vec<String>> {
        Ok(match (group, version) {
            (Some(""), _) => vec!["v1".to_owned()],
            (Some(group), "") => versions(self.discover(&format!("/apis/{group}")).await?),
            (Some(group), version) => vec![format!("{group}/{version}")],
            (None, _) => {
                let all: APIGroupList = self.discover("/apis").await?;
                std::iter::once("v1".to_owned())
                    .chain(all.groups.into_iter().flat_map(versions))
                    .collect()
            }
        })
    }

    async fn resources(&self, group_version: String) -> Result<APIResourceList> {
        let root = if group_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        self.discover(&format!("/{root}/{group_version}")).await
    }

    /// Empty if nothing is served at this path.
    async fn discover<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T> {
        let answer = absent_as_none(self.call(&Request::discovery(path)).await)?;
        Ok(typed(&answer.unwrap_or_default())?)
    }
}

fn versions(group: APIGroup) -> Vec<String> {
    let mut versions = group.versions;
    versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
    versions
        .into_iter()
        .map(|version| version.group_version)
        .collect()
}

fn is_called(resource: &APIResource, word: &str) -> bool {
    let names = [&resource.name, &resource.singular_name, &resource.kind];
    let mut names = names
        .into_iter()
        .chain(resource.short_names.iter().flatten());
    !resource.name.contains('/') && names.any(|name| name.eq_ignore_ascii_case(word))
}

fn kind_of(group_version: &str, resource: &APIResource) -> &'static Kind {
    let keep = |text: &str| -> &'static str { text.to_owned().leak() };
    let (group, version) = group_version.split_once('/').unwrap_or(("", group_version));
    Box::leak(Box::new(Kind {
        group: keep(group),
        version: keep(version),
        kind: keep(&resource.kind),
        plural: keep(&resource.name),
        short: resource
            .short_names
            .iter()
            .flatten()
            .next()
            .map_or("", |name| keep(name)),
        namespaced: resource.namespaced,
    }))
}
