//! Where the samples fell: functions and their hottest lines, stacks, memory levels and contended cache lines.

use super::{
    annotation,
    page::{ACCENT, ALERT, BOLD, DIM, GLUE, PLAIN, Page, bar, clip, pad, paint},
};
use crate::{
    record::{Cacheline, Hotspot, Memory, SourceLine, Stack},
    render::{
        View,
        number::{grouped, percent},
        report::{Report, Sampled},
        words::{file_name, place, samples, without_generics},
    },
};
use textwrap::core::display_width;

/// In percent of the event; what has less is left out, unless it comes first.
const LEAST_SHARE: f64 = 0.5;
/// In the usual view, which is all that `tdsample` then finds lines for.
pub const FUNCTIONS_WITH_LINES: usize = 5;
const BAR_WIDTH: usize = 8;
const MAX_CALLERS: usize = 14;

/// How many of each thing are shown.
#[derive(Clone, Copy)]
struct Detail {
    functions: usize,
    functions_with_lines: usize,
    lines: usize,
    least_share: f64,
}

const USUAL: Detail = Detail {
    functions: 12,
    functions_with_lines: FUNCTIONS_WITH_LINES,
    lines: 4,
    least_share: LEAST_SHARE,
};
/// For cycles that already stand beside another event.
const BRIEF: Detail = Detail {
    functions: 5,
    functions_with_lines: 0,
    ..USUAL
};
const ALL: Detail = Detail {
    functions: usize::MAX,
    functions_with_lines: usize::MAX,
    lines: usize::MAX,
    least_share: 0.0,
};

pub fn show(page: &mut Page, report: &Report, view: View) {
    let mut is_compared = false;
    for sampled in &report.profiles {
        let profile = &sampled.profile;
        let hybrid = report
            .profiles
            .iter()
            .any(|it| it.profile.event == profile.event && it.profile.pmu != profile.pmu);
        let facts: Vec<_> = hybrid
            .then(|| profile.pmu.clone())
            .into_iter()
            .chain(profile.facts())
            .collect();
        page.gap();
        let facts = facts.join(" · ").replace(' ', &GLUE.to_string());
        page.paragraph(
            &format!("{}  ", paint(BOLD, &profile.event)),
            2,
            DIM,
            &facts,
        );
        profile
            .memory
            .iter()
            .for_each(|memory| levels(page, memory));
        let detail = match view.all_nodes {
            true => ALL,
            false if is_compared && !has_cycles(sampled) => BRIEF,
            false => USUAL,
        };
        is_compared |= has_cycles(sampled);
        functions(page, sampled, detail);
        stacks(
            page,
            &sampled.stacks[..sampled.stacks.len().min(detail.functions_with_lines)],
        );
        sampled
            .annotations
            .iter()
            .for_each(|code| annotation::show(page, code, view));
    }
    report
        .cachelines
        .iter()
        .take(stacks_shown(view))
        .for_each(|line| cacheline(page, line));
}

/// The hottest stacks come first, so a view needs no more than these.
pub fn stacks_shown(view: View) -> usize {
    if view.all_nodes { ALL } else { USUAL }.functions_with_lines
}

fn has_cycles(sampled: &Sampled) -> bool {
    sampled
        .hotspots
        .iter()
        .any(|hotspot| hotspot.cycles_share.is_some())
}

/// The figures that stand before a function or a line.
#[derive(Clone, Copy)]
struct Columns {
    cycles: bool,
    memory: bool,
}

impl Columns {
    fn heading(self) -> Option<String> {
        let cycles = if self.cycles { " cycles" } else { "" };
        let memory = if self.memory {
            "   wait latency  mostly"
        } else {
            ""
        };
        (self.cycles || self.memory).then(|| format!(" event{cycles}{memory}"))
    }

    fn figures(self, share: f64, cycles: Option<f64>, memory: Option<&Memory>) -> String {
        let optional =
            |share: Option<f64>| share.map(|share| percent(Some(share))).unwrap_or_default();
        let mut text = format!("{:>6}", percent(Some(share)));
        if self.cycles {
            text += &format!(" {:>6}", optional(cycles));
        }
        if self.memory {
            let wait = optional(memory.and_then(|it| it.latency_share));
            let latency = memory
                .and_then(|it| it.mean_latency)
                .map(|mean| format!("{mean:.0}"))
                .unwrap_or_default();
            let level = memory
                .and_then(|it| it.levels.first())
                .map_or("", |it| it.level.trim_end_matches(" hit"));
            text += &format!(" {wait:>6} {latency:>7}  {:10}", clip(level, 10));
        }
        text
    }

    /// Memory's figures take the bar's room.
    fn bar(self, share: f64) -> String {
        if self.memory {
            String::new()
        } else {
            pad(&paint(ACCENT, bar(share, BAR_WIDTH)), '<', BAR_WIDTH + 1)
        }
    }
}

fn functions(page: &mut Page, sampled: &Sampled, detail: Detail) {
    let hotspots = &sampled.hotspots;
    let notable = hotspots
        .iter()
        .take(detail.functions)
        .filter(|hotspot| hotspot.share >= detail.least_share)
        .count();
    let (shown, rest) = hotspots.split_at(notable.max(1).min(hotspots.len()));
    let columns = Columns {
        cycles: has_cycles(sampled),
        memory: sampled.profile.memory.is_some(),
    };
    columns
        .heading()
        .into_iter()
        .for_each(|heading| page.line(paint(DIM, heading)));
    for (rank, hotspot) in shown.iter().enumerate() {
        function(page, hotspot, columns, rank == 0);
        if rank < detail.functions_with_lines {
            let lines = hotspot
                .lines
                .iter()
                .take(detail.lines)
                .filter(|line| line.share >= detail.least_share);
            lines.for_each(|line| source_line(page, line, columns));
        }
    }
    if !rest.is_empty() {
        let share = percent(Some(rest.iter().map(|hotspot| hotspot.share).sum()));
        page.line(paint(
            DIM,
            format!("{share:>6} in {} more", grouped(rest.len() as f64)),
        ));
    }
}

