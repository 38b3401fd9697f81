//! Each step of a DataFrame gives what its SQL gives, and a wrong one fails where it is written.

use std::collections::BTreeMap;

use fatwood_sql::{functions::*, prelude::*};
use integration_tests::with_line;

const TREES: &str = "id INT, wood STRING, height DOUBLE, tags ARRAY<STRING>";

/// Four rows in a new session, where they are also the view `trees`.
fn trees() -> Result<DataFrame> {
    let rows = [
        (1, Some("oak"), Some(20.5), vec!["old", "tall"]),
        (2, Some("elm"), None, vec![]),
        (3, Some("oak"), Some(9.0), vec!["young"]),
        (4, None, Some(f64::NAN), vec!["odd"]),
    ];
    let trees =
        Session::new(integration_tests::builder().build()?).create_data_frame(rows, TREES)?;
    trees.create_or_replace_temp_view("trees")?;
    Ok(trees)
}

/// A DataFrame on one line: the names of its columns, and then its rows.
pub fn text(rows: &DataFrame) -> String {
    let found = rows.collect().unwrap_or_else(|error| panic!("{error}"));
    rows.columns().unwrap().join(",") + &found.iter().map(Row::to_string).collect::<String>()
}

fn sorted(rows: &DataFrame) -> Vec<String> {
    let mut lines: Vec<String> = rows.collect().unwrap().iter().map(Row::to_string).collect();
    lines.sort();
    lines
}

