//! A temporary working folder, with the binary on the path.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// It holds `samples/trips.csv`, and an empty `tmp` for temporary files.
    pub fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        ["tmp", "samples"].iter().for_each(|name| fs::create_dir(shell.0.path().join(name)).unwrap());
        shell.write("samples/trips.csv", include_str!("../../../../samples/trips.csv"));
        shell
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_fatwood")).parent().unwrap();
        let mut command = Command::new("bash");
        command.args(["-e", "-o", "pipefail", "-c", line]).current_dir(self.0.path());
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        command.env("TMPDIR", self.0.path().join("tmp"));
        command.env("HOME", self.0.path()).env_remove("FATWOOD_MASTER").env_remove("FATWOOD_CREDENTIALS");
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The output of a command that must succeed.
    pub fn output(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
        outcome.stdout
    }

    /// Every path in it, hidden ones too.
    pub fn listing(&self) -> String {
        self.output("find . | sort")
    }
}
