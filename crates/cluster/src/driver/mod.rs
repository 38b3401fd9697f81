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
    internal::{ClusterSettings, Desk, ExecutorId, Executors, Master, Order},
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

const TICK: Duration = Duration::from_millis(50);
/// How often it looks while executors come at the start, or go at the end.
const GLANCE: Duration = Duration::from_millis(2);
/// How long the executors get to clean up.
const FAREWELL: Duration = Duration::from_secs(5);
/// The network's threads serve about as much as those of an executor with this many tasks.
const WEIGHT: usize = 4;

struct Cluster {
    roster: Arc<Roster>,
    desk: Desk,
    executor_wait: Duration,
    /// `None` once it has stopped.
    running: Mutex<Option<(Launched, Network)>>,
}

/// A runtime that may be dropped inside another.
struct Network(Option<Runtime>);

impl Drop for Network {
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}

pub(crate) fn start(
    master: Master,
    settings: ClusterSettings,
    desk: Desk,
) -> Result<Arc<dyn Executors>> {
    let cluster = Cluster::launch(&master, settings, desk).map_err(Error::Cluster)?;
    match cluster.await_executors() {
        Ok(()) => Ok(cluster),
        Err(why) => {
            cluster.stop();
            Err(Error::Cluster(why))
        }
    }
}

impl Cluster {
    fn launch(
        master: &Master,
        mut settings: ClusterSettings,
        desk: Desk,
    ) -> Result<Arc<Self>, String> {
        let server = Server::bind(launch::address(master))?;
        let credentials = Credentials::generate()?;
        let runtime = transport::runtime(WEIGHT)
            .map_err(|cause| format!("cannot start the network's threads: {cause}"))?;
        let handle = runtime.handle().clone();
        let network = Network(Some(runtime));
        let launched = launch::start(master, &mut settings, server.address, &credentials, &desk)?;

        let roster = Arc::new(Roster::new());
        let timeout = settings.executor_timeout;
        let executor_wait = settings.executor_wait;
        let folder = std::env::current_dir()
            .ok()
            .filter(|folder| folder.to_str().is_some());
        if settings
            .local_dir
            .as_ref()
            .is_some_and(|folder| folder.to_str().is_none())
        {
            return Err("the name of the local folder is not UTF-8".into());
        }
        let welcome = encode(&Welcome {
            settings,
            folder,
            is_open: !server.address.ip().is_loopback(),
        });
        let _inside = handle.enter();
        server.serve(
            &credentials,
            timeout,
            Arc::new(Service {
                roster: roster.clone(),
                desk: desk.clone(),
                welcome,
            }),
        )?;

        let cluster = Arc::new(Self {
            roster,
            desk,
            executor_wait,
            running: Mutex::new(Some((launched, network))),
        });
        let watched = Arc::downgrade(&cluster);
        let watcher = thread::Builder::new()
            .name("fatwood-watch".into())
            .spawn(move || Self::watch(&watched));
        watcher
            .map(|_| cluster)
            .map_err(|cause| format!("cannot start a thread: {cause}"))
    }

    /// Plans are sized by the executors that there are, so it waits a little for more than the
    /// first.
    fn await_executors(&self) -> Result<(), String> {
        let started = Instant::now();
        loop {
            self.check_hope()?;
            let (ready, since) = self.roster.ready();
            let is_enough = self
                .running
                .lock()
                .as_ref()
                .is_none_or(|(launched, _)| launched.is_enough(ready, since));
            if is_enough || (ready > 0 && started.elapsed() > self.executor_wait) {
                return Ok(());
            }
            thread::sleep(GLANCE);
        }
    }

    fn watch(cluster: &Weak<Self>) {
        while let Some(cluster) = cluster.upgrade() {
            match &mut *cluster.running.lock() {
                Some((launched, _)) => {
                    launched.supervise(cluster.roster.joins(), &cluster.roster.take_dismissed())
                }
                None => return,
            }
            match cluster.check_hope() {
                Ok(()) => cluster.desk.tick(),
                Err(why) => cluster.desk.fail_jobs(why),
            }
            drop(cluster);
            thread::sleep(TICK);
        }
    }

    /// Fails if there is no executor, and none can be expected.
    fn check_hope(&self) -> Result<(), String> {
        let ((0, alone_for), Some((launched, _))) = (self.roster.ready(), &*self.running.lock())
        else {
            return Ok(());
        };
        let refusal = self
            .roster
            .refusal()
            .map(|why| format!("; {why}"))
            .unwrap_or_default();
        match launched.failure() {
            Some(why) => Err(format!("there is no executor: {why}{refusal}")),
            None if alone_for > self.executor_wait => Err(format!(
                "no executor has joined for {} s{refusal}; {}, or raise the join timeout",
                self.executor_wait.as_secs_f64(),
                launched.advice
            )),
            None => Ok(()),
        }
    }
}

impl Executors for Cluster {
    fn send(&self, to: Option<ExecutorId>, order: Order) {
        self.roster.send(to, &News::Order(order));
    }

    fn stop(&self) {
        let Some((launched, network)) = self.running.lock().take() else {
            return;
        };
        let deadline = Instant::now()
            + if self.roster.joins() > 0 {
                FAREWELL
            } else {
                Duration::ZERO
            };
        self.roster.close();
        launched.stop(deadline);
        while self.roster.ready().0 > 0 && Instant::now() < deadline {
            thread::sleep(GLANCE);
        }
        drop(network);
    }
}
