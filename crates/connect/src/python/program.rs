//! A Python function, with all that it needs on any host.

use std::{
    collections::BTreeMap,
    ops::AddAssign,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fatwood_core::{Accumulator, Broadcast, Context};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::error::{Result, invalid};

/// One pickled function, and its surroundings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub command: Attachment,
    /// The version of Python that pickled it, such as `3.11`.
    pub version: String,
    pub surroundings: Surroundings,
}

/// What all the functions of one session or application share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Surroundings {
    pub interpreter: Arc<Interpreter>,
    /// Files, modules and broadcast values.
    pub attachments: Vec<Attachment>,
    /// Where the additions to PySpark's accumulators go, if the client has any.
    pub updates: Option<Accumulator<Updates>>,
}

/// How a worker is started. Only programs with equal interpreters share workers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Interpreter {
    /// The session or the application, whose modules and data no other may see.
    pub owner: u64,
    /// The path or the name of Python.
    pub program: String,
    /// More folders from which to import.
    pub path: Vec<String>,
    /// More variables for its environment.
    pub variables: BTreeMap<String, String>,
}

/// Bytes that each executor fetches once, and that each worker is sent once.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub id: u64,
    pub role: Role,
    pub bytes: Broadcast<ByteBuf>,
}

/// What a worker does with an attachment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It is a pickled function.
    Command,
    /// It is the pickled value of the broadcast with this number.
    Broadcast(u64),
    /// It is a file of this name, which `SparkFiles` finds.
    File(String),
    /// It is such a file, from which modules are imported too.
    Module(String),
    /// It is an archive of this name, which is unpacked.
    Archive(String),
}

/// Pickled lists of additions to accumulators.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Updates(pub Vec<ByteBuf>);

impl AddAssign for Updates {
    fn add_assign(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Attachment {
    pub fn new(context: &Context, role: Role, bytes: Vec<u8>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            role,
            bytes: context.broadcast(ByteBuf::from(bytes)),
        }
    }
}

impl Surroundings {
    /// Adds an attachment, in the place of any that has its role.
    pub fn attach(&mut self, attachment: Attachment) -> Result<()> {
        if let Role::File(name) | Role::Module(name) | Role::Archive(name) = &attachment.role
            && name
                .split(['/', '#'])
                .any(|part| matches!(part, "" | "." | ".."))
        {
            return Err(invalid(format!(
                "'{name}' cannot be the name of a file in a worker's folder"
            )));
        }
        self.attachments
            .retain(|known| known.role != attachment.role);
        self.attachments.push(attachment);
        Ok(())
    }

    /// The program that calls the pickled `command` in these surroundings.
    pub fn program(self, context: &Context, command: Vec<u8>, version: &str) -> Program {
        Program {
            command: Attachment::new(context, Role::Command, command),
            version: version.to_owned(),
            surroundings: self,
        }
    }
}
