//! Azure's blob storage: which account a URL means, where that answers, and which credentials are
//! meant for it.

use std::{collections::HashMap, sync::Arc};

use object_store::{
    ClientOptions, ObjectStore, StaticCredentialProvider,
    azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder, split_sas},
    http::HttpBuilder,
};
use reqwest::Url;

use super::stores::{
    Connection, Service, TIMEOUT, anonymous, may_use_instance, retries, timeout, variable,
};
use crate::{Error, Result};

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// The ends of the host names in Azure's clouds. The first is the public one.
const SUFFIXES: [&str; 3] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
];
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
/// The settings that belong to one account.
const ACCOUNT_KEYS: [Key; 5] = [
    Key::AccountName,
    Key::AccessKey,
    Key::SasKey,
    Key::Endpoint,
    Key::UseEmulator,
];

/// The client's configuration.
type Settings = HashMap<Key, String>;

/// Builds the client for a container. `authority` is `CONTAINER`, or Hadoop's
/// `CONTAINER@ACCOUNT.dfs.core.windows.net`.
pub(super) fn connect(authority: &str) -> Result<Connection> {
    let mut settings = from_variables();
    read_connection_string(
        &variable(CONNECTION_STRING).unwrap_or_default(),
        &mut settings,
    );
    let container = match authority.split_once('@') {
        Some((container, host)) => {
            choose_account(&host.to_lowercase(), &mut settings)?;
            container
        }
        None => authority,
    };
    if !is_set(&settings, Key::AccountName) && !is_set(&settings, Key::UseEmulator) {
        let why = format!("no account is named; set {CONNECTION_STRING} or AZURE_STORAGE_ACCOUNT");
        return Err(Error::refused(format!(
            "{why}, or write abfss://CONTAINER@ACCOUNT.dfs.{}",
            SUFFIXES[0]
        )));
    }
    let kind = credential_kind(&settings);

    let mut builder = MicrosoftAzureBuilder::new().with_retry(retries());
    for (key, value) in &settings {
        builder = builder.with_config(*key, value);
    }
    if settings
        .get(&Key::Endpoint)
        .is_some_and(|endpoint| endpoint.starts_with("http://"))
    {
        builder = builder.with_allow_http(true);
    }
    let credentials = match kind {
        Some(kind) => {
            builder = builder.with_config(Key::CredentialType, kind);
            format!("Azure credentials of the kind {kind}")
        }
        None if is_set(&settings, Key::UseEmulator) => "the emulator's key".into(),
        None => {
            let nothing = StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()));
            builder = builder
                .with_credentials(Arc::new(nothing))
                .with_skip_signature(true);
            anonymous(CONNECTION_STRING)
        }
    };

    let (key, value) = timeout();
    let store = builder
        .with_container_name(container)
        .with_config(Key::Client(key), value)
        .build();
    let store = Arc::new(store.map_err(Error::refused)?);
    let deleter = if kind == Some("sas_token") {
        deleter_with_sas(container, &settings)?
    } else {
        None
    };
    Ok(Connection {
        store,
        deleter,
        credentials,
        service: Service::Azure,
    })
}

/// Whether `key` has a value other than `false`.
fn is_set(settings: &Settings, key: Key) -> bool {
    settings
        .get(&key)
        .is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

/// The client's name for the first kind of credentials that has all its settings. A managed
/// identity comes last, and only if the user allows it.
fn credential_kind(settings: &Settings) -> Option<&'static str> {
    let kinds: [(&[Key], &str); 6] = [
        (&[Key::Token], "bearer_token"),
        (&[Key::AccessKey], "access_key"),
        (
            &[Key::ClientId, Key::AuthorityId, Key::FederatedTokenFile],
            "workload_identity",
        ),
        (
            &[Key::ClientId, Key::AuthorityId, Key::ClientSecret],
            "client_secret",
        ),
        (&[Key::SasKey], "sas_token"),
        (&[Key::UseAzureCli], "azure_cli"),
    ];
    for (keys, kind) in kinds {
        if keys.iter().all(|key| is_set(settings, *key)) {
            return Some(kind);
        }
    }
    may_use_instance().then_some("managed_identity")
}

