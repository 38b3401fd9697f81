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
    Connected, Service, TIMEOUT, anonymous, may_use_instance, retries, timeout, variable,
};
use crate::{Error, Result};

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// The ends of the host names in Azure's clouds. The first is the public one.
const SUFFIXES: [&str; 3] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
];
const EMULATORS_ACCOUNT: &str = "devstoreaccount1";
/// These belong to one account.
const OF_AN_ACCOUNT: [Key; 5] = [
    Key::AccountName,
    Key::AccessKey,
    Key::SasKey,
    Key::Endpoint,
    Key::UseEmulator,
];

/// The client's configuration.
type Settings = HashMap<Key, String>;

/// `authority` is `CONTAINER`, or Hadoop's `CONTAINER@ACCOUNT.dfs.core.windows.net`.
pub(super) fn connect(authority: &str) -> Result<Connected> {
    let mut settings = from_variables();
    read_connection_string(
        &variable(CONNECTION_STRING).unwrap_or_default(),
        &mut settings,
    );
    let (container, host) = authority
        .split_once('@')
        .map_or((authority, None), |(name, host)| (name, Some(host)));
    if let Some(host) = host {
        choose_account(&host.to_lowercase(), &mut settings)?;
    }

    let is_set = |key: &Key| {
        settings
            .get(key)
            .is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    };
    if !is_set(&Key::AccountName) && !is_set(&Key::UseEmulator) {
        let why = format!("no account is named; set {CONNECTION_STRING} or AZURE_STORAGE_ACCOUNT");
        return Err(Error::refused(format!(
            "{why}, or write abfss://CONTAINER@ACCOUNT.dfs.{}",
            SUFFIXES[0]
        )));
    }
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
    let kind = kinds
        .into_iter()
        .find(|(keys, _)| keys.iter().all(is_set))
        .map(|(_, kind)| kind);
    let kind = kind.or(may_use_instance().then_some("managed_identity"));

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
    let (builder, credentials) = match kind {
        Some(kind) => (
            builder.with_config(Key::CredentialType, kind),
            format!("Azure credentials of the kind {kind}"),
        ),
        None if is_set(&Key::UseEmulator) => (builder, "the emulator's key".into()),
        None => {
            let nothing = StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()));
            (
                builder
                    .with_credentials(Arc::new(nothing))
                    .with_skip_signature(true),
                anonymous(CONNECTION_STRING),
            )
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
    Ok(Connected {
        store,
        deleter,
        credentials,
        service: Service::Azure,
    })
}

/// Azure's client deletes in batches, which Azurite fails on if they carry a SAS. A plain `DELETE`
/// works everywhere.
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

fn from_variables() -> Settings {
    let mut settings = Settings::new();
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("AZURE_")) {
        settings.extend(name.to_lowercase().parse().ok().zip(variable(&name)));
    }
    // The names that Azure's own tools use.
    for (name, key) in [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
    ] {
        settings.extend(variable(name).map(|value| (key, value)));
    }
    settings
}

/// If it names an account, the key, the SAS and the endpoint that variables give for another are
/// dropped.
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
    let known = settings.get(&Key::AccountName);
    if known
        .zip(account.as_ref())
        .is_some_and(|(known, named)| known != named)
    {
        settings.retain(|key, _| !OF_AN_ACCOUNT.contains(key));
    }
    let values = [
        account,
        get("accountkey"),
        get("sharedaccesssignature"),
        endpoint,
        uses_emulator,
    ];
    settings.extend(
        OF_AN_ACCOUNT
            .into_iter()
            .zip(values)
            .filter_map(|(key, value)| Some((key, value?))),
    );
}

/// An emulator has the account in its path, and Azure at the start of the host's name.
fn account_at(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let in_path = url.path_segments()?.find(|segment| !segment.is_empty());
    Some(in_path.or(url.host_str()?.split('.').next())?.to_owned())
}

/// The URL's account wins. The key, the SAS and the endpoint of any other account are dropped.
fn choose_account(host: &str, settings: &mut Settings) -> Result<()> {
    let (account, domain) = host.split_once('.').unwrap_or((host, ""));
    let uses_emulator = settings
        .get(&Key::UseEmulator)
        .is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    let known = settings
        .get(&Key::AccountName)
        .map(String::as_str)
        .or(uses_emulator.then_some(EMULATORS_ACCOUNT));
    if known.is_some_and(|known| !known.eq_ignore_ascii_case(account)) {
        settings.retain(|key, _| !OF_AN_ACCOUNT.contains(key));
    }
    let has_endpoint =
        settings.contains_key(&Key::AccountName) && settings.contains_key(&Key::Endpoint);
    if !has_endpoint {
        // A token for one account opens others too, so it is sent to no host but Azure's.
        let suffix = domain.strip_prefix("dfs.").or(domain.strip_prefix("blob."));
        let endpoint = match suffix {
            Some(suffix) if SUFFIXES.contains(&suffix) || suffix == "fabric.microsoft.com" => {
                format!("https://{account}.blob.{suffix}")
            }
            _ if domain.ends_with(".fabric.microsoft.com") => format!("https://{host}"),
            _ => {
                let why = format!(
                    "{host} is not one of Azure's; name its account and endpoint in {CONNECTION_STRING}"
                );
                return Err(Error::refused(why));
            }
        };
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The account, the key, the SAS and the endpoint.
    fn described(connection_string: &str, host: Option<&str>) -> Result<String> {
        let mut settings = Settings::new();
        read_connection_string(connection_string, &mut settings);
        host.map(|host| choose_account(host, &mut settings))
            .transpose()?;
        let values = OF_AN_ACCOUNT[..4]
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
                "DefaultEndpointsProtocol=http;AccountName=oak;AccountKey=k;EndpointSuffix=core.chinacloudapi.cn;",
                "oak k - http://oak.blob.core.chinacloudapi.cn",
            ),
            (
                "BlobEndpoint=https://oak.blob.core.windows.net/;QueueEndpoint=x;SharedAccessSignature=sv=1&sig=a%3D",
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