fn each_step_equals_its_sql() -> Result<()> {
    let t = trees()?;
    let few = t.filter(col("id").le(2))?;
    let by_wood = Window::partition_by(["wood"]).order_by([col("id").desc()]);
    let woods = |rows: &DataFrame| rows.select(["wood"]);
    for (rows, sql) in [
        (
            t.select([col("id") * 2 + 1, -col("height") / 2, col("id") % 2]),
            "SELECT id * 2 + 1, -height / 2, id % 2 FROM trees",
        ),
        (
            t.select_expr(["upper(wood) AS w", "*"]),
            "SELECT upper(wood), * FROM trees",
        ),
        (
            t.filter(!col("wood").eq("oak") | col("wood").is_null() & col("id").between(1, 9)),
            "SELECT * FROM trees WHERE id IN (2, 4)",
        ),
        (
            t.filter(col("wood").like("o%").and(col("id").is_in([3, 5]))),
            "SELECT * FROM trees WHERE id = 3",
        ),
        (
            t.with_column("ID", col("id").cast(DataType::String))?
                .drop(["tags", "height"]),
            "SELECT string(id), wood FROM trees",
        ),
        (
            t.select([when(col("id").gt(2), "late")
                .when(col("id").eq(1), "first")
                .otherwise(None::<&str>)]),
            "VALUES ('first'), (NULL), ('late'), ('late')",
        ),
        (
            t.select([
                struct_of([col("id"), upper("wood").alias("w")]).field("w"),
                array([1, 2].map(lit)).get(1),
            ]),
            "SELECT upper(wood), 2 FROM trees",
        ),
        (
            t.select([transform("tags", |tag| concat([tag, col("wood")]))]),
            "SELECT transform(tags, x -> x || wood) FROM trees",
        ),
        (
            t.group_by(["wood"])
                .agg([count("*"), max("height"), count_distinct("id")]),
            "SELECT wood, count(*), max(height), count(id) FROM trees GROUP BY 1",
        ),
        (
            t.rollup([col("wood"), col("id") % 2])
                .agg([sum("id"), grouping("wood")]),
            "SELECT wood, id % 2, sum(id), grouping(wood) FROM trees GROUP BY ROLLUP (1, 2)",
        ),
        (
            t.agg([
                max_by("wood", "id"),
                min_by("id", "height"),
                sum(10 - pow("id", 2)),
                max(pmod(7, "id")),
            ]),
            "SELECT max_by(wood, id), min_by(id, height), sum(10 - pow(id, 2)), max(pmod(7, id)) \
             FROM trees",
        ),
        (
            t.select([ntile(2).over(&by_wood)]),
            "SELECT ntile(2) OVER (PARTITION BY wood ORDER BY id DESC) FROM trees",
        ),
        (
            t.cube(["wood", "id"]).count(),
            "SELECT wood, id, count(*) FROM trees GROUP BY CUBE (wood, id)",
        ),
        (
            t.select([
                col("id"),
                row_number().over(&by_wood),
                sum("id").over(&by_wood.clone().rows_between(0..2)),
            ]),
            "VALUES (1, 2, 1), (2, 1, 2), (3, 1, 4), (4, 1, 4)",
        ),
        (
            t.explode("tags")?.select(["id", "tags"]),
            "SELECT id, explode(tags) FROM trees",
        ),
        (
            t.unpivot(["wood"], ["id", "height"], "what", "n"),
            "SELECT wood, stack(2, 'id', double(id), 'height', height) FROM trees",
        ),
        (woods(&t)?.distinct(), "SELECT DISTINCT wood FROM trees"),
        (
            woods(&t.drop_duplicates(["wood"])?),
            "SELECT DISTINCT wood FROM trees",
        ),
        (
            t.sort([col("height").desc().nulls_first()])?
                .offset(1)?
                .limit(2),
            "SELECT * FROM trees WHERE id IN (1, 4)",
        ),
        (
            t.union(&few),
            "SELECT * FROM trees UNION ALL SELECT * FROM trees WHERE id <= 2",
        ),
        (
            few.select(["id"])?
                .union_by_name_or_null(&few.select(["wood", "id"])?),
            "VALUES (1, NULL), (2, NULL), (1, 'oak'), (2, 'elm')",
        ),
        (
            woods(&t)?.intersect(&woods(&few)?),
            "VALUES ('oak'), ('elm')",
        ),
        (
            woods(&t)?.intersect_all(&woods(&t)?),
            "SELECT wood FROM trees",
        ),
        (woods(&t)?.except(&woods(&few)?), "SELECT NULL"),
        (
            woods(&t)?.except_all(&woods(&few)?),
            "VALUES ('oak'), (NULL)",
        ),
        (
            t.cross_join(&few),
            "SELECT * FROM trees, (SELECT * FROM trees WHERE id <= 2)",
        ),
        (
            t.join_on(&few, t.col("id").eq(few.col("id") + 1), Join::Inner)?
                .drop([few.col("id")])?
                .select(["id"]),
            "VALUES (2), (3)",
        ),
        (
            t.alias("a")?
                .join_on(&t.alias("b")?, expr("a.id > b.id + 2"), Join::Inner)?
                .select(["a.id", "b.id"]),
            "VALUES (4, 1)",
        ),
        (
            t.fill_nulls(0)?
                .fill_nulls_in(["wood"], "?")?
                .select(["wood", "height"]),
            "VALUES ('oak', 20.5D), ('elm', 0), ('oak', 9), ('?', 0)",
        ),
        (
            t.drop_nulls(Missing::Any),
            "SELECT * FROM trees WHERE id IN (1, 3)",
        ),
        (
            t.drop_nulls_in(["wood", "height"], Missing::All),
            "SELECT * FROM trees WHERE id < 4",
        ),
        (
            t.repartition(3)?
                .coalesce(2)?
                .repartition_by(2, ["wood"])?
                .cache(),
            "SELECT * FROM trees",
        ),
    ] {
        assert_eq!(sorted(&rows?), sorted(&t.session().sql(sql)?), "{sql}");
    }
    let kinds = [
        (Join::Inner, "INNER"),
        (Join::Left, "LEFT"),
        (Join::Right, "RIGHT"),
        (Join::Full, "FULL"),
        (Join::Semi, "SEMI"),
        (Join::Anti, "ANTI"),
    ];
    for (kind, word) in kinds {
        let sql =
            format!("SELECT * FROM trees {word} JOIN (SELECT id + 1 AS id FROM trees) USING (id)");
        assert_eq!(
            sorted(&t.join(&t.select([(col("id") + 1).alias("id")])?, ["id"], kind)?),
            sorted(&t.session().sql(&sql)?)
        );
    }
    Ok(())
}

