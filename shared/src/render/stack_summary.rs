//! Folds an event's stacks into a few that a person can read.
//!
//! All that lies beneath a stack's caller becomes one name, so one call site is one entry:
//!
//! ```text
//! 30%  main > log_byte > write > do_syscall_64 > vfs_write
//! 45%  main > log_byte > write > do_syscall_64 > ext4_file_write_iter
//!
//! 75%  write ← log_byte app.c:22 ← main
//! ```

use crate::record::Stack;
use rustc_hash::FxHashMap;

/// Stacks come the hottest first, so those that would start a later entry are too small to show.
const MAX_ENTRIES: usize = 10_000;

/// The folded stacks of one event.
#[derive(Default)]
pub(super) struct StackSummary {
    entries: Vec<FoldedStack>,
    /// The position in `entries` of each callee and its frames.
    index: FxHashMap<(Option<String>, Vec<String>), usize>,
}

/// The stacks that are the same from their outermost frame to their caller and its callee.
pub(super) struct FoldedStack {
    /// The functions, from the outermost to the caller.
    pub frames: Vec<String>,
    pub callee: Option<String>,
    /// The file and the line that call the callee, if all these stacks have the same.
    pub source: Option<String>,
    pub share: f64,
}

impl StackSummary {
    pub fn add(&mut self, stack: &Stack) {
        let mut frames = &stack.frames[..];
        let mut callee = None;
        let mut source = None;
        if let Some(caller) = &stack.caller
            && let Some(depth) = frames.iter().rposition(|name| *name == caller.symbol)
        {
            frames = &frames[..=depth];
            if stack.callee.is_some() {
                callee.clone_from(&stack.callee);
                source = caller.short_source();
            }
        }

        // The runtime's start-up code is the same in every stack.
        if let Some(main) = frames.iter().position(|name| name == "main") {
            frames = &frames[main..];
        }

        let key = (callee, frames.to_vec());
        if let Some(&position) = self.index.get(&key) {
            let entry = &mut self.entries[position];
            entry.share += stack.share;
            if entry.source != source {
                entry.source = None;
            }
        } else if self.entries.len() < MAX_ENTRIES {
            self.index.insert(key.clone(), self.entries.len());
            self.entries.push(FoldedStack {
                callee: key.0,
                frames: key.1,
                source,
                share: stack.share,
            });
        }
    }

    /// The entries, the hottest first.
    pub fn ranked(&self) -> Vec<&FoldedStack> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by(|one, other| other.share.total_cmp(&one.share));
        entries
    }
}
