//! Reading and changing `spark.conf`.

use crate::{
    error::{Result, invalid},
    protocol::{
        required,
        service::{ConfigKind, ConfigRequest, ConfigResponse, KeyValue},
    },
    session::{Client, Config},
};

pub fn configure(client: &Client, request: ConfigRequest) -> Result<ConfigResponse> {
    let engine = &client.engine;
    let mut config = client.config.lock();
    let mut pairs = Vec::new();
    let mut warnings = Vec::new();
    match required(
        request.operation.and_then(|operation| operation.kind),
        "an operation",
    )? {
        ConfigKind::Set(set) => {
            for KeyValue { key, value } in set.pairs {
                match config.set(engine, &key, &value.unwrap_or_default()) {
                    Ok(warning) => warnings.extend(warning),
                    Err(error) if set.silent == Some(true) => warnings.push(error.to_string()),
                    Err(error) => return Err(error),
                }
            }
        }
        ConfigKind::Unset(unset) => {
            for key in unset.keys {
                config.unset(engine, &key)?;
            }
        }
        ConfigKind::Get(get) => {
            for key in get.keys {
                let value = config
                    .get(engine, &key)
                    .ok_or_else(|| invalid(format!("unknown setting '{key}'")))?;
                pairs.push((key, Some(value)));
            }
        }
        ConfigKind::GetOption(get) => {
            pairs.extend(
                get.keys
                    .into_iter()
                    .map(|key| (key.clone(), config.get(engine, &key))),
            );
        }
        // As in Spark, the caller's default comes before the setting's own.
        ConfigKind::GetWithDefault(get) => {
            for KeyValue { key, value } in get.pairs {
                let is_chosen = config.is_set(&key) || key == "spark.sql.session.timeZone";
                let value = if is_chosen {
                    config.get(engine, &key)
                } else {
                    value
                };
                pairs.push((key, value));
            }
        }
        ConfigKind::GetAll(all) => {
            let prefix = all.prefix.unwrap_or_default();
            for (key, value) in config.all(engine) {
                pairs.extend(
                    key.strip_prefix(&prefix)
                        .map(|rest| (rest.to_owned(), Some(value))),
                );
            }
        }
        ConfigKind::IsModifiable(asked) => {
            for key in asked.keys {
                let answer = Config::is_modifiable(engine, &key).to_string();
                pairs.push((key, Some(answer)));
            }
        }
    }
    Ok(ConfigResponse {
        session_id: client.id.clone(),
        server_side_session_id: client.server_id.clone(),
        pairs: pairs
            .into_iter()
            .map(|(key, value)| KeyValue { key, value })
            .collect(),
        warnings,
    })
}
