//! Numbers as any locale writes them.

/// More digits than a 64-bit count with perf's six decimals has.
const MOST_DIGITS: usize = 48;

/// The two signs that end the whole part in one locale and group its digits in another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Dot,
    Comma,
}

impl Mark {
    pub fn other(self) -> Self {
        if self == Self::Dot {
            Self::Comma
        } else {
            Self::Dot
        }
    }

    fn of(sign: char) -> Option<Self> {
        match sign {
            '.' => Some(Self::Dot),
            ',' => Some(Self::Comma),
            _ => None,
        }
    }

    /// The decimal mark of a number whose digits are known not to be grouped.
    pub(super) fn within(text: &str) -> Option<Self> {
        text.chars().rev().find_map(Self::of)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Number {
    /// Where it is `doubtful`, with its mark taken to group thousands.
    pub value: f64,
    pub decimal: Option<Mark>,
    pub grouping: Option<Mark>,
    /// Like 1.234, which is a thousand times more in one locale than in another.
    pub doubtful: bool,
}

/// The replacement character is Latin-1's no-break space, read as UTF-8.
pub(super) fn is_separator(sign: char) -> bool {
    matches!(
        sign,
        '.' | ',' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\u{fffd}' | '٬' | '٫'
    )
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if !text.starts_with(|sign: char| sign.is_ascii_digit()) {
            return None;
        }
        if let Ok(whole) = text.parse::<u64>() {
            return Some(Self {
                value: whole as f64,
                ..Self::default()
            });
        }
        if text.contains(['e', 'E']) {
            return Some(Self {
                value: ungrouped(text)?,
                decimal: Mark::within(text),
                ..Self::default()
            });
        }
        let (at, last) = text
            .char_indices()
            .rfind(|(_, sign)| !sign.is_ascii_digit())
            .unwrap_or((text.len(), '\0'));
        let (before, after) = (
            &text[..at],
            text.get(at + last.len_utf8()..).unwrap_or_default(),
        );
        let may_be_decimal =
            matches!(last, '.' | ',' | '٫') && !before.contains(last) && !after.is_empty();
        let doubtful =
            may_be_decimal && after.len() == 3 && before.len() <= 3 && !before.starts_with('0');
        let (whole, fraction) = if may_be_decimal && !doubtful {
            (before, after)
        } else {
            (text, "")
        };
        let separator = whole.chars().find(|sign| !sign.is_ascii_digit());
        separator
            .is_none_or(|separator| is_grouped(whole, separator))
            .then_some(())?;
        Some(Self {
            value: decimal_value(whole, fraction)?,
            decimal: Mark::of(last).filter(|_| !fraction.is_empty()),
            grouping: separator.and_then(Mark::of),
            doubtful,
        })
    }
}

/// In threes, or in India's twos before the last three.
fn is_grouped(whole: &str, separator: char) -> bool {
    let fits = |width: usize| {
        let mut groups = whole.split(separator);
        let (first, last) = (
            groups.next().unwrap_or_default(),
            groups.next_back().unwrap_or_default(),
        );
        (1..=width).contains(&first.len())
            && last.len() == 3
            && groups.all(|group| group.len() == width)
    };
    is_separator(separator)
        && whole
            .chars()
            .all(|sign| sign == separator || sign.is_ascii_digit())
        && (fits(3) || (separator == ',' && fits(2)))
}

fn decimal_value(whole: &str, fraction: &str) -> Option<f64> {
    let mut digits = [0; MOST_DIGITS];
    let mut length = 0;
    for digit in whole
        .bytes()
        .filter(u8::is_ascii_digit)
        .chain([b'.'])
        .chain(fraction.bytes())
    {
        *digits.get_mut(length)? = digit;
        length += 1;
    }
    str::from_utf8(&digits[..length]).ok()?.parse().ok()
}

/// A number that is never grouped, such as a percentage or a time, with either decimal mark.
pub(super) fn ungrouped(text: &str) -> Option<f64> {
    text.starts_with(|sign: char| sign.is_ascii_digit())
        .then_some(())?;
    let value: f64 = text.parse().ok().or_else(|| {
        text.contains([',', '٫'])
            .then(|| text.replace([',', '٫'], ".").parse().ok())?
    })?;
    // Twice the 64 bits of a counter is room enough, and no sum of such numbers overflows.
    (value < 1e40).then_some(value)
}
