//! Delta tables. `integration-tests/delta_model.py` and `conformance/delta.py` hold them to other engines.

use std::fs;

use serde_json::json;

use crate::shell::Shell;

const HOUSE: &str = "--warehouse house";

/// A shell whose warehouse has the external table `trees` in the folder `trees`. It has one file for each
/// site, and the versions 0 and 1.
struct Lake(Shell);

impl Lake {
    fn new() -> Self {
        Self::with("")
    }

    /// The same, with more `clauses` in its `CREATE TABLE`.
    fn with(clauses: &str) -> Self {
        let lake = Self(Shell::new());
        lake.rows(&format!(
            "CREATE TABLE trees (id INT NOT NULL, site STRING, wood STRING) USING delta \
             PARTITIONED BY (site) LOCATION 'trees' {clauses};
             INSERT INTO trees SELECT /*+ COALESCE(1) */ * FROM VALUES (1, 'hill', 'oak'), (2, 'hill', 'elm'), \
             (3, 'bog', 'ash'), (4, NULL, 'fir')"
        ));
        lake
    }

    fn rows(&self, sql: &str) -> String {
        self.0.write("script.sql", sql);
        let output = self
            .0
            .output(&format!("fatwood sql -f script.sql {HOUSE} --format csv"));
        Vec::from_iter(output.lines().skip(1)).join(" ")
    }

    /// All rows after `sql` has run.
    fn after(&self, sql: &str) -> String {
        self.rows(&format!("{sql}; SELECT * FROM trees ORDER BY id"))
    }

    /// Checks that `sql` fails with a message that has `words`, and leaves no file.
    #[track_caller]
    fn refuses(&self, sql: &str, words: &str) {
        let log = || self.0.output("find trees -type f | sort");
        let before = log();
        self.0.write("script.sql", sql);
        let error = self.0.error(&format!("fatwood sql -f script.sql {HOUSE}"));
        assert!(error.contains(words), "{error}");
        assert_eq!(log(), before);
    }

    /// The numbers of files that the latest commit has added and removed.
    fn changed_files(&self) -> (usize, usize) {
        let commit = self.0.output("cat $(ls trees/_delta_log/*.json | tail -1)");
        (
            commit.matches("{\"add\"").count(),
            commit.matches("{\"remove\"").count(),
        )
    }

    /// Writes the commit of `version`, as another engine might.
    fn commit(&self, version: u32, actions: &str) {
        self.0
            .write(&format!("trees/_delta_log/{version:020}.json"), actions);
    }
}

const PLANTED: &str = "1,hill,oak 2,hill,elm 3,bog,ash 4,,fir";

#[test]
fn delete_and_update_rewrite_only_the_files_that_they_touch() {
    let lake = Lake::new();
    assert_eq!(
        lake.after("DELETE FROM trees WHERE site <> 'hill'"),
        "1,hill,oak 2,hill,elm 4,,fir"
    );
    assert_eq!(lake.changed_files(), (0, 1));
    assert_eq!(
        lake.after(
            "UPDATE 'trees' t SET t.wood = upper(wood), site = 'bog' WHERE id IN (SELECT 2)"
        ),
        "1,hill,oak 2,bog,ELM 4,,fir"
    );
    assert_eq!(lake.changed_files(), (2, 1));
    assert_eq!(lake.after("DELETE FROM delta.`trees`"), "");

    lake.refuses("UPDATE trees SET wod = 1", "names are wood");
    lake.refuses(
        "UPDATE trees SET id = max(id), site = 'a', wood = 'b'",
        "cannot call an aggregate",
    );
    lake.refuses(
        "UPDATE trees SET id = explode(array(1, 2))",
        "explode must be",
    );
    lake.refuses("UPDATE trees SET id = 1, id = 2", "given a value twice");
    lake.refuses(
        "DELETE FROM trees WHERE rand() < 0.5",
        "another answer each time",
    );
    lake.refuses(
        "CREATE TABLE plain AS SELECT 1 AS a; DELETE FROM plain",
        "needs a Delta table",
    );
}

