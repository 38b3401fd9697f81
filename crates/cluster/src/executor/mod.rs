//! An executor process: it joins a driver, obeys it, and ends with it.

mod contact;
mod link;
mod options;

use std::{
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    process,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use contact::Contact;
use fatwood_core::internal::Executor;
use fatwood_shuffle::internal::Resources;
use futures::StreamExt;
use link::{Links, Peers};
pub use options::Options;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::spawn_blocking,
};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    protocol::{FETCH, Hello, JOIN, News},
    transport::{self, Call, Client, Handler, Messages, Server, cause, encode, just},
};

/// The executor's resources, kept here so that [`exit`] can remove their scratch folder.
static RESOURCES: OnceLock<Arc<Resources>> = OnceLock::new();

/// Why an executor ends before its driver has said goodbye.
pub enum Ending {
    /// The executor's arguments make no sense.
    Usage(String),
    /// Starting the executor again would not help.
    Refused(String),
    /// Starting the executor again may help.
    Lost(String),
}

/// Runs tasks until the driver is gone, and ends the process.
pub fn serve(options: Result<Options, Ending>) -> ! {
    // The caller may be inside a runtime, which must not start another. So a new thread does it.
    let outcome = thread::spawn(|| run(options?)).join();
    end(outcome.unwrap_or_else(|_| Err(Ending::Lost("it panicked".into()))))
}

/// Finds the driver, works for it, and ends the process. It returns only if it cannot start the
/// work.
fn run(options: Options) -> Result<(), Ending> {
    let contact = Contact::make(&options)?;
    let runtime =
        transport::runtime(contact.threads).map_err(|cause| Ending::Lost(cause.to_string()))?;
    // Once spawned, the work is polled by the thread that reads the socket, which saves each order
    // a hop.
    let outcome = match runtime.block_on(runtime.spawn(work(contact))) {
        Ok(outcome) => outcome,
        Err(panic) => Err(Ending::Lost(panic.to_string())),
    };
    // If the driver is gone, so is its launcher, which ends this process without a word.
    if options.has_launcher() && outcome.is_err() {
        thread::sleep(Duration::from_millis(300));
    }
    end(outcome)
}

/// Prints any error, and ends the process with the code that tells a launcher whether to try again.
fn end(outcome: Result<(), Ending>) -> ! {
    let (code, why) = match outcome {
        Ok(()) => exit(0),
        Err(Ending::Lost(why)) => (1, why),
        Err(Ending::Usage(why)) => (2, why),
        Err(Ending::Refused(why)) => (3, why),
    };
    let _ = writeln!(io::stderr(), "error: executor: {why}");
    exit(code)
}

/// Removes this process's temporary files, and ends it.
fn exit(code: i32) -> ! {
    fatwood_core::internal::remove_copies();
    if let Some(resources) = RESOURCES.get() {
        resources.scratch.remove();
    }
    process::exit(code)
}

/// Joins the driver, and carries out its orders until it says goodbye.
async fn work(contact: Contact) -> Result<(), Ending> {
    let Contact {
        driver,
        credentials,
        welcome,
        threads,
        memory,
    } = contact;
    let timeout = welcome.settings.executor_timeout;
    let lost = |why: String| {
        Ending::Lost(format!(
            "the connection to the driver at {driver} ended ({why})"
        ))
    };

    // SAFETY: the key is that of the driver, which has authenticated itself, and which welcomes
    // only executors that run its own build.
    unsafe { welcome.signing_key.adopt() };

    exit_on_signals().map_err(|error| Ending::Refused(error.to_string()))?;
    raise_open_file_limit();
    let resources = RESOURCES.get_or_init(|| Arc::new(welcome.settings.resources(memory, threads)));
    let address = listen_address(driver, welcome.is_open);
    let server = Server::bind(&address.to_string()).map_err(Ending::Lost)?;
    let client = Client::new(driver, &credentials, timeout)
        .map_err(|error| Ending::Refused(cause(&error)))?;

    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let hello = Hello {
        port: server.address.port(),
        host,
        process: process::id(),
        threads,
        memory: memory as usize,
    };
    let (outbox, replies) = mpsc::unbounded_channel();
    let messages = just(encode(&hello)).chain(UnboundedReceiverStream::new(replies));
    let mut news = client
        .clone()
        .open(JOIN, messages)
        .await
        .map_err(|status| lost(cause(&status)))?;

    let peers = Arc::new(Peers::new(driver.ip(), credentials.clone(), timeout));
    let id = news.next().await.map_err(lost)?;
    let links = Box::new(Links::new(client, outbox, peers.clone()));
    let is_driver_remote = !driver.ip().is_loopback();
    let executor = Executor::start(id, threads, resources.clone(), links, is_driver_remote)
        .map_err(|error| Ending::Refused(error.to_string()))?;
    server
        .serve(
            &credentials,
            timeout,
            Arc::new(BlockService(executor.clone())),
        )
        .map_err(Ending::Refused)?;

    loop {
        match news.next().await.map_err(lost)? {
            News::Order(order) => {
                if let Some(freed) = executor.obey(order) {
                    // Dropping what the order has freed may block.
                    spawn_blocking(|| drop(freed));
                }
            }
            News::Joined(peer, address) => peers.add(peer, address),
            News::Left(peer) => peers.remove(peer),
            News::Goodbye => return Ok(()),
        }
    }
}

/// Makes each signal that asks the process to end remove its files first.
fn exit_on_signals() -> io::Result<()> {
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            if signals.recv().await.is_some() {
                exit(128 + kind.as_raw_value());
            }
        });
    }
    Ok(())
}

/// Allows as many open files as the system does, since an executor has up to two connections for
/// each peer. If the limit stays, one connection too many fails as a lost fetch does.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: maximum,
        maximum,
    };
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Where this executor serves blocks: any free port, on loopback unless the driver listens beyond
/// it.
fn listen_address(driver: SocketAddr, is_open: bool) -> SocketAddr {
    let ip: IpAddr = match (driver.is_ipv4(), is_open) {
        (true, true) => Ipv4Addr::UNSPECIFIED.into(),
        (true, false) => Ipv4Addr::LOCALHOST.into(),
        (false, true) => Ipv6Addr::UNSPECIFIED.into(),
        (false, false) => Ipv6Addr::LOCALHOST.into(),
    };
    SocketAddr::new(ip, 0)
}

/// Serves this executor's outputs to its peers.
struct BlockService(Arc<Executor>);

impl Handler for BlockService {
    async fn handle(self: Arc<Self>, call: Call) -> Result<Messages, String> {
        if call.method != FETCH {
            return Err(format!("an executor has no method {}", call.method));
        }
        let should_compress = !call.is_local;
        let request = call.messages.only().await?;
        let blocks = spawn_blocking(move || encode(&self.0.serve(&request, should_compress)));
        blocks.await.map(just).map_err(|error| cause(&error))
    }
}
