//! The metrics and events that are wanted, into groups that this machine can really run.

mod bind;
mod bins;
mod fit;
pub mod metric_set;
pub mod pack;
mod reference;
mod select;
pub mod trial;
