//! Lists a prefix. A long listing is cut into ranges of keys, which are listed at once.

use futures::future::{ready, try_join_all};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::path::Path as Key;

use crate::{Meta, Object, Result};

/// The keys in one reply.
const PAGE: usize = 1000;
const RANGES: usize = 32;

impl Object {
    /// The objects and the names of the prefixes that lie directly under this one.
    pub async fn children(self) -> Result<(Vec<Meta>, Vec<String>)> {
        let found = self.request(|store, key| async move { store.list_with_delimiter(Some(&key)).await }).await?;
        let names = found.common_prefixes.iter().filter_map(|prefix| prefix.filename().map(str::to_owned));
        Ok((self.relative(&found.objects), names.collect()))
    }

    /// Whether any object lies under this prefix.
    pub async fn has_children(self) -> Result<bool> {
        Ok(self.request(|store, key| async move { store.list(Some(&key)).try_next().await }).await?.is_some())
    }

    /// Every object under this prefix, at any depth.
    pub async fn list(self) -> Result<Vec<Meta>> {
        let first = self.request(|store, key| store.list(Some(&key)).take(PAGE).try_collect::<Vec<_>>()).await?;
        let Some(last) = first.get(PAGE - 1).map(|meta| meta.location.clone()) else {
            return Ok(self.relative(&first));
        };
        let mut all = self.relative(&first);
        let has_folders = all.iter().any(|meta| meta.path.contains('/'));
        let folders = if has_folders { self.clone().children().await?.1 } else { Vec::new() };
        let mut starts: Vec<_> = folders.iter().map(|name| Ok(self.join(name)?.key)).collect::<Result<_>>()?;
        starts.retain(|start| *start > last);
        starts.sort();
        // A range of less than a page would only add requests.
        let seen = folders.len() - starts.len();
        let step = starts.len().div_ceil(RANGES).max(seen.saturating_sub(1)).max(1);
        let starts: Vec<_> = [last].into_iter().chain(starts.into_iter().skip(step - 1).step_by(step)).collect();
        let ranges = (0..starts.len()).map(|at| self.list_range(starts[at].clone(), starts.get(at + 1).cloned()));
        all.extend(try_join_all(ranges).await?.into_iter().flatten());
        Ok(all)
    }

    /// The keys after `start`, up to and with `end`.
    async fn list_range(&self, start: Key, end: Option<Key>) -> Result<Vec<Meta>> {
        let is_within = move |meta: &ObjectMeta| ready(Ok(end.as_ref().is_none_or(|end| meta.location <= *end)));
        let list = self.request(|store, key| {
            store.list_with_offset(Some(&key), &start).try_take_while(is_within).try_collect::<Vec<_>>()
        });
        Ok(self.relative(&list.await?))
    }

    fn relative(&self, found: &[ObjectMeta]) -> Vec<Meta> {
        found.iter().map(|meta| Meta::new(meta, &self.key)).filter(|meta| !meta.path.is_empty()).collect()
    }
}
