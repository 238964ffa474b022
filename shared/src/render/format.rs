//! The output formats, and the options that choose one.

use crate::{Error, Result};
use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct OutputArgs {
    /// Write JSON Lines, even to a terminal
    #[arg(short, long, conflicts_with = "format")]
    pub json: bool,
    /// Write CSV, with this character between the fields
    #[arg(short = 'x', long, value_name = "SEP", conflicts_with_all = ["json", "format"], value_parser = separator)]
    pub field_separator: Option<u8>,
    /// The output format [default: text on a terminal, else json]
    #[arg(long, ignore_case = true, value_parser = Format::parser(Format::COUNTING))]
    pub format: Option<Format>,
    /// Write to FILE, in the format of its extension (%h is the host, %r the MPI or Slurm rank)
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// Not a character of the numbers or the header, which are never quoted.
fn separator(text: &str) -> Result<u8, &'static str> {
    match *text.as_bytes() {
        [b'\\', b't'] | [b'\t'] => Ok(b'\t'),
        [sign] if sign == b' ' || (sign.is_ascii_punctuation() && !b"\".+-_".contains(&sign)) => {
            Ok(sign)
        }
        _ => Err("expected one character, such as , ; | or \\t"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(alias = "jsonl")]
    Json,
    Text,
    Csv,
    Html,
    Prometheus,
    Folded,
    Svg,
    Firefox,
    Pprof,
    #[value(name = "perf")]
    PerfData,
}

impl Format {
    /// What `OutputArgs` offers, unless a tool says otherwise.
    pub const COUNTING: &[Self] = &[
        Self::Json,
        Self::Text,
        Self::Csv,
        Self::Html,
        Self::Prometheus,
    ];
    pub const LISTING: &[Self] = &[Self::Json, Self::Text, Self::Csv];
    pub const SAMPLING: &[Self] = &[
        Self::Json,
        Self::Text,
        Self::Csv,
        Self::Html,
        Self::Folded,
        Self::Svg,
        Self::Firefox,
        Self::Pprof,
        Self::PerfData,
    ];

    /// A tool offers other formats with `#[command(mut_arg("format", |arg| arg.value_parser(Format::parser(…))))]`,
    /// and opens its output with the same ones.
    pub fn parser(offered: &[Self]) -> impl TypedValueParser<Value = Self> + use<> {
        PossibleValuesParser::new(offered.iter().filter_map(Self::to_possible_value))
            .try_map(|name| Self::from_str(&name, true))
    }

    fn of_file(path: &Path) -> Option<Self> {
        const ENDINGS: &[(&str, Format)] = &[
            (".txt", Format::Text),
            (".csv", Format::Csv),
            (".html", Format::Html),
            (".htm", Format::Html),
            (".prom", Format::Prometheus),
            (".folded", Format::Folded),
            (".svg", Format::Svg),
            (".firefox.json", Format::Firefox),
            (".pprof", Format::Pprof),
            (".pb.gz", Format::Pprof),
            (".data", Format::PerfData),
        ];
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS
            .iter()
            .find(|(ending, _)| name.ends_with(ending))
            .map(|&(_, format)| format)
    }
}

impl OutputArgs {
    /// The file to write, unless that is stdout by one of its names.
    pub fn file(&self) -> Option<&Path> {
        let is_stdout = |path: &Path| {
            ["-", "/dev/stdout", "/dev/fd/1"]
                .iter()
                .any(|name| path == Path::new(name))
        };
        self.output.as_deref().filter(|path| !is_stdout(path))
    }

    pub(super) fn choose(&self, offered: &[Format], stdout_is_terminal: bool) -> Result<Format> {
        match (
            self.json
                .then_some(Format::Json)
                .or(self.field_separator.map(|_| Format::Csv))
                .or(self.format),
            self.file(),
        ) {
            (Some(format), _) => Ok(format),
            (None, None) if stdout_is_terminal => Ok(Format::Text),
            (None, None) => Ok(Format::Json),
            (None, Some(path)) => {
                let format = Format::of_file(path).unwrap_or(Format::Json);
                offered.contains(&format).then_some(format).ok_or_else(|| {
                    Error::usage(format!(
                        "{}: this tool does not write the format of that extension",
                        path.display()
                    ))
                    .with_fix("use .jsonl, .txt or .csv, or choose with --format")
                })
            }
        }
    }
}
