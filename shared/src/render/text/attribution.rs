//! Whom the samples are charged to: processes, threads and modules, the program's own lines,
//! system calls, and stacks.

use super::{
    page::{ACCENT, BOLD, DIM, GLUE, PLAIN, Page, bar, clip, pad, paint},
    profile::{BAR_WIDTH, shorten, unbreakable},
};
use crate::{
    record::{Callsite, Syscall},
    render::{
        View,
        attribution::{CALL_SITES_HEADING, callees_in_words, notable_call_sites, share_lines},
        number::{percent, quantity},
        report::Sampled,
        stack_summary::FoldedStack,
    },
};
use textwrap::core::display_width;

/// How many call sites, system calls and stacks the usual text shows.
const SHOWN: usize = 5;
/// A system call with less than this percent of the CPU time is left out.
const LEAST_SYSCALL_SHARE: f64 = 2.0;
const MAX_FRAMES: usize = 10;

fn limit(view: View) -> usize {
    if view.all_nodes { usize::MAX } else { SHOWN }
}

/// Shows a line each for the processes, the threads and the modules, where there are several.
pub fn shares(page: &mut Page, sampled: &Sampled, view: View) {
    for (label, parts) in share_lines(&sampled.shares, limit(view)) {
        let parts: Vec<_> = parts.iter().map(|part| unbreakable(part)).collect();
        let lead = paint(DIM, format!("{label:>9}  "));
        page.paragraph(&lead, 11, PLAIN, &parts.join(&format!("{GLUE}· ")));
    }
}

/// Shows the program's lines that cause much time outside its own code.
pub fn call_sites(page: &mut Page, sampled: &Sampled, view: View) {
    let sites = if view.all_nodes {
        &sampled.call_sites[..]
    } else {
        notable_call_sites(&sampled.call_sites, SHOWN)
    };
    if sites.is_empty() {
        return;
    }

    page.gap();
    page.line(paint(DIM, CALL_SITES_HEADING));
    for site in sites {
        call_site(page, site);
    }
    page.gap();
}

fn call_site(page: &mut Page, site: &Callsite) {
    let lead = format!(
        "{} {}{}  {}  ",
        paint(BOLD, format!("{:>6}", percent(Some(site.share)))),
        pad(
            &paint(ACCENT, bar(site.share, BAR_WIDTH)),
            '<',
            BAR_WIDTH + 1
        ),
        paint(BOLD, shorten(&site.caller.symbol, page.width / 3)),
        paint(
            ACCENT,
            clip(
                &site.caller.short_source().unwrap_or_default(),
                page.width / 3
            )
        ),
    );
    let room = page.width.saturating_sub(display_width(&lead));
    let text = match &site.text {
        Some(text) if room > 1 => clip(text, room),
        _ => String::new(),
    };
    page.line(lead + &paint(PLAIN, text));

    let indent = " ".repeat(BAR_WIDTH + 10);
    let room = page.width.saturating_sub(indent.len());
    let callees = callees_in_words(site, |name| unbreakable(&shorten(name, room * 2 / 3)));
    page.paragraph(&indent, indent.len(), DIM, &callees);
}

/// Shows the system calls that take much of the CPU time, with the lines that make them.
pub fn syscalls(page: &mut Page, calls: &[Syscall], view: View) {
    let mut rows = Vec::new();
    for call in calls.iter().take(limit(view)) {
        if call.share < LEAST_SYSCALL_SHARE && !view.all_nodes {
            break;
        }

        let caller = call.caller.clone().unwrap_or_default();
        rows.push(vec![
            format!("{:>6}", percent(Some(call.share))),
            call.seconds
                .map(|seconds| quantity(seconds, "s"))
                .unwrap_or_default(),
            paint(BOLD, clip(&call.name, 24)),
            paint(PLAIN, shorten(&caller.symbol, page.width / 4)),
            paint(
                ACCENT,
                clip(&caller.short_source().unwrap_or_default(), page.width / 4),
            ),
        ]);
    }
    if rows.is_empty() {
        return;
    }

    let heading = if calls.iter().any(|call| call.estimated) {
        "CPU time in system calls, estimated"
    } else {
        "CPU time in system calls"
    };
    page.gap();
    page.line(paint(DIM, heading));
    page.table(">  >  <  <  <", &rows);
}

/// Shows the hottest stacks, each from what the program calls out to its outermost caller.
pub fn stacks(page: &mut Page, sampled: &Sampled, view: View) {
    let mut stacks = sampled.folded_stacks.ranked();
    stacks.truncate(limit(view));
    if stacks
        .iter()
        .all(|it| it.frames.len() < 2 && it.callee.is_none())
    {
        return;
    }

    page.gap();
    page.line(paint(DIM, "The hottest stacks"));
    for stack in stacks {
        let mut names = frame_labels(stack, page.width / 2);
        if names.len() > MAX_FRAMES && !view.all_nodes {
            names.truncate(MAX_FRAMES);
            names.push("…".into());
        }

        let lead = format!("{:>6} ", percent(Some(stack.share)));
        page.paragraph(&lead, 9, PLAIN, &names.join(&format!(" ←{GLUE}")));
    }
}

/// The labels of a stack's frames, the innermost first. A run of one function is one label.
fn frame_labels(stack: &FoldedStack, width: usize) -> Vec<String> {
    let mut labels = Vec::from_iter(stack.callee.as_ref().map(|name| shorten(name, width)));
    let mut source = stack.source.as_ref();

    for run in stack.frames.chunk_by(|one, other| one == other).rev() {
        let mut label = shorten(&run[0], width);
        if let Some(source) = source.take() {
            label += &format!(" {}", clip(source, width / 2));
        }
        if run.len() > 1 {
            label += &format!(" ×{}", run.len());
        }
        labels.push(label);
    }
    labels.iter().map(|label| unbreakable(label)).collect()
}
