//! A plan and a target, into a stream of slices.

mod slice;

pub use slice::{Part, Slice};
