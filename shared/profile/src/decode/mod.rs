//! Decodes the kernel's perf records. Live rings and perf.data files share this one decoder.
//!
//! A record is decoded in two steps. [`Raw`] only frames it, by the size in its header, which is
//! enough to copy or skip it. [`Decoder`] then reads its fields into a [`PerfEvent`].
//!
//! A sample does not describe itself. It holds the fields that its event's `perf_event_attr` asked
//! for, in a fixed order and without tags. So the decoder finds the event by the id in the record,
//! and reads by that event's [`Layout`]. With `IDENTIFIER | IP | TID | TIME | CALLCHAIN`:
//!
//! ```text
//!          header             body, in words of 8 bytes
//! sample   kind, misc, size   id | ip | pid, tid | time | 2 | address | address
//! fork     kind, misc, size   (the fields of a fork) | pid, tid | time | id
//!                                                      \---- trailer ----/
//! ```
//!
//! Other records have fixed fields. If the attr has `sample_id_all`, they end in a trailer that
//! says whose they are and when they happened.
//!
//! Nothing is copied: the values borrow from the record. A record that ends too soon decodes to
//! `None`, and no input causes a panic.

mod branch;
mod bytes;
mod decoder;
mod event;
mod layout;
mod raw;
mod record;
mod sample;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

pub use branch::{BranchEntry, branch_filter};
pub use bytes::{Bytes, Words, bytes_of};
pub use decoder::{Decoder, KeptStack};
pub use event::{SampledEvent, StandIn, is_helper};
pub use layout::{Layout, field};
pub use raw::{Raw, kind, misc};
pub use record::{Mmap, PerfEvent};
pub use sample::{GroupCounts, Registers, Sample};

/// The longest build id that a record has room for.
pub(crate) const MAX_BUILD_ID_BYTES: usize = 20;
