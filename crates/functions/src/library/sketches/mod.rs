//! Sketches: small summaries of many values, which can be stored, merged, and asked for estimates.
//!
//! They have the binary forms of Apache DataSketches, or Spark's own, so each engine reads the other's.

mod count_min;
mod frequent_items;
mod histogram;
mod hll;
mod keys;
mod kll;
mod kll_sketch;
mod theta;
mod top_k;
mod tuple;

use std::fmt::Display;

use super::{Entry, fold::Checked};

/// The functions of one row's sketches.
pub(super) const ALL: &[Entry] = &[
    ("hll_sketch_estimate", "bytes", hll::estimate),
    ("hll_union", "bytes, bytes, boolean?", hll::union),
    ("theta_sketch_estimate", "bytes", theta::estimate),
    ("theta_union", "bytes, bytes, whole number?", theta::union),
    ("theta_intersection", "bytes, bytes", theta::intersection),
    ("theta_difference", "bytes, bytes", theta::difference),
    (
        "tuple_sketch_estimate_double tuple_sketch_theta_double",
        "bytes",
        tuple::estimate_or_theta::<f64>,
    ),
    (
        "tuple_sketch_estimate_integer tuple_sketch_theta_integer",
        "bytes",
        tuple::estimate_or_theta::<i32>,
    ),
    (
        "tuple_sketch_summary_double",
        "bytes, string?",
        tuple::summary_of_doubles,
    ),
    (
        "tuple_sketch_summary_integer",
        "bytes, string?",
        tuple::summary_of_integers,
    ),
    (
        "tuple_union_double tuple_union_theta_double",
        "bytes, bytes, whole number?, string?",
        tuple::union::<f64>,
    ),
    (
        "tuple_union_integer tuple_union_theta_integer",
        "bytes, bytes, whole number?, string?",
        tuple::union::<i32>,
    ),
    (
        "tuple_intersection_double tuple_intersection_theta_double",
        "bytes, bytes, string?",
        tuple::intersection::<f64>,
    ),
    (
        "tuple_intersection_integer tuple_intersection_theta_integer",
        "bytes, bytes, string?",
        tuple::intersection::<i32>,
    ),
    (
        "tuple_difference_double tuple_difference_theta_double",
        "bytes, bytes",
        tuple::difference::<f64>,
    ),
    (
        "tuple_difference_integer tuple_difference_theta_integer",
        "bytes, bytes",
        tuple::difference::<i32>,
    ),
    (
        "kll_sketch_get_n_bigint kll_sketch_get_n_float kll_sketch_get_n_double",
        "bytes",
        kll::count,
    ),
    (
        "kll_sketch_get_quantile_bigint kll_sketch_get_quantile_float kll_sketch_get_quantile_double",
        "bytes, any",
        kll::quantile,
    ),
    (
        "kll_sketch_get_rank_bigint kll_sketch_get_rank_float kll_sketch_get_rank_double",
        "bytes, any",
        kll::rank,
    ),
    (
        "kll_sketch_merge_bigint kll_sketch_merge_float kll_sketch_merge_double",
        "bytes, bytes",
        kll::merge,
    ),
    (
        "kll_sketch_to_string_bigint kll_sketch_to_string_float kll_sketch_to_string_double",
        "bytes",
        kll::describe,
    ),
    (
        "approx_top_k_estimate",
        "any, whole number?",
        top_k::estimate,
    ),
];

/// The aggregates that make a sketch of values, or of other sketches.
pub(super) const AGGREGATES: &[Entry] = &[
    ("hll_sketch_agg", "any, whole number?", hll::of_values),
    ("hll_union_agg", "bytes, boolean?", hll::union_of_group),
    ("theta_sketch_agg", "any, whole number?", theta::of_values),
    (
        "theta_union_agg",
        "bytes, whole number?",
        theta::union_of_group,
    ),
    (
        "theta_intersection_agg",
        "bytes",
        theta::intersection_of_group,
    ),
    (
        "tuple_sketch_agg_double",
        "any, double, whole number?, string?",
        tuple::of_values::<f64>,
    ),
    (
        "tuple_sketch_agg_integer",
        "any, int, whole number?, string?",
        tuple::of_values::<i32>,
    ),
    (
        "tuple_union_agg_double",
        "bytes, whole number?, string?",
        tuple::union_of_group::<f64>,
    ),
    (
        "tuple_union_agg_integer",
        "bytes, whole number?, string?",
        tuple::union_of_group::<i32>,
    ),
    (
        "tuple_intersection_agg_double",
        "bytes, string?",
        tuple::intersection_of_group::<f64>,
    ),
    (
        "tuple_intersection_agg_integer",
        "bytes, string?",
        tuple::intersection_of_group::<i32>,
    ),
    (
        "kll_sketch_agg_bigint kll_sketch_agg_float kll_sketch_agg_double",
        "any, whole number?",
        kll::of_values,
    ),
    (
        "kll_merge_agg_bigint kll_merge_agg_float kll_merge_agg_double",
        "bytes, whole number?",
        kll::merge_of_group,
    ),
    (
        "approx_top_k",
        "any, whole number?, whole number?",
        top_k::of_values,
    ),
    (
        "approx_top_k_accumulate",
        "any, whole number?",
        top_k::accumulate,
    ),
    ("approx_top_k_combine", "any, whole number?", top_k::combine),
    (
        "count_min_sketch",
        "any, double, double, whole number",
        count_min::of_values,
    ),
    (
        "histogram_numeric",
        "any, whole number",
        histogram::of_values,
    ),
];

/// The message for bytes that cannot be read as a `kind` of sketch.
fn damaged(kind: &str, cause: impl Display) -> String {
    format!("these bytes are no {kind} sketch ({cause})")
}

/// Takes the next `N` bytes of a sketch.
fn take<const N: usize>(rest: &mut &[u8]) -> Checked<[u8; N]> {
    let (first, after) = rest.split_first_chunk().ok_or("they end too soon")?;
    *rest = after;
    Ok(*first)
}
