//! The one place where stores are built.
//!
//! Left without keys, `object_store` asks the cloud's instance-metadata address, whatever the
//! endpoint. So every store here gets credentials or anonymous access, and a machine's own identity
//! is used only on request.

use std::{env, sync::Arc, time::Duration};

use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use crate::{Error, Result};

/// A client for one bucket, or for one file on the web.
pub(super) struct Connection {
    pub store: Arc<dyn ObjectStore>,
    /// What deletes objects, if `store` itself does not.
    pub deleter: Option<Arc<dyn ObjectStore>>,
    /// Words that say which credentials are in use, for a refusal. They hold no secret.
    pub credentials: String,
    pub service: Service,
}

/// Whose rules a store follows.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "every store is optional")]
pub(super) enum Service {
    S3,
    /// A server that speaks S3's protocol and is not Amazon's, such as MinIO or R2.
    LikeS3,
    Google,
    Azure,
    Web,
}

/// What messages call a cloud machine's own identity.
pub(super) const INSTANCE_CREDENTIALS: &str = "this machine's instance credentials";
/// The time that a request of up to 8 MiB is given.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);

/// Builds the client for the bucket `name`, in the kind of store that `scheme` stands for.
pub(super) async fn connect(scheme: String, name: String) -> Result<Connection> {
    // The HTTP client takes the process's provider. If the program has chosen one, that stays.
    #[allow(deprecated, reason = "the other provider needs CMake to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match &*scheme {
        #[cfg(feature = "s3")]
        "s3" | "s3a" => super::aws::connect(&name).await,
        #[cfg(feature = "gcs")]
        "gs" | "gcs" => super::google::connect(&name),
        #[cfg(feature = "azure")]
        "az" | "azure" | "abfs" | "abfss" => super::azure::connect(&name),
        #[cfg(feature = "http")]
        "http" | "https" => super::web::connect(&format!("{scheme}://{name}")),
        _ => Err(Error::refused(format!(
            "{scheme}:// is not supported; s3://, gs://, az:// and https:// are, with the \
             features s3, gcs, azure and http"
        ))),
    }
}

/// An environment variable, unless it is unset or empty.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the user allows this machine's own identity to be used.
#[allow(dead_code, reason = "the web has no credentials")]
pub(super) fn may_use_instance() -> bool {
    variable("FATWOOD_INSTANCE_CREDENTIALS")
        .is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes"))
}

/// Words for having no credentials, which name the `usual` way to give some.
#[allow(dead_code, reason = "the web has no credentials")]
pub(super) fn anonymous(usual: &str) -> String {
    format!(
        "no credentials (set {usual}, or FATWOOD_INSTANCE_CREDENTIALS=true for \
         {INSTANCE_CREDENTIALS})"
    )
}

/// How a request is retried. These retries multiply with a task's attempts.
pub(super) fn retries() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(5),
        base: 2.0,
    };
    RetryConfig {
        backoff,
        max_retries: 8,
        retry_timeout: Duration::from_secs(60),
    }
}

/// [`TIMEOUT`] as a key and a value of a client's configuration.
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
pub(super) fn timeout() -> (object_store::ClientConfigKey, String) {
    (
        object_store::ClientConfigKey::Timeout,
        format!("{}s", TIMEOUT.as_secs()),
    )
}
