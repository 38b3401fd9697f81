//! Object stores and the web. The ignored tests need the servers that `.ci/stores` starts.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use integration_tests::store::{Conditions, SUBJECT_TOKEN, Store, Troubles};

use crate::{outputs::check_modes, shell::Shell};

/// A shell and an S3 server for it. The one bucket is `bucket`, in the shell's folder `s3`.
pub fn with_s3(is_flaky: bool) -> (Shell, Store) {
    with_troubled_s3(Troubles {
        is_flaky,
        ..Troubles::default()
    })
}

fn with_troubled_s3(troubles: Troubles) -> (Shell, Store) {
    let mut shell = Shell::new();
    shell.output("mkdir -p s3/bucket");
    let server = Store::s3(&shell.path().join("s3"), troubles);
    shell.export(server.variables());
    (shell, server)
}

/// Writes an object that is uploaded in two parts, and reads it back.
fn check_large_object(shell: &Shell, path: &str) {
    let query = "SELECT id AS n, repeat('x', 500) AS s FROM range(20000)";
    shell.output(&format!(
        "FATWOOD_UPLOAD_PART_SIZE=8MiB fatwood sql \"{query}\" -o {path}"
    ));
    assert_eq!(
        shell.rows(
            &format!("SELECT sum(n), sum(length(s)) FROM '{path}'"),
            "--split-size 1MB"
        ),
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
    let flaky = Store::s3(
        &shell.path().join("s3"),
        Troubles {
            is_flaky: true,
            ..Troubles::default()
        },
    );
    shell.export(flaky.variables());
    assert_eq!(
        shell.rows(
            "SELECT sum(n) FROM 's3://bucket/*.csv'",
            "--split-size 300kB"
        ),
        "199990000"
    );
}

#[test]
fn only_the_columns_in_use_are_fetched() {
    let (shell, server) = with_s3(false);
    let query = "SELECT id AS n, md5(id::STRING) || repeat('x', 200) AS s FROM range(40000)";
    shell.output(&format!(
        "fatwood sql \"{query}\" -o s3/bucket/a.parquet --output-option compression=none"
    ));
    assert_eq!(
        shell.rows("SELECT sum(n) FROM 's3://bucket/a.parquet'", ""),
        "799980000"
    );
    assert!((320_000..1_500_000).contains(&server.take_bytes_sent()));
}

#[test]
fn a_refusal_names_the_credentials_and_keeps_the_secret() {
    let (shell, _server) = with_s3(false);
    shell.write("s3/bucket/a.csv", "n\n1\n");
    shell.write(
        ".aws/credentials",
        "[good]\naws_access_key_id=tester\naws_secret_access_key=not-a-secret\n",
    );
    let query = "fatwood sql \"SELECT * FROM 's3://bucket/a.csv'\"";
    let no_key = "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY;";
    assert_eq!(
        shell.output(&format!("{no_key} AWS_PROFILE=good {query}")),
        "n\n1\n"
    );
    for (setting, named) in [
        (
            "AWS_SECRET_ACCESS_KEY=hunter2".to_owned(),
            "the key in AWS_ACCESS_KEY_ID",
        ),
        (no_key.to_owned(), "no credentials"),
        (format!("{no_key} AWS_PROFILE=absent"), "profile 'absent'"),
    ] {
        let message = shell.error(&format!("{setting} {query}"));
        assert!(
            message.contains(named) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn an_object_that_changes_mid_job_is_an_error() {
    let (shell, _server) = with_s3(false);
    shell.output("(echo n; seq 400000) > s3/bucket/a.csv");
    let change = "(head -n 1; (echo n; seq 400000 | tr 1 2) > b; touch -d tomorrow b; \
                  mv b s3/bucket/a.csv; cat) > rows";
    let message = shell.error(&format!(
        "fatwood sql \"SELECT * FROM 's3://bucket/a.csv'\" --split-size 100kB --master local[2] \
         | {change}"
    ));
    assert!(message.contains("changed"), "{message}");
}

#[test]
fn a_web_server_need_not_send_ranges() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/export?id=1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            // Read the request, up to the empty line that ends it.
            for line in BufReader::new(&connection).lines().map_while(Result::ok) {
                if line.is_empty() {
                    break;
                }
            }
            let _ = connection
                .write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nid,wood\n1,oak\n");
        }
    });
    assert_eq!(
        Shell::new().rows(&format!("SELECT * FROM '{url}'"), ""),
        "1,oak"
    );
}

