//! The built-in models: the files under `models/`, whose format `docs/cpus.md` describes.
//!
//! `block` reads the format, `cpus` finds the block for a PMU, and the other modules turn a block
//! into entries.

mod block;
mod counters;
mod cpus;
mod events;
mod named;
mod tree;

pub(super) use block::{Block, Library};
pub(super) use counters::{counters, memory_recipe};
#[cfg(test)]
pub(super) use cpus::Cpu;
pub(super) use cpus::block_for;
pub use cpus::title_of_midr;
pub(super) use events::{event, events, sysfs_event};
pub(super) use named::machine_named;
pub use tree::builtin_description;
pub(super) use tree::{advice, expectations, model, sample_events};

/// The text of all the files, which `build.rs` joins.
pub(super) const EMBEDDED: &str = include_str!(concat!(env!("OUT_DIR"), "/models.txt"));

/// The blocks of the embedded files.
pub(super) fn library() -> Library {
    Library::new(EMBEDDED)
}
