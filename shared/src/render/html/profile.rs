//! Hot functions, each of which unfolds to its lines and instructions.

use super::{bar, flame::graph_id, function_name};
use crate::{
    record::{Cacheline, Callsite, Hotspot, Instruction, Memory, SourceLine, Syscall},
    render::{
        attribution::{CALL_SITES_HEADING, callees_in_words, notable_call_sites, share_lines},
        number::{human, percent, percent_or_blank, quantity},
        report::{Report, Sampled},
        words::{file_name, samples, source_location, without_generics},
    },
};
use maud::{Markup, html};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_FUNCTIONS: usize = 200;
/// The functions after this many are folded away together.
const LISTED: usize = 12;
/// So are those with less than this percent.
const LEAST_LISTED: f64 = 0.5;
/// At most this many functions start unfolded.
const UNFOLDED: usize = 3;
/// A function with less than this percent starts folded.
const NOTABLE: f64 = 5.0;
/// A function shows this many lines before the rest are folded away.
const LINES: usize = 4;
const CALLERS: usize = 6;

/// The id of a function's row, from the index of its profile and its rank there.
pub fn function_id(profile: usize, rank: usize) -> String {
    format!("function{profile}-{rank}")
}

/// A function's name, as a link to its lines if the page has them.
pub fn link_to_function(report: &Report, symbol: &str, module: Option<&str>) -> Markup {
    let is_it = |it: &Hotspot| it.symbol == symbol && module.is_none_or(|name| it.module == name);
    let id = report
        .profiles
        .iter()
        .enumerate()
        .find_map(|(index, sampled)| {
            let rank = sampled
                .hotspots
                .iter()
                .take(MAX_FUNCTIONS)
                .position(is_it)?;
            Some(function_id(index, rank))
        });

    let name = function_name(symbol);
    html! { @if let Some(id) = id { a href={ "#" (id) } { (name) } } @else { (name) } }
}

pub fn hotspots(report: &Report) -> Markup {
    html! {
        @for (index, sampled) in report.profiles.iter().enumerate() {
            @let profile = &sampled.profile;
            h3 {
                (profile.event) " "
                span.muted { (profile.pmu) " · " (report.profile_facts(profile).join(" · ")) }
            }
            (memory(&profile.memory))
            @for (label, parts) in share_lines(&sampled.shares, LISTED) {
                p { span.muted { (label) } " " (parts.join(" · ")) }
            }
            (call_sites(notable_call_sites(&sampled.call_sites, LISTED)))
            (functions(sampled, index))
        }
        (syscalls(&report.syscalls))
    }
}

fn call_sites(sites: &[Callsite]) -> Markup {
    html! {
        @if !sites.is_empty() {
            p.muted { (CALL_SITES_HEADING) }
            table.code {
                @for site in sites {
                    tr style=(heat(site.share)) {
                        td.number { (percent(Some(site.share))) }
                        (place_cell(site.caller.file.as_deref(), &site.caller.short_source().unwrap_or_default()))
                        td.source {
                            b { (function_name(&site.caller.symbol)) } "  "
                            (site.text.as_deref().unwrap_or_default())
                            br;
                            span.muted {
                                (callees_in_words(site, |name| without_generics(name).to_string()))
                            }
                        }
                    }
                }
            }
            p.muted { "Functions" }
        }
    }
}

fn syscalls(calls: &[Syscall]) -> Markup {
    html! {
        @if !calls.is_empty() {
            h3 {
                "CPU time in system calls "
                @if calls.iter().any(|call| call.estimated) { span.muted { "estimated" } }
            }
            table.code {
                @for call in calls.iter().take(LISTED) {
                    tr style=(heat(call.share)) {
                        td.number { (percent(Some(call.share))) }
                        td.number { (call.seconds.map(|seconds| quantity(seconds, "s")).unwrap_or_default()) }
                        td { (call.name) }
                        td.source { @if let Some(caller) = &call.caller { (caller) } }
                    }
                }
            }
        }
    }
}