#[test]
fn a_store_without_conditional_writes_takes_outputs_and_refuses_a_catalog_at_once() {
    for conditions in [Conditions::Ignored, Conditions::NotImplemented] {
        let (shell, _server) = with_troubled_s3(Troubles {
            conditions,
            ..Troubles::default()
        });
        let create = "fatwood sql 'CREATE TABLE t AS SELECT 1 DIV id FROM range(1)' \
                      --warehouse s3://bucket/house";
        let error = shell.error(create);
        assert!(error.contains("conditional writes"), "{error}");
        assert_eq!(shell.output("find s3/bucket -type f"), "");
        shell.output("fatwood sql 'SELECT 1 AS n' -o s3://bucket/a.csv");
        shell.output(
            "for n in 1 2; do \
             fatwood sql \"SELECT $n AS n\" -o s3://bucket/out/ --append & \
             done; wait",
        );
        assert_eq!(shell.rows("SELECT sum(n) FROM 's3://bucket/out'", ""), "3");
    }
}

#[test]
fn a_conflict_on_a_conditional_write_is_tried_again() {
    let (shell, _server) = with_troubled_s3(Troubles {
        conditions: Conditions::Contended,
        ..Troubles::default()
    });
    let script = "CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2); \
                  CREATE VIEW v AS SELECT sum(n) FROM t";
    assert_eq!(
        shell.rows(
            &format!("{script}; SELECT * FROM v"),
            "--warehouse s3://bucket/house"
        ),
        "3"
    );
}

#[test]
fn credentials_may_be_limited_to_a_prefix() {
    for prefix in ["team/", "all/team=oak/"] {
        let (shell, _server) = with_troubled_s3(Troubles {
            allowed_prefix: Some(prefix),
            ..Troubles::default()
        });
        check_modes(&shell, &format!("s3://bucket/{prefix}"), "");
        shell.output(&format!(
            "fatwood sql 'SELECT 1 AS n' -o s3://bucket/{prefix}more/a.csv"
        ));
        let script = format!(
            "CREATE TABLE t AS SELECT * FROM 's3://bucket/{prefix}more/*.csv'; SELECT * FROM t; \
             DROP TABLE t"
        );
        assert_eq!(
            shell.rows(&script, &format!("--warehouse s3://bucket/{prefix}house")),
            "1"
        );
        assert!(
            shell
                .error("fatwood sql 'SELECT 1' -o s3://bucket/other/")
                .contains("access was refused")
        );
    }
}

/// Starts a server of `id,wood` and one row, and returns its URL. It refuses a request without the
/// signature `hunter2`, and every request after the first `answers`.
fn serve_csv(has_ranges: bool, answers: usize) -> String {
    const CSV: &str = "id,wood\n1,oak\n";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (number, mut connection) in listener.incoming().flatten().enumerate() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let range = request
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let is_refused = number >= answers || !request[0].contains("hunter2");
            let (head, body) = if is_refused {
                ("403 Forbidden".into(), "")
            } else if has_ranges && let Some((first, last)) = range {
                let head = format!(
                    "206 Partial Content\r\nETag: \"1\"\r\n\
                     Content-Range: bytes {first}-{last}/{}",
                    CSV.len()
                );
                (head, &CSV[first.parse().unwrap()..=last.parse().unwrap()])
            } else {
                ("200 OK".into(), CSV)
            };
            let _ = write!(
                connection,
                "HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                body.len()
            );
        }
    });
    format!("http://{address}/a.csv")
}

#[test]
fn a_signed_urls_signature_is_shown_nowhere() {
    let shell = Shell::new();
    let commands = [
        "fatwood sql \"SELECT _file FROM 'URL'\" --stats --event-log log.jsonl; cat log.jsonl",
        "fatwood sql \"EXPLAIN SELECT * FROM 'URL'\"",
        "fatwood run 'URL' --schema 'wood INT'",
        "fatwood schema 'URL'; fatwood splits 'URL'",
    ];
    for (has_ranges, answers) in [
        (true, usize::MAX),
        (false, usize::MAX),
        (true, 2),
        (true, 0),
    ] {
        for command in commands {
            let url = serve_csv(has_ranges, answers);
            let outcome = shell.run(&command.replace(
                "URL",
                &format!("{url}?X-Amz-Expires=60&X-Amz-Signature=hunter2"),
            ));
            let all = format!("{}{}", outcome.stdout, outcome.stderr);
            assert!(
                all.contains(&url) && !all.contains("hunter2"),
                "{command}: {all}"
            );
        }
    }
}

