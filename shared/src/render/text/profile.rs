//! Where the samples fell: functions and their hottest lines, stacks, memory levels and contended
//! cache lines.

use super::{
    annotation, attribution,
    page::{ACCENT, ALERT, BOLD, DIM, GLUE, PLAIN, Page, bar, clip, pad, paint},
};
use crate::{
    record::{Cacheline, Hotspot, Memory, Profile, SourceLine},
    render::{
        View,
        attribution::{notable_call_sites, share_of},
        number::{grouped, percent, percent_or_blank},
        report::{Report, Sampled},
        words::{file_name, samples, source_location, without_folders, without_generics},
    },
};
use textwrap::core::display_width;

/// What has less than this percent of the event is left out, unless it comes first.
const LEAST_SHARE: f64 = 0.5;
/// How many of the hottest functions the usual text shows source lines for.
pub const FUNCTIONS_WITH_LINES: usize = 5;
pub(super) const BAR_WIDTH: usize = 8;
/// Totals get a column if a function's callees have at least this percent of the event.
const NOTABLE_CALLEES: f64 = 10.0;
/// A function with this percent in total, as `main` has, tells nothing of where the time goes.
const WHOLE_PROGRAM: f64 = 99.0;
/// How many of the program's functions are listed for their totals alone.
const MAX_BY_TOTAL: usize = 3;

/// How many of each thing are shown.
#[derive(Clone, Copy)]
struct Detail {
    functions: usize,
    functions_with_lines: usize,
    lines: usize,
    least_share: f64,
    /// Whether a library's function shows its lines, though the program's own line is known.
    library_lines: bool,
}

const USUAL: Detail = Detail {
    functions: 12,
    functions_with_lines: FUNCTIONS_WITH_LINES,
    lines: 4,
    least_share: LEAST_SHARE,
    library_lines: false,
};
/// The detail below call sites that account for most of the event.
const BELOW_CALL_SITES: Detail = Detail {
    functions: 5,
    ..USUAL
};
/// The detail for cycles, once they have been shown beside another event.
const BRIEF: Detail = Detail {
    functions: 5,
    functions_with_lines: 0,
    ..USUAL
};
const EVERYTHING: Detail = Detail {
    functions: usize::MAX,
    functions_with_lines: usize::MAX,
    lines: usize::MAX,
    least_share: 0.0,
    library_lines: true,
};

pub fn show(page: &mut Page, report: &Report, view: View) {
    // Below a tree and its advice, an event's name alone does not tell what follows.
    let has_tree = report.results.trees().next().is_some();
    if has_tree
        && report
            .profiles
            .iter()
            .any(|sampled| !sampled.hotspots.is_empty())
    {
        page.gap();
        page.line(paint(BOLD, "Hot functions and lines"));
    }

    let mut cycles_were_shown = false;
    for sampled in &report.profiles {
        // A program that only waits has no samples, and its waits have been shown.
        if sampled.profile.samples == 0 && !report.waits.is_empty() && report.is_about_waiting() {
            continue;
        }

        let detail = if view.all_nodes {
            EVERYTHING
        } else if cycles_were_shown && !has_cycles(sampled) {
            BRIEF
        } else if share_of(notable_call_sites(&sampled.call_sites, USUAL.lines)) > 50.0 {
            BELOW_CALL_SITES
        } else {
            USUAL
        };
        cycles_were_shown |= has_cycles(sampled);

        heading(page, &sampled.profile, report);
        if let Some(memory) = &sampled.profile.memory {
            levels(page, memory);
        }
        if detail.functions_with_lines > 0 {
            attribution::shares(page, sampled, view);
            attribution::call_sites(page, sampled, view);
        }
        functions(page, sampled, detail, time_heading(report));
        if detail.functions_with_lines > 0 {
            attribution::stacks(page, sampled, view);
        }
        for code in &sampled.annotations {
            annotation::show(page, code, view);
        }
    }

    attribution::syscalls(page, &report.syscalls, view);

    let detail = if view.all_nodes { EVERYTHING } else { USUAL };
    for line in report.cachelines.iter().take(detail.functions_with_lines) {
        cacheline(page, line);
    }
}

