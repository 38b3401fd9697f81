//! `fatwood serve`, and the server that `submit` runs too.

use std::{
    env, fs,
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use fatwood_connect::{Options, Server, Tls};
use fatwood_core::events::Event;
use parking_lot::Mutex;

use crate::{
    arguments::spark::{Serve, Spark},
    failure::{Failure, Result},
    formats,
    interrupt::{self, Watch},
    job::zone_of_machine,
    notices::Notices,
    stdout,
};

/// A running server, and the guard that removes its engine's files after it.
pub struct Serving {
    pub server: Server,
    pub notices: Notices,
    _watch: Arc<Mutex<Option<Watch>>>,
}

pub fn run(serve: Serve) -> Result {
    let chosen = match &serve.token_file {
        Some(path) => Some(String::from_utf8_lossy(&read(path)?).trim().to_owned()),
        None if serve.private => None,
        None => env::var("FATWOOD_TOKEN").ok(),
    };
    if chosen.as_ref().is_some_and(String::is_empty) {
        return Err(Failure::Usage("the token is empty".into()));
    }
    // A token that the user has chosen is not shown.
    let (token, shown) = match chosen {
        _ if serve.no_token => (None, String::new()),
        Some(token) => (Some(token), String::new()),
        None => {
            let token = new_token()?;
            let shown = format!(";token={token}");
            (Some(token), shown)
        }
    };
    let tls = match serve.tls_cert.zip(serve.tls_key) {
        Some((certificate, key)) => Some(Tls {
            certificate: read(&certificate)?,
            key: read(&key)?,
        }),
        None => None,
    };
    let with_tls = if tls.is_some() { ";use_ssl=true" } else { "" };

    let serving = serve.spark.start(Options {
        address: serve.listen,
        token,
        tls,
        session_timeout: if serve.private {
            Duration::MAX
        } else {
            serve.session_timeout
        },
        settings: serve.spark.settings()?,
        is_private: serve.private,
    })?;
    // Clients send a token without TLS only to this very name.
    let address = serving.server.address;
    let is_localhost = matches!(
        address.ip(),
        IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST)
    );
    let place = if is_localhost {
        format!("localhost:{}", address.port())
    } else {
        address.to_string()
    };
    let mut stdout = stdout::open()?;
    writeln!(stdout, "sc://{place}/{with_tls}{shown}")?;
    stdout.flush()?;

    if serve.private {
        io::copy(&mut io::stdin(), &mut io::sink())?;
        return Ok(());
    }
    loop {
        thread::park();
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| Failure::Usage(format!("{}: {cause}", path.display())))
}

/// A token that nobody can guess.
pub fn new_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Failure::Job(format!("cannot make a token: {cause}")))?;
    Ok(hex::encode(bytes))
}

impl Spark {
    /// The settings that each session starts with. A later one wins.
    pub fn settings(&self) -> Result<Vec<(String, String)>> {
        let own = [
            ("time_zone", zone_of_machine()?),
            ("warehouse", self.warehouse.clone()),
        ];
        let own = own.into_iter().map(|(key, value)| (key.to_owned(), value));
        Ok(own.chain(self.conf.clone()).collect())
    }

    /// Starts a server, whose engine follows these flags.
    pub fn start(&self, options: Options) -> Result<Serving> {
        let notices = Notices::default();
        let watch = Arc::new(Mutex::new(None));
        let flags = self.clone();
        let watching = watch.clone();
        let hear = Arc::new(notices.listener());
        let start = move |wanted: Option<&str>, listener| {
            let mut builder = flags.engine.builder_with(formats::known());
            // The flag and the variable come before the master that a script names.
            if let Some(master) = wanted
                && flags.engine.master.is_none()
                && env::var_os("FATWOOD_MASTER").is_none()
            {
                builder = builder.master(master);
            }
            if let Some(path) = &flags.event_log {
                builder = builder.event_log(path);
            }
            // Spark prints nothing for a write, so a script's output stays as it was there.
            let hear = hear.clone();
            let tell = move |event: &Event| {
                if !matches!(event, Event::RowsWritten { .. }) {
                    hear(event);
                }
            };
            let context = builder.listener(listener).listener(tell).build()?;
            *watching.lock() = Some(interrupt::watch(&context));
            Ok(context)
        };
        Ok(Serving {
            server: Server::start(options, Box::new(start))?,
            notices,
            _watch: watch,
        })
    }
}
