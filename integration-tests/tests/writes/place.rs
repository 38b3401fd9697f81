//! Where the writes go, as other engines see it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use integration_tests::store::{Store, Troubles};
use tempfile::TempDir;

use crate::{
    model::{Row, State, Subject},
    worker::Worker,
};

/// A folder on the disk, which may be a bucket's. Other engines read that directly.
pub struct Place {
    store: Option<Store>,
    folder: TempDir,
    peers: Option<Peers>,
}

/// A Python process that reads folders with other engines.
struct Peers {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Place {
    pub fn new(is_on_s3: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("bucket")).unwrap();
        let peers = std::env::var("FATWOOD_TEST_PEERS")
            .ok()
            .map(|words| Peers::start(&words));
        Self {
            store: is_on_s3.then(|| Store::s3(folder.path(), Troubles::default())),
            folder,
            peers,
        }
    }

    /// Starts a worker that writes to this place.
    pub fn worker(&self) -> Worker {
        match &self.store {
            Some(store) => Worker::start("s3://bucket", &store.variables()),
            None => Worker::start(self.root().to_str().unwrap(), &[]),
        }
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("bucket")
    }

    /// Removes the output folder, so that the next write has to make it.
    pub fn clear(&self) {
        fs::remove_dir_all(self.root().join("out")).unwrap();
    }

    /// Checks that the output holds nothing but the data of `state` and an empty `_SUCCESS`, and
    /// that other engines read that.
    pub fn check_settled(&mut self, subject: Subject, state: &State) {
        let parent = if subject == Subject::Table {
            self.root().join("house/tables")
        } else {
            self.root()
        };
        let outputs = children(&parent);
        assert_eq!(outputs.len(), usize::from(state.is_some()), "{outputs:?}");
        let (Some(output), Some(rows)) = (outputs.first(), state) else {
            return;
        };

        let mut files = files_beneath(output);
        let success = files
            .extract_if(.., |file| *file == output.join("_SUCCESS"))
            .next();
        assert_eq!(success.map(|file| file.metadata().unwrap().len()), Some(0));
        let is_part = |file: &PathBuf| {
            let name = file.strip_prefix(output).unwrap().to_str().unwrap();
            name.ends_with(".parquet")
                && name.starts_with(if rows.is_empty() { "part-empty-" } else { "k=" })
        };
        assert!(!files.is_empty() && files.iter().all(is_part), "{files:?}");
        assert!(!output.join("_fatwood").exists());

        if let Some(peers) = &mut self.peers {
            let readings = peers.read(output);
            assert!(!readings.is_empty());
            for (engine, their_rows) in &readings {
                assert_eq!(their_rows, rows, "{engine}");
            }
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(peers) = &mut self.peers {
            // Waiting closes the child's input, which ends it.
            let _ = peers.child.wait();
        }
    }
}

impl Peers {
    /// Starts the process. `words` are a Python and the names of the engines.
    fn start(words: &str) -> Self {
        let (python, engines) = words
            .split_once(' ')
            .expect("a Python and some engines are named");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/writes/peers.py");
        let mut child = Command::new(python)
            .arg(script)
            .args(engines.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self { child, answers }
    }

    /// Each engine's name, and the rows that it reads in `folder`.
    fn read(&mut self, folder: &Path) -> Vec<(String, Vec<Row>)> {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}", folder.display()).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the other engines read it")
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn files_beneath(folder: &Path) -> Vec<PathBuf> {
    let beneath = |path: PathBuf| {
        if path.is_dir() {
            files_beneath(&path)
        } else {
            vec![path]
        }
    };
    children(folder).into_iter().flat_map(beneath).collect()
}
