//! Asking the API server about kinds that aren't built in.

use futures::StreamExt;
use serde_json::Value;

use super::request::Request;
use super::{CONCURRENCY, Cluster, Failure, absent_as_none};
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::objects::kind::{Kind, KindRef};
use crate::objects::{Address, ObjectRef};

impl Cluster {
    /// The object's address, or None while its kind isn't served.
    pub(crate) async fn locate(&self, object: &ObjectRef) -> Result<Option<Address>> {
        Ok(self.resolve(&object.kind).await?.map(|kind| Address::new(kind, &object.namespace, &object.name)))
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
            KindRef::Other { word, group, version } => (word, group.as_deref(), version.as_str()),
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
        let asker = if group.is_some() { self.clone() } else { self.briefly() };
        let mut lists = futures::stream::iter(self.group_versions(group, version).await?)
            .map(|served| asker.resources(served))
            .buffered(CONCURRENCY);
        while let Some(list) = lists.next().await {
            let list = if group.is_some() { list? } else { list.unwrap_or_default() };
            if let Some(kind) = list
                .items("/resources")
                .iter()
                .find_map(|resource| kind_called(word, list.text("/groupVersion"), resource))
            {
                self.shared.discovered.borrow_mut().push(kind);
                return Ok(Some(kind));
            }
        }
        match group {
            Some(_) => Ok(None),
            None => Err(Error::Failed(format!(
                "the API server has no kind `{word}`; to wait for one that is yet to come, add its group, as in {word}.example.com"
            ))),
        }
    }

    /// Where to look, preferred versions first.
    async fn group_versions(&self, group: Option<&str>, version: &str) -> Result<Vec<String>, Failure> {
        let versions = |group: &Value| -> Vec<String> {
            let all = std::iter::once(group.at("/preferredVersion"))
                .chain(group.items("/versions").iter().filter(|other| *other != group.at("/preferredVersion")));
            all.filter_map(|entry| Some(entry["groupVersion"].as_str()?.to_owned())).collect()
        };
        Ok(match (group, version) {
            (Some(""), _) => vec!["v1".to_owned()],
            (Some(group), "") => absent_as_none(self.call(&Request::discovery(format!("/apis/{group}"))).await)?
                .iter()
                .flat_map(versions)
                .collect(),
            (Some(group), version) => vec![format!("{group}/{version}")],
            (None, _) => {
                let groups = self.call(&Request::discovery("/apis".to_owned())).await?;
                std::iter::once("v1".to_owned()).chain(groups.items("/groups").iter().flat_map(versions)).collect()
            }
        })
    }

    async fn resources(&self, group_version: String) -> Result<Value, Failure> {
        let root = if group_version.contains('/') { "apis" } else { "api" };
        Ok(absent_as_none(self.call(&Request::discovery(format!("/{root}/{group_version}"))).await)?
            .unwrap_or_default())
    }
}

fn kind_called(word: &str, group_version: &str, resource: &Value) -> Option<&'static Kind> {
    let names = ["/name", "/singularName", "/kind"].map(|field| resource.at(field));
    let is_called = names
        .into_iter()
        .chain(resource.items("/shortNames"))
        .any(|name| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(word)));
    if !is_called || resource.text("/name").contains('/') {
        return None;
    }
    let keep = |text: &str| -> &'static str { text.to_owned().leak() };
    let (group, version) = group_version.split_once('/').unwrap_or(("", group_version));
    Some(Box::leak(Box::new(Kind {
        group: keep(group),
        version: keep(version),
        kind: keep(resource.text("/kind")),
        plural: keep(resource.text("/name")),
        short: keep(resource.text("/shortNames/0")),
        namespaced: resource["namespaced"] == true,
    })))
}
