//! Styled lines, paragraphs and tables that fit a terminal.

use crate::render::printable;
use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ALERT: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// A space at which a paragraph is not broken.
pub const GLUE: char = '\u{a0}';

/// Lines longer than this are hard to read, however wide the terminal.
const PROSE_WIDTH: usize = 100;

/// Styles text and makes it printable. It is the one way for text from a record to reach a page.
pub fn paint(style: Style, text: impl AsRef<str>) -> String {
    match text.as_ref() {
        "" => String::new(),
        text if style.is_plain() => printable(text).into(),
        text => format!("{style}{}{style:#}", printable(text)),
    }
}

/// Cuts text to `width` columns, with a sign that it was cut.
pub fn clip(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.len() > width && text.is_ascii() {
        return [&text[..width.saturating_sub(1)], "…"].concat();
    }
    if text.len() <= width || display_width(&text) <= width {
        return text.into();
    }

    let mut clipped = String::new();
    let mut used = 0;
    for c in text.chars() {
        used += display_width(c.encode_utf8(&mut [0; 4]));
        if used >= width {
            break;
        }
        clipped.push(c);
    }
    clipped + "…"
}

/// Draws a bar over `percent` of `width` columns, to an eighth of a column.
pub fn bar(percent: f64, width: usize) -> String {
    let eighths = (percent.clamp(0.0, 100.0) / 100.0 * (width * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Pads painted text to `width` columns. `align` is `<` or `>`, as in `format!`.
pub fn pad(text: &str, align: char, width: usize) -> String {
    let padding = " ".repeat(width.saturating_sub(display_width(text)));
    if align == '>' {
        padding + text
    } else {
        [text, &padding].concat()
    }
}

/// Lines of painted text, for a screen of a given width.
pub struct Page {
    pub width: usize,
    text: String,
    /// Whether a blank line is owed before the next line.
    gap: bool,
    started: bool,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            text: String::new(),
            gap: false,
            started: false,
        }
    }

    /// Takes the lines that were added since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Asks for one blank line before the next line, unless that is the first.
    pub fn gap(&mut self) {
        self.gap = self.started;
    }

    /// Adds a line of painted text.
    pub fn line(&mut self, line: impl AsRef<str>) {
        if std::mem::take(&mut self.gap) {
            self.text.push('\n');
        }
        self.started = true;
        self.text.push_str(line.as_ref().trim_end());
        self.text.push('\n');
    }

    /// Wraps plain text after a painted `lead`, and indents its further lines by `hang`.
    pub fn paragraph(&mut self, lead: &str, hang: usize, style: Style, text: &str) {
        let first_indent = " ".repeat(display_width(lead));
        let indent = " ".repeat(hang);
        // A name or a path that is broken cannot be copied.
        let options = textwrap::Options::new(self.width.min(PROSE_WIDTH))
            .initial_indent(&first_indent)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);

        for (index, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            let start = if index == 0 { lead } else { &indent };
            let words = paint(style, line.trim_start().replace(GLUE, " "));
            self.line([start, &words].concat());
        }
    }

    /// Adds short facts, on as few lines as they fit.
    pub fn facts(&mut self, facts: &[String]) {
        let mut lines: Vec<String> = Vec::new();
        for fact in facts {
            match lines.last_mut() {
                Some(line) if display_width(line) + 3 + display_width(fact) <= self.width => {
                    *line += &format!(" · {fact}")
                }
                _ => lines.push(fact.clone()),
            }
        }

        for line in lines {
            self.line(paint(DIM, line));
        }
    }

    /// Adds a table of painted cells. `layout` has a `<` or `>` for each column, after the spaces
    /// to put before it: `"<  >"` is a left-aligned column, two spaces and a right-aligned one.
    /// A column with no text takes no room.
    pub fn table(&mut self, layout: &str, rows: &[Vec<String>]) {
        let columns: Vec<_> = layout
            .split_inclusive(['<', '>'])
            .zip(column_widths(rows))
            .collect();

        for row in rows {
            let mut line = String::new();
            for (cell, &(spec, width)) in row.iter().zip(&columns) {
                if width > 0 {
                    let align = if spec.ends_with('>') { '>' } else { '<' };
                    line += spec.trim_end_matches(align);
                    line += &pad(cell, align, width);
                }
            }
            self.line(line);
        }
    }

    /// The width that is left beside a table of these rows.
    pub fn room_beside(&self, layout: &str, rows: &[Vec<String>]) -> usize {
        let columns = layout
            .split_inclusive(['<', '>'])
            .zip(column_widths(rows))
            .filter(|(_, width)| *width > 0);
        self.width
            .saturating_sub(columns.map(|(spec, width)| spec.len() - 1 + width).sum())
    }
}

fn column_widths(rows: &[Vec<String>]) -> impl Iterator<Item = usize> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    (0..count).map(|column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| display_width(cell))
            .max()
            .unwrap_or(0)
    })
}
