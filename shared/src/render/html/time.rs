//! Where the time went, and which processes and threads had it.

use super::{
    bar, sort_button,
    tree::{key, stacked_bar},
};
use crate::{
    record::{Task, Time},
    render::{number::quantity, report::Report},
};
use maud::{Markup, html};

pub fn time(report: &Report) -> Markup {
    // The software model's tree has the same four shares.
    let time = report.time.as_ref().filter(|_| !report.has_software_tree());
    let (threads, processes): (Vec<_>, Vec<_>) =
        report.tasks.iter().partition(|task| task.tid.is_some());

    html! {
        @if let Some(time) = time { (shares(time)) }
        @if processes.len() > 1 { (tasks("Process", &processes)) }
        @if threads.len() > 1 { (tasks("Thread", &threads)) }
    }
}

fn shares(time: &Time) -> Markup {
    let Some(whole) = time.whole_s().filter(|whole| *whole > 0.0) else {
        return html! {};
    };
    let labels = time.shares();
    let seconds = [time.user_s, time.kernel_s, time.cpu_wait_s, time.blocked_s];
    let percents = seconds.map(|part| part.map(|part| 100.0 * part / whole));

    html! {
        (stacked_bar(labels.iter().map(String::as_str).zip(percents)))
        (key(labels.iter().map(String::as_str)))
    }
}

fn tasks(heading: &str, tasks: &[&Task]) -> Markup {
    let most = tasks
        .iter()
        .map(|task| task.cpu_s)
        .fold(f64::MIN_POSITIVE, f64::max);

    html! {
        div.scroll {
            table.sortable.wide {
                thead { tr.heading {
                    th { (sort_button(heading)) }
                    td.drawn {}
                    @for time in ["On a CPU", "Waiting for a CPU", "Blocked"] {
                        th.number { (sort_button(time)) }
                    }
                } }
                @for task in tasks {
                    tr {
                        td.words { (task.comm) " " span.muted { (identity(task)) } }
                        td.drawn { (bar(100.0 * task.cpu_s / most)) }
                        @for seconds in [task.cpu_s, task.cpu_wait_s, task.blocked_s] {
                            td.number data-key=(seconds) { (quantity(seconds, "seconds")) }
                        }
                    }
                }
            }
        }
    }
}

/// A task's id, or how many tasks the record adds up.
fn identity(task: &Task) -> String {
    match (task.folded, task.tid.unwrap_or(task.pid)) {
        (Some(count), _) => format!("×{count}"),
        (None, 0) => String::new(),
        (None, id) => id.to_string(),
    }
}
