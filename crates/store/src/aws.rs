//! S3's credentials, region and endpoint, from the chain that AWS's own tools use.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::BehaviorVersion;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, resolve_bucket_region};
use object_store::{ClientConfigKey, ClientOptions, CredentialProvider};
use tokio::sync::Mutex;

use crate::{Error, Result};

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);
const DEFAULT_REGION: &str = "us-east-1";

pub async fn builder(bucket: &str) -> Result<AmazonS3Builder> {
    // The stock chain would ask the instance metadata address for a region, even beside static keys.
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else(DEFAULT_REGION);
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build_https();
    let config = aws_config::defaults(BehaviorVersion::latest()).region(region).http_client(http).load().await;
    let Some(provider) = config.credentials_provider() else { return Err(Error::other(no_credentials())) };

    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_credentials(Arc::new(Renewed { provider, current: Mutex::default() }))
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "5m");
    let region = config.region().map_or(DEFAULT_REGION.to_owned(), ToString::to_string);
    let named = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let endpoint = named.iter().find_map(|key| builder.get_config_value(key));
    Ok(match endpoint.or(config.endpoint_url().map(str::to_owned)) {
        Some(endpoint)
            if !["http://", "https://"].iter().any(|scheme| endpoint.starts_with(scheme))
                || endpoint.contains([' ', '@']) =>
        {
            return Err(Error::other(
                "AWS_ENDPOINT_URL must be http://HOST:PORT or https://HOST, with no user or password",
            ));
        }
        Some(endpoint) => {
            builder.with_allow_http(endpoint.starts_with("http://")).with_endpoint(endpoint).with_region(region)
        }
        None => builder.with_region(resolve_bucket_region(bucket, &ClientOptions::new()).await.unwrap_or(region)),
    })
}

fn no_credentials() -> String {
    let profile = std::env::var("AWS_PROFILE").map(|name| format!(" for the profile '{name}'")).unwrap_or_default();
    format!(
        "no AWS credentials were found{profile}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or log in again"
    )
}

#[derive(Debug)]
struct Renewed {
    provider: SharedCredentialsProvider,
    current: Mutex<Option<Credentials>>,
}

#[async_trait::async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let is_fresh = |known: &Credentials| known.expiry().is_none_or(|end| end > SystemTime::now() + MARGIN);
        let known = match current.take().filter(is_fresh) {
            Some(known) => known,
            // The provider's error can quote the output of a credential process.
            None => self.provider.provide_credentials().await.map_err(|_| object_store::Error::Unauthenticated {
                path: String::new(),
                source: no_credentials().into(),
            })?,
        };
        let known = current.insert(known);
        Ok(Arc::new(AwsCredential {
            key_id: known.access_key_id().to_owned(),
            secret_key: known.secret_access_key().to_owned(),
            token: known.session_token().map(str::to_owned),
        }))
    }
}
