//! Counts as people and spreadsheets write them.

/// More clients than this in one row is a column mix-up, such as a timestamp.
const LARGEST: u64 = 1_000_000_000;

pub fn parse(text: &str) -> Result<u64, String> {
    let fix = "write a whole number such as 1234 or 1,234";
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    // R writes 100000 as 1e+05.
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let (exponent, fraction) = (exponent.parse::<u8>().ok(), fraction.trim_end_matches('0'));
        return match exponent.and_then(|exponent| usize::from(exponent).checked_sub(fraction.len()))
        {
            Some(zeros) if digits(whole) && (fraction.is_empty() || digits(fraction)) => {
                parse(&[whole, fraction, &"0".repeat(zeros)].concat())
            }
            _ => Err(format!("the count is not a whole number; {fix}")),
        };
    }
    // A zero fraction, as in 12.0 or 12,00. Three zeros would be a group of thousands.
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, zeros))
            if zeros.len() != 3 && digits(zeros) && zeros.bytes().all(|b| b == b'0') =>
        {
            whole
        }
        _ => text,
    };
    let whole_is_all = whole.len() == text.len();
    let whole = whole.strip_prefix('+').unwrap_or(whole);

    let mark = whole.chars().find(|character| !character.is_ascii_digit());
    let groups: Vec<_> = match mark {
        None => vec![whole],
        Some(mark @ (',' | '.' | ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’' | '_')) => {
            whole.split(mark).collect()
        }
        Some(_) => return Err(format!("the count is not a whole number; {fix}")),
    };
    let well_grouped = match groups[..] {
        [_] => true,
        // India writes 12,34,567.
        [first, ref middle @ .., last] => {
            let middle_is = |len| middle.iter().all(|group| group.len() == len);
            first.len() <= 3
                && !first.starts_with('0')
                && last.len() == 3
                && (middle_is(3) || middle_is(2))
        }
        [] => false,
    };
    if !well_grouped || !groups.iter().all(|group| digits(group)) {
        return Err(format!("the count is not a whole number; {fix}"));
    }
    if mark == Some('.') && groups.len() == 2 && whole_is_all {
        return Err(format!(
            "the count {text} could be a fraction or thousands; write it without the point"
        ));
    }
    let count = groups.concat().parse().ok().filter(|&count| count <= LARGEST);
    count.ok_or_else(|| format!("the count is over {LARGEST}; check --count-column"))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn grouped_digits_and_zero_fractions_are_read() {
        for text in [
            "1234",
            "01234",
            "+1234",
            "1.234000E+03",
            "1234e0",
            "1,234",
            "1 234",
            "1\u{202f}234",
            "1'234",
            "1234.0",
            "1,234.00",
            "1.234,00",
        ] {
            assert_eq!(parse(text), Ok(1234), "{text}");
        }
        for text in ["1,234,567", "1.234.567", "12,34,567"] {
            assert_eq!(parse(text), Ok(1_234_567), "{text}");
        }
        assert_eq!((parse("0"), parse("1,000")), (Ok(0), Ok(1000)));
    }

    #[test]
    fn anything_doubtful_is_refused() {
        let doubtful = [
            "", "-1", "1.5", "1,5", "1.234", "1.000", "0,123", "12,34", "1234,567", "1,2 3",
            "1.25e1", "1e-3", "e3", "1e99", "n/a",
        ];
        for text in doubtful.into_iter().chain(["99999999999999999999", "1,234,", ",234"]) {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
