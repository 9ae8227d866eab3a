//! One client for each bucket, made when it is first wanted and kept for the life of the process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::multipart::MultipartStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use crate::{CONCURRENCY, Result, aws};

pub trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

pub struct Client {
    scheme: String,
    bucket: String,
    store: OnceCell<Arc<dyn Store>>,
    /// Keeps the sockets of all jobs together below the usual limit of open files.
    pub slots: Semaphore,
}

impl Client {
    pub fn of(scheme: &str, bucket: &str) -> Arc<Self> {
        static KNOWN: Mutex<BTreeMap<(String, String), Arc<Client>>> = Mutex::new(BTreeMap::new());
        let new = |(scheme, bucket): &(String, String)| {
            let slots = Semaphore::new(2 * CONCURRENCY);
            Arc::new(Self { scheme: scheme.clone(), bucket: bucket.clone(), store: OnceCell::new(), slots })
        };
        KNOWN.lock().entry((scheme.to_owned(), bucket.to_owned())).or_insert_with_key(new).clone()
    }

    pub async fn store(&self) -> Result<Arc<dyn Store>> {
        self.store.get_or_try_init(|| self.connect()).await.cloned()
    }

    async fn connect(&self) -> Result<Arc<dyn Store>> {
        // Long enough to outlast throttling, and short enough that a wrong endpoint is told within seconds.
        let retry = RetryConfig {
            backoff: BackoffConfig {
                init_backoff: Duration::from_millis(50),
                max_backoff: Duration::from_secs(2),
                base: 3.0,
            },
            max_retries: 10,
            retry_timeout: Duration::from_secs(60),
        };
        let url = format!("{}://{}", self.scheme, self.bucket);
        Ok(match self.scheme.as_str() {
            "s3" => Arc::new(aws::builder(&self.bucket).await?.with_retry(retry).build()?),
            "gs" => Arc::new(GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(retry).build()?),
            _ => Arc::new(MicrosoftAzureBuilder::from_env().with_url(url).with_retry(retry).build()?),
        })
    }
}