/// Names the event, and its PMU if the event was sampled on several.
fn heading(page: &mut Page, profile: &Profile, report: &Report) {
    let mut facts = report.profile_facts(profile);
    let mut profiles = report.profiles.iter().map(|sampled| &sampled.profile);
    if profiles.any(|other| other.event == profile.event && other.pmu != profile.pmu) {
        facts.insert(0, profile.pmu.clone());
    }

    let facts: Vec<_> = facts.iter().map(|fact| unbreakable(fact)).collect();
    let lead = format!("{}  ", paint(BOLD, &profile.event));
    page.gap();
    page.paragraph(&lead, 2, DIM, &facts.join(&format!("{GLUE}· ")));
}

pub(super) fn unbreakable(text: &str) -> String {
    text.replace(' ', &GLUE.to_string())
}

/// The heading of the column that compares an event with the time.
fn time_heading(report: &Report) -> &'static str {
    if report.profiles.iter().any(is_of_clock) {
        "time"
    } else {
        "cycles"
    }
}

/// Whether there are profiles, and all are of a timer and not of a counter.
pub fn is_of_clocks_alone(report: &Report) -> bool {
    !report.profiles.is_empty() && report.profiles.iter().all(is_of_clock)
}

fn is_of_clock(sampled: &Sampled) -> bool {
    let name = sampled.profile.event.split([':', '/']).next();
    matches!(name, Some("cpu-clock" | "task-clock"))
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
    total: bool,
    cycles: bool,
    memory: bool,
}

impl Columns {
    fn heading(self, time: &str) -> Option<String> {
        let total = if self.total { "  total" } else { "" };
        let cycles = if self.cycles {
            format!(" {time:>6}")
        } else {
            String::new()
        };
        let memory = if self.memory {
            "   wait latency  mostly"
        } else {
            ""
        };
        (self.total || self.cycles || self.memory).then(|| format!(" share{total}{cycles}{memory}"))
    }

    fn figures(
        self,
        share: f64,
        total: Option<f64>,
        cycles: Option<f64>,
        memory: Option<&Memory>,
    ) -> String {
        let mut text = format!("{:>6}", percent(Some(share)));
        if self.total {
            text += &format!(" {:>6}", percent_or_blank(total));
        }
        if self.cycles {
            text += &format!(" {:>6}", percent_or_blank(cycles));
        }
        if self.memory {
            let wait = percent_or_blank(memory.and_then(|it| it.latency_share));
            let latency = memory
                .and_then(|it| it.mean_latency)
                .map(|mean| format!("{mean:.0}"))
                .unwrap_or_default();
            let level = memory
                .and_then(Memory::main_level)
                .map_or("", |it| it.level.trim_end_matches(" hit"));
            text += &format!(" {wait:>6} {latency:>7}  {:10}", clip(level, 10));
        }
        text
    }

    /// Draws the bar of a share, unless the figures of memory take its room.
    fn bar(self, share: f64) -> String {
        if self.memory {
            String::new()
        } else {
            pad(&paint(ACCENT, bar(share, BAR_WIDTH)), '<', BAR_WIDTH + 1)
        }
    }
}

fn functions(page: &mut Page, sampled: &Sampled, detail: Detail, time_heading: &str) {
    let hotspots = &sampled.hotspots;
    let notable = hotspots
        .iter()
        .take(detail.functions)
        .filter(|hotspot| hotspot.share >= detail.least_share)
        .count();
    let (shown, rest) = hotspots.split_at(notable.max(1).min(hotspots.len()));

    let by_total = largest_totals(rest);
    let calls_much = |it: &Hotspot| it.total_share >= Some(it.share + NOTABLE_CALLEES);
    let columns = Columns {
        total: !by_total.is_empty() || shown.iter().any(calls_much),
        cycles: has_cycles(sampled),
        memory: sampled.profile.memory.is_some(),
    };
    if let Some(heading) = columns.heading(time_heading) {
        page.line(paint(DIM, heading));
    }

    for (rank, hotspot) in shown.iter().enumerate() {
        function(page, hotspot, columns, if rank == 0 { BOLD } else { PLAIN });
        if rank >= detail.functions_with_lines
            || (hotspot.is_called_library() && !detail.library_lines)
        {
            continue;
        }
        for line in hotspot.lines.iter().take(detail.lines) {
            if line.share >= detail.least_share {
                source_line(page, line, columns);
            }
        }
    }

    for hotspot in &by_total {
        function(page, hotspot, columns, PLAIN);
    }

    let mut rest: Vec<_> = rest.iter().collect();
    rest.retain(|hotspot| hotspot.samples > 0 && !by_total.contains(hotspot));
    if !rest.is_empty() {
        let share = percent(Some(rest.iter().map(|hotspot| hotspot.share).sum()));
        page.line(paint(
            DIM,
            format!("{share:>6} in {} more", grouped(rest.len() as f64)),
        ));
    }
}

