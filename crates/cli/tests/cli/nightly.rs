//! Three nightly scripts as they are written for `spark-sql`, in `tests/nightly`. Each gives the rows
//! that Spark gives, and when it is broken its message leads to the mend.

use crate::shell::Shell;

/// A shell whose folder has the scripts and their inputs.
fn with_scripts() -> Shell {
    let shell = Shell::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nightly");
    shell.output(&format!("cp -r '{folder}'/* ."));
    shell
}

fn command(script: &str) -> String {
    format!(
        "TZ=UTC fatwood sql -f {script}.sql --spark --warehouse house -d data=. -d day=2026-03-05"
    )
}

/// Runs `script` after the command `breaking`, and checks that its error has each of the `parts`.
#[track_caller]
fn check(script: &str, breaking: &str, parts: &[&str]) {
    let shell = with_scripts();
    shell.output(breaking);
    assert_has(&shell.error(&command(script)), parts);
}

#[track_caller]
fn assert_has(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in\n{message}");
    }
}

#[test]
fn the_scripts_give_sparks_rows_and_tell_of_their_writes() {
    for (script, rows, writes) in [
        (
            "sessions",
            "visitor,started,seconds,clicks,has_bought\n\
             ann,09:00,600,3,true\nann,17:45,0,1,false\nbo,11:15,310,2,false\n",
            &["wrote 3 rows in "][..],
        ),
        (
            "dimension",
            "id,name,city,valid_from,valid_to\n\
             1,Ann,Lima,2024-01-01,2025-05-31\n1,Ann,Oslo,2025-06-01,\n\
             2,Bo,Nairobi,2025-02-01,2026-03-04\n2,Bo,Lima,2026-03-05,\n3,Cy,Oslo,2026-03-05,\n",
            &[
                "wrote 3 rows in ",
                "wrote 2 rows in ",
                " to the table customers",
            ],
        ),
        (
            "rollup",
            "region,account,euros,bookings\nall,all,235.50,4\n\
             north,all,135.50,3\nnorth,rent,-80.00,1\nnorth,sales,215.50,2\n\
             south,all,100.00,1\nsouth,sales,100.00,1\n",
            &["wrote 6 rows in ", " to the table monthly"],
        ),
    ] {
        let outcome = with_scripts().run(&command(script));
        assert_eq!(outcome.stdout, rows, "{outcome:?}");
        assert_has(&outcome.stderr, writes);
    }
}

#[test]
fn sessions_without_the_flag() {
    let without_flag = command("sessions").replace("--spark", "");
    assert_has(
        &with_scripts().error(&without_flag),
        &[
            "--spark reads them so",
            "   16 | WHERE agent <> \"crawler\";\n      |                ^^^^^^^^^\n",
        ],
    );
}

#[test]
fn sessions_with_a_bad_time_in_a_log() {
    check(
        "sessions",
        "sed -i 's|05/03/2026 11:20|31/02/2026 11:20|' clicks/web2.json",
        &[
            "where logged is '31/02/2026 11:20:10', as in ./clicks/web2.json, line 2\n",
            "in statement 5 of sessions.sql",
            "   13 |   to_timestamp(logged, 'dd/MM/yyyy HH:mm:ss') AS clicked,\n      |   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n",
        ],
    );
}

#[test]
fn sessions_without_a_comma() {
    check(
        "sessions",
        "sed -i 's/AS clicks,/AS clicks/' sessions.sql",
        &[
            "a comma may be missing before bool_or",
            "   32 |   bool_or(",
        ],
    );
}

#[test]
fn sessions_with_a_misspelt_function() {
    check(
        "sessions",
        "sed -i 's/count_if/countif/' sessions.sql",
        &[
            "unknown function 'countif'",
            "the nearest names are count_if,",
            "   23 | ",
        ],
    );
}

#[test]
fn sessions_without_their_day() {
    let without_day = command("sessions").replace("-d day=2026-03-05", "");
    assert_has(
        &with_scripts().error(&without_day),
        &["line 26: the variable day is not set", "--define"],
    );
}

#[test]
fn dimension_with_a_misspelt_column() {
    check(
        "dimension",
        "sed -i 's/^  h.valid_from/  h.validfrom/' dimension.sql",
        &[
            "unknown column 'h.validfrom'",
            "names are h.valid_from,",
            "   21 |   h.validfrom,\n      |   ^^^^^^^^^^^\n",
        ],
    );
}

#[test]
fn dimension_with_a_bad_key_in_the_export() {
    check(
        "dimension",
        "echo 'C-4,Di,Lima' >> customers.csv",
        &[
            "'C-4' cannot be cast to INT; TRY_CAST gives a null instead",
            "where id is 'C-4', as in ./customers.csv, line 5\n",
            "   10 | FROM (SELECT CAST(id AS INT) AS id, trim(name) AS name, city FROM export) e\n      |              ^^^^^^^^^^^^^^^\n",
        ],
    );
}

#[test]
fn dimension_without_its_export() {
    check(
        "dimension",
        "rm customers.csv",
        &[
            "customers.csv: no such file",
            "in statement 2 of dimension.sql, which starts at line 5",
        ],
    );
}

#[test]
fn dimension_that_updates_in_place() {
    check(
        "dimension",
        "echo \"UPDATE customers SET city = 'Oslo' WHERE id = 2;\" >> dimension.sql",
        &["line 29", "UPDATE needs a Delta table", "USING delta"],
    );
}

#[test]
fn dimension_that_inserts_too_few_values() {
    check(
        "dimension",
        "sed -i 's/, NULL FROM changes/ FROM changes/' dimension.sql",
        &[
            "4 values are given for the columns id, name, city, valid_from, valid_to",
            "in statement 6 of dimension.sql, which starts at line 25",
        ],
    );
}

#[test]
fn rollup_with_a_rate_of_zero() {
    check(
        "rollup",
        "sed -i 's/PEN,4.1/PEN,0/' rates.csv",
        &[
            "division by zero",
            "per_euro is 0.0000",
            "   15 |     CAST(amount AS DECIMAL(12, 2)) / per_euro AS euros\n      |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n",
        ],
    );
}

/// The same word in February's booking does no harm, and is not blamed.
#[test]
fn rollup_with_a_word_for_an_amount() {
    check(
        "rollup",
        "sed -i 's/2300.00/void/' ledger.csv",
        &[
            "where amount is 'void', as in ./ledger.csv, line 3\n",
            "   15 | ",
        ],
    );
}

#[test]
fn rollup_that_sums_a_date() {
    check(
        "rollup",
        "sed -i 's/CAST(amount AS DECIMAL(12, 2))/booked/' rollup.sql",
        &[
            "DATE",
            "DECIMAL(10,4)",
            "   15 |     booked / per_euro AS euros\n      |     ^^^^^^",
        ],
    );
}

#[test]
fn rollup_without_a_semicolon() {
    check(
        "rollup",
        "sed -i 's/CACHE TABLE rates;/CACHE TABLE rates/' rollup.sql",
        &[
            "a semicolon may be missing before CREATE",
            "   10 | CREATE TABLE",
        ],
    );
}

#[test]
fn rollup_with_a_key_left_out() {
    check(
        "rollup",
        "sed -i 's/ROLLUP (region, account)/ROLLUP (region)/' rollup.sql",
        &[
            "account",
            "GROUP BY",
            "   21 |   coalesce(account, 'all') AS account,\n      |            ^^^^^^^\n",
        ],
    );
}
