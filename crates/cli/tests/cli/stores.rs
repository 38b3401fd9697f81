//! Object stores and the web. The ignored tests need the servers that `.ci/stores` starts.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use integration_tests::s3::{S3, Troubles};

use crate::{outputs::check_modes, shell::Shell};

/// Its one bucket is `bucket`, in the shell's folder `s3`.
pub fn with_s3(is_flaky: bool) -> (Shell, S3) {
    let mut shell = Shell::new();
    shell.output("mkdir -p s3/bucket");
    let server = S3::start(&shell.path().join("s3"), Troubles { is_flaky });
    shell.export(server.variables());
    (shell, server)
}

/// It is over 8 MiB, and so is uploaded in parts.
fn check_large_object(shell: &Shell, path: &str) {
    shell.output(&format!("fatwood sql \"SELECT id AS n, repeat('x', 500) AS s FROM range(20000)\" -o {path}"));
    assert_eq!(
        shell.rows(&format!("SELECT sum(n), sum(length(s)) FROM '{path}'"), "--split-size 1MB"),
        "199990000,10000000"
    );
}

#[test]
fn each_mode_despite_refusals_resets_and_short_reads() {
    for (is_flaky, options) in [(false, "--master local-cluster[2,1]"), (true, "")] {
        let (shell, _server) = with_s3(is_flaky);
        check_modes(&shell, "s3://bucket/out/", options);
    }
}

#[test]
fn a_large_object_is_read_despite_them() {
    let (mut shell, _server) = with_s3(false);
    check_large_object(&shell, "s3://bucket/large.csv");
    let flaky = S3::start(&shell.path().join("s3"), Troubles { is_flaky: true });
    shell.export(flaky.variables());
    assert_eq!(shell.rows("SELECT sum(n) FROM 's3://bucket/*.csv'", "--split-size 300kB"), "199990000");
}

#[test]
fn only_the_columns_in_use_are_fetched() {
    let (shell, server) = with_s3(false);
    let query = "SELECT id AS n, md5(id::STRING) || repeat('x', 200) AS s FROM range(40000)";
    shell.output(&format!("fatwood sql \"{query}\" -o s3/bucket/a.parquet --output-option compression=none"));
    assert_eq!(shell.rows("SELECT sum(n) FROM 's3://bucket/a.parquet'", ""), "799980000");
    assert!((320_000..1_500_000).contains(&server.take_bytes_sent()));
}

#[test]
fn a_refusal_names_the_credentials_and_keeps_the_secret() {
    let (shell, _server) = with_s3(false);
    shell.write("s3/bucket/a.csv", "n\n1\n");
    shell.write(".aws/credentials", "[good]\naws_access_key_id=tester\naws_secret_access_key=not-a-secret\n");
    let (query, no_key) =
        ("fatwood sql \"SELECT * FROM 's3://bucket/a.csv'\"", "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY;");
    assert_eq!(shell.output(&format!("{no_key} AWS_PROFILE=good {query}")), "n\n1\n");
    for (setting, named) in [
        ("AWS_SECRET_ACCESS_KEY=hunter2".to_owned(), "the key in AWS_ACCESS_KEY_ID"),
        (no_key.to_owned(), "no credentials"),
        (format!("{no_key} AWS_PROFILE=absent"), "profile 'absent'"),
    ] {
        let message = shell.error(&format!("{setting} {query}"));
        assert!(message.contains(named) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_object_that_changes_mid_job_is_an_error() {
    let (shell, _server) = with_s3(false);
    shell.output("(echo n; seq 400000) > s3/bucket/a.csv");
    let change =
        "(head -n 1; (echo n; seq 400000 | tr 1 2) > b; touch -d tomorrow b; mv b s3/bucket/a.csv; cat) > rows";
    let message = shell.error(&format!(
        "fatwood sql \"SELECT * FROM 's3://bucket/a.csv'\" --split-size 100kB --master local[2] | {change}"
    ));
    assert!(message.contains("changed"), "{message}");
}

#[test]
fn a_web_server_need_not_send_ranges() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/export?id=1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            BufReader::new(&connection)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let _ = connection.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nid,wood\n1,oak\n");
        }
    });
    assert_eq!(Shell::new().rows(&format!("SELECT * FROM '{url}'"), ""), "1,oak");
}

fn check_real_store(bucket: &str, variables: &[&'static str]) {
    let mut shell = Shell::new();
    shell.export(variables.iter().map(|name| (*name, std::env::var(name).unwrap())));
    check_modes(&shell, &format!("{bucket}/modes/"), "");
    check_large_object(&shell, &format!("{bucket}/large.csv"));
    shell.output("(echo n,m; seq -f %04g,1 1100) > a.csv");
    shell.output(&format!("fatwood sql \"SELECT * FROM 'a.csv'\" --split-size 7 --format csv -o {bucket}/many/"));
    assert_eq!(
        shell.rows(&format!("SELECT count(DISTINCT _file), count(DISTINCT n) FROM '{bucket}/many'"), ""),
        "1100,1100"
    );
}

#[test]
#[ignore = "it needs MinIO"]
fn minio() {
    check_real_store("s3://bucket", &["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]);
}

#[test]
#[ignore = "it needs Azurite"]
fn azurite() {
    check_real_store("az://bucket", &["AZURE_STORAGE_CONNECTION_STRING"]);
}
