//! The format of the data files: named blocks of `keyword key value` lines, which build on one
//! another.
//!
//! ```text
//! [base]
//! let width 4
//! set slots $width * cycles
//! set counters 4
//!
//! [wide]
//! use base
//! let width 6
//! set counters -
//! ```
//!
//! `use` brings in the lines of another block. A later line replaces an earlier one with the same
//! keyword and key, and the value `-` withdraws it. A `$name` takes the latest `let`, even in an
//! inherited line. So the block `wide` has no `counters`, and its `slots` is `6 * cycles`.

use rustc_hash::FxHashMap;
use std::{borrow::Cow, iter};
use unicase::Ascii;

/// The value that withdraws an inherited line.
const WITHDRAWN: &str = "-";

/// Stops a `let` that is defined through itself.
const NESTING_LIMIT: u8 = 8;

/// A block as it is written, without the blocks that it uses.
#[derive(Debug, Clone, Copy)]
pub struct BlockText {
    header: &'static str,
    body: &'static str,
    first_line: &'static str,
}

impl BlockText {
    /// Reads the text of one block, from after the `[` of its header.
    fn parse(text: &'static str) -> Option<Self> {
        let (header, body) = text.split_once([']'])?;
        let body = body.trim_ascii_start();
        Some(Self {
            header,
            body,
            first_line: body.lines().next().unwrap_or_default(),
        })
    }

    /// The first of the block's names.
    pub fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// The names in the block's header.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.header.split([' '])
    }

    /// The rest of the first line, if it starts with `keyword`.
    pub fn opening(self, keyword: &str) -> Option<&'static str> {
        self.first_line.strip_prefix(keyword)?.strip_prefix(' ')
    }
}

/// All blocks. Only those that a machine needs are read past their first line.
pub struct Library {
    /// The blocks, in the order of the files.
    pub sources: Vec<BlockText>,
    by_name: FxHashMap<&'static str, BlockText>,
}

impl Library {
    /// Finds the blocks in a text that has no comments, and one space between words.
    pub fn new(text: &'static str) -> Self {
        let sources: Vec<_> = text.split('[').filter_map(BlockText::parse).collect();
        let by_name = sources
            .iter()
            .flat_map(|&source| source.names().map(move |name| (name, source)))
            .collect();
        Self { sources, by_name }
    }

    /// The block that has this among its names.
    pub fn source(&self, name: &str) -> Option<BlockText> {
        self.by_name.get(name).copied()
    }

    /// A block with all that it uses; empty if there is none of this name.
    pub fn block(&self, name: &str) -> Block {
        let mut lines = Vec::new();
        self.include(name, &mut lines, &mut Vec::new());

        // A key may use a `let` that comes after it.
        let mut definitions = Block::default();
        for &(keyword, key, value) in &lines {
            if keyword == "let" {
                definitions.push(keyword, key.into(), value.into());
            }
        }

        let mut block = Block::default();
        block.latest.reserve(lines.len());
        for (keyword, key, value) in lines {
            if key.contains('$') {
                block.push(keyword, definitions.text(key).into(), value.into());
            } else {
                block.push(keyword, key.into(), value.into());
            }
        }
        block
    }

    /// Adds the lines of a block, with those of each block that it uses and that is not yet `seen`.
    fn include(&self, name: &str, lines: &mut Vec<WrittenLine>, seen: &mut Vec<&'static str>) {
        let Some(source) = self.source(name) else {
            return;
        };
        if seen.contains(&source.name()) {
            return;
        }
        seen.push(source.name());

        for (keyword, rest) in source.body.lines().map(first_word) {
            if keyword == "use" {
                for base in rest.split(' ') {
                    self.include(base, lines, seen);
                }
            } else {
                let (key, value) = first_word(rest);
                lines.push((keyword, key, value));
            }
        }
    }
}

