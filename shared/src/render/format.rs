//! The output formats, and the options that choose one.

use super::Console;
use crate::{Error, Result};
use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use std::path::{Path, PathBuf};

/// The options that choose the output's format and file.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct OutputArgs {
    /// Write JSON Lines, even to a terminal
    #[arg(short, long, conflicts_with = "format")]
    pub json: bool,
    /// Write CSV, with this character between the fields
    #[arg(short = 'x', long, value_name = "SEP", value_parser = separator)]
    #[arg(conflicts_with_all = ["json", "format"])]
    pub field_separator: Option<u8>,
    /// The output format [default: $TDTOOLS_FORMAT, or text on a terminal, else json]
    #[arg(long, ignore_case = true, value_parser = Format::parser(Format::COUNTING))]
    pub format: Option<Format>,
    /// Write to FILE, in the format of its extension (%h is the host, %r the MPI or Slurm rank)
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// Parses the separator of `-x`. It may not be a character of the numbers or of the header, since
/// those are never quoted.
fn separator(text: &str) -> Result<u8, &'static str> {
    match *text.as_bytes() {
        [b'\\', b't'] | [b'\t'] => Ok(b'\t'),
        [sign] if sign == b' ' || (sign.is_ascii_punctuation() && !b"\".+-_".contains(&sign)) => {
            Ok(sign)
        }
        _ => Err("expected one character, such as , ; | or \\t"),
    }
}

/// The extensions of formats that no tool writes. Such a file would not open with JSON in it.
const FOREIGN: [&str; 7] = ["png", "jpg", "jpeg", "gif", "pdf", "xls", "xlsx"];

/// A format of output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// JSON Lines, which hold every record.
    #[value(alias = "jsonl")]
    Json,
    /// Text for a person.
    Text,
    /// One table of comma-separated values.
    Csv,
    /// One web page that needs no other file.
    Html,
    /// The verdicts and the comparison, for a pull request.
    #[value(alias = "md")]
    Markdown,
    /// Prometheus's text exposition format.
    Prometheus,
    /// Folded stacks, as flame graph tools read them.
    Folded,
    /// A flame graph.
    Svg,
    /// A profile for the Firefox Profiler.
    Firefox,
    /// A profile for pprof.
    Pprof,
    /// A recording that perf can read.
    #[value(name = "perf")]
    PerfData,
    /// A text that the tool writes itself, such as the string of `evgen --perf`. Notes go to
    /// stderr. `--format` does not offer it.
    #[value(skip)]
    Raw,
}

impl Format {
    /// The formats of the tools that count. [`OutputArgs`] offers these unless a tool says
    /// otherwise.
    pub const COUNTING: &[Self] = &[
        Self::Json,
        Self::Text,
        Self::Csv,
        Self::Html,
        Self::Markdown,
        Self::Prometheus,
    ];
    /// The formats of the tools that list events and metrics.
    pub const LISTING: &[Self] = &[Self::Json, Self::Text, Self::Csv];
    /// The formats of a tool that samples.
    pub const SAMPLING: &[Self] = &[
        Self::Json,
        Self::Text,
        Self::Csv,
        Self::Html,
        Self::Markdown,
        Self::Folded,
        Self::Svg,
        Self::Firefox,
        Self::Pprof,
        Self::PerfData,
    ];

    /// Makes a parser of `--format` that takes the `offered` formats. A tool sets it with clap's
    /// `mut_arg`, and opens its output with the same formats.
    pub fn parser(offered: &[Self]) -> impl TypedValueParser<Value = Self> + use<> {
        // The variants' doc comments are not for `--help`.
        let names = offered
            .iter()
            .filter_map(Self::to_possible_value)
            .map(|name| name.help(None::<&str>));
        PossibleValuesParser::new(names).try_map(|name| Self::from_str(&name, true))
    }

    /// One variable serves all tools, so a tool that lacks its format goes by stdout.
    fn of_stdout(offered: &[Self], console: &Console) -> Result<Self> {
        if let Some(name) = &console.default_format {
            let format = Self::from_str(name, true).map_err(|_| {
                Error::usage(format!("TDTOOLS_FORMAT: there is no format `{name}`"))
                    .with_fix("set it to text, json or csv, or unset it")
            })?;
            if offered.contains(&format) {
                return Ok(format);
            }
        }
        Ok(if console.stdout_is_terminal {
            Self::Text
        } else {
            Self::Json
        })
    }

    fn of_file(path: &Path) -> Option<Self> {
        const ENDINGS: &[(&str, Format)] = &[
            (".txt", Format::Text),
            (".csv", Format::Csv),
            (".html", Format::Html),
            (".htm", Format::Html),
            (".md", Format::Markdown),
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
        let stdout_names = ["-", "/dev/stdout", "/dev/fd/1"].map(Path::new);
        self.output
            .as_deref()
            .filter(|path| !stdout_names.contains(path))
    }

    /// The format that an option names, or else the one that suits the file or stdout.
    pub(super) fn choose(&self, offered: &[Format], console: &Console) -> Result<Format> {
        if let Some(format) = self.named_format() {
            return Ok(format);
        }
        let Some(path) = self.file() else {
            return Format::of_stdout(offered, console);
        };

        let format = Format::of_file(path).unwrap_or(Format::Json);
        let extension = path.extension().unwrap_or_default();
        let is_foreign = FOREIGN.iter().any(|it| extension.eq_ignore_ascii_case(it));
        if is_foreign || !offered.contains(&format) {
            let path = path.display();
            let message = format!("{path}: this tool does not write the format of that extension");
            return Err(
                Error::usage(message).with_fix("use .jsonl, .txt or .csv, or choose with --format")
            );
        }
        Ok(format)
    }

    fn named_format(&self) -> Option<Format> {
        if self.json {
            Some(Format::Json)
        } else if self.field_separator.is_some() {
            Some(Format::Csv)
        } else {
            self.format
        }
    }
}