#[test]
fn a_subquery_in_a_condition_is_computed_once() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE numbers USING delta AS SELECT id, 0 AS n FROM range(1000);
         CREATE VIEW half AS SELECT id FROM range(1000) WHERE rand() < 0.5",
    );
    for change in [
        "UPDATE numbers SET n = 1 WHERE id IN (SELECT id FROM half)",
        "UPDATE numbers SET n = 2 WHERE id IN (SELECT id FROM numbers TABLESAMPLE (50 PERCENT))",
        "MERGE INTO numbers t USING range(1000) s ON t.id = s.id \
         WHEN MATCHED AND t.id IN (SELECT id FROM half) THEN UPDATE SET n = 3",
    ] {
        let counts = "SELECT count(*), count(DISTINCT id) FROM numbers";
        assert_eq!(lake.rows(&format!("{change}; {counts}")), "1000,1000");
    }
    lake.refuses(
        "DELETE FROM trees t WHERE EXISTS (SELECT 1 FROM half WHERE half.id = t.id)",
        "another answer each time",
    );
    lake.rows(
        "CREATE VIEW tagged AS SELECT id, uuid() AS tag FROM range(1);
         DELETE FROM numbers n WHERE EXISTS (SELECT 1 FROM tagged WHERE tagged.id = n.id)",
    );
    assert_eq!(
        lake.after(
            "DECLARE wood = 'ash'; DELETE FROM trees WHERE EXISTS (SELECT 1 WHERE wood = 'oak')"
        ),
        "2,hill,elm 3,bog,ash 4,,fir"
    );
}

#[test]
fn merge_gives_each_row_to_the_first_clause_that_applies() {
    let lake = Lake::new();
    let merged = lake.after(
        "WITH news AS (SELECT * FROM VALUES (1, 'gone'), (2, 'yew'), (3, NULL), (7, 'box'), (8, 'bay') AS n(id, wood))
         MERGE INTO trees USING news ON trees.id = news.id
         WHEN MATCHED AND news.wood = 'gone' THEN DELETE
         WHEN MATCHED AND news.wood <> '' THEN UPDATE SET wood = trees.wood || news.wood
         WHEN NOT MATCHED AND wood = 'box' THEN INSERT (id, wood) VALUES (id, wood)
         WHEN NOT MATCHED THEN INSERT VALUES (id * 10, 'new', wood)
         WHEN NOT MATCHED BY SOURCE AND wood = 'fir' THEN UPDATE SET site = 'lost'",
    );
    assert_eq!(
        merged,
        "2,hill,elmyew 3,bog,ash 4,lost,fir 7,,box 80,new,bay"
    );
    assert_eq!(lake.changed_files().1, 2);
}

#[test]
fn merge_refuses_two_updates_of_one_row_and_allows_two_deletions() {
    let lake = Lake::new();
    let merge = "MERGE INTO trees t USING (VALUES (1, 'a'), (1, 'b')) s(id, wood) ON t.id = s.id WHEN MATCHED";
    lake.refuses(
        &format!("{merge} THEN UPDATE SET wood = s.wood"),
        "several rows of the source",
    );
    lake.refuses(&format!("{merge} THEN UPDATE SET *"), "lacks site");
    assert_eq!(
        lake.after(&format!(
            "{merge} AND s.wood = 'b' THEN UPDATE SET wood = s.wood"
        )),
        "1,hill,b 2,hill,elm 3,bog,ash 4,,fir"
    );
    assert_eq!(
        lake.after(&format!("{merge} THEN DELETE")),
        "2,hill,elm 3,bog,ash 4,,fir"
    );
}