fn function(page: &mut Page, hotspot: &Hotspot, columns: Columns, hottest: bool) {
    let style = if hottest { BOLD } else { PLAIN };
    let figures = columns.figures(hotspot.share, hotspot.cycles_share, hotspot.memory.as_ref());
    let lead = format!("{} {}", paint(style, figures), columns.bar(hotspot.share));
    // A function without a name is called after its module.
    let module = Some(file_name(&hotspot.module))
        .filter(|name| !hotspot.symbol.starts_with(&format!("{name}+0x")));
    let module = clip(module.unwrap_or_default(), 20);
    let room = page
        .width
        .saturating_sub(display_width(&lead) + display_width(&module) + 2)
        .max(16);
    page.line(format!(
        "{lead}{}  {}",
        paint(style, shorten(&hotspot.symbol, room)),
        paint(DIM, module)
    ));
}

/// The end of a long C++ or Rust name says the most, so its generic arguments go first, and then its start.
fn shorten(name: &str, width: usize) -> String {
    if display_width(name) <= width {
        return name.into();
    }
    let plain = without_generics(name);
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    if plain.contains("::") {
        reversed(&clip(&reversed(&plain), width))
    } else {
        clip(&plain, width)
    }
}

/// An inlined line of another file, such as a library's header, also says which of the user's lines brought it in.
fn source_line(page: &mut Page, line: &SourceLine, columns: Columns) {
    let figures = columns.figures(line.share, line.cycles_share, line.memory.as_ref());
    let own = format!("{}:{}", clip(file_name(&line.file), 32), line.line);
    let lead = format!(
        "{} {}  {}  ",
        paint(DIM, figures),
        columns.bar(0.0),
        paint(ACCENT, own)
    );
    let caller = line
        .called_from
        .as_deref()
        .filter(|caller| !caller.starts_with(&format!("{}:", line.file)));
    let caller = caller
        .map(|caller| format!("← {}", clip(file_name(caller), 24)))
        .unwrap_or_default();
    let room = page.width.saturating_sub(
        display_width(&lead) + display_width(&caller) + usize::from(!caller.is_empty()),
    );
    let text = line
        .text
        .clone()
        .or_else(|| Some(shorten(line.inlined.as_ref()?, room)));
    let text = text.as_deref().filter(|_| room > 1).unwrap_or_default();
    page.line(format!(
        "{lead}{}{}",
        paint(
            PLAIN,
            clip(text, room) + if text.is_empty() { "" } else { " " }
        ),
        paint(DIM, caller)
    ));
}

fn stacks(page: &mut Page, stacks: &[Stack]) {
    if stacks.iter().all(|stack| stack.frames.len() < 2) {
        return;
    }
    page.gap();
    page.line(paint(DIM, "The hottest stacks"));
    for stack in stacks {
        let names = stack.frames.iter().rev().take(MAX_CALLERS);
        let names = names.map(|name| shorten(name, page.width / 2).replace(' ', &GLUE.to_string()));
        let names: Vec<_> = names
            .chain((stack.frames.len() > MAX_CALLERS).then(|| "…".into()))
            .collect();
        page.paragraph(
            &format!("{:>6} ", percent(Some(stack.share))),
            9,
            PLAIN,
            &names.join(&format!(" ←{GLUE}")),
        );
    }
}

fn levels(page: &mut Page, memory: &Memory) {
    let all: f64 = memory.levels.iter().map(|level| level.samples as f64).sum();
    let rows = memory.levels.iter().map(|level| {
        let share = 100.0 * level.samples as f64 / all.max(1.0);
        let bar = pad(&paint(ACCENT, bar(share, BAR_WIDTH)), '<', BAR_WIDTH);
        let latency = level
            .mean_latency
            .map(|mean| format!("{mean:.0} cycles"))
            .unwrap_or_default();
        vec![
            format!("{:>6}", percent(Some(share))),
            bar,
            paint(PLAIN, &level.level),
            paint(DIM, latency),
        ]
    });
    page.table("> < <  >", &rows.collect::<Vec<_>>());
    page.gap();
}

fn cacheline(page: &mut Page, line: &Cacheline) {
    page.gap();
    let verdict = paint(
        ALERT,
        if line.false_sharing {
            "false sharing"
        } else {
            ""
        },
    );
    page.line(format!(
        "{}  {verdict}",
        paint(BOLD, format!("Cache line {}", line.address))
    ));
    page.facts(&line.facts());
    let mut accesses: Vec<_> = line.accesses.iter().collect();
    accesses.sort_by_key(|access| std::cmp::Reverse(access.samples));
    let rows = accesses.iter().take(USUAL.functions).map(|access| {
        let (symbol, place) = (
            shorten(&access.symbol, page.width / 3),
            place(&access.file, access.line),
        );
        let count = samples(access.samples);
        vec![
            format!("+{}", access.offset),
            count,
            paint(PLAIN, symbol),
            paint(ACCENT, clip(&place, page.width / 3)),
        ]
    });
    page.table("  >  >  <  <", &rows.collect::<Vec<_>>());
}
