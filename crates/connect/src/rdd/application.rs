//! The RDDs of the one program that a private server works for.

use std::{collections::HashMap, sync::Arc};

use fatwood_core::{
    Context, Output, Rdd, Storage,
    internal::{Job, Purpose, Site},
};
use fatwood_sql::DataFrame;
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Envelope, Frames, Jobs, Order,
    orders::{RddId, SessionName, Step},
    steps::{self, content, framed},
};
use crate::{
    data::{
        batches::{decode_as, encode},
        json_types::parse_columns,
        types::engine_schema,
    },
    error::{Result, invalid},
    plan::{Translator, files_at},
    python::{Attachment, Interpreter, Role, Updates, end_workers_of},
    session::{Client, Python},
};

/// The number of rows that planning assumes for a DataFrame of an RDD.
const GUESSED_ROWS: f64 = 1e6;

pub struct Application {
    pub python: Arc<Python>,
    pub jobs: Arc<Jobs>,
    rdds: Mutex<HashMap<RddId, Rdd<Frames>>>,
    /// The version of the program's Python, such as `3.11`.
    version: Mutex<String>,
}

/// What an order needs of the server.
pub trait Host {
    /// The engine, which is started on `master` if it is not running.
    fn context(&self, master: Option<&str>) -> Result<Context>;

    fn session(&self, name: &SessionName) -> Result<Arc<Client>>;
}

/// Takes bytes for the program. It fails once the program has stopped listening.
type Reply<'a> = &'a dyn Fn(Vec<u8>) -> Result<()>;

impl Application {
    pub fn new() -> Self {
        Self {
            python: Arc::new(Python::plain()),
            jobs: Arc::default(),
            rdds: Mutex::default(),
            version: Mutex::default(),
        }
    }

    /// Carries out one order, with its `data`.
    pub fn obey(
        &self,
        envelope: Envelope,
        data: Vec<u8>,
        host: &dyn Host,
        reply: Reply,
    ) -> Result<()> {
        self.release(&envelope.released_rdds, &envelope.released_broadcasts);
        let site = Site::at("PythonRDD", &envelope.place);
        let reply_json = |value: serde_json::Value| reply(value.to_string().into_bytes());
        site.around(|| match envelope.order {
            Order::Start {
                master,
                python,
                version,
                path,
                variables,
            } => {
                let context = host.context(master.as_deref())?;
                *self.version.lock() = version;
                let mut surroundings = self.python.0.lock();
                surroundings
                    .updates
                    .get_or_insert_with(|| context.accumulator(Updates::default()));
                surroundings.interpreter = Arc::new(Interpreter {
                    owner: surroundings.interpreter.owner,
                    program: python,
                    path,
                    variables,
                });
                reply_json(json!(context.default_parallelism()))
            }
            Order::Attach { role } => {
                let attachment = Attachment::new(&host.context(None)?, role, data);
                self.python.0.lock().attach(attachment)
            }
            Order::Define { id, step } => {
                let rdd = self.define(step, data, host, &site)?;
                self.rdds.lock().insert(id, rdd);
                Ok(())
            }
            Order::CountPartitions { rdd } => reply_json(json!(self.rdd(rdd)?.num_partitions()?)),
            Order::Persist {
                rdd,
                in_memory,
                on_disk,
            } => {
                let rdd = self.rdd(rdd)?;
                match (in_memory, on_disk) {
                    (true, true) => drop(rdd.persist(Storage::MemoryAndDisk)),
                    (true, false) => drop(rdd.persist(Storage::Memory)),
                    (false, true) => drop(rdd.persist(Storage::Disk)),
                    (false, false) => rdd.unpersist(),
                }
                Ok(())
            }
            Order::Collect {
                rdd,
                partitions,
                group,
            } => {
                let frames = collect(
                    self.rdd(rdd)?,
                    partitions,
                    &Jobs::action_in(group.as_deref()),
                )?;
                frames
                    .into_iter()
                    .try_for_each(|frames| reply(frames.into_vec()))
            }
            Order::Iterate { rdd } => self
                .rdd(rdd)?
                .iter()?
                .try_for_each(|frames| reply(frames?.into_vec())),
            Order::SaveText {
                rdd,
                path,
                compression,
            } => {
                let mut output = Output::new(format!("{}/", path.trim_end_matches('/')));
                if let Some(codec) = compression {
                    output = output.option("compression", codec);
                }
                let lines = self
                    .rdd(rdd)?
                    .map(|frame| String::from_utf8_lossy(content(&frame)).into_owned());
                lines.save_as_text(output)
            }
            Order::SaveFrames {
                rdd,
                path,
                is_replacing,
            } => {
                let saved = self.rdd(rdd)?.checkpoint(path)?;
                if is_replacing {
                    self.rdds.lock().insert(rdd, saved);
                }
                Ok(())
            }
            Order::ToDataFrame {
                rdd,
                schema,
                session,
            } => {
                let client = host.session(&session)?;
                let schema = Arc::new(engine_schema(&parse_columns(&schema)?)?.to_arrow());
                let batches =
                    self.rdd(rdd)?
                        .map_batches("toDF", schema.clone(), |schema, frames| {
                            let batches =
                                frames.iter().map(|frame| decode_as(content(frame), schema));
                            Ok(batches.collect::<Result<Vec<_>>>()?.concat())
                        });
                let rows = DataFrame::of_rdd(&client.engine, batches, schema, GUESSED_ROWS)?;
                let id = client.frames.lock().keep(rows);
                reply_json(json!(id))
            }
            Order::TakeUpdates => {
                let total = self.python.0.lock().updates.clone();
                let Updates(lists) = total.map(|total| total.take()).unwrap_or_default();
                lists
                    .iter()
                    .try_for_each(|list| reply(framed(&[list])?.into_vec()))
            }
            Order::ListJobs => reply_json(self.jobs.as_json()),
        })
    }

