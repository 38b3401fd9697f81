//! Where a server is and how to log in to it. The driver settles that, by libpq's conventions, so that an
//! executor needs neither its environment nor its password file.

use std::{
    env,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use fatwood_formats::{Error, Result, internal::Options};
use serde::{Deserialize, Serialize};
use tokio_postgres::{Config, config::ChannelBinding};

use super::{Postgres, password_file, tls::Tls};

/// libpq's environment variables, and the options that they stand for.
const VARIABLES: [(&str, &str); 13] = [
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSFILE", "passfile"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
];

/// The variables of libpq that would lead to another server, or ask for a check that we cannot make.
const UNSUPPORTED_VARIABLES: [&str; 5] = [
    "PGSERVICE",
    "PGHOSTADDR",
    "PGREQUIREAUTH",
    "PGSSLCRL",
    "PGSSLCRLDIR",
];

/// Where Linux distributions keep the server's socket.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// How long a connection is silent before it is probed, so that a lost server is noticed and no firewall
/// forgets the driver.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 6;

/// All that connecting takes. It holds a password, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Server {
    host: String,
    port: u16,
    database: Option<String>,
    user: Option<String>,
    password: Option<String>,
    channel_binding: Option<String>,
    options: Option<String>,
    application_name: String,
    pub tls: Tls,
    pub connect_timeout: Option<Duration>,
    pub lock_timeout_seconds: u32,
}

/// The options that the environment sets.
pub(super) fn options_in_environment() -> Result<Options> {
    if let Some(name) = UNSUPPORTED_VARIABLES
        .iter()
        .find(|name| variable(name).is_some())
    {
        return Err(Error::refused(format!(
            "the variable {name} is set, and fatwood does not support it; unset it"
        )));
    }
    let mut options = Options::default();
    for (name, key) in VARIABLES {
        if let Some(value) = variable(name) {
            options = options.with(key, value);
        }
    }
    Ok(options)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `PGPASSWORD`, unless `PGHOST` shows that it is for another machine than `host`. A stored view or another
/// person's script may name any server.
fn password_in_environment(host: &str) -> Option<String> {
    let is_local = |host: &str| host.starts_with('/') || is_loopback(host);
    let is_meant = variable("PGHOST").is_none_or(|meant| {
        meant.eq_ignore_ascii_case(host) || (is_local(&meant) && is_local(host))
    });
    variable("PGPASSWORD").filter(|_| is_meant)
}

/// The settings for the session: the time zone in `PGTZ`, and then the user's own.
fn session_options(settings: &Postgres) -> Option<String> {
    let Some(zone) = variable("PGTZ") else {
        return settings.options.clone();
    };
    let zone = zone.replace('\\', "\\\\").replace(' ', "\\ ");
    let own = settings.options.as_deref().unwrap_or_default();
    Some(format!("-c TimeZone={zone} {own}"))
}

impl Server {
    pub fn new(settings: &Postgres) -> Result<Self> {
        let host = match &settings.host {
            Some(host) => host.clone(),
            None if Path::new(SOCKET_FOLDER).is_dir() => SOCKET_FOLDER.to_owned(),
            None => "localhost".to_owned(),
        };
        let port = settings.port.unwrap_or(5432);
        let own_name = || env::var("USER").or_else(|_| env::var("LOGNAME")).ok();
        let user = settings.user.clone().or_else(own_name);
        let database = settings.dbname.clone().or_else(|| user.clone());

        let in_password_file = || {
            let path = match &settings.passfile {
                Some(path) => PathBuf::from(path),
                None => env::home_dir()?.join(".pgpass"),
            };
            let wanted = [
                if host == SOCKET_FOLDER {
                    "localhost"
                } else {
                    &host
                },
                &port.to_string(),
                database.as_deref().unwrap_or_default(),
                user.as_deref().unwrap_or_default(),
            ];
            password_file::find(&path, wanted)
        };
        let password = settings
            .password
            .clone()
            .or_else(|| password_in_environment(&host))
            .or_else(in_password_file);

        let tls = if host.starts_with('/') {
            Tls::none()
        } else {
            Tls::new(settings, is_loopback(&host))?
        };
        let connect_seconds = settings.connect_timeout.unwrap_or(10);
        let application_name = settings.application_name.as_deref().unwrap_or("fatwood");
        Ok(Self {
            host,
            port,
            database,
            user,
            password,
            channel_binding: settings.channel_binding.clone(),
            options: session_options(settings),
            application_name: application_name.to_owned(),
            tls,
            connect_timeout: (connect_seconds > 0)
                .then(|| Duration::from_secs(connect_seconds.into())),
            lock_timeout_seconds: settings.lock_timeout.unwrap_or(15),
        })
    }

    /// The client's settings, but for those of TLS.
    pub fn config(&self) -> Result<Config> {
        let channel_binding = match self.channel_binding.as_deref() {
            Some("disable") => ChannelBinding::Disable,
            Some("prefer") | None => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(other) => {
                return Err(Error::refused(format!(
                    "option channel_binding={other} is invalid: give disable, prefer or require"
                )));
            }
        };
        let mut config = Config::new();
        config
            .host(&self.host)
            .port(self.port)
            .application_name(&self.application_name)
            .channel_binding(channel_binding)
            .keepalives_idle(KEEPALIVE_IDLE)
            .keepalives_interval(KEEPALIVE_INTERVAL)
            .keepalives_retries(KEEPALIVE_PROBES);
        if let Some(database) = &self.database {
            config.dbname(database);
        }
        if let Some(user) = &self.user {
            config.user(user);
        }
        if let Some(password) = &self.password {
            config.password(password);
        }
        if let Some(options) = &self.options {
            config.options(options);
        }
        Ok(config)
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
