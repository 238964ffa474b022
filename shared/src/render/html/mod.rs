//! One HTML file with no script and no link to anything else. maud escapes all text from records.

mod flame;
mod profile;
mod tables;
mod timeline;
mod tree;

use super::{Renderer, report::Report};
use crate::record::{Note, Record, Run};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::{
    io::{self, Write},
    mem,
};
use timeline::Timeline;

#[derive(Default)]
pub(super) struct Html {
    report: Report,
    timeline: Timeline,
}

impl Renderer for Html {
    fn record(&mut self, record: &Record, _: &mut Vec<u8>) -> io::Result<()> {
        self.report.add(record.clone());
        Ok(())
    }

    fn end_interval(&mut self, _: &mut Vec<u8>) -> io::Result<()> {
        self.timeline.add(&mem::take(&mut self.report.interval));
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        writeln!(out, "{}", self.page().0)
    }
}

impl Html {
    fn page(&self) -> Markup {
        let report = &self.report;
        let title = report
            .runs
            .first()
            .map(Run::title)
            .filter(|title| !title.is_empty())
            .unwrap_or("tdtools".into());
        let sections = [
            (
                "comparison",
                "Against the baseline",
                tables::comparison(&report.changes),
            ),
            ("tree", "Top-down tree", tree::trees(&report.results)),
            (
                "counts",
                "Counts and metrics",
                tables::counts(&report.results),
            ),
            ("timeline", "Timeline", self.timeline.charts()),
            ("hotspots", "Hotspots", profile::hotspots(&report.profiles)),
            (
                "cachelines",
                "Contended cache lines",
                profile::cachelines(&report.cachelines),
            ),
            ("flame", "Flame graph", flame::graphs(&report.profiles)),
            (
                "notes",
                "Notes",
                html! { @for note in &report.notes { (self::note("note", note)) } },
            ),
        ];
        let sections: Vec<_> = sections
            .iter()
            .filter(|(.., content)| !content.0.is_empty())
            .collect();
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        h1 { (title) }
                        @if let Some(run) = report.runs.first() { (facts(run)) }
                        nav { @for (id, heading, _) in &sections { a href={ "#" (id) } { (heading) } } }
                    }
                    main {
                        (summary(report))
                        @for (id, heading, content) in &sections { section id=(id) { h2 { (heading) } (content) } }
                    }
                }
            }
        }
    }
}

fn facts(run: &Run) -> Markup {
    html! { p.muted { (run.facts().join(" · ")) @if !run.host.is_empty() { " · on " (run.host) } } }
}

/// What a reader should take away, before any detail.
fn summary(report: &Report) -> Markup {
    html! {
        @if let Some(mishap) = report.runs.iter().find_map(Run::mishap) { div.card.alert { p { (mishap) } } }
        @for conclusion in &report.conclusions { (note("card", conclusion)) }
        (tree::verdicts(&report.results))
        @for (purpose, command) in report.next_steps() { p.next { "To " (purpose) ": " code { (command) } } }
    }
}

fn note(class: &str, note: &Note) -> Markup {
    html! { div class=(class) { p { (note.message) } @if let Some(fix) = &note.fix { p.muted { "Fix: " (fix) } } } }
}

/// A style that makes an element as wide as a share of its parent.
fn width(percent: f64) -> String {
    format!("width:{:.2}%", percent.clamp(0.0, 100.0))
}

fn bar(percent: f64) -> Markup {
    html! { span.bar { i style=(width(percent)) {} } }
}
