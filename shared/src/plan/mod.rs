//! The metrics and events that are wanted, into groups that this machine can really run.

mod bind;
pub mod pack;
mod select;
pub mod sheet;