#[test]
fn an_overwrite_replaces_all_rows_some_partitions_or_what_a_condition_chooses() {
    let lake = Lake::new();
    assert_eq!(
        lake.after("INSERT OVERWRITE trees PARTITION (site = 'hill') VALUES (5, 'yew')"),
        "3,bog,ash 4,,fir 5,hill,yew"
    );
    assert_eq!(
        lake.after(
            "SET partition_overwrite_mode = dynamic; INSERT OVERWRITE trees VALUES (6, DEFAULT, 'box')"
        ),
        "3,bog,ash 5,hill,yew 6,,box"
    );
    lake.refuses(
        "INSERT INTO trees REPLACE WHERE id > 4 VALUES (4, 'bog', 'bay')",
        "does not match",
    );
    assert_eq!(
        lake.after("INSERT INTO trees REPLACE WHERE id > 4 VALUES (9, 'bog', 'bay')"),
        "3,bog,ash 9,bog,bay"
    );
    assert_eq!(
        lake.after("INSERT OVERWRITE trees SELECT id + 1, site, wood FROM trees"),
        "4,bog,ash 10,bog,bay"
    );
    let error = lake.0.error(
        "fatwood sql \"SELECT 'hill' AS site, 1 AS a\" -o trees --format delta --partition-by site \
         --overwrite-partitions --output-option overwriteSchema=true",
    );
    assert!(error.contains("an overwrite of the whole table"), "{error}");
    assert_eq!(lake.after("TRUNCATE TABLE trees"), "");
}

#[test]
fn the_format_delta_writes_by_name_and_evolves_the_schema_only_on_request() {
    let lake = Lake::new();
    let write =
        "fatwood sql \"SELECT 9 AS height, 'bog' AS site, 5 AS id\" -o trees --format delta";
    assert!(lake.0.error(write).contains("already exists"));
    assert!(
        lake.0
            .error(&format!("{write} --append"))
            .contains("mergeSchema")
    );
    lake.0.output(&format!(
        "{write} --append --output-option mergeSchema=true"
    ));
    assert_eq!(
        lake.rows("SELECT * FROM trees WHERE site = 'bog' ORDER BY id"),
        "3,bog,ash, 5,bog,,9"
    );
    lake.0.output(&format!(
        "{write} --overwrite --output-option overwriteSchema=true"
    ));
    assert_eq!(lake.rows("SELECT * FROM trees"), "9,bog,5");

    let error = lake
        .0
        .error("fatwood sql 'SELECT 1.5 AS id' -o trees --format delta --append");
    assert!(error.contains("would round"), "{error}");

    lake.0.output("fatwood sql 'SELECT 1 AS a' -o plain/");
    let error = lake
        .0
        .error("fatwood sql 'SELECT 1 AS a' -o plain --format delta --overwrite");
    assert!(error.contains("a folder of its own"), "{error}");
}

#[test]
fn fields_of_structs_are_matched_by_name_and_may_be_set_or_added() {
    for mapping in ["none", "name", "id"] {
        let lake = Lake(Shell::new());
        let rows = lake.rows(&format!(
            "CREATE TABLE t USING delta TBLPROPERTIES ('delta.columnMapping.mode' = '{mapping}')
             AS SELECT 1 AS id, named_struct('a', 1, 'b', array(named_struct('c', 'x'))) AS s;
             INSERT INTO t SELECT 2, named_struct('b', array(named_struct('c', 'y')), 'a', 2);
             MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT 3 AS id, named_struct('d', 7, 'a', 3) AS s, 8 AS e) n
             ON t.id = n.id WHEN NOT MATCHED THEN INSERT *;
             UPDATE t SET s.a = s.a * 10 WHERE id = 2;
             SELECT id, s.a, s.b[0].c, s.d, e FROM t ORDER BY id"
        ));
        assert_eq!(rows, "1,1,x,, 2,20,y,, 3,3,,7,8", "{mapping}");
    }
}