    /// Lets go of all RDDs and workers.
    pub fn close(&self) {
        self.rdds.lock().clear();
        end_workers_of(self.python.0.lock().interpreter.owner);
    }

    fn release(&self, rdds: &[RddId], broadcasts: &[u64]) {
        // Dropping an RDD frees its blocks, which is not done under the lock.
        let released = Vec::from_iter(rdds.iter().map(|id| self.rdds.lock().remove(id)));
        drop(released);
        let is_released =
            |role: &Role| matches!(role, Role::Broadcast(id) if broadcasts.contains(id));
        self.python
            .0
            .lock()
            .attachments
            .retain(|attachment| !is_released(&attachment.role));
    }

    fn rdd(&self, id: RddId) -> Result<Rdd<Frames>> {
        let rdd = self.rdds.lock().get(&id).cloned();
        rdd.ok_or_else(|| invalid("the RDD is gone"))
    }

    fn define(
        &self,
        step: Step,
        data: Vec<u8>,
        host: &dyn Host,
        site: &Site,
    ) -> Result<Rdd<Frames>> {
        let context = host.context(None)?;
        Ok(match step {
            Step::Parallelize { partitions } => {
                context.parallelize(steps::split(&data)?, partitions)
            }
            Step::TextFile { paths, partitions } => {
                let mut lines = context.text_file(files_at(&paths)?);
                // A path that cannot be listed is reported by the first action, as in Spark.
                if lines.num_partitions().is_ok_and(|count| count < partitions) {
                    lines = lines.set_parallelism(partitions);
                }
                lines.map_batches("textFile", (), |(), lines| match lines.is_empty() {
                    true => Ok(Vec::new()),
                    false => Ok(vec![framed(&[lines.join("\n").as_bytes()])?]),
                })
            }
            Step::WholeFiles { paths, is_text } => {
                let files = if is_text {
                    context
                        .whole_text_files(files_at(&paths)?)
                        .map_values(String::into_bytes)
                } else {
                    context.binary_files(files_at(&paths)?)
                };
                files.map_batches("wholeFiles", (), |(), files| {
                    let with_scheme = |path: &str| {
                        if path.contains("://") {
                            path.to_owned()
                        } else {
                            format!("file:{path}")
                        }
                    };
                    files
                        .iter()
                        .map(|(path, bytes)| framed(&[with_scheme(path).as_bytes(), bytes]))
                        .collect()
                })
            }
            Step::SavedFrames { path } => context.checkpoint_file(path)?,
            Step::Rows { session } => {
                let client = host.session(&session)?;
                let rows = Translator::new(&client).relation(&data.into())?;
                rows.batch_rdd()?
                    .map_batches("rdd", rows.columns()?, |names, batches| {
                        batches
                            .iter()
                            .map(|batch| framed(&[&encode(batch, names)?]))
                            .collect()
                    })
            }
            Step::Python { parent, broadcasts } => {
                let mut surroundings = self.python.0.lock().clone();
                let is_unused =
                    |role: &Role| matches!(role, Role::Broadcast(id) if !broadcasts.contains(id));
                surroundings
                    .attachments
                    .retain(|attachment| !is_unused(&attachment.role));
                let program = surroundings.program(&context, data, &self.version.lock());
                steps::through_python(&self.rdd(parent)?, program, site.clone())
            }
            Step::Shuffle { parent, partitions } => steps::shuffle(&self.rdd(parent)?, partitions),
            Step::Repartition { parent, partitions } => self.rdd(parent)?.repartition(partitions),
            Step::Coalesce { parent, partitions } => self.rdd(parent)?.coalesce(partitions),
            Step::Union {
                parents,
                are_aligned,
            } => {
                let parents = parents
                    .into_iter()
                    .map(|id| self.rdd(id))
                    .collect::<Result<Vec<_>>>()?;
                match parents.first() {
                    None => context.parallelize([], 1),
                    Some(first) if are_aligned => {
                        steps::aligned_union(&parents, first.num_partitions()?)
                    }
                    Some(_) => steps::union(&parents),
                }
            }
            Step::Cartesian { left, right } => {
                steps::joined(self.rdd(left)?.cartesian(&self.rdd(right)?))
            }
            Step::Zip { left, right } => steps::joined(self.rdd(left)?.zip(&self.rdd(right)?)),
        })
    }
}

/// The frames of the `chosen` partitions of `rdd`, or of all. No task gets a speculative attempt, since
/// Python's `foreach` runs this way too.
fn collect(mut rdd: Rdd<Frames>, chosen: Option<Vec<usize>>, action: &str) -> Result<Vec<Frames>> {
    let site = Site::here(action);
    if let Some(chosen) = chosen {
        let count = rdd.num_partitions()?;
        if let Some(absent) = chosen.iter().find(|partition| **partition >= count) {
            return Err(invalid(format!(
                "there is no partition {absent} among the RDD's {count}"
            )));
        }
        let runs = chosen.chunk_by(|one, next| one + 1 == *next);
        let parts =
            Vec::from_iter(runs.map(|run| rdd.only(site.clone(), run[0]..run[0] + run.len())));
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        rdd = steps::union(&parts);
    }
    let partitions = Job::run(&rdd, site, Purpose::Effects, (), |(), chunks, _| {
        let mut frames = Vec::new();
        for chunk in chunks {
            frames.extend(chunk?);
        }
        Ok(frames)
    })?;
    Ok(partitions.into_iter().flatten().collect())
}
