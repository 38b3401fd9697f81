//! Spark 4's rules for types and operators.
//!
//! Every expression is built [`Typed`], with its operands already cast. So DataFusion's own
//! coercions find nothing to do, and whatever it would compute differently is a [`Kernel`] of ours.

mod arithmetic;
mod calendar;
mod calendar_intervals;
mod cast;
mod civil;
mod coercion;
mod counting;
pub mod decimal;
mod extreme;
mod floats;
mod intervals;
mod kernel;
mod key_prefix;
mod lengths;
mod nested;
mod outcomes;
mod parse;
mod render;
mod rows;
mod size;
pub mod sum;
mod texts;
mod times_of_day;
mod typed;
pub mod variants;
mod wall_clock;
mod zone;

pub use arithmetic::{Arithmetic, unchecked_decimals};
pub use calendar::{Moment, OUT_OF_RANGE, add_months, at_local};
pub use cast::{convert, short_decimal_cast};
pub use civil::Civil;
pub use coercion::{common_type, unify};
pub use counting::counting_rows;
pub use extreme::nested_extreme;
pub use floats::{ONE_NAN, normalised, rows_with_one_nan, with_one_nan};
pub use intervals::interval;
pub use kernel::{Call, Kernel};
pub use key_prefix::{Prefixes, key_prefix};
pub use lengths::TextLength;
pub use nested::{children, compacted, list, structs};
pub use outcomes::Outcome;
pub use render::{render, render_all, render_as, spell_double};
pub use rows::{clock, raw_values, retyped};
pub use size::{Allowance, Limited, array_size, with_output_limit};
pub use sum::checked_sum;
pub use texts::{Texts, are_same_buffers, push_padded};
pub use typed::{Typed, weight};
pub use wall_clock::WallClock;
pub use zone::Tz;
