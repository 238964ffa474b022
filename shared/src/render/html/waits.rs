//! What threads waited for: a table by caller, and a flame graph of the blocked time.

use super::{bar, flame};
use crate::{
    record::{Wait, WaitKind},
    render::number::quantity,
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

pub fn waits(waits: &[Wait]) -> Markup {
    let mut by_caller = Wait::by_caller(waits);
    let Some(longest_s) = by_caller.first().map(|wait| wait.seconds) else {
        return html! {};
    };
    by_caller.sort_by_key(Wait::is_standing_by);

    // Threads that wait for work would fill the graph.
    let busy = waits
        .iter()
        .filter(|wait| wait.kind != WaitKind::Idle && !wait.frames.is_empty());
    let stacks: Vec<_> = busy.map(|wait| (&wait.frames[..], wait.seconds)).collect();

    html! {
        p.muted { "Blocked time, summed over threads. Waits for work, or for a child, come last." }
        table.rows.wide {
            thead { tr { th.number { "Time" } th {} th { "Kind" } th { "Call" } th { "Caller" } th { "Who" } } }
            tbody {
                @for wait in by_caller.iter().take(MOST_ROWS) {
                    tr.muted[wait.is_standing_by()] {
                        td.number { (quantity(wait.seconds, "seconds")) }
                        td.drawn { (bar(100.0 * wait.seconds / longest_s)) }
                        td { (wait.kind.name()) }
                        td { (wait.call) }
                        td.words { @if let Some(caller) = &wait.caller { (caller) } }
                        td.words title=(wait.threads.join(", ")) {
                            (wait.thread_count) @if wait.thread_count == 1 { " thread" } @else { " threads" }
                            @if !wait.holders.is_empty() { ", held by " (wait.holders.join(", ")) }
                        }
                    }
                }
            }
        }
        @if by_caller.len() > MOST_ROWS { p.muted { "and " (by_caller.len() - MOST_ROWS) " more" } }
        @if !stacks.is_empty() {
            h3 { "Stacks " span.muted { "by blocked time, callers above their callees" } }
            (flame::of_weights("blocked", stacks))
        }
    }
}
