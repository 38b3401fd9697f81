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
use tonic::{Code, Status};

use super::{Ending, Options, exit};
use crate::{
    launch::BUDGET_SHARE,
    protocol::{GREET, Welcome},
    transport::{Client, Credentials, cause, causes, encode, just},
};

/// The longest that one attempt to greet the driver waits for it.
const GREET_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What an executor knows once it has reached its driver, and before it joins.
pub(super) struct Contact {
    pub driver: SocketAddr,
    pub credentials: Credentials,
    pub welcome: Welcome,
    pub threads: usize,
    pub memory: u64,
}

/// A driver that has answered, and the credentials that it accepted.
struct Greeted {
    driver: SocketAddr,
    credentials: Credentials,
    welcome: Welcome,
}

impl Contact {
    /// Finds the driver, moves to its working folder, and chooses the threads and the memory.
    pub fn make(options: &Options) -> Result<Self, Ending> {
        let threads = options.threads.map(NonZero::get);
        if threads.is_some_and(|threads| threads > MAX_THREADS) {
            return Err(Ending::Usage(format!(
                "--threads must be from 1 to {MAX_THREADS}"
            )));
        }

        let Greeted {
            driver,
            credentials,
            mut welcome,
        } = find_driver(options)?;
        if let Some(folder) = &options.local_dir {
            welcome.settings.local_dir =
                Some(std::path::absolute(folder).unwrap_or_else(|_| folder.clone()));
        }
        if let Some(folder) = &welcome.folder {
            // If this machine lacks the folder, a task that needs a relative path says so.
            let _ = env::set_current_dir(folder);
        }
        // A launcher may have started this process under a name such as `exe`.
        let _ = fs::write("/proc/self/comm", "fatwood-exec");

        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = threads.or(welcome.settings.threads).unwrap_or(cores);
        let memory = match options.memory.or(welcome.settings.memory) {
            Some(memory) => memory,
            None => default_budget(threads, cores)?,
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

/// The memory budget of an executor that was given none. It follows from Slurm's grant, or else
/// from the executor's share of the cores.
fn default_budget(threads: usize, cores: usize) -> Result<u64, Ending> {
    if let Some(budget) = slurm_budget(threads) {
        return Ok(budget);
    }
    let machine_budget = default_memory().map_err(|error| Ending::Refused(error.to_string()))?;
    Ok(machine_budget / cores as u64 * threads.min(cores) as u64)
}

/// The budget, in bytes, that fits the memory which Slurm has granted for these threads.
fn slurm_budget(threads: usize) -> Option<u64> {
    // Slurm counts in mebibytes, and 0 means all.
    let positive = |name| {
        let number: f64 = env::var(name).ok()?.parse().ok()?;
        (number > 0.0).then_some(number)
    };
    let threads = threads as f64;
    let mebibytes_per_cpu = match positive("SLURM_MEM_PER_CPU") {
        Some(mebibytes) => mebibytes,
        None => positive("SLURM_MEM_PER_NODE")? / positive("SLURM_CPUS_ON_NODE")?.max(threads),
    };
    let granted_bytes = mebibytes_per_cpu * threads * f64::from(1 << 20);
    Some((granted_bytes * BUDGET_SHARE) as u64)
}

/// Reads the credentials and greets the driver. Without a launcher, it waits for the driver to
/// appear.
fn find_driver(options: &Options) -> Result<Greeted, Ending> {
    let driver = &options.driver;
    let port = driver
        .rsplit_once(':')
        .and_then(|(_, port)| port.parse().ok())
        .ok_or_else(|| Ending::Usage(format!("--driver {driver}: expected HOST:PORT")))?;
    let path = match &options.credentials {
        Some(path) => path.clone(),
        None => Credentials::default_path(port).map_err(Ending::Usage)?,
    };
    if options.has_launcher() {
        return greet(driver, credentials_from_launcher()?, GREET_TIMEOUT);
    }

    let started = Instant::now();
    let max_wait = options.executor_wait.unwrap_or(EXECUTOR_WAIT);
    let timeout = GREET_TIMEOUT.min(max_wait);
    loop {
        let credentials = credentials_from_file(&path);
        let tried = credentials.as_ref().ok().cloned();
        match credentials.and_then(|credentials| greet(driver, credentials, timeout)) {
            // An executor that starts before its driver may read the file that a killed driver has
            // left. So a refusal is final only if the file is still the same.
            Err(Ending::Refused(_)) if credentials_from_file(&path).ok() != tried => {}
            Err(Ending::Lost(_)) if started.elapsed() < max_wait => thread::sleep(RETRY_PAUSE),
            outcome => return outcome,
        }
    }
}

/// Reads the credentials in a file. A missing file is worth another try, since the driver may yet
/// write it.
fn credentials_from_file(path: &Path) -> Result<Credentials, Ending> {
    let credentials = fs::read_to_string(path).and_then(|line| Credentials::from_line(&line));
    credentials.map_err(|error| {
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

/// Reads the credentials from standard input, and has the process end when that does. The launcher
/// keeps the pipe open for as long as it wants this executor.
fn credentials_from_launcher() -> Result<Credentials, Ending> {
    let mut line = String::new();
    if let Ok(0) = io::stdin().read_line(&mut line) {
        exit(0);
    }
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        exit(0)
    });
    Credentials::from_line(&line)
        .map_err(|error| Ending::Refused(format!("standard input: {error}")))
}

/// Tries each address of `driver`, a host and a port, until one can be reached.
fn greet(driver: &str, credentials: Credentials, timeout: Duration) -> Result<Greeted, Ending> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| cannot_reach(driver, &cause(&error)))?;
    let addresses = driver
        .to_socket_addrs()
        .map_err(|error| cannot_reach(driver, &cause(&error)))?;

    let mut last_failure = cannot_reach(driver, "no address");
    for address in addresses {
        match runtime.block_on(greet_at(address, driver, &credentials, timeout)) {
            Ok(welcome) => {
                return Ok(Greeted {
                    driver: address,
                    credentials,
                    welcome,
                });
            }
            Err(failure @ Ending::Lost(_)) => last_failure = failure,
            Err(failure) => return Err(failure),
        }
    }
    Err(last_failure)
}

/// Calls [`GREET`] at one address. `driver` is the name that errors use for it.
async fn greet_at(
    address: SocketAddr,
    driver: &str,
    credentials: &Credentials,
    timeout: Duration,
) -> Result<Welcome, Ending> {
    let client = Client::new(address, credentials, timeout)
        .map_err(|error| wrong_secret(driver, &cause(&error)))?;
    let messages = match client.open(GREET, just(encode(&()))).await {
        Ok(messages) => messages,
        Err(status) if status.code() == Code::FailedPrecondition => {
            let why = status.message();
            return Err(Ending::Refused(format!("cannot join {driver}: {why}")));
        }
        Err(status) if is_tls_failure(&status) => {
            return Err(wrong_secret(driver, &cause(&status)));
        }
        Err(status) => return Err(cannot_reach(driver, &cause(&status))),
    };
    messages
        .only()
        .await
        .map_err(|why| cannot_reach(driver, &why))
}

/// Whether TLS turned the call down, which it reports as invalid data.
fn is_tls_failure(status: &Status) -> bool {
    causes(status)
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|error| error.kind() == io::ErrorKind::InvalidData)
}

fn cannot_reach(driver: &str, why: &str) -> Ending {
    Ending::Lost(format!("cannot reach the driver at {driver}: {why}"))
}

fn wrong_secret(driver: &str, why: &str) -> Ending {
    Ending::Refused(format!(
        "wrong secret: the credentials are not those of the job at {driver} ({why})"
    ))
}