fn names_pivots_and_summaries() -> Result<()> {
    let t = trees()?.filter(col("id").lt(4))?;
    assert_eq!(
        text(
            &t.rename("WOOD", "a.b")?
                .select([col("`a.b`"), col("id") + 10])?
                .limit(1)?
        ),
        "a.b,id + 10[oak,11]"
    );
    let pivoted = t
        .group_by([(col("id") % 2).alias("odd")])
        .pivot("wood")?
        .agg([sum("id")])?;
    assert_eq!(
        text(&pivoted.sort(["odd"])?),
        "odd,elm,oak[0,2,NULL][1,NULL,4]"
    );
    assert_eq!(
        text(&t.select(["id", "wood", "tags"])?.describe()?),
        "summary,id,wood[count,3,3][mean,2.0,NULL][stddev,1.0,NULL][min,1,elm][max,3,oak]"
    );
    assert_eq!(
        t.select(["id", "tags"])?.show_string(1)?,
        "+---+-----------+\n| id|       tags|\n+---+-----------+\n|  1|[old, tall]|\n\
         +---+-----------+\nonly showing top 1 rows\n"
    );
    assert_eq!(t.schema()?.to_string(), TREES);
    assert_eq!(t.count()?, 3);
    assert_eq!(
        t.select(["tags"])?.schema()?.tree_string(),
        "root\n |-- tags: ARRAY\n |    |-- element: STRING\n"
    );
    Ok(())
}

fn a_row_gives_each_type() -> Result<()> {
    let sql = "SELECT 7 AS N, 1.50, DATE '2024-02-29', map('k', array(1L)), NULL::STRING, \
        named_struct('a', X'01')";
    let row = trees()?.session().sql(sql)?.first()?.unwrap();
    assert_eq!(row.get::<u8>("n")?, 7);
    assert_eq!(row.get::<f64>(0)?, 7.0);
    assert_eq!(row.get::<f64>(1)?, 1.5);
    assert_eq!(row.get::<String>(1)?, "1.50");
    assert_eq!(row.get::<chrono::NaiveDate>(2)?.to_string(), "2024-02-29");
    assert_eq!(
        row.get::<BTreeMap<String, Vec<i64>>>(3)?,
        [("k".into(), vec![1])].into()
    );
    assert_eq!(row.get::<Option<String>>(4)?, None);
    assert!(row.is_null(4)?);
    assert_eq!(row.get::<(Vec<u8>,)>(5)?, (vec![1],));
    for wrong in [
        row.get::<String>(4),
        row.get::<String>("m"),
        row.get::<String>(6),
        row.get::<i32>(1).map(|n| n.to_string()),
    ] {
        assert!(wrong.is_err(), "{wrong:?}");
    }
    Ok(())
}

fn a_sample_follows_its_seed() -> Result<()> {
    let numbers = trees()?.session().range(400_000);
    let total = |seed| {
        numbers
            .sample(0.1, seed)?
            .select([count("*"), sum("id")])
            .map(|sums| text(&sums))
    };
    assert!((39_000..41_000).contains(&numbers.sample(0.1, 1)?.count()?));
    assert_eq!(total(1)?, total(1)?);
    assert_ne!(total(1)?, total(2)?);
    Ok(())
}

fn a_wrong_step_names_its_line_and_the_nearest_names() -> Result<()> {
    let t = trees()?;
    for ((line, step), expected) in [
        (
            with_line!(t.select(["hieght"])),
            "unknown column 'hieght'; the known names are height,",
        ),
        (
            with_line!(t.filter(col("tags") + 1)),
            "ARRAY<STRING> + INT is not defined",
        ),
        (with_line!(t.filter(col("id"))), "must be a BOOLEAN"),
        (
            with_line!(t.select([call("uper", ["wood"])])),
            "the nearest names are upper,",
        ),
        (with_line!(t.cross_join(&t)?.sort(["id"])), "ambiguous"),
        (
            with_line!(t.group_by(["wood"]).agg(["id"])),
            "neither grouped",
        ),
        (with_line!(t.union(&t.select(["id"])?)), "4 columns"),
        (with_line!(t.select_expr(["1 +"])), "Expected"),
        (
            with_line!(t.select([(0..5000).fold(col("id"), |sum, _| sum + 1)])),
            "chains more than",
        ),
    ] {
        let message = step.unwrap_err().to_string();
        assert!(
            message.contains(expected) && message.contains(&format!("frames.rs:{line}")),
            "{message}"
        );
    }
    Ok(())
}

fn parameters_and_names_stay_what_they_are() -> Result<()> {
    let t = trees()?;
    let odd = "x' OR '1' = '1` --";
    let rows = t.session().sql_params(
        "SELECT :text AS text FROM trees WHERE id > :Least LIMIT :least",
        [("text", lit(odd)), ("least", lit(3))],
    )?;
    assert_eq!(text(&rows.rename("text", odd)?), format!("{odd}[{odd}]"));
    assert!(
        t.session()
            .sql("SELECT :absent")
            .unwrap_err()
            .to_string()
            .contains(":absent has no value")
    );
    Ok(())
}

