//! Tables from a mock REST catalog on loopback.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    thread::{self, JoinHandle},
};

use fatwood_formats::Files;
use serde_json::{Value, json};

use crate::{
    reading::{assert_fails, rows},
    table::{Table, ids},
};

/// A server that gives these answers in turn, and then ends.
struct Catalog {
    url: String,
    server: JoinHandle<Vec<String>>,
}

impl Catalog {
    fn start(answers: Vec<(u16, Value)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("iceberg+http://{}", listener.local_addr().unwrap());
        let answer = move |(status, body): (u16, Value)| {
            let (mut stream, _) = listener.accept().unwrap();
            let request = read_request(&mut BufReader::new(&stream));
            let body = body.to_string();
            let length = body.len();
            let headers =
                format!("content-length: {length}\r\nconnection: close\r\nlocation: /moved");
            write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").unwrap();
            request
        };
        let server = thread::spawn(|| answers.into_iter().map(answer).collect());
        Self { url, server }
    }

    fn table(&self, path: &str) -> Files {
        Files::new(format!("{}/{path}", self.url))
    }

    fn requests(self) -> Vec<String> {
        self.server.join().unwrap()
    }
}

/// A request's method and target, followed by any authorization and body.
fn read_request(stream: &mut impl BufRead) -> String {
    let lines = stream.by_ref().lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let length = header("content-length: ").map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    stream.take(length).read_to_string(&mut body).unwrap();

    let target = head[0].trim_end_matches(" HTTP/1.1");
    let authorization = header("authorization: ").unwrap_or_default();
    format!("{target} {authorization}{body}").trim().to_owned()
}

/// A table of one row, and the answer that loads it.
fn loaded() -> (Table, (u16, Value)) {
    let mut table = Table::simple();
    let file = table.data(vec![ids([1])]);
    table.commit(0, &[file]);
    let answer = json!({"metadata": table.metadata, "config": {}});
    (table, (200, answer))
}

/// Whether the environment has this variable. If not, the calling test is run in a process that has.
fn has_variable(name: &str, value: &str) -> bool {
    has_variables(&[(name, value)])
}

fn has_variables(variables: &[(&str, &str)]) -> bool {
    let is_set = |(name, value): &(&str, &str)| env::var(name).is_ok_and(|known| known == *value);
    if variables.iter().all(is_set) {
        return true;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env_clear()
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

#[test]
fn the_catalogs_prefix_and_a_nested_namespace_lead_to_the_table() {
    if !has_variable("FATWOOD_ICEBERG_TOKEN", " ") {
        return;
    }
    let (_table, answer) = loaded();
    let config = json!({"defaults": {"prefix": "unused"}, "overrides": {"prefix": "ws/1"}});
    let catalog = Catalog::start(vec![(200, config), (503, json!({})), answer]);
    let files = catalog.table("api/sales.eu.my orders%2E2?warehouse=s3://a");
    assert_eq!(rows(&files), ["1 null"]);

    let load = "GET /api/v1/ws/1/namespaces/sales%1Feu/tables/my%20orders.2";
    let config = "GET /api/v1/config?warehouse=s3%3A%2F%2Fa";
    assert_eq!(catalog.requests(), [config, load, load]);
}

#[test]
fn a_catalog_may_move_on_its_host_and_may_not_plan_scans() {
    let (_table, answer) = loaded();
    let moved = Catalog::start(vec![answer.clone()]);
    let config = json!({"overrides": {"uri": moved.url.trim_start_matches("iceberg+")}});
    let catalog = Catalog::start(vec![(200, config)]);
    assert_eq!(rows(&catalog.table("a.b")), ["1 null"]);

    let config = json!({"overrides": {"uri": "https://elsewhere.invalid"}});
    let catalog = Catalog::start(vec![(200, config)]);
    assert_fails(&catalog.table("a.b"), "it is at https://elsewhere.invalid");

    let config = json!({"defaults": {"scan-planning-mode": "server"}});
    let catalog = Catalog::start(vec![(200, config), answer]);
    assert_fails(&catalog.table("a.b"), "scan-planning-mode=server");
}

#[test]
fn a_token_is_sent_and_never_shown() {
    if !has_variable("FATWOOD_ICEBERG_TOKEN", "sesame") {
        return;
    }
    let error =
        json!({"error": {"type": "NotAuthorizedException", "message": "sesame has expired"}});
    let catalog = Catalog::start(vec![(401, error)]);
    let files = catalog.table("a.b").option("warehouse", "w");
    let message = assert_fails(&files, "NotAuthorizedException: *** has expired");
    assert!(!message.contains("sesame"));
    assert_eq!(
        catalog.requests(),
        ["GET /v1/config?warehouse=w Bearer sesame"]
    );
}

#[test]
fn a_token_is_not_sent_to_another_host() {
    if !has_variables(&[
        ("FATWOOD_ICEBERG_TOKEN", "sesame"),
        ("FATWOOD_ICEBERG_HOST", "lake.invalid"),
    ]) {
        return;
    }
    let catalog = Catalog::start(vec![(401, json!({}))]);
    assert_fails(&catalog.table("a.b"), "FATWOOD_ICEBERG_HOST");
    assert_eq!(catalog.requests(), ["GET /v1/config"]);
}

#[test]
fn a_credential_is_traded_for_a_token() {
    if !has_variable("FATWOOD_ICEBERG_CREDENTIAL", "ann:se&same") {
        return;
    }
    let (_table, answer) = loaded();
    let denied = json!({"error": "invalid_client", "error_description": "se&same is wrong"});
    let granted = json!({"access_token": "t1", "token_type": "bearer"});
    let catalog = Catalog::start(vec![
        (400, denied),
        (200, granted),
        (200, json!({})),
        answer,
    ]);
    assert_fails(&catalog.table("a.b"), "invalid_client: *** is wrong");
    assert_eq!(rows(&catalog.table("a.b")), ["1 null"]);

    let expected = [
        "POST /v1/oauth/tokens grant_type=client_credentials&client_id=ann&client_secret=se%26same&scope=catalog",
        "GET /v1/config Bearer t1",
        "GET /v1/namespaces/a/tables/b Bearer t1",
    ];
    assert_eq!(catalog.requests()[1..], expected);
}

#[test]
fn failures_say_what_the_catalog_said() {
    if !has_variable("FATWOOD_ICEBERG_TOKEN", "sesame") {
        return;
    }
    let missing =
        json!({"error": {"type": "NoSuchTableException", "message": "no a.b", "code": 404}});
    for (answers, words) in [
        (
            vec![(200, json!({})), (404, missing)],
            "NoSuchTableException: no a.b",
        ),
        (vec![(503, json!(null)); 4], "503 Service Unavailable"),
        (vec![(302, json!(null))], "302 Found"),
        (
            vec![(200, json!("hello"))],
            "not that of an Iceberg REST catalog",
        ),
    ] {
        let catalog = Catalog::start(answers);
        assert_fails(&catalog.table("a.b"), words);
        catalog.requests();
    }
}

#[test]
fn a_url_needs_a_namespace_and_takes_no_secret() {
    let catalog = Catalog::start(Vec::new());
    assert_fails(&catalog.table("orders"), "namespace.table");
    let with_password = catalog.url.replace("//", "//ann:sesame@") + "/a.b";
    for files in [catalog.table("a.b?token=sesame"), Files::new(with_password)] {
        let message = assert_fails(&files, "FATWOOD_ICEBERG_TOKEN");
        assert!(!message.contains("sesame"), "{message}");
    }
}
