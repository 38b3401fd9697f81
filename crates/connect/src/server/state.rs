//! What a server holds: the engine, and each session with its operations.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use fatwood_core::Context;
use fatwood_sql::internal::GlobalViews;
use parking_lot::Mutex;

use super::{Options, Start, failures::Failures, operation::Operation};
use crate::{
    error::{Result, invalid},
    rdd::{Application, Host, SessionName},
    session::{Client, Python},
};

pub struct State {
    pub options: Options,
    pub failures: Failures,
    /// The program of a private server.
    pub application: Option<Application>,
    /// The global temporary views of that program.
    global_views: Mutex<GlobalViews>,
    start: Start,
    context: Mutex<Option<Context>>,
    sessions: Mutex<HashMap<SessionName, Arc<Visit>>>,
}

/// A session as the server keeps it.
pub struct Visit {
    pub client: Arc<Client>,
    pub operations: Mutex<HashMap<String, Arc<Operation>>>,
    /// The ids of the operations that their client has left. A client sends an unknown operation again, and
    /// so would repeat a write, if it were not told that.
    pub abandoned: Mutex<HashSet<String>>,
    last_call: Mutex<Instant>,
}

impl State {
    pub fn new(options: Options, start: Start) -> Result<Self> {
        let state = Self {
            application: options.is_private.then(Application::new),
            options,
            failures: Failures::default(),
            global_views: Mutex::default(),
            start,
            context: Mutex::default(),
            sessions: Mutex::default(),
        };
        if !state.options.is_private {
            // A wrong master or setting is reported now, and not to the first client.
            state.new_client("")?;
        }
        Ok(state)
    }

    /// The engine, if it has been started.
    pub fn running_context(&self) -> Option<Context> {
        self.context.try_lock()?.clone()
    }

    /// The session of this name, if there is one. This counts as a call to it.
    pub fn find(&self, name: &SessionName) -> Option<Arc<Visit>> {
        let visit = self.sessions.lock().get(name)?.clone();
        *visit.last_call.lock() = Instant::now();
        Some(visit)
    }

    /// The session of this name, which is started if there is none.
    pub fn visit(&self, name: &SessionName) -> Result<Arc<Visit>> {
        match self.find(name) {
            Some(visit) => Ok(visit),
            None => Ok(self.admit(name, self.new_client(&name.1)?)),
        }
    }

    fn new_client(&self, id: &str) -> Result<Client> {
        let python = match &self.application {
            Some(application) => application.python.clone(),
            None => Arc::new(Python::plain()),
        };
        let client = Client::new(id, self.context(None)?, &self.options.settings, python)?;
        client.engine.set_global_views(&self.global_views.lock());
        Ok(client)
    }

    /// Does `work` for a client. On a private server, the program's other sessions then get the global
    /// temporary views, if it has changed those.
    pub fn sharing_views<R>(&self, client: &Client, work: impl FnOnce() -> R) -> R {
        if !self.options.is_private {
            return work();
        }
        let before = client.engine.global_views();
        let outcome = work();
        let after = client.engine.global_views();
        if after != before {
            let mut shared = self.global_views.lock();
            for visit in self.sessions.lock().values() {
                visit.client.engine.set_global_views(&after);
            }
            *shared = after;
        }
        outcome
    }

    /// Makes `client` the session of this name, unless there is one already.
    pub fn admit(&self, name: &SessionName, client: Client) -> Arc<Visit> {
        let visit = Arc::new(Visit {
            client: Arc::new(client),
            operations: Mutex::default(),
            abandoned: Mutex::default(),
            last_call: Mutex::new(Instant::now()),
        });
        self.sessions
            .lock()
            .entry(name.clone())
            .or_insert(visit)
            .clone()
    }

    /// Ends a session, and cancels its work.
    pub fn end(&self, name: &SessionName) -> Option<Arc<Visit>> {
        let visit = self.sessions.lock().remove(name)?;
        for (_, operation) in visit.operations.lock().drain() {
            operation.cancel();
        }
        Some(visit)
    }

    /// Ends the operations and the sessions that their clients have left.
    pub fn sweep(&self) {
        let sessions = self.sessions.lock().clone();
        for (name, visit) in sessions {
            let mut operations = visit.operations.lock();
            for (id, operation) in operations.extract_if(|_, operation| operation.is_abandoned()) {
                visit.abandoned.lock().insert(id);
                operation.cancel();
            }
            if operations.values().any(|operation| operation.is_attached()) {
                *visit.last_call.lock() = Instant::now();
            }
            drop(operations);
            if visit.last_call.lock().elapsed() > self.options.session_timeout {
                self.end(&name);
            }
        }
    }

    /// Ends all sessions, and lets go of the engine.
    pub fn close(&self) {
        let names = Vec::from_iter(self.sessions.lock().keys().cloned());
        for name in names {
            self.end(&name);
        }
        if let Some(application) = &self.application {
            application.close();
        }
        if let Some(context) = self.context.lock().take() {
            context.stop();
        }
    }
}

impl Host for State {
    fn context(&self, master: Option<&str>) -> Result<Context> {
        let mut context = self.context.lock();
        if let Some(running) = &*context {
            return Ok(running.clone());
        }
        let jobs = self
            .application
            .as_ref()
            .map(|application| application.jobs.clone());
        let listener = move |event: &_| jobs.iter().for_each(|jobs| jobs.hear(event));
        Ok(context
            .insert((self.start)(master, Box::new(listener))?)
            .clone())
    }

    fn session(&self, name: &SessionName) -> Result<Arc<Client>> {
        let visit = self
            .find(name)
            .ok_or_else(|| invalid("the session has been stopped"))?;
        Ok(visit.client.clone())
    }
}
