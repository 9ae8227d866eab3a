//! Numbers as people write them: with either decimal separator, and with or without groups of thousands.

pub const SEPARATORS: [u8; 2] = *b".,";

pub fn has_separator(cell: &[u8]) -> bool {
    cell.iter().any(|byte| SEPARATORS.contains(byte))
}

/// A number taken apart. Its value is `digits / 10^scale`.
pub struct Number {
    /// With the sign. `None` beyond 38 digits.
    pub digits: Option<i128>,
    pub scale: i32,
    /// The digits from the first that is not zero to the last that is not.
    pub significant: u32,
    /// Whether it has neither a fraction nor an exponent.
    pub is_whole: bool,
    /// Whether it starts like a code, with a plus or a needless zero, that a number would lose.
    pub is_code: bool,
    /// In the spelling that Rust parses.
    plain: String,
}

impl Number {
    pub fn parse(cell: &[u8], separator: u8) -> Option<Self> {
        let text = std::str::from_utf8(cell).ok()?;
        let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
        let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(i32::from(exponent.parse::<i16>().ok()?))),
            None => (unsigned, None),
        };
        let (whole, fraction) = mantissa
            .split_once(char::from(separator))
            .map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));
        let grouping = [if separator == b'.' { ',' } else { '.' }, '\u{a0}', '\u{202f}', '\'', '’'];
        let groups: Vec<&str> = whole.split(grouping).collect();
        if groups.len() > 1
            && !((1..=3).contains(&groups[0].len())
                && !whole.starts_with('0')
                && groups[1..].iter().all(|group| group.len() == 3))
        {
            return None;
        }
        let all = groups.concat() + fraction.unwrap_or_default();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let scale = fraction.map_or(0, str::len) as i32 - exponent.unwrap_or(0);
        Some(Self {
            digits: format!("{sign}{all}").parse().ok().filter(|_| all.trim_start_matches('0').len() <= 38),
            scale,
            significant: all.trim_matches('0').len() as u32,
            is_whole: fraction.is_none() && exponent.is_none(),
            // `12E5` is far more often an id than a number, which programs print as `1.2E6` or `12e+05`.
            is_code: (text.starts_with('+') && fraction.is_none())
                || (whole.len() > 1 && whole.starts_with('0'))
                || (exponent.is_some() && fraction.is_none() && whole.len() > 1),
            plain: format!("{sign}{all}e{}", -scale),
        })
    }

    /// The digits at `scale`, unless that would drop one.
    pub fn scaled(&self, scale: i8) -> Option<i128> {
        let (digits, shift) = (self.digits?, i32::from(scale) - self.scale);
        let factor = 10i128.checked_pow(shift.unsigned_abs())?;
        if shift >= 0 { digits.checked_mul(factor) } else { (digits % factor == 0).then(|| digits / factor) }
    }

    pub fn float(&self) -> Option<f64> {
        self.plain.parse().ok().filter(|value: &f64| value.is_finite() && (*value != 0.0 || self.significant == 0))
    }

    /// Whether a double keeps it: exactly for a whole number, and else to the 17 digits that programs print.
    pub fn fits_double(&self) -> bool {
        let printed = |value: f64| format!("{value:.*e}", self.significant as usize - 1).replace(['.', '-'], "");
        let digits = self.plain.split('e').next().unwrap_or_default().trim_matches(['0', '-']);
        self.float().is_some_and(|value| {
            self.significant <= 15 || (!self.is_whole && printed(value).split('e').next() == Some(digits))
        })
    }
}

/// Infinity and NaN, in any case.
pub fn special_float(cell: &[u8]) -> Option<f64> {
    let last_is_letter = cell.last().is_some_and(u8::is_ascii_alphabetic);
    last_is_letter.then(|| std::str::from_utf8(cell).ok()?.parse().ok())?
}

/// The sign, digits and scale of the plainest spelling, with at most `max_digits` digits. Nearly every cell has it.
#[inline(always)]
pub fn plain(cell: &[u8], separator: u8, max_digits: usize) -> Option<(bool, i64, usize)> {
    let (negative, body) = match cell {
        [b'-', rest @ ..] => (true, rest),
        all => (false, all),
    };
    if body.is_empty() || body.len() > max_digits || matches!(body, [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    if body.len() <= 8 {
        return short(body, separator).map(|(digits, scale)| (negative, digits, scale));
    }
    let (mut digits, mut scale) = (0i64, 0);
    for (at, &byte) in body.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => digits = digits * 10 + i64::from(digit),
            _ if byte == separator && scale == 0 && at + 1 < body.len() => scale = body.len() - at - 1,
            _ => return None,
        }
    }
    Some((negative, digits, scale))
}

/// The digits and scale of one to eight bytes. They are taken as one word, since a loop would mispredict its end.
#[inline(always)]
fn short(body: &[u8], separator: u8) -> Option<(i64, usize)> {
    const EACH: u64 = u64::MAX / 0xff;
    let last = body.len() - 1;
    let word = match (body.first_chunk(), body.last_chunk()) {
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_le_bytes(head)) | u64::from(u32::from_le_bytes(tail)) << (8 * (last - 3))
        }
        _ => [0, last / 2, last].iter().fold(0, |word, &at| word | u64::from(body[at]) << (8 * at)),
    };
    // Each byte is now a digit's value, with the last one highest and zeros before the first.
    let (mut word, mut scale) = ((word ^ (EACH * u64::from(b'0'))) << (8 * (7 - last)), 0);
    let others = (word.wrapping_add(EACH * (0x80 - 10)) | word) & (EACH * 0x80);
    if others != 0 {
        let at = others.trailing_zeros() - 7;
        scale = 7 - at as usize / 8;
        if !others.is_power_of_two() || scale == 0 || (word >> at) as u8 != separator ^ b'0' {
            return None;
        }
        word = word & (u64::MAX << at << 8) | (word & !(u64::MAX << at)) << 8;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((((fours & 0xffff) * 10_000 + (fours >> 32)).cast_signed(), scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_agrees_with_the_full_one() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let (length, separator) = (random.usize(..12), SEPARATORS[random.usize(..2)]);
            let byte = |_| match random.u8(..12) {
                0 => random.u8(..),
                1 => b".,-/:"[random.usize(..5)],
                _ => random.u8(b'0'..=b'9'),
            };
            let cell: Vec<u8> = (0..length).map(byte).collect();
            let Some((negative, digits, scale)) = plain(&cell, separator, 18) else { continue };
            let full = Number::parse(&cell, separator).filter(|full| !full.is_code);
            let quick = (Some(i128::from(if negative { -digits } else { digits })), scale as i32);
            assert_eq!(full.map(|full| (full.digits, full.scale)), Some(quick), "{}", cell.escape_ascii());
            taken += 1;
        }
        assert!(taken > 50_000, "{taken}");
    }
}
