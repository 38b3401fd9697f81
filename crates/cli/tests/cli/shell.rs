//! A temporary working folder, with the binary on the path.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

pub struct Shell(TempDir, Vec<(&'static str, String)>);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// It holds `samples/trips.csv`, and an empty `tmp` for temporary files.
    pub fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap(), Vec::new());
        ["tmp", "samples"]
            .iter()
            .for_each(|name| fs::create_dir(shell.0.path().join(name)).unwrap());
        shell.write(
            "samples/trips.csv",
            include_str!("../../../../samples/trips.csv"),
        );
        shell
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, content))
            .unwrap();
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn export(&mut self, variables: impl IntoIterator<Item = (&'static str, String)>) {
        self.1.extend(variables);
    }

    pub fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_fatwood")).parent().unwrap();
        let mut command = Command::new("bash");
        command
            .args(["-e", "-o", "pipefail", "-c", line])
            .current_dir(self.0.path());
        command.env_clear().envs(self.1.clone());
        command.env(
            "PATH",
            format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()),
        );
        command.env("TMPDIR", self.0.path().join("tmp"));
        command.env("HOME", self.0.path());
        command
    }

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

    /// Every path in it, hidden ones too.
    pub fn listing(&self) -> String {
        self.output("find . | sort")
    }
}