/// A shell whose credentials for Google get their first token from `source`, and a server for it.
/// `more` is further members of the credentials' JSON, each followed by a comma.
fn with_google(source: &str, more: &str) -> (Shell, Store) {
    let mut shell = Shell::new();
    shell.output("mkdir -p gs/bucket");
    let server = Store::google(&shell.path().join("gs"));
    let account = format!(
        "{{\"type\": \"external_account\", \"audience\": \"//pool\", \
         \"subject_token_type\": \"jwt\", \"token_url\": \"SERVER/sts\",
            {more} \"credential_source\": {source}}}"
    );
    shell.write("account.json", account.replace("SERVER", &server.url()));
    shell.write("token.txt", format!("{SUBJECT_TOKEN}\n"));
    shell.export([
        ("STORAGE_EMULATOR_HOST", server.url()),
        ("GOOGLE_APPLICATION_CREDENTIALS", "account.json".into()),
    ]);
    (shell, server)
}

#[test]
fn google_takes_each_mode_a_large_object_and_a_warehouse() {
    let (shell, _server) = with_google(r#"{"file": "token.txt"}"#, "");
    check_modes(&shell, "gs://bucket/out/", "");
    check_large_object(&shell, "gs://bucket/large.csv");
    let script = "CREATE TABLE t PARTITIONED BY (k) AS SELECT 1 AS n, 'a b/é' AS k; \
                  INSERT INTO t SELECT * FROM t";
    assert_eq!(
        shell.rows(
            &format!("{script}; SELECT * FROM t"),
            "--warehouse gs://bucket/house"
        ),
        "1,a b/é 1,a b/é"
    );
}

#[test]
fn an_external_account_gets_its_token_from_each_kind_of_source() {
    let query = "fatwood run gs://bucket/a.csv";
    let from_url = r#"{"url": "SERVER/subject", "headers": {"X-Asked-For": "1"},
                       "format": {"type": "json", "subject_token_field_name": "token"}}"#;
    let from_aws = concat!(
        r#"{"environment_id": "aws1", "#,
        r#""regional_cred_verification_url": "https://sts.{region}.invalid?Action=x"}"#
    );
    let from_program = r#"{"executable": {"command": "cat answer.json"}}"#;
    for (source, more, variables) in [
        (
            from_url,
            r#""service_account_impersonation_url": "SERVER/impersonate","#,
            "",
        ),
        (from_aws, "", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b"),
        (
            from_program,
            "",
            "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1",
        ),
    ] {
        let (shell, _server) = with_google(source, more);
        shell.write("gs/bucket/a.csv", "n\n1\n");
        shell.write(
            "answer.json",
            format!(r#"{{"version": 1, "success": true, "id_token": "{SUBJECT_TOKEN}"}}"#),
        );
        assert_eq!(shell.output(&format!("{variables} {query}")), "n\n1\n");
        if !variables.is_empty() {
            assert!(shell.error(query).contains("account.json"));
        }
    }
}

/// Checks outputs, a warehouse and a long listing in `bucket`. `variables` name the environment
/// variables that say how to reach it.
fn check_real_store(bucket: &str, variables: &[&'static str]) {
    let mut shell = Shell::new();
    shell.export(
        variables
            .iter()
            .map(|name| (*name, std::env::var(name).unwrap())),
    );
    check_modes(&shell, &format!("{bucket}/modes/"), "");
    check_large_object(&shell, &format!("{bucket}/large.csv"));
    let script = "CREATE TABLE t AS SELECT 1 AS n; INSERT OVERWRITE t SELECT n + 1 FROM t; \
                  SELECT * FROM t; DROP TABLE t";
    assert_eq!(
        shell.rows(script, &format!("--warehouse {bucket}/house")),
        "2"
    );
    shell.output("(echo n,m; seq -f %04g,1 1100) > a.csv");
    shell.output(&format!(
        "fatwood sql \"SELECT * FROM 'a.csv'\" --split-size 7 --format csv -o {bucket}/many/"
    ));
    assert_eq!(
        shell.rows(
            &format!("SELECT count(DISTINCT _file), count(DISTINCT n) FROM '{bucket}/many'"),
            ""
        ),
        "1100,1100"
    );
}

#[test]
#[ignore = "it needs MinIO"]
fn minio() {
    check_real_store(
        "s3://bucket",
        &[
            "AWS_ENDPOINT_URL",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
        ],
    );
}

#[test]
#[ignore = "it needs Azurite"]
fn azurite() {
    check_real_store("az://bucket", &["AZURE_STORAGE_CONNECTION_STRING"]);
}

#[test]
#[ignore = "it needs Azurite"]
fn azurite_by_a_sas_and_by_hadoops_url() {
    let mut shell = Shell::new();
    shell.export([(
        "AZURE_STORAGE_CONNECTION_STRING",
        std::env::var("FATWOOD_TEST_AZURE_SAS").unwrap(),
    )]);
    check_modes(
        &shell,
        "abfss://bucket@tester.dfs.core.windows.net/by-sas/",
        "",
    );
}
