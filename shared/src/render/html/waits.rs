//! What threads waited for: a table by caller, and a flame graph of the blocked time.

use super::{bar, flame};
use crate::{
    record::{Wait, WaitKind},
    render::number::quantity,
};
use maud::{Markup, html};

const MOST_ROWS: usize = 30;

pub fn waits(waits: &[Wait]) -> Markup {
    let by_caller = Wait::by_caller(waits);
    let Some(longest) = by_caller.first() else {
        return html! {};
    };

    // Threads that wait for work would fill the graph.
    let busy = waits
        .iter()
        .filter(|wait| wait.kind != WaitKind::Idle && !wait.frames.is_empty());
    let stacks: Vec<_> = busy.map(|wait| (&wait.frames[..], wait.seconds)).collect();

    html! {
        p.muted { "Blocked time, summed over threads." }
        table {
            thead { tr { th { "Time" } th {} th { "Kind" } th { "Call" } th { "Caller" } th { "Threads" } } }
            tbody {
                @for wait in by_caller.iter().take(MOST_ROWS) {
                    tr {
                        td { (quantity(wait.seconds, "seconds")) }
                        td { (bar(100.0 * wait.seconds / longest.seconds)) }
                        td { (wait.kind.name()) }
                        td { (wait.call) }
                        td { @if let Some(caller) = &wait.caller { (caller) } }
                        td title=(wait.threads.join(", ")) {
                            (wait.thread_count)
                            @if !wait.holders.is_empty() { ", held by " (wait.holders.join(", ")) }
                        }
                    }
                }
            }
        }
        @if !stacks.is_empty() { div.flame { (flame::of_weights(usize::MAX, stacks)) } }
    }
}