/// A client that deletes with plain `DELETE` requests, which work everywhere. Azure's client
/// deletes in batches, which Azurite fails on if they carry a SAS.
fn deleter_with_sas(container: &str, settings: &Settings) -> Result<Option<Arc<dyn ObjectStore>>> {
    let (Some(endpoint), Some(sas)) = (settings.get(&Key::Endpoint), settings.get(&Key::SasKey))
    else {
        return Ok(None);
    };
    let mut url = Url::parse(&format!("{}/{container}", endpoint.trim_end_matches('/')))
        .map_err(Error::refused)?;
    url.query_pairs_mut()
        .extend_pairs(split_sas(sas).map_err(Error::refused)?);
    let options = ClientOptions::new()
        .with_allow_http(url.scheme() == "http")
        .with_timeout(TIMEOUT);
    let store = HttpBuilder::new()
        .with_url(url)
        .with_retry(retries())
        .with_client_options(options)
        .build();
    Ok(Some(Arc::new(store.map_err(Error::refused)?)))
}

/// The settings that environment variables give.
fn from_variables() -> Settings {
    let mut settings = Settings::new();
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("AZURE_")) {
        if let Ok(key) = name.to_lowercase().parse()
            && let Some(value) = variable(&name)
        {
            settings.insert(key, value);
        }
    }
    // The names that Azure's own tools use.
    for (name, key) in [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
    ] {
        if let Some(value) = variable(name) {
            settings.insert(key, value);
        }
    }
    settings
}

/// Adds what the connection string `text` says to `settings`. If it names an account, the key, the
/// SAS and the endpoint that variables give for another are dropped.
fn read_connection_string(text: &str, settings: &mut Settings) {
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    let pairs: HashMap<String, &str> = pairs
        .map(|(name, value)| (name.trim().to_lowercase(), value.trim()))
        .collect();
    let get = |name: &str| pairs.get(name).map(|value| value.to_string());

    let endpoint = get("blobendpoint").map(|endpoint| endpoint.trim_end_matches('/').to_owned());
    let account = get("accountname").or_else(|| account_at(endpoint.as_deref()?));
    let endpoint = endpoint.or_else(|| {
        let protocol = get("defaultendpointsprotocol")
            .unwrap_or_else(|| "https".into())
            .to_lowercase();
        let suffix = get("endpointsuffix").unwrap_or_else(|| SUFFIXES[0].into());
        Some(format!("{protocol}://{}.blob.{suffix}", account.as_ref()?))
    });
    let uses_emulator = get("usedevelopmentstorage").map(|value| value.to_lowercase());

    if let Some(known) = settings.get(&Key::AccountName)
        && let Some(named) = &account
        && known != named
    {
        settings.retain(|key, _| !ACCOUNT_KEYS.contains(key));
    }
    for (key, value) in [
        (Key::AccountName, account),
        (Key::AccessKey, get("accountkey")),
        (Key::SasKey, get("sharedaccesssignature")),
        (Key::Endpoint, endpoint),
        (Key::UseEmulator, uses_emulator),
    ] {
        if let Some(value) = value {
            settings.insert(key, value);
        }
    }
}

/// The account that `endpoint` serves. An emulator has the account in its path, and Azure at the
/// start of the host's name.
fn account_at(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let in_path = url.path_segments()?.find(|segment| !segment.is_empty());
    Some(in_path.or(url.host_str()?.split('.').next())?.to_owned())
}

/// Sets the account that a URL's `host` names, which wins over the environment's. The key, the SAS
/// and the endpoint of any other account are dropped.
fn choose_account(host: &str, settings: &mut Settings) -> Result<()> {
    let (account, domain) = host.split_once('.').unwrap_or((host, ""));
    let uses_emulator = is_set(settings, Key::UseEmulator);
    let known = settings
        .get(&Key::AccountName)
        .map(String::as_str)
        .or(uses_emulator.then_some(EMULATOR_ACCOUNT));
    if known.is_some_and(|known| !known.eq_ignore_ascii_case(account)) {
        settings.retain(|key, _| !ACCOUNT_KEYS.contains(key));
    }

    let has_endpoint =
        settings.contains_key(&Key::AccountName) && settings.contains_key(&Key::Endpoint);
    if !has_endpoint {
        let endpoint = endpoint_of(host, account, domain)?;
        // An endpoint that names no account is taken for this one's, unless it is plainly
        // another's.
        let is_anothers = |known: &String| account_at(known).is_some_and(|other| other != account);
        if settings.get(&Key::Endpoint).is_none_or(is_anothers) {
            settings.insert(Key::Endpoint, endpoint);
        }
    }
    settings.insert(Key::AccountName, account.to_owned());
    Ok(())
}