fn functions(sampled: &Sampled, profile: usize) -> Markup {
    let count = sampled.hotspots.len();
    let is_large = |it: &&Hotspot| it.share.max(it.total_share.unwrap_or(0.0)) >= LEAST_LISTED;
    let listed = sampled
        .hotspots
        .iter()
        .take_while(is_large)
        .count()
        .clamp(UNFOLDED, LISTED);
    let callers = callers(sampled);
    let mut rows = sampled.hotspots.iter().take(MAX_FUNCTIONS).enumerate().map(
        |(rank, hotspot)| {
            let callers = callers.get(&*hotspot.symbol).filter(|it| !it.is_empty());
            html! {
                details id=(function_id(profile, rank)) open[profile == 0 && starts_unfolded(hotspot, rank)] {
                    (function_row(hotspot))
                    div.inside {
                        (code(sampled, hotspot))
                        @if let Some(callers) = callers { (called_from(hotspot, callers, profile)) }
                    }
                }
            }
        },
    );

    html! {
        @if sampled.hotspots.iter().any(|hotspot| hotspot.cycles_share.is_some()) {
            div.function.heading { span.number { "share" } span.number { "cycles" } }
        }
        @for row in rows.by_ref().take(listed) { (row) }
        @if count > listed {
            details {
                summary.muted { (count - listed) " more" }
                @for row in rows { (row) }
                @if count > MAX_FUNCTIONS {
                    p.muted { "and " (count - MAX_FUNCTIONS) " smaller ones" }
                }
            }
        }
    }
}

/// Only the hottest of the reader's own functions are worth their room at first sight.
fn starts_unfolded(hotspot: &Hotspot, rank: usize) -> bool {
    let is_own = |line: &SourceLine| line.text.is_some() && !line.file.starts_with("/usr/");
    rank < UNFOLDED
        && hotspot.share >= NOTABLE
        && !hotspot.is_called_library()
        && hotspot.lines.iter().take(LINES).any(is_own)
}

/// The percent of the event that a function has, with its callees, under each direct caller. The
/// caller of an outermost frame is `None`.
type Callers<'a> = FxHashMap<Option<&'a str>, f64>;

/// The callers of each listed function. A recursive one counts once, under its outermost caller.
fn callers(sampled: &Sampled) -> FxHashMap<&str, Callers<'_>> {
    let listed = sampled.hotspots.iter().take(MAX_FUNCTIONS);
    let mut all: FxHashMap<_, _> = listed.map(|it| (&*it.symbol, Callers::default())).collect();

    let mut seen = FxHashSet::default();
    for stack in &sampled.stacks {
        seen.clear();
        let mut caller = None;
        for frame in &stack.frames {
            if let Some(callers) = all.get_mut(frame.as_str())
                && seen.insert(frame)
            {
                *callers.entry(caller).or_default() += stack.share;
            }
            caller = Some(frame.as_str());
        }
    }
    all
}

fn called_from(hotspot: &Hotspot, callers: &Callers, profile: usize) -> Markup {
    let named = callers
        .iter()
        .filter_map(|(name, share)| Some(((*name)?, *share)));
    let mut largest: Vec<_> = named.collect();
    largest.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));

    html! {
        p.muted {
            @if !largest.is_empty() { "With its callees, it has " }
            @for (name, share) in largest.iter().take(CALLERS) {
                (percent(Some(*share))) " under " (function_name(name)) " · "
            }
            a href={ "#" (graph_id(profile)) } data-function=(hotspot.symbol) { "Show its frames" }
        }
    }
}

fn function_row(hotspot: &Hotspot) -> Markup {
    html! {
        summary.function {
            span.number { (percent(Some(hotspot.share))) }
            span.number.muted { (percent_or_blank(hotspot.cycles_share)) }
            (bar(hotspot.share))
            span.name {
                (function_name(&hotspot.symbol)) " "
                span.muted title=(hotspot.module) { (file_name(&hotspot.module)) }
                @if let Some(total) = hotspot.total_share && total >= hotspot.share + 1.0 {
                    span.muted { " · " (percent(Some(total))) " with callees" }
                }
            }
        }
    }
}

