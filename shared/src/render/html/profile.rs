//! Hot functions, each of which unfolds to its lines and instructions.

use super::bar;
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

const MAX_FUNCTIONS: usize = 200;
/// The functions after this many are folded away together.
const LISTED: usize = 12;
/// At most this many functions start unfolded.
const UNFOLDED: usize = 3;
/// A function with less than this percent starts folded.
const NOTABLE: f64 = 5.0;

/// A sentence for each profile of a bottleneck's event, which names its hottest function and line.
pub fn hottest(report: &Report) -> Markup {
    html! {
        @for sampled in &report.profiles {
            @let bottleneck = report.bottleneck_located_by(&sampled.profile);
            @if let Some((bottleneck, hotspot)) = bottleneck.zip(sampled.hotspots.first()) {
                p.next {
                    "The hottest function for " (bottleneck) " is "
                    a href="#hotspots" { code { (without_generics(&hotspot.symbol)) } }
                    ", with " (percent(Some(hotspot.share))) " of " (sampled.profile.event) "."
                    @if let Some(line) = hotspot.lines.first() {
                        " Its hottest line is " code { (file_name(&line.file)) ":" (line.line) } "."
                    }
                }
            }
        }
    }
}

pub fn hotspots(report: &Report) -> Markup {
    html! {
        @for sampled in &report.profiles {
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
            (functions(sampled))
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
                        td.muted title=[&site.caller.file] {
                            (site.caller.short_source().unwrap_or_default())
                        }
                        td.source {
                            b { (without_generics(&site.caller.symbol)) } "  "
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

fn functions(sampled: &Sampled) -> Markup {
    let count = sampled.hotspots.len();
    let mut ranked = sampled.hotspots.iter().take(MAX_FUNCTIONS).enumerate();

    html! {
        @if sampled.hotspots.iter().any(|hotspot| hotspot.cycles_share.is_some()) {
            div.function.muted { span.number { "share" } span.number { "cycles" } }
        }
        @for (rank, hotspot) in ranked.by_ref().take(LISTED) { (function(sampled, hotspot, rank)) }
        @if count > LISTED {
            details {
                summary.muted { (count - LISTED) " more" }
                @for (rank, hotspot) in ranked { (function(sampled, hotspot, rank)) }
                @if count > MAX_FUNCTIONS {
                    p.muted { "and " (count - MAX_FUNCTIONS) " smaller ones" }
                }
            }
        }
    }
}

fn function(sampled: &Sampled, hotspot: &Hotspot, rank: usize) -> Markup {
    // Overloads have one name, so the number of samples tells them apart.
    let own = (&hotspot.symbol, &hotspot.module, hotspot.samples);
    let code = sampled
        .annotations
        .iter()
        .find(|code| (&code.symbol, &code.module, code.samples) == own);
    let instructions = code.map_or(&hotspot.addresses, |code| &code.instructions);
    html! {
        details open[rank < UNFOLDED && hotspot.share >= NOTABLE && !hotspot.is_called_library()] {
            summary.function {
                span.number { (percent(Some(hotspot.share))) }
                span.number.muted { (percent_or_blank(hotspot.cycles_share)) }
                (bar(hotspot.share))
                span.name {
                    code title=(hotspot.symbol) { (without_generics(&hotspot.symbol)) } " "
                    span.muted title=(hotspot.module) { (file_name(&hotspot.module)) }
                    @if let Some(total) = hotspot.total_share && total >= hotspot.share + 1.0 {
                        span.muted { " · " (percent(Some(total))) " with callees" }
                    }
                }
            }
            div.inside {
                (memory(&hotspot.memory))
                @if let Some(caller) = &hotspot.caller && hotspot.is_called_library() {
                    p { "Most often called from " code { (caller) } "." }
                }
                @if !hotspot.lines.is_empty() {
                    table.code { @for line in &hotspot.lines { (source_line(line)) } }
                }
                @if !instructions.is_empty() {
                    table.code { @for each in instructions { (instruction(each)) } }
                }
                @if hotspot.lines.is_empty() && instructions.is_empty() {
                    p.muted { (samples(hotspot.samples)) ", with no source lines." }
                }
            }
        }
    }
}

fn source_line(line: &SourceLine) -> Markup {
    html! {
        tr style=(heat(line.share)) {
            td.number { (percent(Some(line.share))) }
            td.number.muted { (percent_or_blank(line.cycles_share)) }
            td.muted title=(line.file) { (file_name(&line.file)) ":" (line.line) }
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
            td.muted title=[&instruction.source] { (location) }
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
                        td.muted { (source_location(&access.file, access.line)) }
                    }
                }
            }
        }
    }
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
