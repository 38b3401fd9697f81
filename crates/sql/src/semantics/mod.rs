//! Spark 4's rules for types and operators.
//!
//! Every expression is built [`Typed`], with its operands already cast. So DataFusion's own
//! coercions find nothing to do, and whatever it would compute differently is a [`Kernel`] of ours.

mod arithmetic;
mod calendar;
mod cast;
mod coercion;
pub(crate) mod decimal;
mod extreme;
mod floats;
mod intervals;
mod kernel;
mod lengths;
mod nested;
mod parse;
mod render;
mod rows;
pub(crate) mod sum;
mod typed;
mod window;
mod zone;

pub(crate) use arithmetic::Arithmetic;
pub(crate) use calendar::{Moment, OUT_OF_RANGE, add_months, at_local};
pub(crate) use cast::convert;
pub(crate) use coercion::{common_type, unify};
pub(crate) use extreme::nested_extreme;
pub(crate) use floats::{ONE_NAN, normalised, normalised_key, rows_with_one_nan, with_one_nan};
pub(crate) use intervals::interval;
pub(crate) use kernel::{Call, Kernel};
pub(crate) use lengths::TextLength;
pub(crate) use nested::{children, list, structs};
pub(crate) use render::{render, render_as, spell_double};
pub(crate) use rows::clock;
pub(crate) use sum::checked_sum;
pub(crate) use typed::{Typed, weight};
pub(crate) use window::{FilteredAggregate, ValueWindowFunction};
pub(crate) use zone::Tz;
