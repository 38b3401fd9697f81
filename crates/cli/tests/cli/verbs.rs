//! Each verb gives the rows of a query that says the same, in the same order.

use crate::shell::Shell;

/// A shell with the tables `t.jsonl` and `u.csv`. Their columns `id` and `place` number the rows.
fn with_tables() -> Shell {
    let shell = Shell::new();
    let row = |id: usize| {
        let wood = ["oak", "Elm", "ash, red", "oak", "yew"][id * id % 7 % 5];
        let n = id * 37 % 11;
        let n = if n == 3 { "null".into() } else { n.to_string() };
        let tags = ["", r#""a""#, r#""b","a""#][id % 3];
        let price = id % 9;
        let x = id % 2;
        format!(
            concat!(
                r#"{{"id":{id},"wood":"{wood}","n":{n},"Unit price":{price}.5,"#,
                r#""tags":[{tags}],"at":{{"x":{x},"in":{{"y":1}}}}}}"#
            ),
            id = id,
            wood = wood,
            n = n,
            price = price,
            tags = tags,
            x = x
        )
    };
    shell.write(
        "t.jsonl",
        (0..120).map(|id| row(id) + "\n").collect::<String>(),
    );
    shell.write(
        "u.csv",
        "place,wood,n\n1,yew,007\n2,oak,1\n3,fir,2\n4,oak,3\n",
    );
    shell
}

const JOINED: &str = "SELECT id, place FROM t";

/// Pairs of a chain of verbs over `t` and the query that gives the same rows.
fn pairs() -> Vec<(String, String)> {
    let joins = ["inner", "left", "right", "full"].map(|kind| {
        let query =
            format!("{JOINED} {kind} JOIN u USING (wood) ORDER BY id NULLS LAST, place NULLS LAST");
        (
            format!("join u wood --kind {kind} then select id place"),
            query,
        )
    });
    let others = [
        (
            "filter \"n > 4 AND wood <> :wood\" --param wood=oak",
            "SELECT * FROM t WHERE n > 4 AND wood <> 'oak'",
        ),
        (
            "select 'Unit price, -n AS m' wood",
            "SELECT `Unit price`, -n AS m, wood FROM t",
        ),
        ("drop tags,at 'unit price'", "SELECT id, wood, n FROM t"),
        (
            "select id,n,wood then rename id=n,n=id then rename wood kind",
            "SELECT id AS n, n AS id, wood AS kind FROM t",
        ),
        (
            "with 'n = n + 1, big = n = 5' 'id * 2 AS twice' then select n big twice",
            "SELECT n + 1 AS n, n = 4 AS big, id * 2 AS twice FROM t",
        ),
        (
            "sort -r 1 then with 's = count(*) OVER (PARTITION BY wood)' then select 1 s",
            "SELECT id, count(*) OVER (PARTITION BY wood) AS s FROM t ORDER BY id DESC",
        ),
        (
            "select '*, max(id) OVER (PARTITION BY n) AS m' then filter \"m > 1\"",
            "SELECT *, max(id) OVER (PARTITION BY n) AS m FROM t ORDER BY id",
        ),
        (
            "join u wood --anti --set join_strategy=merge then select n",
            "SELECT n FROM t WHERE wood NOT IN ('oak', 'yew')",
        ),
        (
            "rename wood user then filter \"user = 'oak'\" then count-by n then count-by count \
             then sort count_2 then select count_2",
            "SELECT count(*) AS count_2 \
             FROM (SELECT count(*) AS c FROM t WHERE wood = 'oak' GROUP BY n) \
             GROUP BY c ORDER BY 1",
        ),
        ("count", "SELECT count(*) AS count FROM t"),
        (
            "count-by wood,n",
            "SELECT wood, n, count(*) AS count FROM t GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2",
        ),
        (
            "group-by 'n % 2 AS odd' 'sum(id) AS s' 'max(wood)'",
            "SELECT n % 2 AS odd, sum(id) AS s, max(wood) FROM t GROUP BY 1 ORDER BY 1",
        ),
        (
            "sort -r id then group-by wood 'first(id) AS id'",
            "SELECT wood, max(id) AS id FROM t GROUP BY 1 ORDER BY 1",
        ),
        (
            "select id 'n AS `n nulls last`' then sort 'n nulls last' then select id",
            "SELECT id FROM t ORDER BY n, id",
        ),
        ("sort n desc", "SELECT * FROM t ORDER BY n DESC, id"),
        (
            "sort 'n nulls last' then drop n then sort wood then select id",
            "SELECT id FROM t ORDER BY wood, n NULLS LAST, id",
        ),
        ("top 7 n", "SELECT * FROM t ORDER BY n DESC, id LIMIT 7"),
        (
            "top 2 n -r --per wood",
            "SELECT * FROM t \
             QUALIFY row_number() OVER (PARTITION BY wood ORDER BY n NULLS LAST, id) <= 2 \
             ORDER BY wood, n, id",
        ),
        ("head 50", "SELECT * FROM t WHERE id < 50"),
        ("tail -n 50", "SELECT * FROM t WHERE id >= 70"),
        (
            "sort -id then select wood then tail 3",
            "SELECT wood FROM t WHERE id < 3 ORDER BY id DESC",
        ),
        (
            "select wood,n then distinct",
            "SELECT wood, n FROM t GROUP BY 1, 2 ORDER BY min(id)",
        ),
        (
            "distinct n",
            "SELECT * FROM t WHERE id IN (SELECT min(id) FROM t GROUP BY n) ORDER BY id",
        ),
        (
            "join u.csv n=place then select id n_2",
            "SELECT id, u.n AS n_2 FROM t JOIN u ON t.n = place ORDER BY id",
        ),
        (
            "join u --on 'l.n < r.place' then select id place",
            "SELECT id, place FROM t JOIN u ON t.n < place ORDER BY 1, 2",
        ),
        (
            "join u wood --kind semi then select id",
            "SELECT id FROM t WHERE wood IN (SELECT wood FROM u) ORDER BY id",
        ),
        (
            "join u wood --kind anti then select id",
            "SELECT id FROM t WHERE wood NOT IN (SELECT wood FROM u) ORDER BY id",
        ),
        (
            "join u --kind cross then select id place",
            "SELECT id, place FROM t, u ORDER BY 1, 2",
        ),
        (
            "sort -r id then select id,n then union u then select id,n",
            "SELECT id, n FROM (SELECT id, string(n) AS n, -id AS p FROM t \
             UNION ALL SELECT NULL, n, place FROM u) ORDER BY p",
        ),
        (
            "sample 30% --seed 4",
            "SELECT * FROM t WHERE rand(4L) < 0.3e0",
        ),
        (
            "sample 9 --seed 4 then select id",
            "SELECT id FROM (SELECT id, rand(4L) AS lot FROM t ORDER BY lot LIMIT 9) ORDER BY id",
        ),
        (
            "sort -r id then explode tags then select id tags",
            "SELECT id, tag AS tags FROM t LATERAL VIEW posexplode(tags) AS p, tag \
             ORDER BY id DESC, p",
        ),
        (
            "explode tags --outer then select id tags",
            "SELECT id, explode_outer(tags) AS tags FROM t",
        ),
        (
            "select id,at then flatten",
            "SELECT id, `at`.x AS at_x, `at`.`in`.y AS at_in_y FROM t",
        ),
        (
            "pivot wood 'id % 2' 'sum(n)'",
            "SELECT wood, sum(n) FILTER (WHERE id % 2 = 0) AS `0`, \
             sum(n) FILTER (WHERE id % 2 = 1) AS `1` FROM t GROUP BY 1 ORDER BY 1",
        ),
        (
            "select id,n then unpivot n --names-to kind",
            "SELECT id, 'n' AS kind, n AS value FROM t",
        ),
        (
            "select wood,n then fill-null -1",
            "SELECT wood, coalesce(n, -1) AS n FROM t",
        ),
        (
            "select n then fill-null 0.5 n",
            "SELECT coalesce(n, 0.5) AS n FROM t",
        ),
        (
            "grep -i '^elm$|^11.$'",
            "SELECT * FROM t WHERE wood = 'Elm' OR id >= 110",
        ),
        (
            "grep -v -F 1 n",
            "SELECT * FROM t WHERE n IS NULL OR n NOT IN (1, 10)",
        ),
        (
            "parse wood '(?<kind>[a-z]{3})(, (?<shade>.+))?' then select kind shade",
            "SELECT if(wood = 'Elm', NULL, left(wood, 3)) AS kind, \
             if(wood = 'ash, red', 'red', NULL) AS shade FROM t",
        ),
        (
            "stats n",
            "SELECT 'n' AS `column`, 'BIGINT' AS type, count(n) AS count, \
             count_if(n IS NULL) AS `nulls`, count(DISTINCT n) AS `distinct`,
               string(min(n)) AS min, string(max(n)) AS max, avg(n) AS mean, \
               percentile(n, 0.25) AS p25, median(n) AS median,
               percentile(n, 0.75) AS p75, true AS exact FROM t",
        ),
        (
            "histogram n --bins 5",
            "SELECT n DIV 2 * 2 AS `from`, n DIV 2 * 2 + 2 AS `to`, count(*) AS count FROM t \
             GROUP BY 1, 2 ORDER BY 1 NULLS LAST",
        ),
        (
            "filter 'id IN (1, 3)' then histogram 'id / 10' --bins 2",
            "VALUES (0.1e0, 0.2e0, 1), (0.2e0, 0.3e0, 0), (0.3e0, 0.4e0, 1) \
             AS v(`from`, `to`, count)",
        ),
        (
            "histogram wood",
            "SELECT wood, count(*) AS count FROM t GROUP BY 1 ORDER BY 1",
        ),
        (
            "repartition 3 then count-by 'spark_partition_id() AS p' then select p then sort p",
            "SELECT int(id) AS p FROM range(3)",
        ),
        (
            "head 5 then sql 'SELECT sum(id) AS s FROM input' \
             then sql 'SELECT s + 1 AS s FROM input'",
            "SELECT 11 AS s",
        ),
        ("exec cat", "SELECT * FROM t"),
        (
            "sort -r id then select wood,n then exec -- tr a-z A-Z",
            "SELECT upper(wood) AS wood, n FROM t ORDER BY id DESC",
        ),
        (
            "select wood then exec 'sed \"s/, /-/\"'",
            "SELECT replace(wood, ', ', '-') AS wood FROM t",
        ),
        (
            "exec --columns 'n INT' -- wc -l then group-by '' 'sum(n) AS n'",
            "SELECT count(*) AS n FROM t",
        ),
    ];
    let whole = |query: &str| {
        if query.starts_with("VALUES") {
            format!("SELECT * FROM {query}")
        } else {
            query.into()
        }
    };
    others
        .iter()
        .map(|(verbs, query)| (verbs.to_string(), whole(query)))
        .chain(joins)
        .collect()
}

/// Compares both sides of every `step`th pair. The verbs run with the options in `engine`.
fn compare(engine: &str, step: usize) {
    let shell = with_tables();
    let mut wrong = Vec::new();
    let options = "--table t=t.jsonl --table u=u.csv --format jsonl --split-size 4kB";
    for (verbs, query) in pairs().into_iter().rev().step_by(step) {
        shell.write("query.sql", &query);
        let found = shell.run(&format!("fatwood run t {options} {engine} then {verbs}"));
        let expected = shell.output(&format!("fatwood sql -f query.sql {options}"));
        assert!(!expected.is_empty(), "{query}");
        if found.stdout != expected {
            wrong.push(format!(
                "{verbs}\n{}{:.400}\nexpected:\n{expected:.400}",
                found.stderr, found.stdout
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn each_verb_equals_its_sql() {
    compare("", 1);
}

#[test]
fn also_across_processes_with_a_small_budget() {
    let is_full = std::env::var_os("FATWOOD_TEST_SEEDS").is_some();
    compare(
        "--master 'local-cluster[2,1]' --memory 64MB --partitions 3",
        if is_full { 1 } else { 4 },
    );
}

#[test]
fn each_verb_is_compared_and_its_example_runs() {
    let shell = Shell::new();
    let pairs = pairs();
    let help = shell.output("fatwood run --help");
    let verbs: Vec<&str> = help
        .lines()
        .skip_while(|line| *line != "Verbs:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(verbs.len(), 28);
    for verb in verbs {
        let is_compared = pairs
            .iter()
            .flat_map(|(chain, _)| chain.split(" then "))
            .any(|step| step.split(' ').next() == Some(verb));
        assert!(is_compared, "{verb}");

        let help = shell.output(&format!("fatwood run then {verb} --help"));
        let (_, example) = help.split_once("Example: ").unwrap();
        let example = example.trim().replace('\n', " ");
        assert!(example.contains(&format!("then {verb}")), "{example}");
        let prints_rows = shell.output(&example).lines().count() > 1;
        assert!(prints_rows || example.contains(" -o "), "{example}");
    }
}

#[test]
fn inputs_of_any_format_follow_each_other_and_lose_no_value() {
    let shell = Shell::new();
    shell.write("day=1/b.csv", "code\n7\n");
    shell.write("day=2/a.csv", "code,wood\n007,oak\n");
    let line = "echo '{\"code\":1.5,\"x\":true}' | fatwood run day=1/b.csv day=2/a.csv -";
    assert_eq!(
        shell.output(line),
        "code,wood,day,x\n7,,1,\n007,oak,2,\n1.5,,,true\n"
    );
    shell.write("blank.csv", "city,km\nRome,\n");
    assert_eq!(
        shell.output("fatwood run samples then union blank.csv then top 1 km then select km"),
        "km\n21.8\n"
    );
}

#[test]
fn a_late_type_or_column_reaches_every_verb() {
    let shell = Shell::new();
    shell.write(
        "late.jsonl",
        "{\"n\":1000000,\"wood\":\"oak\"}\n".repeat(20_000)
            + "{\"n\":0.5,\"new\":{\"x\":\"elm\"}}\n",
    );
    for verbs in [
        "distinct then tail 1 then flatten",
        "flatten then grep elm",
        "flatten then exec cat then tail 1",
    ] {
        assert_eq!(
            shell.output(&format!("fatwood run late.jsonl then {verbs}")),
            "n,wood,new_x\n0.5,,elm\n",
            "{verbs}"
        );
    }
    assert!(
        shell
            .output("fatwood run late.jsonl then stats")
            .contains("n,DOUBLE,20001,0,2,0.5,")
    );
}

#[test]
fn a_mistake_is_named_with_a_suggestion() {
    let shell = Shell::new();
    for (words, code, expected) in [
        (
            "then fliter 'km > 1'",
            2,
            "unknown verb 'fliter'; did you mean filter?",
        ),
        ("then head --formt csv", 2, "did you mean --format?"),
        ("then sort km --revrse", 2, "did you mean --reverse?"),
        ("head 5", 2, "`then head`"),
        ("then", 2, "a verb must follow"),
        (
            "then head then select cty",
            1,
            "select (verb 2): unknown column 'cty'; the known names are city",
        ),
        ("then rename km=city", 1, "two columns would be named city"),
        ("then join samples", 1, "such as day,city,km,tip"),
        ("then grep '('", 1, "-F takes"),
        (
            "then exec -- sh -c 'echo out of ink >&2; exit 3'",
            1,
            "sh failed (exit status: 3): out of ink",
        ),
        (
            "then exec 'no-such-program $(touch hacked)'",
            1,
            "cannot start no-such-program",
        ),
        ("then exec 'wc -l'", 1, "--columns names"),
        ("--option seperator=,", 1, "delimiter"),
        ("--delimiter ';'", 2, "write --option delimiter=VALUE"),
        (
            "then head --rejects bad.jsonl",
            2,
            "write --option rejects=VALUE",
        ),
    ] {
        let outcome = shell.run(&format!("fatwood run samples {words}"));
        assert!(
            outcome.code == Some(code)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(expected),
            "{words}: {outcome:?}"
        );
    }
    assert_eq!(shell.listing(), Shell::new().listing());
}

#[test]
fn a_named_table_hides_a_folder_of_its_name() {
    let shell = Shell::new();
    shell.write("one.csv", "km\n1\n");
    let count = |input| {
        shell.output(&format!(
            "fatwood run --table samples=one.csv {input} then count"
        ))
    };
    assert_eq!(count("samples"), "count\n1\n");
    assert_eq!(count("./samples"), "count\n9\n");
}
