//! Asking a REST catalog for a table's metadata.
//!
//! `iceberg+https://host/api/sales.eu.orders` is the table `orders` in the namespace `sales.eu`, in the
//! catalog at `https://host/api`.

mod client;

use std::collections::HashMap;

use fatwood_formats::{Error, Result, table::store};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use self::client::{Client, is_loopback, parse_answer};
use super::metadata::Metadata;

pub(super) const SCHEMES: [&str; 2] = ["iceberg+http", "iceberg+https"];

/// What is escaped in a name that is one segment of a path.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What stands between the levels of a namespace, unless the catalog says otherwise.
const UNIT_SEPARATOR: &str = "%1F";

/// The setting by which a catalog may forbid clients to read a table's manifests.
const PLANNING: &str = "scan-planning-mode";

/// A table in a catalog.
struct Address {
    /// The catalog's URL, without a slash at its end.
    catalog: String,
    warehouse: Option<String>,
    /// The levels of the namespace, each escaped for a path.
    namespace: Vec<String>,
    /// The table's name, escaped for a path.
    table: String,
}

/// A catalog's answer to `/v1/config`.
#[derive(Deserialize)]
struct Config {
    defaults: Option<HashMap<String, serde_json::Value>>,
    overrides: Option<HashMap<String, serde_json::Value>>,
}

/// A catalog's answer to the request for a table.
#[derive(Deserialize)]
struct LoadedTable<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
    config: Option<HashMap<String, serde_json::Value>>,
}

pub(super) fn is_catalog_url(location: &str) -> bool {
    let scheme = location.split_once("://").map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| SCHEMES.contains(&scheme.to_lowercase().as_str()))
}

/// The web address in a [catalog's URL](is_catalog_url), unless that is on this machine.
pub(super) fn remote_url(location: &str) -> Option<String> {
    let (_, address) = location.split_once('+')?;
    let is_local = Url::parse(address).is_ok_and(|url| is_loopback(&url));
    (!is_local).then(|| address.to_lowercase())
}

/// The current metadata of the table at `location`, which is a [catalog's URL](is_catalog_url).
pub(super) fn load_table(location: &str, warehouse: Option<&str>) -> Result<Metadata> {
    let mut address = Address::parse(location)?;
    if let Some(warehouse) = warehouse {
        address.warehouse = Some(warehouse.to_owned());
    }
    // The client must not block a thread of an asynchronous runtime, which the caller's may be.
    let outcome = std::thread::scope(|scope| scope.spawn(|| address.load()).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Address {
    fn parse(location: &str) -> Result<Self> {
        let invalid = || {
            Error::refused(
                "a table in a REST catalog is named like iceberg+https://host/path/namespace.table",
            )
        };
        let (_, web_address) = location.split_once('+').ok_or_else(invalid)?;
        let mut url = Url::parse(web_address).map_err(|_| invalid())?;

        let has_other_parameter = url.query_pairs().any(|(name, _)| name != "warehouse");
        if has_other_parameter || !url.username().is_empty() || url.password().is_some() {
            return Err(Error::refused(format!(
                "a catalog's URL takes no password, and no parameter but warehouse; {}",
                client::HOW_TO_SIGN_IN
            )));
        }
        let warehouse = url.query_pairs().last().map(|(_, name)| name.into_owned());
        url.set_query(None);
        url.set_fragment(None);

        let (catalog, name) = url.as_str().rsplit_once('/').ok_or_else(invalid)?;
        let escaped = |part: &str| {
            let part = percent_decode_str(part).decode_utf8_lossy();
            utf8_percent_encode(&part, RESERVED).to_string()
        };
        let mut namespace: Vec<String> = name.split('.').map(escaped).collect();
        if namespace.len() < 2 || namespace.iter().any(String::is_empty) {
            return Err(invalid());
        }
        let table = namespace.pop().ok_or_else(invalid)?;
        Ok(Self {
            catalog: catalog.to_owned(),
            warehouse,
            namespace,
            table,
        })
    }

    fn load(mut self) -> Result<Metadata> {
        let client = Client::sign_in(&self.url("oauth/tokens")?)?;

        let mut config_url = self.url("config")?;
        if let Some(name) = &self.warehouse {
            config_url.query_pairs_mut().append_pair("warehouse", name);
        }
        let config: Config = parse_answer(&client.get(&config_url)?)?;
        if let Some(moved) = config.overriding("uri") {
            let moved_url = Url::parse(moved).map_err(Error::malformed)?;
            if moved_url.host() != config_url.host() {
                let moved = store::shown(moved);
                return Err(Error::refused(format!(
                    "the catalog says that it is at {moved}; name that in the table's URL"
                )));
            }
            self.catalog = moved.trim_end_matches('/').to_owned();
        }

        let prefix = match config.get("prefix").map(|prefix| prefix.trim_matches('/')) {
            None | Some("") => String::new(),
            Some(prefix) => format!("{prefix}/"),
        };
        let separator = config.get("namespace-separator").unwrap_or(UNIT_SEPARATOR);
        let namespace = self.namespace.join(separator);
        let path = format!("{prefix}namespaces/{namespace}/tables/{}", self.table);
        let answer = client.get(&self.url(&path)?)?;
        let table: LoadedTable = parse_answer(&answer)?;
        let own_planning = table
            .config
            .as_ref()
            .and_then(|own| own.get(PLANNING)?.as_str());
        let planning = own_planning.or(config.get(PLANNING));
        if planning.is_some_and(|mode| mode.eq_ignore_ascii_case("server")) {
            return Err(Error::refused(format!(
                "the catalog wants to plan each scan ({PLANNING}=server), which fatwood does not support"
            )));
        }
        Metadata::parse(table.metadata.get().as_bytes())
    }

    /// The URL of one of the catalog's resources.
    fn url(&self, path: &str) -> Result<Url> {
        Url::parse(&format!("{}/v1/{path}", self.catalog)).map_err(Error::refused)
    }
}

impl Config {
    /// The value of a setting that the catalog puts in the place of the client's own.
    fn overriding(&self, key: &str) -> Option<&str> {
        self.overrides.as_ref()?.get(key)?.as_str()
    }

    fn get(&self, key: &str) -> Option<&str> {
        let mut by_precedence = self.overrides.iter().chain(&self.defaults);
        by_precedence.find_map(|settings| settings.get(key)?.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::remote_url;
    use crate::iceberg::locations::Locations;

    #[test]
    fn a_catalog_on_another_machine_cannot_name_a_local_file() {
        assert_eq!(remote_url("iceberg+http://localhost:8181/a.b"), None);
        let url = remote_url("iceberg+https://catalog.invalid/a.b").unwrap();
        let locations = Locations::as_they_are(&url);
        assert!(locations.resolve("file:///home/ann/a.parquet").is_err());
        assert!(locations.resolve("s3://lake/a.parquet").is_ok());
    }
}