#[test]
fn older_versions_are_read_by_number_and_by_time() {
    let lake = Lake::new();
    lake.rows("DELETE FROM trees WHERE id > 1");
    for (version, day) in [(0, "01"), (1, "02"), (2, "03")] {
        lake.0.output(&format!(
            "touch -d 2024-05-{day}T12:00:00Z trees/_delta_log/*0{version}.json"
        ));
    }
    let count = |from: &str| lake.rows(&format!("SELECT count(*) FROM {from}"));
    assert_eq!(count("trees VERSION AS OF 0"), "0");
    assert_eq!(
        count("'trees' FOR SYSTEM_VERSION AS OF 1 AS changes JOIN trees before USING (id)"),
        "1"
    );
    assert_eq!(
        count("delta.`trees` TIMESTAMP AS OF '2024-05-03 11:59:59'"),
        "4"
    );
    assert_eq!(
        count("read('trees', timestampAsOf => '2024-05-03 12:00:00')"),
        "1"
    );
    assert_eq!(
        lake.rows("SET TIME ZONE '+02:00'; SELECT count(*) FROM trees TIMESTAMP AS OF '2024-05-03 13:00:00'"),
        "4"
    );
    lake.refuses("SELECT * FROM trees VERSION AS OF 3", "the versions 0 to 2");
    lake.refuses(
        "SELECT * FROM trees TIMESTAMP AS OF '2024-04-01'",
        "no version of that time",
    );
    lake.refuses(
        "SELECT * FROM 'samples/trips.csv' VERSION AS OF 1",
        "keeps no older versions",
    );

    let history = lake.rows("DESCRIBE HISTORY trees LIMIT 1");
    assert!(
        history.starts_with("2,2024-05-03") && history.contains(",DELETE,"),
        "{history}"
    );
    assert_eq!(
        lake.after("INSERT OVERWRITE trees SELECT * FROM trees VERSION AS OF 1"),
        PLANTED
    );
}

#[test]
fn a_query_opens_no_file_that_its_statistics_or_its_partition_rule_out() {
    let lake = Lake::new();
    lake.0.output("rm trees/site=hill/*");
    assert_eq!(lake.rows("SELECT wood FROM trees WHERE id = 3"), "ash");
    assert_eq!(
        lake.rows("SELECT wood FROM trees WHERE site IS NULL"),
        "fir"
    );
    assert_eq!(lake.rows("SELECT id FROM trees WHERE wood < 'b'"), "3");
    lake.refuses("SELECT * FROM trees", "has been deleted");
}

#[test]
fn a_checkpoint_stands_for_the_commits_before_it() {
    let lake = Lake::with("TBLPROPERTIES ('delta.checkpointInterval' = 2)");
    lake.rows("DELETE FROM trees WHERE id = 1; INSERT INTO trees VALUES (5, 'bog', 'yew')");
    lake.0.output("rm trees/_delta_log/*0[01].json");
    assert_eq!(
        lake.after("DELETE FROM trees WHERE id = 3"),
        "2,hill,elm 4,,fir 5,bog,yew"
    );
}

#[test]
fn optimize_joins_files_and_vacuum_deletes_only_those_that_no_recent_version_needs() {
    let lake = Lake::new();
    lake.rows("INSERT INTO trees VALUES (5, 'bog', 'yew')");
    let rows = format!("{PLANTED} 5,bog,yew");
    assert_eq!(lake.after("OPTIMIZE trees"), rows);
    assert_eq!(lake.changed_files(), (1, 2));

    lake.0.write("trees/notes.txt", "");
    lake.0
        .output("fatwood sql 'SELECT 1 AS a' -o trees/inner --format delta");
    lake.0
        .output("find trees -name '*.parquet' -o -name '*.txt' | xargs touch -d 2020-01-01");
    assert_eq!(lake.rows("VACUUM trees"), "");
    lake.refuses("VACUUM trees RETAIN 1 HOURS", "for 168 hours");
    let vacuum = "SET vacuum_retention_check = off; VACUUM 'trees/../trees' RETAIN 0 HOURS";
    let needless = lake.rows(&format!("{vacuum} DRY RUN"));
    assert_eq!(needless.matches("site=bog").count(), 2, "{needless}");
    assert_eq!(needless.split(' ').count(), 2, "{needless}");
    assert_eq!(lake.rows(vacuum), needless);
    assert!(needless.split(' ').all(|path| !fs::exists(path).unwrap()));
    assert_eq!(lake.after("REFRESH trees"), rows);
}

