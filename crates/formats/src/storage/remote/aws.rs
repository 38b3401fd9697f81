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
    Connection, INSTANCE_CREDENTIALS, Service, anonymous, may_use_instance, retries, timeout,
    variable,
};
use crate::{Error, Result};

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

pub(super) async fn connect(bucket: &str) -> Result<Connection> {
    let profiles = profile::load(
        &Default::default(),
        &Default::default(),
        &Default::default(),
        None,
    )
    .await;
    let profiles = profiles.map_err(|error| Error::refused(describe(&error)))?;
    let setting = |variables: &[&str], profile_key| {
        variables
            .iter()
            .find_map(|name| variable(name))
            .or_else(|| profiles.get(profile_key).map(str::to_owned))
    };
    let endpoint = setting(
        &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
        "endpoint_url",
    );
    let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
        .unwrap_or_else(|| "us-east-1".into());
    let credentials = find_credentials(&region, profiles.selected_profile()).await?;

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
        None => {
            let resolved = resolve_bucket_region(bucket, &ClientOptions::new()).await;
            builder.with_region(resolved.unwrap_or(region))
        }
    };

    let description;
    let builder = match credentials {
        Some(credentials) => {
            description = credentials.description.clone();
            builder.with_credentials(Arc::new(credentials))
        }
        None => {
            description = anonymous("AWS_ACCESS_KEY_ID or AWS_PROFILE");
            let nothing = StaticCredentialProvider::new(AwsCredential {
                key_id: String::new(),
                secret_key: String::new(),
                token: None,
            });
            builder
                .with_credentials(Arc::new(nothing))
                .with_skip_signature(true)
        }
    };
    let store = Arc::new(builder.build().map_err(Error::refused)?);
    Ok(Connection {
        store,
        deleter: None,
        credentials: description,
        service,
    })
}

/// The credentials of the selected profile or the environment, for a request that is not to S3.
#[cfg(feature = "gcs")]
pub(super) async fn credentials(region: &str) -> Result<Arc<AwsCredential>> {
    let profile = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
    match find_credentials(region, &profile).await? {
        Some(credentials) => credentials.get_credential().await.map_err(Error::refused),
        None => Err(Error::refused(format!(
            "AWS has {}",
            anonymous("AWS_ACCESS_KEY_ID or AWS_PROFILE")
        ))),
    }
}

/// The credentials of the first source that has any.
async fn find_credentials(region: &str, profile: &str) -> Result<Option<RenewingCredentials>> {
    for source in credential_sources(region, profile) {
        let CredentialSource {
            provider,
            description,
            is_required,
        } = source;
        match provider.provide_credentials().await {
            Ok(current) => {
                return Ok(Some(RenewingCredentials {
                    provider,
                    description,
                    current: Mutex::new(current),
                }));
            }
            Err(CredentialsError::CredentialsNotLoaded(_)) if !is_required => {}
            Err(error) => {
                let cause = describe(&error);
                return Err(Error::refused(format!("cannot use {description}: {cause}")));
            }
        }
    }
    Ok(None)
}

/// One place where credentials may be found.
struct CredentialSource {
    provider: Box<dyn ProvideCredentials>,
    /// What messages call these credentials.
    description: String,
    /// Whether finding none here is an error.
    is_required: bool,
}

impl CredentialSource {
    fn new(provider: impl ProvideCredentials + 'static, description: &str) -> Self {
        Self {
            provider: Box::new(provider),
            description: description.to_owned(),
            is_required: false,
        }
    }
}

/// The sources of credentials, in AWS's usual order. AWS's default chain is not used, since that
/// ends at the instance-metadata address.
fn credential_sources(region: &str, profile: &str) -> Vec<CredentialSource> {
    let client = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let config = ProviderConfig::without_region()
        .with_region(Some(Region::new(region.to_owned())))
        .with_http_client(client);

    let environment = EnvironmentVariableCredentialsProvider::new();
    let profile_file = ProfileFileCredentialsProvider::builder()
        .configure(&config)
        .build();
    let web_identity = WebIdentityTokenCredentialsProvider::builder()
        .configure(&config)
        .build();
    // This provider asks nothing unless the container's environment names an address.
    let container = EcsCredentialsProvider::builder().configure(&config).build();

    let mut sources = vec![
        CredentialSource::new(environment, "the key in AWS_ACCESS_KEY_ID"),
        CredentialSource {
            // A profile that the user has named must not be passed over.
            is_required: variable("AWS_PROFILE").is_some(),
            ..CredentialSource::new(profile_file, &format!("the AWS profile '{profile}'"))
        },
        CredentialSource::new(web_identity, "the role in AWS_ROLE_ARN"),
        CredentialSource::new(container, "the container's role"),
    ];
    if may_use_instance() {
        let instance = ImdsCredentialsProvider::builder()
            .configure(&config)
            .build();
        sources.push(CredentialSource::new(instance, INSTANCE_CREDENTIALS));
    }
    sources
}

/// The text of `error` and of all its causes.
fn describe(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |&cause| cause.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Credentials that are fetched again from their provider shortly before they expire.
#[derive(Debug)]
struct RenewingCredentials {
    provider: Box<dyn ProvideCredentials>,
    /// What messages call these credentials.
    description: String,
    current: Mutex<Credentials>,
}

#[async_trait::async_trait]
impl CredentialProvider for RenewingCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current
            .expiry()
            .is_some_and(|expiry| expiry < SystemTime::now() + RENEWAL_MARGIN)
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