/// A function's lines, and apart from them its instructions, whose shares are of another whole.
fn code(sampled: &Sampled, hotspot: &Hotspot) -> Markup {
    // Overloads have one name, so the number of samples tells them apart.
    let own = (&hotspot.symbol, &hotspot.module, hotspot.samples);
    let code = sampled
        .annotations
        .iter()
        .find(|code| (&code.symbol, &code.module, code.samples) == own);
    let instructions = code.map_or(&hotspot.addresses, |code| &code.instructions);
    let (hottest, others) = hotspot.lines.split_at(hotspot.lines.len().min(LINES));

    html! {
        (memory(&hotspot.memory))
        @if let Some(caller) = &hotspot.caller && hotspot.is_called_library() {
            p { "Most often called from " code { (caller) } "." }
        }
        @if hottest.is_empty() {
            p.muted { (samples(hotspot.samples)) ", with no source lines." }
        } @else {
            table.code {
                caption { "Lines, in percent of the whole run" }
                @for line in hottest { (source_line(line)) }
            }
        }
        @if !others.is_empty() {
            details {
                summary.muted { "Its other lines (" (others.len()) ")" }
                table.code { @for line in others { (source_line(line)) } }
            }
        }
        @if !instructions.is_empty() {
            details {
                summary.muted { "Instructions, in percent of this function" }
                table.code { @for each in instructions { (instruction(each)) } }
            }
        }
    }
}

fn source_line(line: &SourceLine) -> Markup {
    html! {
        tr style=(heat(line.share)) {
            td.number { (percent(Some(line.share))) }
            td.number.muted { (percent_or_blank(line.cycles_share)) }
            (place_cell(Some(&line.file), &format!("{}:{}", file_name(&line.file), line.line)))
            td.source {
                (line.text.as_deref().unwrap_or_default().trim())
                @if let Some(inlined) = &line.inlined {
                    span.muted title=(inlined) {
                        "  (in " (without_generics(inlined))
                        @if let Some(caller) = &line.called_from { ", from " (file_name(caller)) }
                        ")"
                    }
                }
            }
            @if let Some(memory) = &line.memory {
                td.muted {
                    @if let Some(main) = memory.main_level() { (main.level) }
                    (latency(memory.mean_latency))
                }
            }
        }
    }
}

fn instruction(instruction: &Instruction) -> Markup {
    let cycles_share = instruction.cycles_share.filter(|share| *share > 0.0);
    let location = source_location(&instruction.file, instruction.line);

    html! {
        tr style=(heat(instruction.share)) {
            td.number { @if instruction.samples > 0 { (percent(Some(instruction.share))) } }
            td.number.muted { (percent_or_blank(cycles_share)) }
            td.muted { (instruction.address) }
            td.source { (instruction.text.as_deref().unwrap_or_default()) }
            (place_cell(instruction.source.as_deref(), &location))
        }
    }
}

fn memory(memory: &Option<Memory>) -> Markup {
    html! {
        @if let Some(memory) = memory {
            p.muted {
                "Sampled accesses" (latency(memory.mean_latency))
                @if memory.mean_latency.is_some() { " on average" }
                @for level in &memory.levels {
                    " · " (level.level) ": " (level.samples) (latency(level.mean_latency))
                }
            }
        }
    }
}

pub fn cachelines(lines: &[Cacheline]) -> Markup {
    html! {
        @for line in lines {
            h3 {
                code { (line.address) } " "
                @if line.false_sharing { b.badge { "false sharing" } " " }
                span.muted { (line.facts().join(" · ")) }
            }
            table.code {
                @for access in &line.accesses {
                    tr {
                        td { "+" (access.offset) }
                        td.number { (samples(access.samples)) }
                        td.source { (access.symbol) }
                        (place_cell(access.file.as_deref(), &source_location(&access.file, access.line)))
                    }
                }
            }
        }
    }
}

/// The cell for a file and a line. A long one wraps, so that it leaves room for the source.
pub fn place_cell(tooltip: Option<&str>, place: &str) -> Markup {
    html! { td.muted title=[tooltip] { @if !place.is_empty() { div.place { (place) } } } }
}

fn latency(cycles: Option<f64>) -> String {
    cycles
        .map(|cycles| format!(", {} cycles", human(cycles)))
        .unwrap_or_default()
}

/// A style that tints a row by its share.
fn heat(share: f64) -> String {
    format!("--heat:{:.0}%", (share / 2.0).clamp(0.0, 30.0))
}
