//! Drops the digits that mean nothing. Rounding twice changes nothing, so a saved run shows as the live one did.

use super::{Instruction, Record};

const PERCENT: i32 = 5;
const ERROR: i32 = 3;
const COVERAGE: i32 = 4;
const AMOUNT: i32 = 7;
/// Enough for every digit of a scaled count that perf prints.
const COUNT: i32 = 14;

impl Record {
    /// Also turns what is not a number into null.
    pub fn round(&mut self) {
        match self {
            Self::Count(count) => {
                let digits = if count.unit.is_empty() {
                    PERCENT
                } else {
                    COUNT
                };
                round(&mut count.value, digits);
                round(&mut count.error, ERROR);
                round_each(&mut count.repeats, digits);
                round_each([&mut count.coverage], COVERAGE);
            }
            Self::Node(node) => {
                round(&mut node.value, PERCENT);
                round(&mut node.error, ERROR);
                round(&mut node.amount, AMOUNT);
                round_each(&mut node.repeats, AMOUNT);
                round_each([&mut node.coverage], COVERAGE);
            }
            Self::Value(value) => {
                round(&mut value.value, AMOUNT);
                round(&mut value.error, ERROR);
            }
            Self::Finding(finding) => {
                round(&mut finding.value, PERCENT);
                round(&mut finding.error, ERROR);
                round(&mut finding.residency, COVERAGE);
                round(&mut finding.needs_s, ERROR);
            }
            Self::Change(change) => {
                let digits = if change.path.is_empty() {
                    AMOUNT
                } else {
                    PERCENT
                };
                round(&mut change.before, digits);
                round(&mut change.after, digits);
                round(&mut change.amount_before, AMOUNT);
                round(&mut change.amount_after, AMOUNT);
                round(&mut change.error, ERROR);
            }
            Self::Hotspot(hotspot) => {
                round(&mut hotspot.cycles_share, PERCENT);
                hotspot
                    .lines
                    .iter_mut()
                    .for_each(|line| round(&mut line.cycles_share, PERCENT));
                round_instructions(&mut hotspot.addresses);
                round_each(
                    hotspot
                        .lines
                        .iter_mut()
                        .map(|line| &mut line.share)
                        .chain([&mut hotspot.share]),
                    PERCENT,
                );
            }
            Self::Stack(stack) => round_each([&mut stack.share], PERCENT),
            Self::Annotation(code) => round_instructions(&mut code.instructions),
            _ => {}
        }
    }
}

fn round_instructions(instructions: &mut [Instruction]) {
    for instruction in instructions {
        round_each([&mut instruction.share], PERCENT);
        round(&mut instruction.cycles_share, PERCENT);
    }
}

fn round(value: &mut Option<f64>, digits: i32) {
    *value = value.and_then(|value| significant(value, digits));
}

fn round_each<'a>(values: impl IntoIterator<Item = &'a mut f64>, digits: i32) {
    values
        .into_iter()
        .for_each(|value| *value = significant(*value, digits).unwrap_or(0.0));
}

/// Keeps `digits` significant digits, and all of those before the point.
fn significant(value: f64, digits: i32) -> Option<f64> {
    const SCALES: [f64; 13] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12,
    ];
    let enough = 10f64.powi(digits - 1);
    let scale = SCALES
        .into_iter()
        .find(|scale| value.abs() * scale >= enough)
        .unwrap_or(1e12);
    // Adding zero turns -0 into 0.
    value
        .is_finite()
        .then(|| (value * scale).round() / scale + 0.0)
}