/// The keyword, key and value of a line in a file.
type WrittenLine = (&'static str, &'static str, &'static str);

#[derive(Debug, Clone)]
struct Line {
    keyword: &'static str,
    key: Cow<'static, str>,
    value: Cow<'static, str>,
    /// The index of the line that this one replaces.
    replaces: Option<usize>,
}

/// The lines of a block and of all that it uses. The case of a key does not matter.
#[derive(Debug, Clone, Default)]
pub struct Block {
    lines: Vec<Line>,
    /// The index of the latest line for each keyword and key.
    latest: FxHashMap<(&'static str, Ascii<Cow<'static, str>>), usize>,
}

impl Block {
    fn push(&mut self, keyword: &'static str, key: Cow<'static, str>, value: Cow<'static, str>) {
        let index = self.lines.len();
        let replaces = self
            .latest
            .insert((keyword, Ascii::new(key.clone())), index);
        self.lines.push(Line {
            keyword,
            key,
            value,
            replaces,
        });
    }

    /// The latest value of a key, unless that withdraws it.
    pub fn get(&self, keyword: &str, key: &str) -> Option<&str> {
        self.history(keyword, key)
            .next()
            .filter(|&value| value != WITHDRAWN)
    }

    /// Every value that a key was given, the latest first.
    pub fn history(&self, keyword: &str, key: &str) -> impl Iterator<Item = &str> {
        self.lines_of(keyword, key).map(|line| &*line.value)
    }

    /// A key in the case in which it is written.
    pub fn spelling(&self, keyword: &str, key: &str) -> Option<&str> {
        self.lines_of(keyword, key).next().map(|line| &*line.key)
    }

    fn lines_of(&self, keyword: &str, key: &str) -> impl Iterator<Item = &Line> {
        let latest = self.latest.get(&(keyword, Ascii::new(key.into()))).copied();
        iter::successors(latest, |&index| self.lines[index].replaces)
            .map(|index| &self.lines[index])
    }

    /// The keys and values of a keyword, in the order in which the keys first appear.
    pub fn all(&self, keyword: &str) -> Vec<(&str, &str)> {
        let mut all: Vec<(&str, &str)> = Vec::new();
        for (key, value) in self.as_written(keyword) {
            match all.iter_mut().find(|(known, _)| *known == key) {
                Some((_, earlier)) => *earlier = value,
                None => all.push((key, value)),
            }
        }
        all.retain(|&(_, value)| value != WITHDRAWN);
        all
    }

    /// The key and value of every line of a keyword, also of those that later lines replace.
    pub fn as_written(&self, keyword: &str) -> impl Iterator<Item = (&str, &str)> {
        self.lines
            .iter()
            .filter(move |line| line.keyword == keyword)
            .map(|line| (&*line.key, &*line.value))
    }

    /// The value of a `set` line.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.get("set", name)
    }

    /// Adds a `let` line.
    pub fn define(&mut self, name: &'static str, value: String) {
        self.push("let", name.into(), value.into());
    }

    /// Replaces each `$name` by its `let`.
    pub fn text(&self, text: &str) -> String {
        self.expand(text, Syntax::Text, NESTING_LIMIT)
    }

    /// Replaces each `$name` by its `let`, in parentheses if that is more than a word.
    pub fn formula(&self, text: &str) -> String {
        self.expand(text, Syntax::Formula, NESTING_LIMIT)
    }

    fn expand(&self, text: &str, syntax: Syntax, depth_left: u8) -> String {
        let mut parts = text.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part
                .find(|c: char| !c.is_ascii_alphanumeric() && c != '-')
                .unwrap_or(part.len());
            let (name, rest) = part.split_at(end);
            let value = match self.get("let", name) {
                Some(value) if depth_left > 0 => self.expand(value, syntax, depth_left - 1),
                _ => format!("${name}"),
            };

            if syntax == Syntax::Formula && value.contains(' ') {
                expanded.extend(["(", &value, ")", rest]);
            } else {
                expanded.extend([&value, rest]);
            }
        }
        expanded
    }
}

/// What a `$name` is replaced in. In a formula, its value must stay one operand.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Text,
    Formula,
}

/// Splits a text into its first word and the rest.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ']).unwrap_or((text, ""))
}

/// Reads `0x03..0x0a,0x32` as inclusive ranges. The `0x` is optional.
pub fn hex_ranges(text: &str) -> impl Iterator<Item = (u64, u64)> {
    text.split([',']).filter_map(|range| {
        let (first, last) = range.split_once(['.']).unwrap_or((range, range));
        Some((hex(first)?, hex(last.trim_start_matches('.'))?))
    })
}

/// Reads a hex number. The `0x` is optional.
pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}
