//! A password is shown nowhere, whatever characters it has.

use fatwood_formats::{
    internal::{has_password, without_passwords},
    table::store::shown,
};

use crate::{reading::open, server::Server};

const PASSWORDS: [&str; 12] = [
    "plain", "a@b", "a/b", "a?b", "a@b/c", "a@b?c", "123/abc", "12?a=b", "a?b=c", "a:b#c&d", "a b",
    "ü%40",
];

#[test]
fn a_url_is_shown_without_its_password() {
    for password in PASSWORDS {
        for place in ["host", "[::1]:5432/db?table=t", "host/db?query=SELECT '@'"] {
            let url = format!("postgres://ann@corp:{password}@{place}");
            assert_eq!(shown(&url), format!("postgres://{place}"), "{url}");
        }
        let url = format!("postgresql://host:5432/db?table=t&password={password}");
        assert_eq!(shown(&url), "postgresql://host:5432/db");
    }
}

#[test]
fn a_statement_is_shown_without_its_passwords() {
    for password in PASSWORDS.into_iter().chain(["a''b", r"a\'b", "a'b"]) {
        for statement in [
            "SELECT * FROM 'postgres://ann:PW@host/db?table=t' WHERE mail = 'a@b'",
            "FROM `POSTGRESQL://ann:PW@host:5432`, 'jdbc:postgresql://host/db?user=ann&password=PW'",
            "FROM read('postgres://host/db',\n  table => 't', PASSWORD => 'PW')",
            "CREATE TABLE t USING postgres OPTIONS ('password' = 'PW') LOCATION 'postgres://host'",
            r#"Read: Files { path: "postgres://host", options: Options({"password": "PW"}) }"#,
            "cannot read postgres://ann:PW@host/db: it is gone",
        ] {
            let stars = "*".repeat(password.chars().count());
            let text = statement.replace("PW", password);
            assert_eq!(without_passwords(&text), statement.replace("PW", &stars));
        }
    }
    assert_eq!(
        without_passwords("'postgres://ann:cut"),
        "'postgres://ann:***"
    );

    for harmless in [
        "SELECT password FROM 'postgres://ann@host:5432/db?table=t' WHERE password = 'a@b'",
        "FROM read('postgres://host:5432', query => 'SELECT ''a:b@c''')",
        "postgres://host:5432?user=ann@corp",
        "postgres://host:5432/db?user=ann@corp: it is gone",
        "FROM read('a.zip', password => 'x')",
    ] {
        assert!(!has_password(harmless), "{harmless}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_input_has_no_password_to_show() {
    let server = Server::with("CREATE TABLE t (id int)");
    let input = open(&server.table("t"));
    let all = format!("{input:?} {:?} {:?}", input.description(), input.splits(1));
    assert!(
        all.contains("postgres://127.0.0.1") && !all.contains("s3:c"),
        "{all}"
    );
}
