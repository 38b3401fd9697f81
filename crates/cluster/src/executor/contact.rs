//! Finding the driver, and settling this executor's size.

use std::{
    env, fs, io,
    net::{SocketAddr, ToSocketAddrs},
    num::NonZero,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use fatwood_core::internal::{EXECUTOR_WAIT, MAX_THREADS, default_memory};
use tonic::Code;

use super::{Ending, Options, exit};
use crate::{
    launch::BUDGET_SHARE,
    protocol::{GREET, Welcome},
    transport::{Client, Credentials, cause, causes, encode, just},
};

const TRY_TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Contact {
    pub driver: SocketAddr,
    pub credentials: Credentials,
    pub welcome: Welcome,
    pub threads: usize,
    pub memory: u64,
}

impl Contact {
    pub fn make(options: &Options) -> Result<Self, Ending> {
        if options
            .threads
            .is_some_and(|threads| threads.get() > MAX_THREADS)
        {
            return Err(Ending::Usage(format!(
                "--threads must be from 1 to {MAX_THREADS}"
            )));
        }
        let (driver, credentials, mut welcome) = find(options)?;
        if let Some(folder) = &options.local_dir {
            welcome.settings.local_dir =
                Some(std::path::absolute(folder).unwrap_or_else(|_| folder.clone()));
        }
        // If this machine lacks the folder, a task that needs a relative path says so.
        let _ = welcome.folder.as_ref().map(env::set_current_dir);
        // A launcher may have started it under a name such as `exe`.
        let _ = fs::write("/proc/self/comm", "fatwood-exec");
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = options
            .threads
            .map(NonZero::get)
            .or(welcome.settings.threads)
            .unwrap_or(cores);
        let memory = match options
            .memory
            .or(welcome.settings.memory)
            .or_else(|| granted_by_slurm(threads))
        {
            Some(memory) => memory,
            None => {
                default_memory().map_err(|error| Ending::Refused(error.to_string()))? / cores as u64
                    * threads.min(cores) as u64
            }
        };
        Ok(Self {
            driver,
            credentials,
            welcome,
            threads,
            memory,
        })
    }
}

/// Slurm counts in mebibytes, and 0 means all.
fn granted_by_slurm(threads: usize) -> Option<u64> {
    let number = |name| {
        env::var(name)
            .ok()?
            .parse::<f64>()
            .ok()
            .filter(|number| *number > 0.0)
    };
    let on_node =
        || Some(number("SLURM_MEM_PER_NODE")? / number("SLURM_CPUS_ON_NODE")?.max(threads as f64));
    Some(
        (number("SLURM_MEM_PER_CPU").or_else(on_node)?
            * threads as f64
            * f64::from(1 << 20)
            * BUDGET_SHARE) as u64,
    )
}

type Found = (SocketAddr, Credentials, Welcome);

fn find(options: &Options) -> Result<Found, Ending> {
    let port = options
        .driver
        .rsplit_once(':')
        .and_then(|(_, port)| port.parse().ok());
    let port = port
        .ok_or_else(|| Ending::Usage(format!("--driver {}: expected HOST:PORT", options.driver)))?;
    let path = options
        .credentials
        .clone()
        .map_or_else(|| Credentials::default_path(port), Ok)
        .map_err(Ending::Usage)?;
    if options.has_launcher() {
        return greet(&options.driver, from_launcher()?, TRY_TIMEOUT);
    }
    // It may have been started before its driver, and may then see the file that a killed one has
    // left.
    let started = Instant::now();
    let patience = options.executor_wait.unwrap_or(EXECUTOR_WAIT);
    loop {
        let credentials = from_file(&path);
        let has_changed = |tried: Option<Credentials>| tried != from_file(&path).ok();
        let tried = credentials.as_ref().ok().cloned();
        match credentials
            .and_then(|credentials| greet(&options.driver, credentials, TRY_TIMEOUT.min(patience)))
        {
            Err(Ending::Refused(_)) if has_changed(tried) => {}
            Err(Ending::Lost(_)) if started.elapsed() < patience => thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}

fn from_file(path: &Path) -> Result<Credentials, Ending> {
    fs::read_to_string(path)
        .and_then(|line| Credentials::from_line(&line))
        .map_err(|error| {
            let why = format!(
                "cannot read {}: {error}; copy the driver's credentials there, or name their file",
                path.display()
            );
            if error.kind() == io::ErrorKind::NotFound {
                Ending::Lost(why)
            } else {
                Ending::Refused(why)
            }
        })
}

/// The launcher keeps the pipe open for as long as it wants this executor.
fn from_launcher() -> Result<Credentials, Ending> {
    let mut line = String::new();
    if io::stdin()
        .read_line(&mut line)
        .is_ok_and(|length| length == 0)
    {
        exit(0);
    }
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        exit(0)
    });
    Credentials::from_line(&line)
        .map_err(|error| Ending::Refused(format!("standard input: {error}")))
}

fn greet(driver: &str, credentials: Credentials, timeout: Duration) -> Result<Found, Ending> {
    let unreachable =
        |why: String| Ending::Lost(format!("cannot reach the driver at {driver}: {why}"));
    let wrong_secret = |why: String| {
        Ending::Refused(format!(
            "wrong secret: the credentials are not those of the job at {driver} ({why})"
        ))
    };
    let attempt = async |address| {
        let client = Client::new(address, &credentials, timeout)
            .map_err(|error| wrong_secret(cause(&error)))?;
        let is_tls = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
        let messages =
            client
                .open(GREET, just(encode(&())))
                .await
                .map_err(|status| match status.code() {
                    Code::FailedPrecondition => {
                        Ending::Refused(format!("cannot join {driver}: {}", status.message()))
                    }
                    _ if causes(&status).any(|error| error.downcast_ref().is_some_and(is_tls)) => {
                        wrong_secret(cause(&status))
                    }
                    _ => unreachable(cause(&status)),
                })?;
        messages.only().await.map_err(unreachable)
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| unreachable(cause(&error)))?;
    let mut outcome = Err(unreachable("no address".into()));
    for address in driver
        .to_socket_addrs()
        .map_err(|error| unreachable(cause(&error)))?
    {
        outcome = runtime
            .block_on(attempt(address))
            .map(|welcome| (address, credentials.clone(), welcome));
        if !matches!(outcome, Err(Ending::Lost(_))) {
            break;
        }
    }
    outcome
}
