//! Exact decimal numbers, read from their digits. No value ever passes through a float.

/// `digits × 10^exponent`, with no zero at either end of `digits`, so that equal numbers compare equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

/// Postgres keeps at most this many digits after the point; the same bound serves before it.
const PLACES_MAX: i64 = 16_383;

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = all.trim_matches('0');
        if digits.is_empty() {
            return Some(Self { negative: false, digits: String::new(), exponent: 0 });
        }
        let zeros_cut = all.len() - all.trim_end_matches('0').len();
        let exponent = exponent - fraction.len() as i64 + zeros_cut as i64;
        let number = Self { negative, digits: digits.to_owned(), exponent };
        (number.places() <= PLACES_MAX && number.whole_digits() <= PLACES_MAX).then_some(number)
    }

    /// Digits needed after the point. Negative for a multiple of ten.
    pub fn places(&self) -> i64 {
        -self.exponent
    }

    /// Digits needed before the point. Negative for a number below 0.1.
    pub fn whole_digits(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    pub fn is_negative(&self) -> bool {
        self.negative
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// The number times `10^places`, if that is a whole number that fits.
    pub fn scaled(&self, places: i64) -> Option<i128> {
        if self.is_zero() {
            return Some(0);
        }
        let factor = 10_i128.checked_pow(u32::try_from(self.exponent + places).ok()?)?;
        let size = self.digits.parse::<i128>().ok()?.checked_mul(factor)?;
        Some(if self.negative { -size } else { size })
    }
}

/// The one plain spelling of the number.
impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (sign, digits) = (if self.negative { "-" } else { "" }, &self.digits);
        let zeros = |count: i64| "0".repeat(count as usize);
        match self.whole_digits() {
            _ if self.is_zero() => f.write_str("0"),
            _ if self.exponent >= 0 => write!(f, "{sign}{digits}{}", zeros(self.exponent)),
            whole if whole <= 0 => write!(f, "{sign}0.{}{digits}", zeros(-whole)),
            whole => write!(f, "{sign}{}.{}", &digits[..whole as usize], &digits[whole as usize..]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_number_are_equal() {
        for (text, plain) in [
            ("10.10", "10.1"),
            ("1e3", "1000"),
            ("-0.0", "0"),
            ("-12.5E-3", "-0.0125"),
            ("007", "7"),
            ("123456789012345678901234567890123456789012", "123456789012345678901234567890123456789012"),
        ] {
            assert_eq!(Decimal::parse(text).unwrap().to_string(), plain);
            assert_eq!(Decimal::parse(text), Decimal::parse(plain));
        }
    }

    #[test]
    fn refuses_what_is_no_number_or_has_no_bound() {
        for text in ["", ".", "-", "1,5", "NaN", "1e", "1e999999999", "1e-99999", "1.2.3", " 1"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }

    #[test]
    fn scales_only_exactly() {
        let scaled = |text, places| Decimal::parse(text).unwrap().scaled(places);
        assert_eq!(scaled("10.50", 1), Some(105));
        assert_eq!(scaled("10.5", 0), None);
        assert_eq!(scaled("-2e2", 0), Some(-200));
        assert_eq!(scaled("1e40", 0), None);
    }
}