#[test]
fn vacuum_keeps_files_for_as_long_as_the_table_or_the_statement_asks() {
    const KEY: &str = "'delta.deletedFileRetentionDuration'";
    let lake = Lake::with(&format!(
        "TBLPROPERTIES ({KEY} = 'INTERVAL 1 WEEK 23 days')"
    ));
    let rewrite_log = |from: &str, to: &str| {
        lake.0
            .output(&format!("sed -i 's/{from}/{to}/' trees/_delta_log/*.json"));
    };
    assert!(
        lake.rows("SHOW TBLPROPERTIES trees")
            .contains("interval 30 days")
    );

    // A file was removed ten days ago, and the retention is spelled as Spark allows.
    lake.rows("DELETE FROM trees WHERE site = 'bog'");
    let then = "'$(date -d '10 days ago' +%s000)'";
    rewrite_log(
        "\"deletionTimestamp\":[0-9]*",
        &format!("\"deletionTimestamp\":{then}"),
    );
    lake.0
        .output("find trees -name '*.parquet' | xargs touch -d 2020-01-01");
    rewrite_log("interval 30 days", "30 DAYS");
    assert_eq!(lake.rows("VACUUM trees"), "");
    rewrite_log("30 DAYS", "a while");
    lake.refuses("VACUUM trees", "'a while' is no value");

    // The checkpoint of this version forgets the file.
    lake.rows(&format!(
        "ALTER TABLE trees SET TBLPROPERTIES ({KEY} = '7 days', 'delta.checkpointInterval' = 3)"
    ));
    assert_eq!(lake.rows("VACUUM trees RETAIN 720 HOURS"), "");
    lake.0.write("trees/_change_data/old.parquet", "");
    lake.0
        .output("touch -d 2020-01-01 trees/_change_data/old.parquet");
    let deleted = lake.rows("VACUUM trees");
    assert!(
        deleted.contains("site=bog") && deleted.contains("old.parquet"),
        "{deleted}"
    );
}

#[test]
fn constraints_hold_for_old_and_new_rows() {
    let lake = Lake::new();
    lake.refuses("INSERT INTO trees VALUES (NULL, 'bog', 'yew')", "NOT NULL");
    lake.refuses(
        "ALTER TABLE trees ALTER COLUMN site SET NOT NULL",
        "for 1 of",
    );
    lake.refuses(
        "ALTER TABLE trees ADD CONSTRAINT small CHECK (id < 3)",
        "for 2 of",
    );
    lake.refuses(
        "ALTER TABLE trees ADD CONSTRAINT named CHECK (\"wood\" <> '')",
        "in backticks",
    );
    lake.rows("ALTER TABLE trees ADD CONSTRAINT small CHECK (id < 5)");
    lake.refuses("UPDATE trees SET id = id + 1", "the constraint small");
    lake.rows("ALTER TABLE trees DROP CONSTRAINT small; UPDATE trees SET id = id + 1");
    lake.rows("ALTER TABLE trees SET TBLPROPERTIES ('delta.appendOnly' = true)");
    lake.refuses("DELETE FROM trees", "delta.appendOnly");
    lake.refuses(
        "ALTER TABLE trees SET TBLPROPERTIES ('delta.appendOnly' = 'perhaps')",
        "no value",
    );
}

