//! A PostgreSQL server in a temporary folder, on loopback, with TLS and SCRAM.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use fatwood_formats::Files;
use tempfile::TempDir;

/// The password of the role `ann`, who may read all tables.
pub const PASSWORD: &str = "s3:c@r/e?t";

const SET_UP: &str = r#"
    set -e
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    openssl req -x509 $key -subj /CN=authority -keyout authority.key -out authority.crt
    openssl req -x509 $key -subj /CN=stranger -keyout stranger.key -out stranger.crt
    signed="-x509 $key -CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE"
    openssl req $signed -subj /CN=server -addext subjectAltName=DNS:localhost -keyout server.key -out server.crt
    openssl req $signed -subj /CN=carol -keyout carol.key -out carol.crt
    "$1/initdb" --no-sync --username postgres --encoding UTF8 --locale C.UTF-8 data
    cat > data/pg_hba.conf <<END
local all postgres trust
local all all scram-sha-256
hostssl all carol 127.0.0.1/32 cert
hostssl all all 127.0.0.1/32 scram-sha-256
hostnossl all bob 127.0.0.1/32 scram-sha-256
END
    cat >> data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
unix_socket_directories = '$PWD'
ssl = on
ssl_cert_file = '$PWD/server.crt'
ssl_key_file = '$PWD/server.key'
ssl_ca_file = '$PWD/authority.crt'
fsync = off
shared_buffers = 8MB
END
"#;

pub struct Server {
    folder: TempDir,
    pub port: u16,
}

impl Server {
    /// Starts a server, and runs `sql` in its database `postgres`.
    pub fn with(sql: &str) -> Self {
        let mut server = Self {
            folder: tempfile::tempdir().unwrap(),
            port: 0,
        };
        if is_root() {
            run(Command::new("chown").arg("postgres").arg(server.folder()));
        }
        let mut set_up = server.as_owner(Path::new("sh"));
        run(set_up.args(["-c", SET_UP, "sh"]).arg(programs()));

        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        server.port = free.unwrap().port();
        let options = format!("-p {}", server.port);
        run(server
            .control()
            .args(["start", "-l", "log", "-o", &options]));
        server.sql(&format!(
            "CREATE ROLE ann LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data; {sql}"
        ));
        server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The URL by which `ann` logs in.
    pub fn url(&self) -> String {
        format!("postgres://ann:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn table(&self, name: &str) -> Files {
        Files::new(self.url()).option("table", name)
    }

    pub fn query(&self, query: &str) -> Files {
        Files::new(self.url()).option("query", query)
    }

    /// Starts `psql` on `sql`, as the superuser.
    pub fn start(&self, sql: &str) -> Child {
        let mut psql = Command::new(programs().join("psql"))
            .env_clear()
            .args(["-XAtq", "-vON_ERROR_STOP=1", "-Upostgres", "-h"])
            .arg(self.folder())
            .arg(format!("-p{}", self.port))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = psql.stdin.take().unwrap();
        input.write_all(sql.as_bytes()).unwrap();
        psql
    }

    /// The lines that `psql` prints for `sql`, or its complaint.
    pub fn try_sql(&self, sql: &str) -> Result<Vec<String>, String> {
        let output = self.start(sql).wait_with_output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let text = String::from_utf8(output.stdout).unwrap();
        Ok(text.lines().map(str::to_owned).collect())
    }

    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap()
    }

    /// Waits until `count` sessions meet a `condition` on `pg_stat_activity`.
    pub fn wait_for_sessions(&self, condition: &str, count: usize) {
        let start = Instant::now();
        let sql = format!("SELECT pid FROM pg_stat_activity WHERE {condition}");
        while self.sql(&sql).len() != count {
            assert!(start.elapsed() < Duration::from_secs(60), "{condition}");
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn control(&self) -> Command {
        let mut command = self.as_owner(&programs().join("pg_ctl"));
        command.args(["-D", "data"]);
        command
    }

    /// PostgreSQL refuses to run as root.
    fn as_owner(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if is_root() {
            command = Command::new("setpriv");
            command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
            command.arg(program);
        }
        command.current_dir(self.folder());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.control().args(["stop", "-m", "immediate"]).output();
    }
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

/// The folder of the newest PostgreSQL's programs.
fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed");
    let newest = versions.map(|entry| entry.unwrap().path()).max();
    newest.unwrap().join("bin")
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
