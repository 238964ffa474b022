//! Drops the digits that mean nothing. Rounding twice changes nothing, so a saved run shows as
//! the live one did.

use super::{Instruction, Record, SampledTree};

// The significant digits of each kind of number.
const PERCENT: i32 = 5;
const ERROR: i32 = 3;
const COVERAGE: i32 = 4;
const AMOUNT: i32 = 7;
/// This keeps every digit of a scaled count that perf prints.
const COUNT: i32 = 14;

impl Record {
    /// Rounds each number to the digits that mean something, and drops what is not a number.
    pub fn round(&mut self) {
        match self {
            Self::Count(count) => {
                let digits = if count.unit.is_empty() {
                    PERCENT
                } else {
                    COUNT
                };
                count.value.round_to(digits);
                count.error.round_to(ERROR);
                count.repeats.round_to(digits);
                count.coverage.round_to(COVERAGE);
            }
            Self::Node(node) => {
                node.value.round_to(PERCENT);
                node.error.round_to(ERROR);
                node.amount.round_to(AMOUNT);
                node.repeats.round_to(AMOUNT);
                node.coverage.round_to(COVERAGE);
            }
            Self::Value(metric) => {
                metric.value.round_to(AMOUNT);
                metric.error.round_to(ERROR);
            }
            Self::Finding(finding) => {
                finding.value.round_to(PERCENT);
                finding.error.round_to(ERROR);
                finding.residency.round_to(COVERAGE);
                finding.needs_s.round_to(ERROR);
                if let Some(evidence) = &mut finding.evidence {
                    for cause in &mut evidence.shares {
                        cause.share.round_to(ERROR);
                    }
                    for event in &mut evidence.events {
                        event.per_thousand_cycles.round_to(ERROR);
                    }
                }
            }
            Self::Phase(phase) => {
                phase.share.round_to(PERCENT);
                for node in &mut phase.nodes {
                    node.value.round_to(PERCENT);
                    node.error.round_to(ERROR);
                }
            }
            Self::Change(change) => {
                let digits = if change.is_node() { PERCENT } else { AMOUNT };
                change.before.round_to(digits);
                change.after.round_to(digits);
                change.amount_before.round_to(AMOUNT);
                change.amount_after.round_to(AMOUNT);
                change.error.round_to(ERROR);
            }
            Self::Hotspot(hotspot) => {
                hotspot.share.round_to(PERCENT);
                hotspot.cycles_share.round_to(PERCENT);
                hotspot.total_share.round_to(PERCENT);
                for line in &mut hotspot.lines {
                    line.share.round_to(PERCENT);
                    line.cycles_share.round_to(PERCENT);
                }
                round_instructions(&mut hotspot.addresses);
            }
            Self::Function(function) => {
                function.share.round_to(PERCENT);
                round_tree(&mut function.tree);
            }
            Self::Region(region) => {
                for hotspot in &mut region.hotspots {
                    hotspot.share.round_to(PERCENT);
                }
                for of_pmu in region.tree.iter_mut().chain(&mut region.other_trees) {
                    round_tree(&mut of_pmu.tree);
                }
            }
            Self::Unattributed(rest) => {
                rest.share.round_to(PERCENT);
                rest.kernel.round_to(PERCENT);
                rest.unsampled.round_to(PERCENT);
            }
            Self::Time(time) => {
                time.elapsed_s.round_to(AMOUNT);
                time.user_s.round_to(AMOUNT);
                time.kernel_s.round_to(AMOUNT);
                time.page_faults_s.round_to(ERROR);
                time.cpu_wait_s.round_to(AMOUNT);
                time.blocked_s.round_to(AMOUNT);
                time.stopped_s.round_to(AMOUNT);
                time.cpus_busy.round_to(COVERAGE);
            }
            Self::Task(task) => {
                task.cpu_s.round_to(AMOUNT);
                task.cpu_wait_s.round_to(AMOUNT);
                task.blocked_s.round_to(AMOUNT);
                task.lifetime_s.round_to(AMOUNT);
            }
            Self::Wait(wait) => wait.seconds.round_to(PERCENT),
            Self::Profile(profile) => {
                profile.coverage.round_to(COVERAGE);
                profile.idle_share.round_to(PERCENT);
            }
            Self::Callsite(site) => {
                site.share.round_to(PERCENT);
                for callee in &mut site.callees {
                    callee.share.round_to(PERCENT);
                }
            }
            Self::Syscall(call) => {
                call.seconds.round_to(PERCENT);
                call.share.round_to(PERCENT);
            }
            Self::Branch(branch) => {
                if let Some(closed) = &mut branch.closes {
                    closed.trips.round_to(COVERAGE);
                    closed.cycles_per_trip.round_to(COVERAGE);
                }
            }
            Self::Share(part) => part.share.round_to(PERCENT),
            Self::Stack(stack) => stack.share.round_to(PERCENT),
            Self::Annotation(annotation) => round_instructions(&mut annotation.instructions),
            _ => {}
        }
    }
}

fn round_tree(tree: &mut SampledTree) {
    for node in &mut tree.nodes {
        node.value.round_to(PERCENT);
        node.error.round_to(ERROR);
    }
}

fn round_instructions(instructions: &mut [Instruction]) {
    for instruction in instructions {
        instruction.share.round_to(PERCENT);
        instruction.cycles_share.round_to(PERCENT);
    }
}

/// A field of numbers. What is not finite becomes null where the field allows it, and else 0.
trait Round {
    fn round_to(&mut self, digits: i32);
}

impl Round for f64 {
    fn round_to(&mut self, digits: i32) {
        *self = significant(*self, digits).unwrap_or(0.0);
    }
}

impl Round for Option<f64> {
    fn round_to(&mut self, digits: i32) {
        *self = self.and_then(|value| significant(value, digits));
    }
}

impl Round for [f64] {
    fn round_to(&mut self, digits: i32) {
        for value in self {
            value.round_to(digits);
        }
    }
}

/// Keeps `digits` significant digits, and all of those before the point.
fn significant(value: f64, digits: i32) -> Option<f64> {
    const SCALES: [f64; 13] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12,
    ];
    if !value.is_finite() {
        return None;
    }

    let enough = 10f64.powi(digits - 1);
    let scale = SCALES
        .into_iter()
        .find(|scale| value.abs() * scale >= enough)
        .unwrap_or(1e12);

    // Adding zero turns -0 into 0.
    Some((value * scale).round() / scale + 0.0)
}
