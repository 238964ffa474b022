//! Hot functions, each of which unfolds to its lines and instructions.

use super::bar;
use crate::{
    record::{Cacheline, Hotspot, Instruction, Memory, SourceLine},
    render::{
        number::{human, percent},
        report::Sampled,
        words::{file_name, place, samples, without_generics},
    },
};
use maud::{Markup, html};

const MAX_FUNCTIONS: usize = 200;
const LISTED: usize = 12;
const UNFOLDED: usize = 3;
/// In percent; a function with less starts folded.
const NOTABLE: f64 = 5.0;

pub fn hotspots(profiles: &[Sampled]) -> Markup {
    html! {
        @for sampled in profiles {
            @let profile = &sampled.profile;
            h3 { (profile.event) " " span.muted { (profile.pmu) " · " (profile.facts().join(" · ")) } }
            (memory(&profile.memory))
            @if sampled.hotspots.iter().any(|hotspot| hotspot.cycles_share.is_some()) {
                div.function.muted { span.number { "event" } span.number { "cycles" } }
            }
            @let mut rows = sampled.hotspots.iter().take(MAX_FUNCTIONS).enumerate().map(|(rank, it)| function(sampled, it, rank));
            @for row in rows.by_ref().take(LISTED) { (row) }
            @if sampled.hotspots.len() > LISTED {
                details {
                    summary.muted { (sampled.hotspots.len() - LISTED) " more" }
                    @for row in rows { (row) }
                    @if sampled.hotspots.len() > MAX_FUNCTIONS { p.muted { "and " (sampled.hotspots.len() - MAX_FUNCTIONS) " smaller ones" } }
                }
            }
        }
    }
}

fn function(sampled: &Sampled, hotspot: &Hotspot, rank: usize) -> Markup {
    // Overloads have one name.
    let own = (&hotspot.symbol, &hotspot.module, hotspot.samples);
    let code = sampled
        .annotations
        .iter()
        .find(|code| (&code.symbol, &code.module, code.samples) == own);
    let instructions = code.map_or(&hotspot.addresses, |code| &code.instructions);
    html! {
        details open[rank < UNFOLDED && hotspot.share >= NOTABLE] {
            summary.function {
                span.number { (percent(Some(hotspot.share))) }
                span.number.muted { (optional(hotspot.cycles_share)) }
                (bar(hotspot.share))
                span.name { code title=(hotspot.symbol) { (without_generics(&hotspot.symbol)) } " " span.muted title=(hotspot.module) { (file_name(&hotspot.module)) } }
            }
            div.inside {
                (memory(&hotspot.memory))
                @if !hotspot.lines.is_empty() { table.code { @for line in &hotspot.lines { (source_line(line)) } } }
                @if !instructions.is_empty() { table.code { @for each in instructions { (instruction(each)) } } }
                @if hotspot.lines.is_empty() && instructions.is_empty() { p.muted { (samples(hotspot.samples)) ", with no source lines." } }
            }
        }
    }
}

fn source_line(line: &SourceLine) -> Markup {
    html! {
        tr style=(heat(line.share)) {
            td.number { (percent(Some(line.share))) }
            td.number.muted { (optional(line.cycles_share)) }
            td.muted title=(line.file) { (file_name(&line.file)) ":" (line.line) }
            td.source {
                (line.text.as_deref().unwrap_or_default().trim())
                @if let Some(inlined) = &line.inlined {
                    @let from = line.called_from.as_ref().map(|caller| format!(", from {}", file_name(caller)));
                    span.muted title=(inlined) { "  (in " (without_generics(inlined)) (from.unwrap_or_default()) ")" }
                }
            }
            @if let Some(memory) = &line.memory {
                td.muted { @for level in memory.levels.iter().take(1) { (level.level) } (latency(memory.mean_latency)) }
            }
        }
    }
}

fn instruction(instruction: &Instruction) -> Markup {
    html! {
        tr style=(heat(instruction.share)) {
            td.number { (optional((instruction.samples > 0).then_some(instruction.share))) }
            td.number.muted { (optional(instruction.cycles_share.filter(|share| *share > 0.0))) }
            td.muted { (instruction.address) }
            td.source { (instruction.text.as_deref().unwrap_or_default()) }
            td.muted title=[&instruction.source] { (place(&instruction.file, instruction.line)) }
        }
    }
}

fn memory(memory: &Option<Memory>) -> Markup {
    html! {
        @if let Some(memory) = memory {
            p.muted {
                "Sampled accesses" (latency(memory.mean_latency)) @if memory.mean_latency.is_some() { " on average" }
                @for level in &memory.levels { " · " (level.level) ": " (level.samples) (latency(level.mean_latency)) }
            }
        }
    }
}

pub fn cachelines(lines: &[Cacheline]) -> Markup {
    html! {
        @for line in lines {
            h3 {
                code { (line.address) } " " @if line.false_sharing { b.badge { "false sharing" } " " }
                span.muted { (line.facts().join(" · ")) }
            }
            table.code {
                @for access in &line.accesses {
                    tr {
                        td { "+" (access.offset) } td.number { (samples(access.samples)) }
                        td.source { (access.symbol) } td.muted { (place(&access.file, access.line)) }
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

fn optional(share: Option<f64>) -> String {
    share.map(|share| percent(Some(share))).unwrap_or_default()
}

fn heat(share: f64) -> String {
    format!("--heat:{:.0}%", (share / 2.0).clamp(0.0, 30.0))
}
