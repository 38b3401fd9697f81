//! The binary form of a `numeric`: a count, a weight, a sign and a scale of 16 bits each, and then digits
//! to the base 10,000, of which the first is multiplied by 10,000 to the power of the weight.

use super::builder::Unreadable;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The digits of the decimal with this `precision` and `scale` that has exactly the value in `bytes`.
pub(super) fn decode(bytes: &[u8], precision: u8, scale: u8) -> Result<i128, Unreadable> {
    let ([_, weight, sign, _, digits @ ..], []) = bytes.as_chunks::<2>() else {
        return Err(Unreadable::Garbled);
    };
    let is_negative = match u16::from_be_bytes(*sign) {
        POSITIVE => false,
        NEGATIVE => true,
        NAN => return Err(Unreadable::NotANumber),
        _ => return Err(Unreadable::Infinite),
    };
    let exponent = 4 * i32::from(i16::from_be_bytes(*weight)) + i32::from(scale);
    let magnitude = magnitude(digits, exponent)
        .filter(|&magnitude| magnitude < POWERS_OF_TEN[usize::from(precision)])
        .ok_or(Unreadable::TooManyDigits { precision, scale })? as i128;
    Ok(if is_negative { -magnitude } else { magnitude })
}

/// The sum of `digits`, of which the first is multiplied by 10 to the power of `exponent`. It is `None` if
/// that overflows or is not whole.
fn magnitude(digits: &[[u8; 2]], mut exponent: i32) -> Option<u128> {
    let mut sum = 0_u128;
    // How many zeros are still to be appended to the sum.
    let mut zeros = 0;
    for digit in digits {
        let digit = u32::from(u16::from_be_bytes(*digit));
        // How many of its four decimal places lie behind the point.
        let behind = (-exponent).clamp(0, 4) as usize;
        let divisor = POWERS_OF_TEN[behind] as u32;
        if !digit.is_multiple_of(divisor) {
            return None;
        }
        sum = sum
            .checked_mul(POWERS_OF_TEN[4 - behind])?
            .checked_add((digit / divisor).into())?;
        zeros = exponent.max(0) as usize;
        exponent -= 4;
    }
    sum.checked_mul(*POWERS_OF_TEN.get(zeros)?)
}