/// The blob endpoint for `host`, which is `account` and then `domain`. A token for one account
/// opens others too, so this fails for any host but Azure's.
fn endpoint_of(host: &str, account: &str, domain: &str) -> Result<String> {
    if let Some(suffix) = domain.strip_prefix("dfs.").or(domain.strip_prefix("blob."))
        && (SUFFIXES.contains(&suffix) || suffix == "fabric.microsoft.com")
    {
        return Ok(format!("https://{account}.blob.{suffix}"));
    }
    if domain.ends_with(".fabric.microsoft.com") {
        return Ok(format!("https://{host}"));
    }
    Err(Error::refused(format!(
        "{host} is not one of Azure's; name its account and endpoint in {CONNECTION_STRING}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The account, the key, the SAS and the endpoint.
    fn described(connection_string: &str, host: Option<&str>) -> Result<String> {
        let mut settings = Settings::new();
        read_connection_string(connection_string, &mut settings);
        if let Some(host) = host {
            choose_account(host, &mut settings)?;
        }
        let values = ACCOUNT_KEYS[..4]
            .iter()
            .map(|key| settings.get(key).map_or("-", String::as_str));
        Ok(values.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn connection_strings_of_each_documented_form_are_read() {
        for (text, expected) in [
            (
                "AccountName=oak;AccountKey=a2V5==",
                "oak a2V5== - https://oak.blob.core.windows.net",
            ),
            (
                "DefaultEndpointsProtocol=http;AccountName=oak;AccountKey=k;\
                 EndpointSuffix=core.chinacloudapi.cn;",
                "oak k - http://oak.blob.core.chinacloudapi.cn",
            ),
            (
                "BlobEndpoint=https://oak.blob.core.windows.net/;QueueEndpoint=x;\
                 SharedAccessSignature=sv=1&sig=a%3D",
                "oak - sv=1&sig=a%3D https://oak.blob.core.windows.net",
            ),
            (
                "blobendpoint = http://127.0.0.1:10000/elm; accountkey = k",
                "elm k - http://127.0.0.1:10000/elm",
            ),
        ] {
            assert_eq!(described(text, None).unwrap(), expected);
        }
    }

    #[test]
    fn the_account_in_a_url_gets_nothing_that_belongs_to_another() {
        let text = "AccountName=oak;AccountKey=k;BlobEndpoint=http://127.0.0.1:10000/oak";
        let at = |host| described(text, Some(host));
        assert_eq!(
            at("oak.dfs.core.windows.net").unwrap(),
            "oak k - http://127.0.0.1:10000/oak"
        );
        assert_eq!(
            at("elm.dfs.core.windows.net").unwrap(),
            "elm - - https://elm.blob.core.windows.net"
        );
        assert_eq!(
            at("elm.dfs.core.usgovcloudapi.net").unwrap(),
            "elm - - https://elm.blob.core.usgovcloudapi.net"
        );
        assert!(at("elm.dfs.example.com").is_err());

        let mut settings = Settings::new();
        read_connection_string("UseDevelopmentStorage=true", &mut settings);
        choose_account("elm.dfs.core.windows.net", &mut settings).unwrap();
        assert!(!settings.contains_key(&Key::UseEmulator));
        let bare_sas = described(
            "SharedAccessSignature=sig=a",
            Some("elm.dfs.core.windows.net"),
        );
        assert_eq!(
            bare_sas.unwrap(),
            "elm - sig=a https://elm.blob.core.windows.net"
        );
    }
}
