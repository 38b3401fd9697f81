//! What users of DuckDB type. The expected rows are DuckDB's.

use crate::shell::Shell;

#[test]
fn a_query_may_start_with_from_and_replace_columns() {
    let shell = Shell::new();
    shell.write("t.csv", "id,wood\n1,oak\n2,elm\n");
    for (query, expected) in [
        ("FROM 't.csv' WHERE id > 1", "id,wood\n2,elm\n"),
        ("FROM 't.csv' SELECT max(id) AS n", "n\n2\n"),
        (
            "WITH w AS (FROM 't.csv') FROM w ORDER BY wood LIMIT 1",
            "id,wood\n2,elm\n",
        ),
        (
            "SELECT * REPLACE (upper(wood) AS wood) FROM '~/t.csv' LIMIT 1",
            "id,wood\n1,OAK\n",
        ),
    ] {
        assert_eq!(
            shell.output(&format!("HOME=$PWD fatwood sql \"{query}\"")),
            expected
        );
    }
}

#[test]
fn an_asof_join_takes_the_nearest_row() {
    let shell = Shell::new();
    shell.write(
        "trades.csv",
        "id,k,t\n1,a,5\n2,a,10\n3,a,1\n4,b,7\n5,,7\n6,a,\n",
    );
    shell.write(
        "prices.csv",
        "k,t,price\na,2,20\na,10,100\nb,9,90\n,1,0\na,,-1\n",
    );
    for (join, condition, expected) in [
        ("JOIN", "ON a.k = b.k AND a.t >= b.t", "1:20 2:100"),
        ("JOIN", "ON b.t < a.t AND a.k = b.k", "1:20 2:20"),
        (
            "JOIN",
            "ON a.k = b.k AND a.t <= b.t",
            "1:100 2:100 3:20 4:90",
        ),
        ("JOIN", "ON a.t < b.t", "1:90 3:20 4:90 5:90"),
        ("LEFT JOIN", "USING (k, t)", "1:20 2:100 3 4 5 6"),
    ] {
        let pairs = "array_join(sort_array(collect_list(concat_ws(':', id, price))), ' ')";
        let query =
            format!("SELECT {pairs} FROM 'trades.csv' a ASOF {join} 'prices.csv' b {condition}");
        assert_eq!(shell.rows(&query, ""), expected, "{query}");
    }
    let error =
        shell.error("fatwood sql \"FROM 'trades.csv' a ASOF JOIN 'prices.csv' b ON a.k = b.k\"");
    assert!(error.contains("exactly one of >="), "{error}");
}

#[test]
fn copy_writes_a_file_or_a_folder_and_replaces_only_if_told() {
    let shell = Shell::new();
    let copy = "fatwood sql \"COPY (SELECT id, id % 2 AS odd FROM range(3) ORDER BY id) TO";
    shell.output(&format!("{copy} 'a.csv' (HEADER, DELIMITER ';')\""));
    assert_eq!(shell.output("cat a.csv"), "id;odd\n0;0\n1;1\n2;0\n");
    assert!(shell.error(&format!("{copy} 'a.csv'\"")).contains("exists"));
    shell.output(&format!("{copy} 'a.csv' (OVERWRITE)\""));
    assert_eq!(shell.output("head -1 a.csv"), "id,odd\n");

    shell.output(&format!(
        "{copy} 'out' (FORMAT parquet, PARTITION_BY (odd))\""
    ));
    assert_eq!(shell.rows("SELECT sum(id) FROM 'out/odd=0'", ""), "2");
}

#[test]
fn summarize_gives_a_row_for_each_column() {
    let shell = Shell::new();
    shell.write("t.csv", "n,the wood\n1,oak\n2,\n3,oak\n");
    assert_eq!(
        shell.output("fatwood sql \"SUMMARIZE 't.csv'\""),
        "column_name,column_type,min,max,approx_unique,avg,std,q25,q50,q75,count,null_percentage\n\
         n,BIGINT,1,3,3,2.0,1.0,1,2,3,3,0.00\n\
         the wood,STRING,oak,oak,1,,,,,,3,33.33\n"
    );
}

#[test]
fn columns_become_rows_and_rows_are_shown_vertically() {
    let shell = Shell::new();
    shell.write("t.csv", "id,2023,2024\n7,1,\n");
    assert_eq!(
        shell.output("fatwood run t.csv then unpivot 2023 2024 --names-to year --format vertical"),
        "   id = 7\n year = 2023\nvalue = 1\n\n   id = 7\n year = 2024\nvalue = NULL\n"
    );
}

#[test]
fn the_words_that_start_a_query_may_still_be_names() {
    let shell = Shell::new();
    let script = "CREATE TABLE t (from INT, table INT, minus INT); INSERT INTO t (from, table) VALUES (1, 2); \
                  SELECT t.from + CAST(table AS INT) AS minus FROM t WHERE (table IS NOT NULL)";
    assert_eq!(shell.rows(script, "--warehouse house"), "3");
}
