//! The table of what threads waited for, and where.

use super::page::{BOLD, DIM, PLAIN, Page, clip, paint};
use crate::{
    error::list_some,
    record::{Wait, WaitKind},
    render::{View, number::quantity, report::Report},
};

const MOST_ROWS: usize = 8;
/// A row with a smaller part of the time that is listed is left to `-v`.
const LEAST_SHARE: f64 = 0.005;

pub fn show(page: &mut Page, report: &Report, view: View) {
    if report.waits.is_empty() || !(view.all_nodes || report.is_about_waiting()) {
        return;
    }

    let (mut listed, mut standing_by): (Vec<_>, Vec<_>) = Wait::by_caller(&report.waits)
        .into_iter()
        .partition(|wait| view.all_nodes || !wait.is_standing_by());
    if listed.is_empty() || report.has_finding_named("Child") {
        listed.append(&mut standing_by);
        listed.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    }

    let listed_s = seconds(&listed);
    let mut shown = listed.len();
    if !view.all_nodes {
        shown = listed
            .iter()
            .take(MOST_ROWS)
            .filter(|wait| wait.seconds >= LEAST_SHARE * listed_s)
            .count();
    }

    // A server's idle helpers wait for longest, but the reader is after the bottleneck's waits.
    if let Some(kind) = leading_kind(report) {
        listed[..shown].sort_by_key(|wait| wait.kind != kind);
    }

    page.gap();
    page.line(format!(
        "{}  {}",
        paint(BOLD, "Waits"),
        paint(DIM, "blocked time, summed over threads")
    ));
    let mut rows: Vec<_> = listed[..shown]
        .iter()
        .map(|wait| row(wait, listed_s))
        .collect();
    let room = page.room_beside(LAYOUT, &rows).saturating_sub(2).max(24);
    for (row, wait) in rows.iter_mut().zip(&listed) {
        row.push(place(wait, room));
    }
    page.table(LAYOUT, &rows);

    let longest_lock = listed[..shown].iter().find(|it| it.kind == WaitKind::Lock);
    if let Some(lock) = longest_lock.filter(|lock| !lock.holders.is_empty()) {
        let waiters = list_some(&lock.threads, 2);
        let holders = list_some(&lock.holders, 2);
        page.paragraph(
            "",
            2,
            DIM,
            &format!("The longest lock is awaited by {waiters}, and held by {holders}."),
        );
    }

    let mut rest = Vec::new();
    if shown < listed.len() {
        rest.push(format!(
            "{} in {} more",
            quantity(seconds(&listed[shown..]), "seconds"),
            listed.len() - shown
        ));
    }
    if !standing_by.is_empty() {
        let time = quantity(seconds(&standing_by), "seconds");
        rest.push(format!("{time} idle, or until a thread or child ended"));
    }
    page.facts(&rest);
}

/// The kind of wait that the first finding names, if it names one.
fn leading_kind(report: &Report) -> Option<WaitKind> {
    let (_, tree) = report.results.busiest()?;
    let name = tree.findings.first()?.path.last()?;
    WaitKind::ALL
        .into_iter()
        .find(|kind| kind.finding_name() == Some(name))
}

/// The share, the time, the kind, the call and the place.
const LAYOUT: &str = " >  >  <  <  <";

fn row(wait: &Wait, listed_s: f64) -> Vec<String> {
    vec![
        format!("{:.1}%", 100.0 * wait.seconds / listed_s),
        quantity(wait.seconds, "seconds"),
        paint(PLAIN, wait.kind.name()),
        paint(DIM, clip(&wait.call, 16)),
    ]
}

/// The caller's function and line, or else the innermost function, and the number of threads.
fn place(wait: &Wait, room: usize) -> String {
    let mut details = Vec::from_iter(
        wait.caller
            .as_ref()
            .and_then(|caller| caller.short_source()),
    );
    if wait.thread_count > 1 {
        details.push(format!("{} threads", wait.thread_count));
    }
    let details = details.join(" · ");

    let symbol = wait
        .caller
        .as_ref()
        .map(|caller| &caller.symbol)
        .or(wait.frames.last());
    let symbol = clip(
        symbol.map_or("", String::as_str),
        room.saturating_sub(details.len() + 2).max(12),
    );
    format!("{}  {}", paint(BOLD, symbol), paint(DIM, details))
}

fn seconds(waits: &[Wait]) -> f64 {
    waits.iter().map(|wait| wait.seconds).sum()
}
