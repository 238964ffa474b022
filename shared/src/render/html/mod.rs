//! One HTML file that loads nothing, and reads without its script. maud escapes all text from
//! records, and the script holds none of it.

mod branches;
mod comparison;
mod flame;
mod functions;
mod glossary;
mod parts;
mod phases;
mod profile;
mod regions;
mod rows;
mod small_tree;
mod summary;
mod tables;
mod time;
mod timeline;
mod tree;
mod waits;

use super::{
    Renderer,
    report::Report,
    words::{without_folders, without_generics},
};
use crate::record::{Finding, Note, Record, Run};
use glossary::Glossary;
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
    fn record(&mut self, record: Record, _: &mut Vec<u8>) -> io::Result<()> {
        self.report.add(record);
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

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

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
        let glossary = Glossary::of(&self.report);
        let sections = self.sections(&glossary);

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
                    }
                    nav {
                        @for section in &sections {
                            a href={ "#" (section.id) } { (section.heading) }
                        }
                    }
                    main {
                        (summary::summary(&self.report))
                        @for section in &sections {
                            section id=(section.id) { h2 { (section.heading) } (section.content) }
                        }
                    }
                    (glossary.popovers())
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        }
    }

    /// The sections that have something to show: what changed, then what limits the program, then
    /// where that is, and last the raw figures.
    fn sections(&self, glossary: &Glossary) -> Vec<Section> {
        let report = &self.report;
        let notes = html! { @for each in &report.notes { (note("note", each)) } };

        // The waits come before the code only if they are what limits the program.
        let mut early_waits = waits::waits(&report.waits);
        let mut late_waits = html! {};
        if !report.is_about_waiting()
            && !report.time_findings.iter().any(Finding::is_about_blocking)
        {
            mem::swap(&mut early_waits, &mut late_waits);
        }

        // The legend follows the first trees of the page.
        let mut trees = tree::trees(&report.results, glossary);
        let mut functions = functions::functions(report, glossary);
        if let Some(first) = [&mut trees, &mut functions]
            .into_iter()
            .find(|it| !it.0.is_empty())
        {
            first.0 += &glossary::legend(&report.results).0;
        }

        [
            (
                "comparison",
                "Against the baseline",
                comparison::comparison(report),
            ),
            ("waits", "Waits", early_waits),
            ("tree", "Top-down tree", trees),
            ("timeline", "Timeline", self.timeline.charts()),
            ("regions", "Regions", regions::regions(report, glossary)),
            ("functions", "Trees by function", functions),
            ("flame", "Flame graph", flame::graphs(&report.profiles)),
            ("hotspots", "Hotspots", profile::hotspots(report)),
            ("branches", "Branches", branches::branches(report)),
            (
                "cachelines",
                "Contended cache lines",
                profile::cachelines(&report.cachelines),
            ),
            ("time", "Time and processes", time::time(report)),
            ("waits", "Waits", late_waits),
            (
                "counts",
                "Counts and metrics",
                tables::counts(&report.results),
            ),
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

fn note(class: &str, note: &Note) -> Markup {
    html! {
        div class=(class) {
            p { (prose(&note.message)) }
            @if let Some(fix) = &note.fix { p.muted { "Fix: " (prose(fix)) } }
        }
    }
}

/// Sentences in which a pair of backticks sets off code.
fn prose(text: &str) -> Markup {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((words, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        pieces.push((words, code));
        rest = after;
    }
    html! { @for (words, code) in pieces { (words) code { (code) } } (rest) }
}

/// A function's name without its folders and generic arguments, which its tooltip has.
fn function_name(symbol: &str) -> Markup {
    html! { code title=(symbol) { (without_generics(&without_folders(symbol))) } }
}

/// A column's heading, by which the script sorts the rows of a `.sortable`.
fn sort_button(heading: &str) -> Markup {
    html! { button { (heading) } }
}

/// A style that makes an element as wide as a share of its parent.
fn width(percent: f64) -> String {
    format!("width:{:.2}%", percent.clamp(0.0, 100.0))
}

fn bar(percent: f64) -> Markup {
    html! { span.bar { i style=(width(percent)) {} } }
}
