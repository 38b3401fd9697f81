//! The driver's side: it listens, has executors launched, and watches over them until its context
//! is dropped.

mod roster;
mod service;

use std::{
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use fatwood_core::{
    Error, Result,
    internal::{ClusterSettings, DriverEndpoint, ExecutorId, Executors, Master, Order, SigningKey},
};
use parking_lot::Mutex;
use roster::Roster;
use service::Service;
use tokio::runtime::Runtime;

use crate::{
    launch::{self, Launched},
    protocol::{News, Welcome},
    transport::{self, Credentials, Server, encode},
};

/// How often the watching thread looks at the launched programs and ticks the scheduler.
const TICK: Duration = Duration::from_millis(50);
/// How often the driver checks while executors come at the start, or go at the end.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How long the executors get to clean up.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// The driver's network serves about as much as that of an executor with this many tasks.
const NETWORK_LOAD: usize = 4;

/// The executors of one context, as its driver sees them.
struct Cluster {
    roster: Arc<Roster>,
    endpoint: DriverEndpoint,
    executor_wait: Duration,
    /// `None` once the cluster has stopped.
    running: Mutex<Option<Running>>,
}

/// The parts of a cluster that end when it stops.
struct Running {
    launched: Launched,
    network: Network,
}

/// A runtime that may be dropped inside another.
struct Network(Option<Runtime>);

impl Drop for Network {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Launches the executors that `master` asks for, and waits until enough have joined.
pub(crate) fn start(
    master: Master,
    settings: ClusterSettings,
    endpoint: DriverEndpoint,
) -> Result<Arc<dyn Executors>> {
    let cluster = Cluster::launch(&master, settings, endpoint).map_err(Error::Cluster)?;
    match cluster.await_executors() {
        Ok(()) => Ok(cluster),
        Err(why) => {
            cluster.stop();
            Err(Error::Cluster(why))
        }
    }
}

impl Cluster {
    /// Starts the server, the executors and the thread that watches them.
    fn launch(
        master: &Master,
        mut settings: ClusterSettings,
        endpoint: DriverEndpoint,
    ) -> Result<Arc<Self>, String> {
        let server = Server::bind(launch::address(master))?;
        let credentials = Credentials::generate()?;
        let runtime = transport::runtime(NETWORK_LOAD)
            .map_err(|cause| format!("cannot start the network's threads: {cause}"))?;
        let handle = runtime.handle().clone();
        let network = Network(Some(runtime));
        let launched = launch::start(
            master,
            &mut settings,
            server.address,
            &credentials,
            &endpoint,
        )?;

        let roster = Arc::new(Roster::new());
        let timeout = settings.executor_timeout;
        let executor_wait = settings.executor_wait;
        // Only a path in UTF-8 can be sent.
        let folder = std::env::current_dir()
            .ok()
            .filter(|folder| folder.to_str().is_some());
        if let Some(local_dir) = &settings.local_dir
            && local_dir.to_str().is_none()
        {
            return Err("the name of the local folder is not UTF-8".into());
        }
        let welcome = encode(&Welcome {
            settings,
            folder,
            is_open: !server.address.ip().is_loopback(),
            // SAFETY: the key goes only to an executor that has authenticated itself and runs this
            // build, as the transport checks before any call is handled, and only over TLS.
            signing_key: unsafe { SigningKey::of_this_process() },
        });
        let service = Service {
            roster: roster.clone(),
            endpoint: endpoint.clone(),
            welcome,
        };
        let _runtime_guard = handle.enter();
        server.serve(&credentials, timeout, Arc::new(service))?;

        let cluster = Arc::new(Self {
            roster,
            endpoint,
            executor_wait,
            running: Mutex::new(Some(Running { launched, network })),
        });
        let watched = Arc::downgrade(&cluster);
        thread::Builder::new()
            .name("fatwood-watch".into())
            .spawn(move || Self::watch(&watched))
            .map_err(|cause| format!("cannot start a thread: {cause}"))?;
        Ok(cluster)
    }

    /// Waits for the first executor, and a little for more, since plans are sized by the executors
    /// that there are.
    fn await_executors(&self) -> Result<(), String> {
        let started = Instant::now();
        loop {
            self.check_executors()?;
            let ready = self.roster.ready();
            let is_enough =
                self.running.lock().as_ref().is_none_or(|running| {
                    running.launched.is_enough(ready.count, ready.unchanged_for)
                });
            if is_enough || (ready.count > 0 && started.elapsed() > self.executor_wait) {
                return Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Restarts programs that have ended and ticks the scheduler, until the cluster stops or is
    /// dropped.
    fn watch(cluster: &Weak<Self>) {
        while let Some(cluster) = cluster.upgrade() {
            match &mut *cluster.running.lock() {
                Some(running) => {
                    let joins = cluster.roster.joins();
                    let departed = cluster.roster.take_departed();
                    running.launched.supervise(joins, &departed);
                }
                None => return,
            }
            match cluster.check_executors() {
                Ok(()) => cluster.endpoint.tick(),
                Err(why) => cluster.endpoint.fail_jobs(why),
            }
            drop(cluster);
            thread::sleep(TICK);
        }
    }

    /// Fails if there is no executor, and none can be expected.
    fn check_executors(&self) -> Result<(), String> {
        let ready = self.roster.ready();
        let running = self.running.lock();
        let Some(Running { launched, .. }) = &*running else {
            return Ok(());
        };
        if ready.count > 0 {
            return Ok(());
        }

        let refusal = match self.roster.refusal() {
            Some(why) => format!("; {why}"),
            None => String::new(),
        };
        if let Some(why) = launched.failure() {
            return Err(format!("there is no executor: {why}{refusal}"));
        }
        if ready.unchanged_for > self.executor_wait {
            return Err(format!(
                "no executor has joined for {} s{refusal}; {}, or raise the join timeout",
                self.executor_wait.as_secs_f64(),
                launched.advice
            ));
        }
        Ok(())
    }
}

impl Executors for Cluster {
    fn send(&self, to: Option<ExecutorId>, order: Order) {
        self.roster.send(to, &News::Order(order));
    }

    fn stop(&self) {
        let Some(Running { launched, network }) = self.running.lock().take() else {
            return;
        };
        let mut deadline = Instant::now();
        if self.roster.joins() > 0 {
            deadline += SHUTDOWN_TIMEOUT;
        }

        self.roster.close();
        launched.stop(deadline);
        while self.roster.ready().count > 0 && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        drop(network);
    }
}
