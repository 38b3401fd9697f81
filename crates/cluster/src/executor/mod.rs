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
use fatwood_core::internal::Worker;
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

static RESOURCES: OnceLock<Arc<Resources>> = OnceLock::new();

/// Why an executor ends before its driver has said goodbye.
pub enum Ending {
    /// Its arguments make no sense.
    Usage(String),
    /// Starting it again would not help.
    Refused(String),
    /// Starting it again may.
    Lost(String),
}

/// Runs tasks until the driver is gone, and ends the process.
pub fn serve(options: Result<Options, Ending>) -> ! {
    // The caller may be inside a runtime, which must not start another.
    let run = || {
        let options = options?;
        let has_launcher = options.has_launcher();
        let contact = Contact::make(&options)?;
        let runtime =
            transport::runtime(contact.threads).map_err(|cause| Ending::Lost(cause.to_string()))?;
        // Spawned, it is polled by the thread that reads the socket, which saves each order a hop.
        let outcome = runtime.block_on(runtime.spawn(work(contact)));
        // If the driver is gone, so is its launcher, which ends this process without a word.
        if has_launcher && !matches!(outcome, Ok(Ok(()))) {
            thread::sleep(Duration::from_millis(300));
        }
        end(outcome.unwrap_or_else(|panic| Err(Ending::Lost(panic.to_string()))))
    };
    end(thread::spawn(run)
        .join()
        .unwrap_or_else(|_| Err(Ending::Lost("it panicked".into()))))
}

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

fn exit(code: i32) -> ! {
    fatwood_core::internal::remove_copies();
    RESOURCES
        .get()
        .inspect(|resources| resources.scratch.remove());
    process::exit(code)
}

async fn work(
    Contact {
        driver,
        credentials,
        welcome,
        threads,
        memory,
    }: Contact,
) -> Result<(), Ending> {
    let timeout = welcome.settings.executor_timeout;
    let failed = |error: &dyn ToString| Ending::Refused(error.to_string());
    let lost = |why: String| {
        Ending::Lost(format!(
            "the connection to the driver at {driver} ended ({why})"
        ))
    };
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind).map_err(|error| failed(&error))?;
        tokio::spawn(async move {
            signals
                .recv()
                .await
                .map(|()| exit(128 + kind.as_raw_value()))
        });
    }
    // It has up to two connections for each peer. If the limit stays, one too many fails as a lost
    // fetch does.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    );
    let resources = RESOURCES.get_or_init(|| Arc::new(welcome.settings.resources(memory, threads)));
    let server =
        Server::bind(&own_address(driver, welcome.is_open).to_string()).map_err(Ending::Lost)?;
    let client =
        Client::new(driver, &credentials, timeout).map_err(|error| failed(&cause(&error)))?;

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
    let worker = Worker::start(
        id,
        threads,
        resources.clone(),
        links,
        !driver.ip().is_loopback(),
    );
    let worker = worker.map_err(|error| failed(&error))?;
    server
        .serve(&credentials, timeout, Arc::new(Blocks(worker.clone())))
        .map_err(Ending::Refused)?;
    loop {
        match news.next().await.map_err(lost)? {
            News::Order(order) => worker
                .obey(order)
                .into_iter()
                .for_each(|freed| _ = spawn_blocking(|| drop(freed))),
            News::Joined(peer, address) => peers.add(peer, address),
            News::Left(peer) => peers.remove(peer),
            News::Goodbye => return Ok(()),
        }
    }
}

fn own_address(driver: SocketAddr, is_open: bool) -> SocketAddr {
    let ip: IpAddr = match (driver.is_ipv4(), is_open) {
        (true, true) => Ipv4Addr::UNSPECIFIED.into(),
        (true, false) => Ipv4Addr::LOCALHOST.into(),
        (false, true) => Ipv6Addr::UNSPECIFIED.into(),
        (false, false) => Ipv6Addr::LOCALHOST.into(),
    };
    SocketAddr::new(ip, 0)
}

/// Serves this executor's outputs to its peers.
struct Blocks(Arc<Worker>);

impl Handler for Blocks {
    async fn handle(self: Arc<Self>, call: Call) -> Result<Messages, String> {
        if call.method != FETCH {
            return Err(format!("an executor has no method {}", call.method));
        }
        let should_compress = !call.is_near;
        let request = call.messages.only().await?;
        let blocks = spawn_blocking(move || encode(&self.0.serve(&request, should_compress)));
        blocks.await.map(just).map_err(|error| cause(&error))
    }
}
