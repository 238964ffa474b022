//! The metrics and events that are wanted, into groups that this machine can really run.

pub mod pack;
pub mod sheet;
