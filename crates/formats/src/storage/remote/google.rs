//! Google Cloud Storage, and which credentials it gets.

use std::{fs, path::Path, sync::Arc};

use object_store::{
    ClientConfigKey, StaticCredentialProvider,
    gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key},
};

use super::{
    federation::Federated,
    stores::{
        Connection, INSTANCE_CREDENTIALS, Service, anonymous, may_use_instance, retries, timeout,
        variable,
    },
};
use crate::{Error, Result};

pub(super) fn connect(bucket: &str) -> Result<Connection> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries());
    if let Some(emulator) = variable("STORAGE_EMULATOR_HOST") {
        let emulator = if emulator.contains("://") {
            emulator
        } else {
            format!("http://{emulator}")
        };
        builder = builder.with_base_url(emulator.trim_end_matches('/'));
        builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
    }

    let credentials = if let Some(file) = builder.get_config_value(&Key::ServiceAccount) {
        format!("the credentials in {file}")
    } else if builder.get_config_value(&Key::ServiceAccountKey).is_some() {
        "GOOGLE_SERVICE_ACCOUNT_KEY".into()
    } else if let Some(file) = default_credentials_file() {
        let unusable =
            |cause: Error| Error::refused(format!("cannot use the credentials in {file}: {cause}"));
        let json = fs::read(&file).map_err(Error::from).map_err(unusable)?;
        builder = match Federated::parse(&json).map_err(unusable)? {
            Some(federated) => builder.with_credentials(Arc::new(federated)),
            None => builder.with_application_credentials(&file),
        };
        format!("the credentials in {file}")
    } else if may_use_instance() {
        INSTANCE_CREDENTIALS.into()
    } else {
        // The client's writes fetch a token even when told not to sign, so it is given one that
        // says nothing.
        let nothing = StaticCredentialProvider::new(GcpCredential {
            bearer: String::new(),
        });
        builder = builder
            .with_credentials(Arc::new(nothing))
            .with_skip_signature(true);
        anonymous("GOOGLE_APPLICATION_CREDENTIALS")
    };

    let (key, value) = timeout();
    let store = builder
        .with_config(Key::Client(key), value)
        .build()
        .map_err(Error::refused)?;
    Ok(Connection {
        store: Arc::new(store),
        deleter: None,
        credentials,
        service: Service::Google,
    })
}

/// The file of Google's "application default credentials".
fn default_credentials_file() -> Option<String> {
    if let Some(file) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(file);
    }
    let folder = match variable("CLOUDSDK_CONFIG") {
        Some(folder) => folder,
        None => format!("{}/.config/gcloud", variable("HOME")?),
    };
    let file = format!("{folder}/application_default_credentials.json");
    Path::new(&file).exists().then_some(file)
}
