//! What the server keeps of one client's session.

mod artifacts;
mod config;
mod frames;

use std::sync::Arc;

pub(crate) use artifacts::Artifacts;
pub(crate) use config::Config;
use fatwood_core::Context;
use fatwood_sql::{Aggregator, Session};
pub(crate) use frames::{Cached, Frames, Known};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    python::{Interpreter, Program, Request, Surroundings, end_workers_of},
};

/// One session. No other session sees its views, settings, functions, files or workers.
pub(crate) struct Client {
    /// The id that the client has chosen.
    pub id: String,
    /// The id that the server has chosen, by which a client notices that its session has been replaced.
    pub server_id: String,
    pub engine: Session,
    pub config: Mutex<Config>,
    pub frames: Mutex<Frames>,
    pub artifacts: Artifacts,
    /// What the session's Python functions run in. All the sessions of an application share it.
    pub python: Arc<Python>,
}

/// The surroundings of some Python functions. Their workers end with it.
pub(crate) struct Python(pub Mutex<Surroundings>);

impl Client {
    /// A new session, whose `settings` are applied in their order.
    pub fn new(
        id: &str,
        context: Context,
        settings: &[(String, String)],
        python: Arc<Python>,
    ) -> Result<Self> {
        let engine = Session::new(context);
        engine.serve_spark_client()?;
        engine.register_aggregate("product", Product(None))?;
        let mut config = Config::default();
        for (key, value) in settings {
            config.start_with(&engine, key, value)?;
        }
        Ok(Self::of(id, engine, config, python))
    }

    /// A session that starts with the views, settings and functions of this one.
    pub fn clone_as(&self, id: &str) -> Self {
        Self::of(
            id,
            self.engine.fork(),
            self.config.lock().clone(),
            self.python.clone(),
        )
    }

    fn of(id: &str, engine: Session, config: Config, python: Arc<Python>) -> Self {
        Self {
            id: id.to_owned(),
            server_id: uuid::Uuid::new_v4().to_string(),
            engine,
            config: Mutex::new(config),
            frames: Mutex::default(),
            artifacts: Artifacts::default(),
            python,
        }
    }

    /// The program for a pickled `command`, and the request that calls it as a function of this kind.
    pub fn program(&self, command: Vec<u8>, version: &str, eval_type: i32) -> (Program, Request) {
        let surroundings = self.python.0.lock().clone();
        let max_rows = self
            .config
            .lock()
            .get(&self.engine, "spark.sql.execution.arrow.maxRecordsPerBatch");
        let request = Request {
            eval_type,
            max_rows: max_rows.and_then(|rows| rows.parse().ok()).unwrap_or(0),
            zone: self.engine.setting("time_zone").unwrap_or_default(),
            ..Request::default()
        };
        (
            surroundings.program(self.engine.context(), command, version),
            request,
        )
    }
}

impl Python {
    /// Surroundings in which the Python that `PYSPARK_PYTHON` names, or else `python3`, has nothing more.
    pub fn plain() -> Self {
        let interpreter = Interpreter {
            owner: fastrand::u64(..),
            program: std::env::var("PYSPARK_PYTHON").unwrap_or_else(|_| "python3".into()),
            path: Vec::new(),
            variables: Default::default(),
        };
        Self(Mutex::new(Surroundings {
            interpreter: Arc::new(interpreter),
            attachments: Vec::new(),
            updates: None,
        }))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        end_workers_of(self.0.get_mut().interpreter.owner);
    }
}

/// The aggregate `product`, which Spark has for DataFrames but not in SQL.
#[derive(Clone, Serialize, Deserialize)]
struct Product(Option<f64>);

impl Aggregator for Product {
    type Input = f64;
    type Output = Option<f64>;

    fn add(&mut self, factor: f64) {
        self.0 = Some(self.0.unwrap_or(1.0) * factor);
    }

    fn merge(&mut self, other: Self) {
        if let Some(factor) = other.0 {
            self.add(factor);
        }
    }

    fn finish(&self) -> Option<f64> {
        self.0
    }
}
