//! The library under the five tools. Each step, from `kernel` to `render`, knows only the steps before it;
//! `error`, `glob` and `record` are the vocabulary of all of them.

#![deny(missing_docs)]

pub mod cache;
pub mod compressed;
pub mod error;
pub mod glob;
pub mod ownership;
pub mod record;

pub mod kernel;

pub mod machine;

pub mod formula;

pub mod catalog;

pub mod event;

pub mod plan;

pub mod target;

pub mod open;

pub mod measure;

pub mod analyse;

pub mod probe;

pub mod run;

pub mod render;

pub mod usage;

pub mod tool;

pub use error::{Error, Result};
