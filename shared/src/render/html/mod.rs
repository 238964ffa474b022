//! One HTML file, with no script and no link to any other. maud escapes all text from records.

mod branches;
mod flame;
mod functions;
mod profile;
mod regions;
mod tables;
mod timeline;
mod tree;
mod waits;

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

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A part of the page, to which the navigation links.
struct Section {
    id: &'static str,
    heading: &'static str,
    content: Markup,
}

impl Html {
    fn page(&self) -> Markup {
        let run = self.report.runs.first();
        let title = run
            .map(Run::title)
            .filter(|title| !title.is_empty())
            .unwrap_or("tdtools".into());
        let sections = self.sections();

        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        h1 { (title) }
                        @if let Some(run) = run { (facts(run)) }
                        @let time = self.report.time_facts();
                        @if !time.is_empty() { p.muted { (time.join(" · ")) } }
                        nav {
                            @for section in &sections {
                                a href={ "#" (section.id) } { (section.heading) }
                            }
                        }
                    }
                    main {
                        (summary(&self.report))
                        @for section in &sections {
                            section id=(section.id) { h2 { (section.heading) } (section.content) }
                        }
                    }
                }
            }
        }
    }

    /// The sections that have something to show, in their order.
    fn sections(&self) -> Vec<Section> {
        let Report {
            changes,
            results,
            profiles,
            cachelines,
            notes,
            ..
        } = &self.report;
        let comparison = tables::comparison(changes);
        let branches = branches::branches(&self.report.branches);
        let cachelines = profile::cachelines(cachelines);
        let notes = html! { @for each in notes { (note("note", each)) } };

        [
            ("comparison", "Against the baseline", comparison),
            ("tree", "Top-down tree", tree::trees(results)),
            ("regions", "Regions", regions::list(&self.report.regions)),
            ("waits", "Waits", waits::waits(&self.report.waits)),
            (
                "functions",
                "Trees by function",
                functions::tables(&self.report.functions),
            ),
            ("branches", "Branches", branches),
            ("hotspots", "Hotspots", profile::hotspots(&self.report)),
            ("cachelines", "Contended cache lines", cachelines),
            ("flame", "Flame graph", flame::graphs(profiles)),
            ("counts", "Counts and metrics", tables::counts(results)),
            ("timeline", "Timeline", self.timeline.charts()),
            ("notes", "Notes", notes),
        ]
        .into_iter()
        .map(|(id, heading, content)| Section {
            id,
            heading,
            content,
        })
        .filter(|section| !section.content.0.is_empty())
        .collect()
    }
}

fn facts(run: &Run) -> Markup {
    html! {
        p.muted {
            (run.facts().join(" · "))
            @if !run.host.is_empty() { " · on " (run.host) }
        }
    }
}

/// What a reader should take away, before any detail.
fn summary(report: &Report) -> Markup {
    html! {
        @if let Some(failure) = report.runs.iter().find_map(Run::failure) {
            div.card.alert { p { (failure) } }
        }
        @for conclusion in &report.conclusions { (note("card", conclusion)) }
        @for (rank, finding) in report.time_findings.iter().enumerate() {
            div.card {
                @let kind = if rank == 0 { "Bottleneck" } else { "Also" };
                p.headline { b { (kind) ": " } (finding.headline_of_time()) }
                p { (finding.advice) }
            }
        }
        (tree::verdicts(&report.results))
        (profile::hottest(report))
        @for step in report.next_steps() {
            p.next { "To " (step.purpose) ": " code { (step.command) } }
        }
    }
}

fn note(class: &str, note: &Note) -> Markup {
    html! {
        div class=(class) {
            p { (note.message) }
            @if let Some(fix) = &note.fix { p.muted { "Fix: " (fix) } }
        }
    }
}

/// A style that makes an element as wide as a share of its parent.
fn width(percent: f64) -> String {
    format!("width:{:.2}%", percent.clamp(0.0, 100.0))
}

fn bar(percent: f64) -> Markup {
    html! { span.bar { i style=(width(percent)) {} } }
}
