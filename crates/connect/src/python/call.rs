//! One call of a Python function by one task.
//!
//! The worker asks for each piece of its input, and reads while it is being sent. So neither side can
//! block the other, and the task needs no second thread.

use std::{io, sync::Arc};

use fatwood_core::{Accumulator, internal::Task};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::json;

use super::{Program, Updates, pool, worker::Worker};
use crate::error::{Error, Result};

/// What stands before the traceback in the error for a Python exception.
pub const FAILURE: &str = "a Python function has failed:\n";

/// The size of the length that stands before each of a worker's frames.
pub const LENGTH_BYTES: usize = size_of::<i32>();

// The signals that a worker sends in place of a frame's length.
const WANTS_INPUT: i32 = -1;
const HAS_ENDED: i32 = -2;
const HAS_FAILED: i32 = -3;

/// What a worker is to do with a function.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// PySpark's number for the kind of function. That of an RDD's is 0.
    pub eval_type: i32,
    /// The partition of the function's own step.
    pub partition: usize,
    /// How many leading columns are passed on as they are.
    pub passed: usize,
    /// How many columns after those are keys.
    pub keys: usize,
    /// The name of each argument, which is empty for one that is given by position.
    pub keywords: Vec<String>,
    /// The session's time zone.
    pub zone: String,
    /// The most rows that a function of batches is given at once. There is no limit if it is 0.
    pub max_rows: usize,
}

/// A call that is under way. Dropping it before its end kills the worker.
pub struct Call {
    /// `None` once the call has ended.
    worker: Option<Worker>,
    task: Task,
    updates: Option<Accumulator<Updates>>,
}

impl Call {
    /// Starts a call. The worker gets the `first` frame without asking for it.
    pub fn start(program: &Program, request: &Request, first: &[u8], task: &Task) -> Result<Self> {
        let surroundings = &program.surroundings;
        let mut worker = pool::take(&surroundings.interpreter, task)?;
        let needed = Vec::from_iter(surroundings.attachments.iter().chain([&program.command]));
        let (missing, forgotten) = worker.prepare(&needed);

        let header = json!({
            "request": request,
            "command": program.command.id,
            "version": program.version,
            "attachments": Vec::from_iter(missing.iter().map(|new| (new.id, &new.role))),
            "forgotten": forgotten,
            "task": [task.info().job, task.stage(), task.partition(), task.info().attempt],
        });
        worker.send(&[header.to_string().as_bytes()])?;
        for attachment in missing {
            worker.send(&[&attachment.bytes])?;
        }
        worker.send(&[first])?;
        Ok(Self {
            worker: Some(worker),
            task: task.clone(),
            updates: surroundings.updates.clone(),
        })
    }

    /// The function's next frame with its length before it, or `None` at the end. Meanwhile the worker
    /// is given what `input` gives, where no bytes mark the end.
    pub fn next_frame(
        &mut self,
        mut input: impl FnMut() -> Result<Vec<ByteBuf>>,
    ) -> Result<Option<Vec<u8>>> {
        while let Some(worker) = &mut self.worker {
            match worker.receive_number(&self.task)? {
                WANTS_INPUT => {
                    let parts = input()?;
                    worker.send(&Vec::from_iter(parts.iter().map(|part| &part[..])))?;
                }
                HAS_ENDED => {
                    let updates = self.last_frame()?;
                    if let Some(total) = &self.updates
                        && !updates.is_empty()
                    {
                        total.add(Updates(vec![ByteBuf::from(updates)]));
                    }
                }
                HAS_FAILED => {
                    let traceback = self.last_frame()?;
                    let message = format!("{FAILURE}{}", String::from_utf8_lossy(&traceback));
                    return Err(Error::Closure(Arc::new(io::Error::other(message))));
                }
                length => {
                    let mut frame = vec![0; LENGTH_BYTES + length.max(0) as usize];
                    let (head, body) = frame.split_at_mut(LENGTH_BYTES);
                    head.copy_from_slice(&length.to_be_bytes());
                    worker.fill(body, &self.task)?;
                    return Ok(Some(frame));
                }
            }
        }
        Ok(None)
    }

    /// Reads the frame that ends the call, and frees the worker.
    fn last_frame(&mut self) -> Result<Vec<u8>> {
        let mut worker = self.worker.take().expect("the call is under way");
        let mut frame = vec![0; worker.receive_number(&self.task)?.max(0) as usize];
        worker.fill(&mut frame, &self.task)?;
        pool::give_back(worker, &self.task);
        Ok(frame)
    }
}
