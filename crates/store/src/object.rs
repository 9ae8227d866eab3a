//! The requests on one key. Each may be repeated, also after a reply that was lost.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode};

use crate::client::{Client, Store};
use crate::error::if_present;
use crate::{Error, Result, location};

/// A key, or the prefix of the keys under it.
#[derive(Clone)]
pub struct Object {
    client: Arc<Client>,
    pub(crate) key: Key,
}

#[derive(Debug, Clone)]
pub struct Meta {
    /// Relative to the prefix that was listed.
    pub path: String,
    pub size: u64,
    /// Changes whenever the content does.
    pub version: i64,
    pub modified: SystemTime,
}

impl Meta {
    pub(crate) fn new(meta: &ObjectMeta, prefix: &Key) -> Self {
        let path = meta.location.as_ref().strip_prefix(prefix.as_ref()).unwrap_or_default().trim_start_matches('/');
        let tag = meta.e_tag.as_ref().map(|tag| bucketry_layout::names::fingerprint(tag.trim_matches('"').as_bytes()));
        let version = tag.map_or(meta.last_modified.timestamp(), u64::cast_signed);
        Self { path: path.to_owned(), size: meta.size, version, modified: meta.last_modified.into() }
    }
}

/// The library repeats a request whose reply was lost only where it knows that to be safe.
async fn insisting<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Result<T> {
    match request().await {
        Err(error) if error.kind == ErrorKind::Other => request().await,
        outcome => outcome,
    }
}

impl Object {
    pub fn at(url: &Path) -> Result<Self> {
        let (scheme, bucket, key) = location::parts(url).ok_or_else(|| Error::other("it is not in an object store"))?;
        Ok(Self { client: Client::of(scheme, bucket), key: Key::parse(key).map_err(Error::other)? })
    }

    pub fn join(&self, path: &str) -> Result<Self> {
        Ok(Self { client: self.client.clone(), key: Key::parse(format!("{}/{path}", self.key)).map_err(Error::other)? })
    }

    pub(crate) async fn request<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        send: impl FnOnce(Arc<dyn Store>, Key) -> F,
    ) -> Result<T> {
        let (store, _slot) = (self.client.store().await?, self.client.slots.acquire().await);
        Ok(send(store, self.key.clone()).await?)
    }

    pub async fn head(self) -> Result<Option<Meta>> {
        let found = if_present(self.request(|store, key| async move { store.head(&key).await }).await)?;
        Ok(found.map(|meta| Meta::new(&meta, &self.key)))
    }

    pub async fn read(self) -> Result<Option<Bytes>> {
        if_present(self.request(|store, key| async move { store.get(&key).await?.bytes().await }).await)
    }

    /// `None` if the object is gone, or is no longer that version.
    pub async fn read_range(self, range: Range<u64>, version: i64) -> Result<Option<Bytes>> {
        let read = self.request(|store, key| async move {
            let found = store.get_opts(&key, GetOptions { range: Some(range.into()), ..GetOptions::default() }).await?;
            if Meta::new(&found.meta, &key).version == version { found.bytes().await.map(Some) } else { Ok(None) }
        });
        Ok(if_present(read.await)?.flatten())
    }

    pub async fn write(self, bytes: Bytes) -> Result<()> {
        self.request(|store, key| async move { store.put(&key, bytes.into()).await }).await.map(drop)
    }

    /// Writes the object if it is absent, and returns what it then holds.
    pub async fn create(self, bytes: Bytes) -> Result<Option<Bytes>> {
        let put = || {
            let bytes = bytes.clone();
            self.request(|store, key| async move { store.put_opts(&key, bytes.into(), PutMode::Create.into()).await })
        };
        match insisting(put).await {
            Err(error) if error.kind == ErrorKind::AlreadyExists => self.read().await,
            outcome => outcome.map(|_| Some(bytes)),
        }
    }

    /// Deletes objects, many to a request. A missing one is no error.
    pub async fn delete_all(objects: Vec<Self>) -> Result<()> {
        for same in objects.chunk_by(|a, b| Arc::ptr_eq(&a.client, &b.client)) {
            let delete = || {
                let keys: Vec<_> = same.iter().map(|object| Ok(object.key.clone())).collect();
                same[0].request(|store, _| {
                    let outcomes = store.delete_stream(futures::stream::iter(keys).boxed());
                    let is_missing = |outcome: &_| matches!(outcome, Err(object_store::Error::NotFound { .. }));
                    outcomes.filter(move |outcome| std::future::ready(!is_missing(outcome))).try_collect::<Vec<_>>()
                })
            };
            insisting(delete).await?;
        }
        Ok(())
    }

    pub async fn move_to(self, target: Self) -> Result<()> {
        self.request(|store, key| async move { store.rename(&key, &target.key).await }).await
    }

    /// Starts a multipart upload, which no listing shows until it is completed, and returns its id.
    pub async fn start_upload(self) -> Result<String> {
        insisting(|| self.request(|store, key| async move { store.create_multipart(&key).await })).await
    }

    /// Returns the part's id.
    pub async fn upload_part(self, upload: String, number: usize, bytes: Bytes) -> Result<String> {
        let put = self.request(|store, key| async move { store.put_part(&key, &upload, number, bytes.into()).await });
        Ok(put.await?.content_id)
    }

    /// The key must be one that no other upload completes.
    pub async fn complete_upload(self, upload: String, parts: Vec<String>) -> Result<()> {
        let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
        match self.request(|store, key| async move { store.complete_multipart(&key, &upload, parts).await }).await {
            // After a lost reply, the second try finds no upload.
            Err(error) if self.head().await?.is_none() => Err(error),
            _ => Ok(()),
        }
    }

    /// An upload that is already completed or aborted is left alone.
    pub async fn abort_upload(self, upload: String) -> Result<()> {
        if_present(self.request(|store, key| async move { store.abort_multipart(&key, &upload).await }).await).map(drop)
    }
}
