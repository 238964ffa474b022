//! Numbers as any locale writes them.

/// More digits than a 64-bit count with perf's six decimals has.
const MOST_DIGITS: usize = 48;

/// The two characters that end the whole part in one locale and group its digits in another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Dot,
    Comma,
}

impl Mark {
    /// The comma for the dot, and the dot for the comma.
    pub fn other(self) -> Self {
        if self == Self::Dot {
            Self::Comma
        } else {
            Self::Dot
        }
    }

    fn of(c: char) -> Option<Self> {
        match c {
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

/// A number, with what its spelling shows of the locale.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Number {
    /// The value. The mark of an ambiguous number is taken to group thousands.
    pub value: f64,
    /// The mark before its fraction.
    pub decimal: Option<Mark>,
    /// The mark between its thousands.
    pub grouping: Option<Mark>,
    /// Whether it is like 1.234, which is a thousand times more in one locale than in another.
    pub is_ambiguous: bool,
}

/// Whether some locale puts this character between digits. The replacement character is Latin-1's
/// no-break space, read as UTF-8.
pub(super) fn is_separator(c: char) -> bool {
    matches!(
        c,
        '.' | ',' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\u{fffd}' | '٬' | '٫'
    )
}

impl Number {
    /// Reads a number that has no sign.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.starts_with(|c: char| c.is_ascii_digit()) {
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

        Self::parse_with_marks(text)
    }

    /// Reads a number with grouped digits or a fraction. Only its last mark can be a decimal mark.
    fn parse_with_marks(text: &str) -> Option<Self> {
        let (at, last) = text
            .char_indices()
            .rfind(|(_, c)| !c.is_ascii_digit())
            .unwrap_or((text.len(), '\0'));
        let before = &text[..at];
        let after = text.get(at + last.len_utf8()..).unwrap_or_default();

        let may_be_decimal =
            matches!(last, '.' | ',' | '٫') && !before.contains(last) && !after.is_empty();
        let is_ambiguous =
            may_be_decimal && after.len() == 3 && before.len() <= 3 && !before.starts_with('0');
        let (whole, fraction) = if may_be_decimal && !is_ambiguous {
            (before, after)
        } else {
            (text, "")
        };

        let separator = whole.chars().find(|c| !c.is_ascii_digit());
        if separator.is_some_and(|separator| !is_grouped(whole, separator)) {
            return None;
        }

        Some(Self {
            value: decimal_value(whole, fraction)?,
            decimal: if fraction.is_empty() {
                None
            } else {
                Mark::of(last)
            },
            grouping: separator.and_then(Mark::of),
            is_ambiguous,
        })
    }
}

/// Whether digits are grouped in threes, or in India's twos before the last three.
fn is_grouped(whole: &str, separator: char) -> bool {
    is_separator(separator)
        && whole.chars().all(|c| c == separator || c.is_ascii_digit())
        && (has_groups_of(3, whole, separator)
            || (separator == ',' && has_groups_of(2, whole, separator)))
}

fn has_groups_of(width: usize, whole: &str, separator: char) -> bool {
    let mut groups = whole.split(separator);
    let first = groups.next().unwrap_or_default();
    let last = groups.next_back().unwrap_or_default();

    (1..=width).contains(&first.len())
        && last.len() == 3
        && groups.all(|group| group.len() == width)
}

/// The value of the digits before and after the decimal mark, found without an allocation.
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
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }

    let value: f64 = match text.parse() {
        Ok(value) => value,
        Err(_) if text.contains([',', '٫']) => text.replace([',', '٫'], ".").parse().ok()?,
        Err(_) => return None,
    };
    // Twice the 64 bits of a counter is room enough, and no sum of such numbers overflows.
    (value < 1e40).then_some(value)
}
