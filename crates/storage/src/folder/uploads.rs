//! Stages files in an object store, each as an uncompleted multipart upload at its final key.
//!
//! A note in the staging folder names an upload before any of its bytes are sent, so that whoever clears the folder
//! can abort it.

use std::path::Path;
use std::sync::Arc;

use bucketry_store::{Object, Pending};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::prefix::object;
use crate::{Doing, Result};

/// S3 takes parts of 5 MB and more, and 10,000 of them, so later parts are larger.
const PART: usize = 6 << 20;
/// What an upload weighs beyond its bytes, in KB.
const OVERHEAD: u32 = 64;

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub version: u32,
    /// As a commit records it.
    pub path: String,
    pub upload: String,
}

/// What completes an upload.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub parts: Vec<String>,
}

/// What the uploads of one writer share.
pub struct Uploads {
    /// Kilobytes that may be on their way.
    room: Arc<Semaphore>,
    limit: u32,
    failure: Arc<Mutex<Option<bucketry_store::Error>>>,
}

pub struct Upload {
    target: Object,
    id: Pending<String>,
    buffer: Vec<u8>,
    parts: Vec<Pending<String>>,
}

impl Uploads {
    pub fn new(memory: usize) -> Self {
        let limit = (memory / 10 / 1024).clamp(1024, 1 << 20) as u32;
        Self { room: Arc::new(Semaphore::new(limit as usize)), limit, failure: Arc::default() }
    }

    pub fn start(&self, location: &Path, path: &str, note: &Path) -> Result<Upload> {
        let (target, note, path) = (object(location)?, object(note)?, path.to_owned());
        let started = target.clone().start_upload();
        let id = Pending::start(async move {
            let upload = started.await?;
            let text = serde_json::to_vec(&Note { version: 1, path, upload: upload.clone() });
            note.write(text.map_err(bucketry_store::Error::other)?.into()).await.map(|()| upload)
        });
        Ok(Upload { target, id, buffer: Vec::new(), parts: Vec::new() })
    }

    pub fn write(&self, upload: &mut Upload, bytes: &[u8]) -> std::io::Result<usize> {
        let size = PART << (upload.parts.len() / 1000);
        let taken = bytes.len().min(size - upload.buffer.len());
        upload.buffer.extend_from_slice(&bytes[..taken]);
        if upload.buffer.len() == size {
            self.send(upload)?;
        }
        Ok(taken)
    }

    /// Waits for room, and sends what is buffered as the next part.
    pub fn send(&self, upload: &mut Upload) -> std::io::Result<()> {
        if upload.buffer.is_empty() {
            return Ok(());
        }
        let bytes = Bytes::from(std::mem::take(&mut upload.buffer).into_boxed_slice());
        let weight = ((bytes.len() / 1024) as u32 + OVERHEAD).min(self.limit);
        let room = self.room.clone().acquire_many_owned(weight);
        let room = pollster::block_on(tokio::task::unconstrained(room));
        if let Some(failure) = self.failure.lock().clone() {
            return Err(failure.into());
        }
        let (target, id, failure) = (upload.target.clone(), upload.id.clone(), self.failure.clone());
        let number = upload.parts.len();
        upload.parts.push(Pending::start(async move {
            let sent = async { target.upload_part(id.outcome().await?, number, bytes).await }.await;
            drop(room);
            sent.inspect_err(|error| *failure.lock() = Some(error.clone()))
        }));
        Ok(())
    }
}

impl Upload {
    pub fn receipt(&self, location: &Path) -> Result<Receipt> {
        let parts = self.parts.iter().map(Pending::wait).collect::<Result<_, _>>();
        Ok(Receipt { id: self.id.wait().doing("write", location)?, parts: parts.doing("write", location)? })
    }
}

impl Drop for Upload {
    /// An upload must have its note, and no part on its way, before it can be aborted for good.
    fn drop(&mut self) {
        self.parts.iter().chain([&self.id]).for_each(|request| drop(request.wait()));
    }
}
