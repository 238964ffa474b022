//! Writes the stacks of two runs side by side, and the flame graph that is coloured by their change.

use super::flame::{draw, escape};
use shared::{
    Result,
    render::{Format, Output},
};
use std::collections::BTreeMap;

const TITLE: &str = "Against the baseline: red gained, blue lost";

/// Writes stacks with their weights in a baseline and in this run: as a flame graph if the output is
/// SVG, and else as lines such as `main;work 120 150`. The graph's tooltips name the `unit`.
pub fn write_differential(
    stacks: &BTreeMap<Vec<String>, [u64; 2]>,
    unit: &str,
    output: &mut Output,
) -> Result<()> {
    let mut folded = String::new();
    for (frames, [before, after]) in stacks {
        let frames: Vec<_> = frames.iter().map(|name| escape(name)).collect();
        folded += &format!("{} {before} {after}\n", frames.join(";"));
    }

    let has_weight = stacks.values().any(|[_, after]| *after > 0);
    match output.format() {
        Format::Svg if has_weight => output.write_raw(|out| draw(&folded, TITLE, unit, out)),
        Format::Svg => output.write_raw(|out| draw("", TITLE, unit, out)),
        _ => output.write_raw(|out| out.write_all(folded.as_bytes())),
    }
}
