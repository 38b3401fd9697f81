//! A temporary working folder, with the binary on the path.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

/// A temporary folder in which command lines are run by Bash.
pub struct Shell {
    folder: TempDir,
    /// The environment variables that each command gets.
    variables: Vec<(&'static str, String)>,
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// A shell whose folder holds `samples/trips.csv`, and an empty `tmp` for temporary files.
    pub fn new() -> Self {
        let shell = Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        for name in ["tmp", "samples"] {
            fs::create_dir(shell.path().join(name)).unwrap();
        }
        shell.write(
            "samples/trips.csv",
            include_str!("../../../../samples/trips.csv"),
        );
        shell
    }

    /// Writes a file, and creates the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Sets environment variables for all later commands.
    pub fn export(&mut self, variables: impl IntoIterator<Item = (&'static str, String)>) {
        self.variables.extend(variables);
    }

    /// A Bash that runs `line` and stops at its first failure. It inherits no variable but `PATH`.
    pub fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_fatwood")).parent().unwrap();
        let search_path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command
            .args(["-e", "-o", "pipefail", "-c", line])
            .current_dir(self.path())
            .env_clear()
            .envs(self.variables.clone())
            .env("PATH", search_path)
            .env("TMPDIR", self.path().join("tmp"))
            .env("HOME", self.path());
        command
    }

    /// Runs a command that may succeed or fail.
    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The output of a command that must succeed.
    pub fn output(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
        outcome.stdout
    }

    /// The rows of a query, separated by spaces.
    pub fn rows(&self, query: &str, options: &str) -> String {
        self.output(&format!("fatwood sql \"{query}\" {options}"))
            .lines()
            .skip(1)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The message of a command that must fail.
    pub fn error(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(1), "{line}: {outcome:?}");
        outcome.stderr
    }

    /// Every path in the shell's folder, hidden ones too.
    pub fn listing(&self) -> String {
        self.output("find . | sort")
    }
}