fn a_view_may_be_replaced_by_what_is_made_of_it() -> Result<()> {
    let session = trees()?.session().clone();
    let before = session.table("trees")?;
    for _ in 0..3 {
        session
            .sql("SELECT id * 2 AS id FROM trees")?
            .create_or_replace_temp_view("trees")?;
    }
    assert_eq!(
        text(&session.sql("SELECT max(id) AS n FROM trees")?),
        "n[32]"
    );
    assert_eq!(before.columns()?.len(), 4);
    Ok(())
}

fn long_lists_wide_tables_and_many_steps_work() -> Result<()> {
    let numbers = trees()?.session().range(20_000);
    let list = Vec::from_iter((0..10_000).map(|n| (2 * n).to_string())).join(", ");
    assert_eq!(
        numbers.filter(expr(&format!("id IN ({list})")))?.count()?,
        10_000
    );
    let folder = tempfile::tempdir().unwrap();
    let wide = numbers
        .limit(2)?
        .select((0..2000).map(|n| (col("id") + n).alias(&format!("c{n}"))))?;
    wide.write().csv(folder.path().join("wide.csv"))?;
    assert_eq!(
        numbers.session().read().load(folder.path())?.collect()?[1].get::<i32>("c1999")?,
        2000
    );
    let stepped = (0..300).try_fold(numbers, |rows, _| rows.with_column("id", col("id") + 1))?;
    assert_eq!(stepped.first()?.unwrap().get::<i32>(0)?, 300);
    Ok(())
}

fn a_frames_column_is_never_another_frames_of_that_name() -> Result<()> {
    let trees = trees()?;
    let others = trees.session().sql("SELECT 7 AS id")?;
    let error = trees.select([others.col("id")]).unwrap_err().to_string();
    assert!(error.contains("'id'"), "{error}");
    let first = trees.filter(trees.col("id").eq(1))?;
    assert_eq!(text(&first.select([trees.col("wood")])?), "wood[oak]");
    Ok(())
}

fn many_correlated_subqueries_in_one_select_work() -> Result<()> {
    let next = |step| {
        format!("(SELECT u.id FROM range(30) u WHERE u.id >= t.id + {step} ORDER BY u.id LIMIT 1)")
    };
    let total = Vec::from_iter((0..20).map(next)).join(" + ");
    let found = trees()?
        .session()
        .sql(&format!("SELECT {total} FROM range(2) t"))?;
    assert_eq!(sorted(&found), ["[190]", "[210]"]);
    Ok(())
}

fn nested_fields_are_united_by_name() -> Result<()> {
    let session = trees()?.session().clone();
    let left = session.sql(
        "SELECT named_struct('a', 1, 'b', 2) AS s, array(named_struct('x', 1, 'y', 2)) AS l",
    )?;
    let right = session.sql(
        "SELECT array(named_struct('y', 20, 'x', 10)) AS l, named_struct('b', 20, 'a', 10) AS s",
    )?;
    let united = left
        .union_by_name(&right)?
        .select([expr("s.a"), expr("l[0].x")])?;
    assert_eq!(sorted(&united), ["[1,1]", "[10,10]"]);
    Ok(())
}

fn the_clock_is_read_for_each_action_and_a_uuid_stays() -> Result<()> {
    let one = trees()?.limit(1)?;
    let now = one.select([expr("unix_micros(current_timestamp())")])?;
    let before: i64 = now.collect()?[0].get(0)?;
    std::thread::sleep(std::time::Duration::from_millis(2));
    assert!(now.collect()?[0].get::<i64>(0)? > before);
    let named = one.select([expr("uuid()")])?;
    assert_eq!(sorted(&named), sorted(&named));
    assert_ne!(sorted(&named), sorted(&one.select([expr("uuid()")])?));
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        each_step_equals_its_sql,
        names_pivots_and_summaries,
        a_sample_follows_its_seed,
        a_view_may_be_replaced_by_what_is_made_of_it,
        the_clock_is_read_for_each_action_and_a_uuid_stays,
    ],
    once: [
        a_row_gives_each_type,
        a_frames_column_is_never_another_frames_of_that_name,
        nested_fields_are_united_by_name,
        many_correlated_subqueries_in_one_select_work,
        a_wrong_step_names_its_line_and_the_nearest_names,
        parameters_and_names_stay_what_they_are,
        long_lists_wide_tables_and_many_steps_work,
    ],
}
