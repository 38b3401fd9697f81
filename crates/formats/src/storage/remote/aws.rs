//! S3 and its imitations, with credentials from AWS's own crate.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{
    Region,
    ecs::EcsCredentialsProvider,
    environment::EnvironmentVariableCredentialsProvider,
    imds::credentials::ImdsCredentialsProvider,
    profile::{self, ProfileFileCredentialsProvider},
    provider_config::ProviderConfig,
    web_identity_token::WebIdentityTokenCredentialsProvider,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use object_store::{
    ClientOptions, CredentialProvider, StaticCredentialProvider,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, resolve_bucket_region},
};
use tokio::sync::Mutex;

use super::stores::{
    Connected, INSTANCE, Service, anonymous, may_use_instance, retries, timeout, variable,
};
use crate::{Error, Result};

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);

pub(super) async fn connect(bucket: &str) -> Result<Connected> {
    let profiles = profile::load(
        &Default::default(),
        &Default::default(),
        &Default::default(),
        None,
    )
    .await;
    let profiles = profiles.map_err(|error| Error::refused(describe(&error)))?;
    let setting = |variables: &[&str], name| {
        variables
            .iter()
            .find_map(|name| variable(name))
            .or_else(|| profiles.get(name).map(str::to_owned))
    };
    let endpoint = setting(
        &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
        "endpoint_url",
    );
    let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
        .unwrap_or_else(|| "us-east-1".into());
    let found = find_credentials(&region, profiles.selected_profile()).await?;

    let is_amazons = endpoint
        .as_ref()
        .is_none_or(|endpoint| endpoint.contains(".amazonaws.com"));
    let service = if is_amazons {
        Service::S3
    } else {
        Service::LikeS3
    };

    let (key, value) = timeout();
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries())
        .with_config(Key::Client(key), value);
    let builder = match endpoint {
        Some(endpoint) => {
            let endpoint = if endpoint.contains("://") {
                endpoint
            } else {
                format!("https://{endpoint}")
            };
            builder
                .with_region(region)
                .with_allow_http(endpoint.starts_with("http://"))
                .with_config(Key::S3Endpoint, endpoint)
        }
        // The bucket may lie outside the user's usual region. If AWS does not say, the first real
        // request gives the error.
        None => builder.with_region(
            resolve_bucket_region(bucket, &ClientOptions::new())
                .await
                .unwrap_or(region),
        ),
    };
    let (builder, named) = match found {
        Some((renewing, named)) => (builder.with_credentials(Arc::new(renewing)), named),
        None => {
            let nothing = AwsCredential {
                key_id: String::new(),
                secret_key: String::new(),
                token: None,
            };
            let builder =
                builder.with_credentials(Arc::new(StaticCredentialProvider::new(nothing)));
            (
                builder.with_skip_signature(true),
                anonymous("AWS_ACCESS_KEY_ID or AWS_PROFILE"),
            )
        }
    };
    let store = Arc::new(builder.build().map_err(Error::refused)?);
    Ok(Connected {
        store,
        deleter: None,
        credentials: named,
        service,
    })
}

/// The credentials of the selected profile or the environment, for a request that is not to S3.
#[cfg(feature = "gcs")]
pub(super) async fn credentials(region: &str) -> Result<Arc<AwsCredential>> {
    let profile = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
    match find_credentials(region, &profile).await? {
        Some((provider, _)) => provider.get_credential().await.map_err(Error::refused),
        None => Err(Error::refused(format!(
            "AWS has {}",
            anonymous("AWS_ACCESS_KEY_ID or AWS_PROFILE")
        ))),
    }
}

/// In AWS's usual order. Its default chain is not used, since that ends at the instance-metadata
/// address.
async fn find_credentials(region: &str, profile: &str) -> Result<Option<(Renewing, String)>> {
    let client = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let config = ProviderConfig::without_region()
        .with_region(Some(Region::new(region.to_owned())))
        .with_http_client(client);
    let mut providers: Vec<(Box<dyn ProvideCredentials>, String)> = vec![
        (
            Box::new(EnvironmentVariableCredentialsProvider::new()),
            "the key in AWS_ACCESS_KEY_ID".into(),
        ),
        (
            Box::new(
                ProfileFileCredentialsProvider::builder()
                    .configure(&config)
                    .build(),
            ),
            format!("the AWS profile '{profile}'"),
        ),
        (
            Box::new(
                WebIdentityTokenCredentialsProvider::builder()
                    .configure(&config)
                    .build(),
            ),
            "the role in AWS_ROLE_ARN".into(),
        ),
        // It asks nothing unless the container's environment names an address.
        (
            Box::new(EcsCredentialsProvider::builder().configure(&config).build()),
            "the container's role".into(),
        ),
    ];
    if may_use_instance() {
        providers.push((
            Box::new(
                ImdsCredentialsProvider::builder()
                    .configure(&config)
                    .build(),
            ),
            INSTANCE.into(),
        ));
    }
    for (position, (provider, named)) in providers.into_iter().enumerate() {
        // A profile that the user has named must not be passed over.
        let is_named = position == 1 && variable("AWS_PROFILE").is_some();
        match provider.provide_credentials().await {
            Ok(current) => {
                return Ok(Some((
                    Renewing {
                        provider,
                        current: Mutex::new(current),
                    },
                    named,
                )));
            }
            Err(CredentialsError::CredentialsNotLoaded(_)) if !is_named => {}
            Err(error) => {
                return Err(Error::refused(format!(
                    "cannot use {named}: {}",
                    describe(&error)
                )));
            }
        }
    }
    Ok(None)
}

fn describe(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |&cause| cause.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

#[derive(Debug)]
struct Renewing {
    provider: Box<dyn ProvideCredentials>,
    current: Mutex<Credentials>,
}

#[async_trait::async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current
            .expiry()
            .is_some_and(|expiry| expiry < SystemTime::now() + MARGIN)
        {
            let failed = |error| object_store::Error::Unauthenticated {
                path: String::new(),
                source: describe(&error).into(),
            };
            *current = self.provider.provide_credentials().await.map_err(failed)?;
        }
        let key_id = current.access_key_id().to_owned();
        let secret_key = current.secret_access_key().to_owned();
        Ok(Arc::new(AwsCredential {
            key_id,
            secret_key,
            token: current.session_token().map(str::to_owned),
        }))
    }
}
