//! Records into JSON Lines, text, CSV, HTML and Prometheus's format.

use crate::{
    Result,
    record::{Line, Record},
    tool::Host,
};
use std::{borrow::Cow, path::PathBuf};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct OutputArgs {
    /// Write JSON Lines, even to a terminal
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// The output format [default: text on a terminal, else json]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write to FILE, in the format of its extension
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
    Csv,
    Html,
    Prometheus,
}

/// How much of the records the text shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// Also the nodes under their threshold.
    pub all_nodes: bool,
}

pub struct Output<'a> {
    _host: &'a mut Host,
}

impl<'a> Output<'a> {
    /// Fails now, not after the run, if the file cannot be written.
    pub fn open(_args: &OutputArgs, _view: View, _host: &'a mut Host) -> Result<Self> {
        todo!()
    }

    /// Whether stdout carries records, so that the workload's must go to stderr.
    pub fn owns_stdout(&self) -> bool {
        todo!()
    }

    pub fn write(&mut self, _record: Record) -> Result<()> {
        todo!()
    }

    /// Passes on a record that was read.
    pub fn pass(&mut self, _line: Line) -> Result<()> {
        todo!()
    }

    /// An interval has ended: shows it.
    pub fn flush(&mut self) -> Result<()> {
        todo!()
    }

    /// Only this puts a file in place.
    pub fn finish(self) -> Result<()> {
        todo!()
    }
}

/// Users' text, with what would steer a terminal escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    text.into()
}
