//! The exact sum of integers.

use std::any::type_name;

use super::Number;
use crate::{Error, Rdd, Result, step::Site};

impl<T: Number + TryInto<i128> + TryFrom<i128>> Rdd<T> {
    /// The exact sum of integers, which is 0 if there are none. For floats, see
    /// [`stats`](Self::stats).
    ///
    /// It adds in an `i128`, so only the whole sum must fit `T`. One that does not is an error.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// assert_eq!(cx.parallelize([i64::MAX, 1, -2], 2).sum()?, i64::MAX - 1);
    /// assert!(cx.parallelize([i64::MAX, 1], 2).sum().is_err());
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Result<T> {
        let site = Site::here("sum");
        let parts = self.run(site.clone(), (), |(), chunks, _| {
            let mut sum = 0_i128;
            chunks.try_each(|number| {
                let wide: Option<i128> = number.try_into().ok();
                sum = wide
                    .and_then(|wide| sum.checked_add(wide))
                    .ok_or_else(|| Error::Invalid(OVERFLOW.into()))?;
                Ok(())
            })?;
            Ok(sum)
        })?;

        let Some(sum) = parts.into_iter().try_fold(0, i128::checked_add) else {
            return Err(Error::Invalid(format!("{site}: {OVERFLOW}")));
        };
        T::try_from(sum).map_err(|_| {
            Error::Invalid(format!(
                "{site}: the sum is {sum}, which does not fit {}; map the numbers to a wider type",
                type_name::<T>()
            ))
        })
    }
}

const OVERFLOW: &str = "the sum overflows i128";
