//! What the Python side asks for. An order is one message of JSON, and any data follows in further ones.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::python::Role;

/// The number by which Python knows an RDD.
pub type RddId = u64;

/// An order, with the news that goes along with every one.
#[derive(Deserialize)]
pub struct Envelope {
    #[serde(flatten)]
    pub order: Order,
    /// The line of the script that it comes from.
    pub place: String,
    /// The RDDs and the broadcasts that Python has let go of since the last order.
    pub released_rdds: Vec<RddId>,
    pub released_broadcasts: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    /// Starts the engine if it is not running, and says how workers are started.
    Start {
        master: Option<String>,
        python: String,
        version: String,
        path: Vec<String>,
        variables: BTreeMap<String, String>,
    },
    /// Gives the data to the workers of all later steps.
    Attach {
        role: Role,
    },
    /// Makes an RDD.
    Define {
        id: RddId,
        step: Step,
    },
    CountPartitions {
        rdd: RddId,
    },
    /// Keeps the partitions of an RDD, or with neither place lets go of them.
    Persist {
        rdd: RddId,
        in_memory: bool,
        on_disk: bool,
    },
    /// Sends the frames of some or all partitions. The job is listed as one of `group`.
    Collect {
        rdd: RddId,
        partitions: Option<Vec<usize>>,
        group: Option<String>,
    },
    /// Sends the frames while later partitions are still being computed.
    Iterate {
        rdd: RddId,
    },
    /// Writes each frame as a line of text.
    SaveText {
        rdd: RddId,
        path: String,
        compression: Option<String>,
    },
    /// Writes the frames to a folder, and has the RDD read them from there if `is_replacing`.
    SaveFrames {
        rdd: RddId,
        path: String,
        is_replacing: bool,
    },
    /// Makes a DataFrame of an RDD of Arrow streams, and gives the id under which a session keeps it.
    ToDataFrame {
        rdd: RddId,
        schema: String,
        session: SessionName,
    },
    /// Sends the additions to accumulators that have not been sent yet.
    TakeUpdates,
    ListJobs,
}

/// How an RDD is made.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// The data is the frames.
    Parallelize {
        partitions: usize,
    },
    /// Each frame holds lines, with a line feed between each two.
    TextFile {
        paths: Vec<String>,
        partitions: usize,
    },
    /// A file gives a frame for its path and one for its content.
    WholeFiles {
        paths: Vec<String>,
        is_text: bool,
    },
    /// What `SaveFrames` has written.
    SavedFrames {
        path: String,
    },
    /// The data is a relation, and each frame an Arrow stream of its rows.
    Rows {
        session: SessionName,
    },
    /// The data is a pickled function, which uses these broadcasts.
    Python {
        parent: RddId,
        broadcasts: Vec<u64>,
    },
    /// The parent's frames alternate between the number of a partition and what is to go there.
    Shuffle {
        parent: RddId,
        partitions: usize,
    },
    Repartition {
        parent: RddId,
        partitions: usize,
    },
    Coalesce {
        parent: RddId,
        partitions: usize,
    },
    /// If the parents `are_aligned`, their partitions of the same number become one.
    Union {
        parents: Vec<RddId>,
        are_aligned: bool,
    },
    Cartesian {
        left: RddId,
        right: RddId,
    },
    Zip {
        left: RddId,
        right: RddId,
    },
}

/// The user and the id of a Spark Connect session.
pub type SessionName = (String, String);
