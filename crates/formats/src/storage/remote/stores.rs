//! The one place where stores are built.
//!
//! Left without keys, `object_store` asks the cloud's instance-metadata address, whatever the endpoint. So every store here
//! gets credentials or anonymous access, and a machine's own identity is used only on request.

use std::{env, sync::Arc, time::Duration};

use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use crate::{Error, Result};

/// A store, and whose credentials it uses.
pub(super) type Connected = (Arc<dyn ObjectStore>, String);

pub(super) const INSTANCE: &str = "this machine's instance credentials";
/// For a request of up to 8 MiB.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) async fn connect(scheme: String, name: String) -> Result<Connected> {
    // The HTTP client takes the process's provider. If the program has chosen one, that stays.
    #[allow(deprecated, reason = "the other provider needs CMake to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match &*scheme {
        #[cfg(feature = "s3")]
        "s3" | "s3a" => super::aws::connect(&name).await,
        #[cfg(feature = "gcs")]
        "gs" | "gcs" => google(&name).map_err(Error::refused),
        #[cfg(feature = "azure")]
        "az" | "azure" | "abfs" | "abfss" => azure(&name).map_err(Error::refused),
        #[cfg(feature = "http")]
        "http" | "https" => super::web::connect(&format!("{scheme}://{name}")),
        _ => Err(Error::refused(format!(
            "{scheme}:// is not supported; s3://, gs://, az:// and https:// are, with the features s3, gcs, azure and http"
        ))),
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[allow(dead_code, reason = "the web has no credentials")]
pub(super) fn may_use_instance() -> bool {
    variable("FATWOOD_INSTANCE_CREDENTIALS").is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes"))
}

#[allow(dead_code, reason = "the web has no credentials")]
pub(super) fn anonymous(usual: &str) -> String {
    format!("no credentials (set {usual}, or FATWOOD_INSTANCE_CREDENTIALS=true for {INSTANCE})")
}

/// They multiply with a task's attempts.
pub(super) fn retries() -> RetryConfig {
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(5), base: 2.0 };
    RetryConfig { backoff, max_retries: 8, retry_timeout: Duration::from_secs(60) }
}

#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
pub(super) fn timeout() -> (object_store::ClientConfigKey, String) {
    (object_store::ClientConfigKey::Timeout, format!("{}s", TIMEOUT.as_secs()))
}

#[cfg(feature = "gcs")]
fn google(bucket: &str) -> object_store::Result<Connected> {
    use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey::*};
    let (key, value) = timeout();
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
    if let Some(emulator) = variable("STORAGE_EMULATOR_HOST") {
        let emulator = if emulator.contains("://") { emulator } else { format!("http://{emulator}") };
        builder =
            builder.with_base_url(&emulator).with_config(Client(object_store::ClientConfigKey::AllowHttp), "true");
    }
    let of_gcloud = variable("HOME").map(|home| format!("{home}/.config/gcloud/application_default_credentials.json"));
    let file = [ServiceAccount, ApplicationCredentials].iter().find_map(|key| builder.get_config_value(key));
    let named = match file.or(of_gcloud.filter(|file| std::path::Path::new(file).exists())) {
        Some(file) => Some(format!("the credentials in {file}")),
        None if builder.get_config_value(&ServiceAccountKey).is_some() => Some("GOOGLE_SERVICE_ACCOUNT_KEY".into()),
        None => may_use_instance().then(|| INSTANCE.into()),
    };
    if named.is_none() {
        // Its writes fetch a token even when told not to sign, so it is given one that says nothing.
        let nothing =
            object_store::StaticCredentialProvider::new(object_store::gcp::GcpCredential { bearer: String::new() });
        builder = builder.with_credentials(Arc::new(nothing)).with_skip_signature(true);
    }
    let store = builder.with_config(Client(key), value).build()?;
    Ok((Arc::new(store), named.unwrap_or_else(|| anonymous("GOOGLE_APPLICATION_CREDENTIALS"))))
}

#[cfg(feature = "azure")]
fn azure(container: &str) -> object_store::Result<Connected> {
    use object_store::azure::{AzureConfigKey::*, MicrosoftAzureBuilder};
    let (key, value) = timeout();
    let mut builder = MicrosoftAzureBuilder::from_env().with_url(format!("az://{container}")).with_retry(retries());
    // These two are the names that Azure's own tools use.
    for (name, key) in [("AZURE_STORAGE_ACCOUNT", AccountName), ("AZURE_STORAGE_KEY", AccessKey)] {
        builder = variable(name).into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    for setting in variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default().split(';') {
        builder = match setting.trim().split_once('=') {
            Some(("AccountName", value)) => builder.with_account(value),
            Some(("AccountKey", value)) => builder.with_access_key(value),
            Some(("SharedAccessSignature", value)) => builder.with_config(SasKey, value),
            Some(("BlobEndpoint", value)) => builder.with_endpoint(value.to_owned()),
            Some(("UseDevelopmentStorage", value)) => builder.with_config(UseEmulator, value),
            _ => builder,
        };
    }
    let is_set = |key| builder.get_config_value(key).is_some_and(|value| value != "false");
    let kinds: [(&[_], _); 6] = [
        (&[Token], "bearer_token"),
        (&[AccessKey], "access_key"),
        (&[ClientId, AuthorityId, FederatedTokenFile], "workload_identity"),
        (&[ClientId, AuthorityId, ClientSecret], "client_secret"),
        (&[SasKey], "sas_token"),
        (&[UseAzureCli], "azure_cli"),
    ];
    let kind = kinds.into_iter().find(|(keys, _)| keys.iter().all(is_set)).map(|(_, kind)| kind);
    let (is_emulator, kind) = (is_set(&UseEmulator), kind.or(may_use_instance().then_some("managed_identity")));
    if builder.get_config_value(&Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    let (builder, named) = match kind {
        Some(kind) => (builder.with_config(CredentialType, kind), format!("Azure credentials of the kind {kind}")),
        None if is_emulator => (builder, "the emulator's key".into()),
        None => {
            let nothing = object_store::azure::AzureCredential::SASToken(Vec::new());
            let builder = builder.with_credentials(Arc::new(object_store::StaticCredentialProvider::new(nothing)));
            (builder.with_skip_signature(true), anonymous("AZURE_STORAGE_CONNECTION_STRING"))
        }
    };
    Ok((Arc::new(builder.with_config(Client(key), value).build()?), named))
}