/// The program's functions that have few samples of their own, but a large total.
fn largest_totals(hotspots: &[Hotspot]) -> Vec<&Hotspot> {
    let total = |hotspot: &Hotspot| hotspot.total_share.unwrap_or(0.0);
    let mut large: Vec<_> = hotspots
        .iter()
        .filter(|hotspot| hotspot.caller.is_some() && !hotspot.is_called_library())
        .filter(|hotspot| (NOTABLE_CALLEES..WHOLE_PROGRAM).contains(&total(hotspot)))
        .collect();

    large.sort_by(|one, other| total(other).total_cmp(&total(one)));
    large.truncate(MAX_BY_TOTAL);
    large
}

fn function(page: &mut Page, hotspot: &Hotspot, columns: Columns, style: anstyle::Style) {
    let figures = columns.figures(
        hotspot.share,
        hotspot.total_share,
        hotspot.cycles_share,
        hotspot.memory.as_ref(),
    );
    let lead = format!("{} {}", paint(style, figures), columns.bar(hotspot.share));

    // A function without a name is called after its module, which need not be said twice.
    let module = file_name(&hotspot.module);
    let is_unnamed = hotspot.symbol.starts_with(&format!("{module}+0x"));
    let module = clip(if is_unnamed { "" } else { module }, 20);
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

/// Cuts a function's name to `width` columns. The end of a long C++ or Rust name says the most, so
/// its generic arguments go first, and then its start.
pub(super) fn shorten(name: &str, width: usize) -> String {
    if display_width(name) <= width {
        return name.into();
    }

    let plain = without_generics(&without_folders(name));
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    if plain.contains("::") {
        reversed(&clip(&reversed(&plain), width))
    } else {
        clip(&plain, width)
    }
}

/// Shows a source line. An inlined line of another file, such as a library's header, also says
/// which of the user's lines brought it in.
fn source_line(page: &mut Page, line: &SourceLine, columns: Columns) {
    let figures = columns.figures(line.share, None, line.cycles_share, line.memory.as_ref());
    let location = format!("{}:{}", clip(file_name(&line.file), 32), line.line);
    let lead = format!(
        "{} {}  {}  ",
        paint(DIM, figures),
        columns.bar(0.0),
        paint(ACCENT, location)
    );
    let mut room = page.width.saturating_sub(display_width(&lead));

    let mut call_site = String::new();
    if let Some(caller) = &line.called_from
        && !caller.starts_with(&format!("{}:", line.file))
    {
        call_site = format!("← {}", clip(file_name(caller), 24));
        room = room.saturating_sub(display_width(&call_site) + 1);
    }

    let mut text = match (&line.text, &line.inlined) {
        (Some(text), _) if room > 1 => clip(text, room),
        (None, Some(function)) if room > 1 => clip(&shorten(function, room), room),
        _ => String::new(),
    };
    if !text.is_empty() {
        text.push(' ');
    }

    page.line(lead + &paint(PLAIN, text) + &paint(DIM, call_site));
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
    let title = paint(BOLD, format!("Cache line {}", line.address));
    let verdict = if line.false_sharing {
        "false sharing"
    } else {
        ""
    };
    page.gap();
    page.line(format!("{title}  {}", paint(ALERT, verdict)));
    page.facts(&line.facts());

    let mut accesses: Vec<_> = line.accesses.iter().collect();
    accesses.sort_by_key(|access| std::cmp::Reverse(access.samples));

    let mut rows = Vec::new();
    for access in accesses.iter().take(USUAL.functions) {
        let location = source_location(&access.file, access.line);
        rows.push(vec![
            format!("+{}", access.offset),
            samples(access.samples),
            paint(PLAIN, shorten(&access.symbol, page.width / 3)),
            paint(ACCENT, clip(&location, page.width / 3)),
        ]);
    }
    page.table("  >  >  <  <", &rows);
}