#[test]
fn columns_are_renamed_and_dropped_once_they_are_mapped() {
    let lake = Lake::new();
    lake.refuses("ALTER TABLE trees DROP COLUMN wood", "column mapping");
    let rows = lake.rows(
        "ALTER TABLE trees SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name');
         ALTER TABLE trees RENAME COLUMN site TO place;
         ALTER TABLE trees DROP COLUMN wood;
         ALTER TABLE trees ADD COLUMN wood INT COMMENT 'rings';
         INSERT INTO trees VALUES (5, 'bog', 9);
         SELECT * FROM trees WHERE place = 'bog' ORDER BY id",
    );
    assert_eq!(rows, "3,bog, 5,bog,9");
    let statement = lake.rows("SHOW CREATE TABLE trees");
    assert!(
        statement.contains("`wood` INT COMMENT 'rings'") && statement.contains("BY (`place`)"),
        "{statement}"
    );
}

#[test]
fn column_mapping_raises_the_readers_version_and_spares_generated_columns() {
    let lake = Lake::new();
    lake.commit(
        2,
        r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":6}}"#,
    );
    lake.rows("ALTER TABLE trees SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')");
    let latest = "trees/_delta_log/*03.json";
    let commit = lake.0.output(&format!("cat {latest}"));
    assert!(commit.contains(r#""minReaderVersion":2"#), "{commit}");

    let key = r#"\\"metadata\\":{"#;
    let generated = r#"\\"delta.generationExpression\\":\\"length(wood)\\","#;
    lake.0
        .output(&format!("sed -i 's/{key}/&{generated}/' {latest}"));
    lake.refuses("ALTER TABLE trees DROP COLUMN wood", "generatedColumns");
    lake.refuses(
        "ALTER TABLE trees RENAME COLUMN wood TO kind",
        "generatedColumns",
    );
}

#[test]
fn a_feature_that_is_lacking_is_named_before_anything_is_touched() {
    let lake = Lake::new();
    let protocol = |readers: &str, writers: &str| {
        let features = format!(r#""readerFeatures":[{readers}],"writerFeatures":[{writers}]"#);
        format!(r#"{{"protocol":{{"minReaderVersion":3,"minWriterVersion":7,{features}}}}}"#)
    };
    lake.commit(2, &protocol("", r#""invariants","icebergCompatV9""#));
    let files = lake.0.output("find trees");
    assert_eq!(lake.after("REFRESH trees"), PLANTED);
    for sql in [
        "INSERT INTO trees VALUES (5, 'bog', 'yew')",
        "DELETE FROM trees",
        "VACUUM trees",
    ] {
        lake.refuses(sql, "icebergCompatV9");
    }
    assert_eq!(lake.0.output("find trees"), files);

    lake.commit(3, &protocol(r#""teleports""#, r#""teleports""#));
    lake.refuses("SELECT * FROM trees", "teleports");
}

#[test]
fn a_log_cannot_lead_to_a_web_server() {
    let lake = Lake::new();
    let add = r#""partitionValues":{},"size":9,"modificationTime":1,"dataChange":true"#;
    lake.commit(
        2,
        &format!(r#"{{"add":{{"path":"http://127.0.0.1:1/a.parquet",{add}}}}}"#),
    );
    lake.refuses("SELECT * FROM trees", "another kind of place");
}

#[test]
fn a_managed_table_keeps_its_history_when_it_is_replaced_and_goes_when_it_is_dropped() {
    let lake = Lake(Shell::new());
    let rows = lake.rows(
        "CREATE TABLE t USING delta AS SELECT 1 AS a;
         CREATE OR REPLACE TABLE t USING delta AS SELECT 'x' || a AS b FROM t;
         SELECT * FROM t, t VERSION AS OF 0 AS old",
    );
    assert_eq!(rows, "x1,1");
    lake.rows("DROP TABLE t");
    assert_eq!(
        lake.0
            .output("find house -name '*.parquet' -o -name _delta_log"),
        ""
    );
}

#[test]
fn executors_read_and_write_a_table() {
    let lake = Lake::new();
    let sql = "UPDATE 'trees' SET wood = 'yew' WHERE id = 1; SELECT * FROM 'trees' ORDER BY id";
    let rows = lake.0.rows(sql, "--master 'local-cluster[2,1]'");
    assert_eq!(rows, PLANTED.replace("oak", "yew"));
}

#[test]
fn every_type_and_an_awkward_folder_read_back_the_same() {
    let lake = Lake(Shell::new());
    let values = "SELECT 1Y AS a, 2S AS b, 1.5F AS c, double('NaN') AS d, 12345678901234567890.12 AS e, true AS f, \
                  DATE '0001-02-03' AS g, TIMESTAMP '2024-05-31 14:30:00.123456' AS h, \
                  TIMESTAMP_NTZ '1969-12-31 23:59:59.999999' AS i, X'00FF' AS j, map('k', array(1)) AS k, \
                  parse_json('[1]') AS l";
    let zone = "SET TIME ZONE 'Asia/Kolkata'";
    let expected = lake.rows(&format!("{zone}; {values}"));
    for (number, keys) in ["a", "b, c, d, e, f, g, h, i"].iter().enumerate() {
        let table = format!("delta.`å b%20#?/{number}`");
        lake.rows(&format!(
            "{zone}; CREATE TABLE {table} PARTITIONED BY ({keys}) AS {values}"
        ));
        let filter = "h = TIMESTAMP '2024-05-31 14:30:00.123456' AND i > TIMESTAMP_NTZ '1969-12-31 23:59:59.9995' \
                      AND e > 12345678901234567890.11 AND d > 1 AND c = 1.5F AND g < DATE '0001-02-04'";
        assert_eq!(
            lake.rows(&format!("{zone}; SELECT * FROM {table} WHERE {filter}")),
            expected
        );
    }
}

#[test]
fn text_with_a_length_keeps_that_in_the_log() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE delta.`codes` (a CHAR(3), b VARCHAR(2)); INSERT INTO 'codes' VALUES ('x', 'y')");
    assert_eq!(
        lake.rows("SELECT length(a), b FROM 'codes' WHERE a = 'x'"),
        "3,y"
    );
    lake.refuses("UPDATE 'codes' SET b = 'long'", "longer than 2");
}

#[test]
fn a_deletion_vector_hides_its_rows_in_every_row_group() {
    let lake = Lake(Shell::new());
    lake.rows("CREATE TABLE delta.`trees` AS SELECT id FROM range(0, 2200000, 1, 1)");
    let first = lake.0.output("grep '\"add\"' trees/_delta_log/*0.json");
    let mut add: serde_json::Value = serde_json::from_str(&first).unwrap();
    let remove = json!({"remove": {"path": add["add"]["path"], "dataChange": true}});
    // The positions 1, 1,048,581 and 2,100,000.
    add["add"]["deletionVector"] = json!({
        "storageType": "i",
        "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0@@r3000005c8Xgaohxwaohxwa]?PybME/A0rro6apweH",
        "sizeInBytes": 54,
        "cardinality": 3,
    });
    let features = json!(["deletionVectors"]);
    let protocol = json!({"protocol": {
        "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features,
    }});
    lake.commit(1, &format!("{protocol}\n{remove}\n{add}"));

    assert_eq!(lake.rows("SELECT count(*) FROM 'trees'"), "2199997");
    assert_eq!(lake.rows("SELECT id FROM 'trees' LIMIT 2"), "0 2");
    let near = "SELECT id FROM 'trees' WHERE id BETWEEN 1048580 AND 1048582 OR id IN (2100000, 2100001) ORDER BY id";
    assert_eq!(lake.rows(near), "1048580 1048582 2100001");
    assert_eq!(
        lake.rows("DELETE FROM 'trees' WHERE id > 2; SELECT * FROM 'trees' ORDER BY id"),
        "0 2"
    );
}
