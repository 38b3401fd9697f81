//! The aggregates of a line that is fitted to pairs `(y, x)`. A pair with a null is left out.

use arrow::datatypes::DataType::Float64;

use super::{Entry, Invocation, int};
use crate::{
    Result,
    semantics::{Arithmetic, Kernel, Typed},
};

pub(super) const ALL: &[Entry] = &[
    ("regr_count", "number, number", |f| Pairs::of(f)?.count()),
    ("regr_avgx", "number, number", |f| Pairs::of(f)?.mean(X)),
    ("regr_avgy", "number, number", |f| Pairs::of(f)?.mean(Y)),
    ("regr_sxx", "double, double", |f| {
        Pairs::of(f)?.sum_of_products(X, X)
    }),
    ("regr_sxy", "double, double", |f| {
        Pairs::of(f)?.sum_of_products(Y, X)
    }),
    ("regr_syy", "double, double", |f| {
        Pairs::of(f)?.sum_of_products(Y, Y)
    }),
    ("regr_slope", "double, double", |f| Pairs::of(f)?.slope()),
    ("regr_intercept", "double, double", |f| {
        Pairs::of(f)?.intercept()
    }),
    ("regr_r2", "double, double", |f| {
        Pairs::of(f)?.determination()
    }),
];

/// The positions of the arguments.
const Y: usize = 0;
const X: usize = 1;

/// A call that sees only whole pairs.
struct Pairs(Invocation);

impl Pairs {
    fn of(f: Invocation) -> Result<Self> {
        if f.over.is_distinct {
            return f.refuse("takes no DISTINCT");
        }
        let [y, x] = [f.arg(Y), f.arg(X)];
        Ok(Self(f.where_not_null(&y).where_not_null(&x)))
    }

    fn count(&self) -> Result<Typed> {
        self.0.call_aggregate("count", [int(1)])
    }

    fn mean(&self, side: usize) -> Result<Typed> {
        self.0.call_aggregate("avg", [self.0.arg(side)])
    }

    fn covariance(&self, a: usize, b: usize) -> Result<Typed> {
        let Self(f) = self;
        if a == b {
            f.call_aggregate("var_pop", [f.arg(a)])
        } else {
            f.call_aggregate("covar_pop", [f.arg(a), f.arg(b)])
        }
    }

    /// The sum of the products of two sides' distances from their means.
    fn sum_of_products(&self, a: usize, b: usize) -> Result<Typed> {
        Arithmetic::Multiply.apply(self.covariance(a, b)?, self.count()?, &self.0.setting.zone)
    }

    /// The line's slope, which is null if it is upright.
    fn slope(&self) -> Result<Typed> {
        let kernel = Kernel::new("slope", Float64, |call| {
            call.each(|(xy, xx): (f64, f64)| (xx != 0.0).then_some(xy / xx))
        });
        Ok(kernel.call([self.covariance(Y, X)?, self.covariance(X, X)?]))
    }

    fn intercept(&self) -> Result<Typed> {
        let kernel = Kernel::new("intercept", Float64, |call| {
            call.each(|(y, x, slope): (f64, f64, f64)| y - slope * x)
        });
        Ok(kernel.call([self.mean(Y)?, self.mean(X)?, self.slope()?]))
    }

    /// The coefficient of determination, which is 1 for a level line and null for an upright one.
    fn determination(&self) -> Result<Typed> {
        let kernel = Kernel::new("determination", Float64, |call| {
            call.each(|(xy, xx, yy): (f64, f64, f64)| {
                (xx != 0.0).then(|| {
                    if yy == 0.0 {
                        1.0
                    } else {
                        (xy / xx) * (xy / yy)
                    }
                })
            })
        });
        Ok(kernel.call([
            self.covariance(Y, X)?,
            self.covariance(X, X)?,
            self.covariance(Y, Y)?,
        ]))
    }
}
