//! Native code for filters and projections over integers, decimals, doubles, dates and booleans.
//!
//! Neighbouring steps become one loop without branches. The loop reports no error of its own: where
//! a row overflows, divides by zero or meets a NaN, it gives up on the batch, and the vectorised
//! kernels compute that batch instead. So those alone define what such rows give.

#[cfg(not(feature = "codegen"))]
mod disabled;
#[cfg(feature = "codegen")]
mod emit;
#[cfg(feature = "codegen")]
mod native;
#[cfg(feature = "codegen")]
mod rows;
#[cfg(feature = "codegen")]
mod segments;
#[cfg(feature = "codegen")]
mod term;

use datafusion_common::Result;
#[cfg(not(feature = "codegen"))]
pub(crate) use disabled::Segments;
#[cfg(feature = "codegen")]
pub(crate) use segments::Segments;
use serde::{Deserialize, Serialize};

use crate::{plan::Plan, select::Step};

/// The setting `codegen`: when filters and projections are compiled to native code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codegen {
    /// Never compile.
    Off,
    /// Use compiled code where it measures faster.
    On,
    /// Use compiled code from the first row on, for tests and measurements.
    Always,
}

impl Codegen {
    pub const DEFAULT: Self = if cfg!(feature = "codegen") {
        Self::On
    } else {
        Self::Off
    };

    pub const fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Always => "always",
        }
    }

    /// Parses a value of the setting. The error says what to give instead.
    pub fn named(name: &str) -> Result<Self, &'static str> {
        if matches!(name, "off" | "false") {
            return Ok(Self::Off);
        }
        if Self::DEFAULT == Self::Off {
            return Err("off, since this program was built without the feature 'codegen'");
        }
        match name {
            "on" | "true" => Ok(Self::On),
            "always" => Ok(Self::Always),
            _ => Err("on, off or always"),
        }
    }
}

/// For each filter and projection in the [chain](Plan::chain) that ends in `plan`, whether it will
/// be compiled once that pays.
pub fn compilable(plan: &Plan, codegen: Codegen) -> Result<Vec<bool>> {
    Ok(Segments::new(codegen).covered(&Step::chain(plan, 0)?))
}
