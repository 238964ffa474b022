//! What a run's numbers show of its locale, which settles those that are ambiguous alone.

use crate::import::syntax::{Mark, Number, Reading};
use shared::{Error, Result};

/// Each field is by `Mark`.
#[derive(Default)]
pub struct Notation {
    is_decimal: [bool; 2],
    is_grouping: [bool; 2],
    doubts: [Option<Doubt>; 2],
}

struct Doubt {
    line: usize,
    spelling: String,
    /// It is whole unless the file says otherwise. Intervals of small counts may never hold other evidence.
    is_whole: bool,
}

impl Notation {
    pub fn learn_decimal(&mut self, mark: Option<Mark>) {
        mark.into_iter()
            .for_each(|mark| self.is_decimal[mark as usize] = true);
    }

    /// The number's value, on trust until `check`.
    pub fn value(&mut self, number: Number, spelling: &str, reading: &Reading, line: usize) -> f64 {
        self.learn_decimal(number.decimal.or(reading.decimal));
        let Some(mark) = number.grouping.map(|mark| mark as usize) else {
            return number.value;
        };
        let is_count = matches!(reading.unit, "" | "ns");
        if !number.doubtful {
            self.is_grouping[mark] = true;
        } else if !is_count && self.is_decimal[mark] && !self.is_grouping[mark] {
            return number.value / 1000.0;
        } else {
            let is_whole = is_count && reading.time_s.is_some();
            self.doubts[mark].get_or_insert_with(|| Doubt {
                line,
                spelling: spelling.into(),
                is_whole,
            });
        }
        number.value
    }

    /// Fails if a mark that was taken to group thousands may be a decimal mark.
    pub fn check(&mut self, file: &str) -> Result<()> {
        for mark in [Mark::Dot, Mark::Comma] {
            let Some(doubt) = self.doubts[mark as usize].take() else {
                continue;
            };
            let is_likely = doubt.is_whole || self.is_decimal[mark.other() as usize];
            if self.is_grouping[mark as usize] || (is_likely && !self.is_decimal[mark as usize]) {
                continue;
            }
            let (spelling, whole) = (&doubt.spelling, doubt.spelling.replace(['.', ','], ""));
            let message = format!(
                "`{spelling}` is ambiguous: the file does not show whether it is {whole} or a fraction"
            );
            let fix =
                format!("write it as {whole} or {spelling}0, or record with LC_ALL=C perf stat");
            return Err(Error::usage(message)
                .with_fix(fix)
                .at(format_args!("{file}, line {}", doubt.line)));
        }
        Ok(())
    }
}
