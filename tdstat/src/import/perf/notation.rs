//! What a run's numbers show of its locale, which settles those that are ambiguous alone.

use crate::import::syntax::{Mark, Number, Reading};
use shared::{Error, Result};

/// The uses of the dot and the comma that a run has shown. Each field is indexed by `Mark`.
#[derive(Default)]
pub struct Notation {
    is_decimal: [bool; 2],
    is_grouping: [bool; 2],
    first_ambiguous: [Option<AmbiguousNumber>; 2],
}

/// A number such as `1.234`, which was taken to be whole.
struct AmbiguousNumber {
    line: usize,
    spelling: String,
    /// Whether it is whole unless the file says otherwise. Intervals of small counts may never
    /// hold other evidence.
    is_likely_whole: bool,
}

impl Notation {
    pub fn learn_decimal(&mut self, mark: Option<Mark>) {
        if let Some(mark) = mark {
            self.is_decimal[mark as usize] = true;
        }
    }

    /// The value of a number. An ambiguous one is taken to be whole, until `check` is called.
    pub fn value(&mut self, number: Number, spelling: &str, reading: &Reading, line: usize) -> f64 {
        self.learn_decimal(number.decimal.or(reading.decimal));
        let Some(mark) = number.grouping.map(|mark| mark as usize) else {
            return number.value;
        };

        let is_count = matches!(reading.unit, "" | "ns");
        if !number.is_ambiguous {
            self.is_grouping[mark] = true;
        } else if !is_count && self.is_decimal[mark] && !self.is_grouping[mark] {
            return number.value / 1000.0;
        } else {
            let is_likely_whole = is_count && reading.time_s.is_some();
            self.first_ambiguous[mark].get_or_insert_with(|| AmbiguousNumber {
                line,
                spelling: spelling.into(),
                is_likely_whole,
            });
        }
        number.value
    }

    /// Fails if a mark that was taken to group thousands may be a decimal mark.
    pub fn check(&mut self, file: &str) -> Result<()> {
        for mark in [Mark::Dot, Mark::Comma] {
            let Some(number) = self.first_ambiguous[mark as usize].take() else {
                continue;
            };

            let is_likely = number.is_likely_whole || self.is_decimal[mark.other() as usize];
            if self.is_grouping[mark as usize] || (is_likely && !self.is_decimal[mark as usize]) {
                continue;
            }

            let spelling = &number.spelling;
            let whole = spelling.replace(['.', ','], "");
            let message = format!(
                "`{spelling}` is ambiguous: the file does not show whether it is {whole} \
                 or a fraction"
            );
            let fix =
                format!("write it as {whole} or {spelling}0, or record with LC_ALL=C perf stat");
            return Err(Error::usage(message)
                .with_fix(fix)
                .at(format_args!("{file}, line {}", number.line)));
        }
        Ok(())
    }
}
