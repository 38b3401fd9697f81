//! What Spark's recorded answers cannot show of the functions: spilling, repeated runs, damaged input and limits.

use fatwood_sql::Session;
use integration_tests::{builder, tests};

use crate::harness::{Tasks, batches, error, query, with_faults};

tests! {
    everywhere: [
        sketches_of_many_groups_spill,
        a_retry_gives_the_same_draws_and_sketches,
    ],
    once: [
        a_damaged_sketch_never_panics,
        what_would_be_silently_wrong_is_refused,
        xml_is_read_within_limits,
    ],
}

fn sketches_of_many_groups_spill() {
    // Each of the 20,000 groups has the values 0 to 4, which come from different partitions.
    let sql = "SELECT count(*), collect_set(concat_ws(' ', hll, theta, tuple, kll, top, bits, bins, kept, best, total))
               FROM (SELECT hll_sketch_estimate(hll_sketch_agg(n)) AS hll,
                            theta_sketch_estimate(theta_sketch_agg(n)) AS theta,
                            tuple_sketch_summary_integer(tuple_sketch_agg_integer(n % 2, n)) AS tuple,
                            kll_sketch_get_quantile_bigint(kll_sketch_agg_bigint(n), 0.5) AS kll,
                            approx_top_k(n % 2, 1)[0].count AS top,
                            bitmap_count(bitmap_construct_agg(n)) AS bits,
                            size(histogram_numeric(n, 9)) AS bins,
                            size(collect_union(array(n, 7))) AS kept,
                            max_by(n, -n, 2)[1] AS best,
                            vector_sum(array(float(n)))[0] AS total
                     FROM (SELECT id % 20000 AS k, id DIV 20000 AS n FROM range(0, 100000, 1, 5))
                     GROUP BY k)";
    let tasks = Tasks::default();
    let context = tasks.listen(builder().memory(4 << 20)).build().unwrap();
    assert_eq!(
        query(&Session::new(context), sql),
        [["20000", "[5 5 10 2 3 5 5 6 1 10.0]"]]
    );
    assert!(tasks.take_total(|figures| figures.disk_bytes_written) > 100_000);
}

fn a_retry_gives_the_same_draws_and_sketches() {
    let sql = "SELECT md5(kll_sketch_agg_double(r)), max(n), min(s)
               FROM (SELECT rand(1) AS r, randn(2) AS n, randstr(8, 3) AS s FROM range(0, 50000, 1, 3))";
    let [plain, retried] = [builder(), with_faults(builder())]
        .map(|builder| query(&Session::new(builder.build().unwrap()), sql));
    assert_eq!(plain, retried);
}

fn a_damaged_sketch_never_panics() {
    const TOP_K: &str = "approx_top_k_estimate(named_struct('sketch', $, 'maxItemsTracked', 6, \
                         'itemDataType', int(NULL), 'itemDataTypeDDL', ''))";
    let session = Session::local().unwrap();
    for (aggregate, usage) in [
        ("hll_sketch_agg(id, 4)", "hll_union($, $)"),
        ("theta_sketch_agg(id, 5)", "theta_union($, $)"),
        (
            "tuple_sketch_agg_integer(id, 1, 5)",
            "tuple_intersection_integer($, $)",
        ),
        (
            "kll_sketch_agg_bigint(id, 8)",
            "kll_sketch_get_rank_bigint(kll_sketch_merge_bigint($, $), 3)",
        ),
        ("approx_top_k_accumulate(int(id % 5), 6).sketch", TOP_K),
    ] {
        let digits = query(
            &session,
            &format!("SELECT hex({aggregate}) FROM range(100)"),
        )
        .remove(0)
        .remove(0);
        let using =
            |digits: &str| format!("SELECT {}", usage.replace('$', &format!("X'{digits}'")));
        query(&session, &using(&digits));
        for at in (0..digits.len().min(80)).step_by(2) {
            let (before, after) = (&digits[..at], &digits[at + 2..]);
            let message = error(&session, &using(before));
            assert!(message.contains("these bytes are no"), "{message}");
            for byte in ["00", "FF"] {
                if let Err(error) = batches(&session, &using(&format!("{before}{byte}{after}"))) {
                    assert!(!error.to_string().contains("panicked"), "{error}");
                }
            }
        }
    }
}

fn what_would_be_silently_wrong_is_refused() {
    let session = Session::local().unwrap();
    for (call, expected) in [
        (
            "tuple_sketch_agg_integer(1, 2147483647)",
            "does not fit an INT",
        ),
        (
            "tuple_sketch_estimate_integer(tuple_sketch_agg_double(1, 0))",
            "another type",
        ),
        (
            "kll_sketch_get_n_float(kll_sketch_agg_bigint(id))",
            "no FLOAT KLL sketch",
        ),
        (
            "count_min_sketch(id, 1e-12, 0.5, 1)",
            "over 16,777,216 counters",
        ),
        ("randstr(2000000000)", "over 1 GiB"),
    ] {
        let message = error(&session, &format!("SELECT {call} FROM range(2)"));
        assert!(message.contains(expected), "{call}: {message}");
    }
}

fn xml_is_read_within_limits() {
    let session = Session::local().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("private.txt");
    std::fs::write(&file, "private").unwrap();
    let with_entity =
        |definition: &str| format!("'<!DOCTYPE a [<!ENTITY e {definition}>]><a>&e;</a>'");
    let nested =
        |depth: usize| format!("concat(repeat('<a>', {depth}), 'x', repeat('</a>', {depth}))");

    for (document, expected) in [
        (with_entity("\"x\""), "not expanded"),
        (
            with_entity(&format!("SYSTEM \"file://{}\"", file.display())),
            "not expanded",
        ),
        (nested(100_000), "nest over 200 deep"),
    ] {
        for call in [
            "xpath_string($, 'a')",
            "from_xml($, 'a STRING')",
            "schema_of_xml($)",
        ] {
            let message = error(
                &session,
                &format!("SELECT {}", call.replace('$', &document)),
            );
            assert!(message.contains(expected), "{call}: {message}");
        }
    }

    let deepest = nested(200);
    let path = |depth: usize| format!("concat(repeat('(', {depth}), 'a', repeat(')', {depth}))");
    let sql = format!(
        "SELECT xpath_string({deepest}, {}), length(from_xml({deepest}, 'a STRING').a),
                regexp_count(schema_of_xml({deepest}), 'STRUCT'), xpath_int('<a/>', concat(repeat('1 + ', 9999), '1'))",
        path(32)
    );
    assert_eq!(query(&session, &sql), [["x", "1387", "199", "10000"]]);
    let message = error(
        &session,
        &format!("SELECT xpath('<a/>', {})", path(100_000)),
    );
    assert!(message.contains("nests over 32 deep"), "{message}");
}
