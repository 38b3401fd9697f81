//! Finding a server, trusting it and logging in, by libpq's conventions.

use std::{
    env, fs,
    io::{Read, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
};

use fatwood_formats::{ErrorKind, Files};

use crate::{
    reading::*,
    server::{PASSWORD, Server},
};

const IS_ENCRYPTED: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_checks_what_it_does_in_libpq() {
    let server = Server::with(&format!(
        "CREATE ROLE bob LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE carol LOGIN"
    ));
    let folder = server.folder().display();
    let with = |parameters: &str| {
        let parameters = parameters.replace('~', &folder.to_string());
        Files::new(format!("{}?{parameters}", server.url())).option("query", IS_ENCRYPTED)
    };
    // Only bob may log in without TLS. The certificate names localhost, and no address.
    for (parameters, is_encrypted) in [
        ("user=bob", true),
        ("user=bob&sslmode=disable", false),
        ("user=bob&sslmode=allow", false),
        ("sslmode=allow", true),
        ("sslmode=prefer", true),
        ("sslmode=require&channel_binding=require", true),
        ("sslmode=verify-ca&sslrootcert=~/authority.crt", true),
        ("sslmode=verify-ca&sslrootcert=~/server.crt", true),
        (
            "sslmode=verify-full&sslrootcert=~/authority.crt&host=localhost",
            true,
        ),
        ("user=carol&sslcert=~/carol.crt&sslkey=~/carol.key", true),
        ("host=~", false),
    ] {
        assert_eq!(
            all(&with(parameters)),
            [is_encrypted.to_string()],
            "{parameters}"
        );
    }
    for (parameters, expected) in [
        ("sslmode=disable", "no encryption"),
        (
            "sslmode=require&sslrootcert=~/stranger.crt",
            "UnknownIssuer",
        ),
        (
            "sslmode=verify-ca&sslrootcert=~/stranger.crt",
            "UnknownIssuer",
        ),
        (
            "sslmode=verify-full&sslrootcert=~/authority.crt",
            "not valid for name",
        ),
        ("sslrootcert=~/stranger.crt&host=localhost", "UnknownIssuer"),
        ("sslrootcert=system&host=localhost", "UnknownIssuer"),
        ("sslrootcert=~/missing.crt", "cannot use"),
        ("password=wrong", "password authentication failed"),
    ] {
        let error = fails(&with(parameters), expected);
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    }
}

/// What the next test runs in a process with an environment of its own.
#[test]
#[ignore = "another test runs it"]
fn reads_by_the_environment() {
    if let Ok(url) = env::var("FATWOOD_TEST_URL") {
        let rows = all(&Files::new(url).option("query", "SELECT current_user"));
        assert_eq!(rows, ["ann"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_environment_and_the_password_file_fill_in_a_url() {
    let server = Server::with("");
    let home = tempfile::tempdir().unwrap();
    let port = server.port.to_string();
    let logs_in = |url: &str, variables: &[(&str, &str)]| {
        let output = Command::new(env::current_exe().unwrap())
            .args([
                "--ignored",
                "--exact",
                "connections::reads_by_the_environment",
            ])
            .env_clear()
            .envs([("FATWOOD_TEST_URL", url), ("PGHOST", "127.0.0.1")])
            .envs([("PGPORT", &*port), ("PGDATABASE", "postgres")])
            .env("HOME", home.path())
            .envs(variables.iter().copied())
            .output();
        String::from_utf8_lossy(&output.unwrap().stdout).contains(" 1 passed")
    };
    let login = [("PGUSER", "ann"), ("PGPASSWORD", PASSWORD)];
    assert!(logs_in("postgresql://", &login));
    assert!(logs_in(
        &server.url(),
        &[("PGUSER", "x"), ("PGPASSWORD", "x")]
    ));
    assert!(logs_in("postgres://ann:s3%3Ac%40r%2Fe%3Ft@", &[]));
    assert!(!logs_in("postgres://ann@", &[]));

    // The password is for another machine, or the variables ask for what cannot be done.
    let with_login = |variable| [login[0], login[1], variable];
    assert!(logs_in(
        "postgres://127.0.0.1",
        &with_login(("PGHOST", "localhost"))
    ));
    assert!(!logs_in(
        "postgres://127.0.0.1",
        &with_login(("PGHOST", "other.invalid"))
    ));
    assert!(!logs_in(
        "postgres://",
        &with_login(("PGSERVICE", "production"))
    ));
    assert!(logs_in("postgres://", &with_login(("PGTZ", "Europe/Oslo"))));
    assert!(!logs_in(
        "postgres://",
        &with_login(("PGTZ", "Europe/Nowhere"))
    ));

    // A list of revoked certificates stops only a connection that would have to check it.
    let authority = server.folder().join("authority.crt");
    let verifying = format!(
        "postgres://?sslmode=verify-ca&sslrootcert={}",
        authority.display()
    );
    assert!(logs_in(&verifying, &login));
    fs::create_dir(home.path().join(".postgresql")).unwrap();
    fs::write(home.path().join(".postgresql/root.crl"), "").unwrap();
    assert!(!logs_in(&verifying, &login));
    assert!(logs_in("postgres://", &login));

    let path = home.path().join(".pgpass");
    let escaped = PASSWORD.replace(':', r"\:");
    let lines = format!("# mine\n*:*:*:bob:x\n*:1:*:ann:x\n127.0.0.1:{port}:*:ann:{escaped}\n");
    fs::write(&path, lines).unwrap();
    for (mode, is_used) in [(0o600, true), (0o644, false)] {
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(logs_in("postgres://ann@", &[]), is_used);
    }
}

#[test]
fn another_machine_without_tls_is_not_sent_a_login() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.read_exact(&mut [0; 8]).unwrap();
        socket.write_all(b"N").unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap()
    });
    // This address is none of loopback, and yet leads to the listener.
    let files = Files::new(format!("postgres://ann:secret@0.0.0.0:{port}/db?table=t"));
    fails(&files, "server does not support TLS");
    assert_eq!(server.join().unwrap(), 0);
}

#[test]
fn a_silent_server_is_given_up_even_inside_a_runtime() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let files = Files::new(format!(
        "postgres://ann@{address}/db?table=t&connect_timeout=1"
    ));
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let error = runtime
        .unwrap()
        .block_on(async { fails(&files, "has not answered within 1s") });
    assert_eq!(error.kind(), ErrorKind::Transient);
}

#[test]
fn a_url_that_makes_no_sense_is_refused_without_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    for (url, expected) in [
        ("ann:hunter2@HOST/db", "say what to read"),
        ("ann:hunter2@HOST/db?tabel=t", "unknown parameter 'tabel'"),
        ("HOST/db?password=a&hunter2", "an unknown parameter"),
        ("ann:hunter2/db?table=t", "port is no number"),
        ("ann:hunter2%ff@HOST/db?table=t", "password is not UTF-8"),
        ("ann:hunter2@HOST,HOST/db?table=t", "name one host"),
        ("ann:hunter2@HOST/db?table=t&sslmode=yes", "verify-full"),
        (
            "HOST/db?table=t&numPartitions=0",
            "numpartitions=0 is invalid",
        ),
        (
            "HOST/db?table=t&sslmode=require&sslrootcert=system",
            "needs sslmode=verify-full",
        ),
    ] {
        let url = format!("postgres://{}", url.replace("HOST", &address));
        let error = fails(&Files::new(url), expected);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}
