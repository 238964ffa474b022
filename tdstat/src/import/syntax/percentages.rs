//! Parses the percentages that perf prints for the top two levels of the tree. A plain `perf stat`
//! and `--topdown` hide the counts behind them.
//!
//! ```text
//! a listing    TopdownL1 (cpu_core) #   3.2 %  tma_bad_speculation
//!                                   #   5.1 %  tma_frontend_bound    (70.00%)
//!
//! a table      time,socket,ctrs,%  tma_frontend_bound,%  tma_retiring,
//!              1.000000000,S0,16,5.1,7.4,
//! ```

use super::{
    Format, Line, Reading, coverage, is_json, json,
    number::ungrouped,
    text::strip_remarks,
    without_margin,
    words::{is_aggregate, is_digits, is_scope, is_time},
};

/// The nodes that are shares of the slots on every CPU that has them.
const NODES: [&str; 12] = [
    "Frontend_Bound",
    "Bad_Speculation",
    "Backend_Bound",
    "Retiring",
    "Fetch_Latency",
    "Fetch_Bandwidth",
    "Branch_Mispredicts",
    "Machine_Clears",
    "Memory_Bound",
    "Core_Bound",
    "Light_Operations",
    "Heavy_Operations",
];

/// How the names of the groups of those nodes start.
pub(super) const HEADING: &str = "TopdownL";

/// A node's name, and its percent unless perf could not compute it.
pub type Percentage = (&'static str, Option<f64>);

/// A line of metrics, which may also have a count.
#[derive(Debug, Default)]
pub struct Metrics<'a> {
    /// The time, the scope and the coverage.
    pub reading: Reading<'a>,
    /// Whether the line owes nothing to the one above it, as a heading or a table's row.
    pub stands_alone: bool,
    pub percentages: Vec<Percentage>,
}

/// Why a table's row does not tell what each of its values is of.
pub enum BadRow {
    /// It has too few values, or too many.
    Uneven,
    /// It has a hybrid CPU's types of core, and not plainly one after the other.
    Mixed,
}

impl BadRow {
    pub fn message(&self) -> &'static str {
        match self {
            Self::Uneven => "this row does not have one value for each column of its table",
            Self::Mixed => "this row does not show which type of core each value is of",
        }
    }
}

/// A parser that remembers the head of a table.
#[derive(Default)]
pub struct MetricsParser {
    /// The node of each column of values.
    columns: Vec<Option<&'static str>>,
    /// What is between the columns, unless that is blanks.
    separator: Option<char>,
    /// Whether the line before was the head, or a row without a time.
    follows_table: bool,
}

impl MetricsParser {
    /// Finds the metrics in `text`, which was parsed to `line`. A count without a node's percentage
    /// has none.
    pub fn parse<'a>(
        &mut self,
        line: &Line<'a>,
        text: &'a str,
    ) -> Result<Option<Metrics<'a>>, BadRow> {
        let bare = without_margin(text);
        let metrics = match line {
            Line::Count(reading) => of_count(reading, bare),
            Line::Other if is_json(bare) => Some(of_object(bare)),
            Line::Other | Line::Continued { .. } => match of_text(bare).or_else(|| of_csv(text)) {
                None if !self.read_head(bare) => self.read_row(bare)?,
                metrics => metrics,
            },
            _ => {
                self.follows_table = false;
                None
            }
        };

        match metrics {
            Some(metrics) if is_mixed(&metrics.percentages) => Err(BadRow::Mixed),
            metrics => Ok(metrics),
        }
    }

    /// Takes the columns from the head of a table, and tells whether the line was one.
    fn read_head(&mut self, line: &str) -> bool {
        let mut line = line.to_ascii_lowercase();
        if !line.contains("retiring") && !line.contains("_bound") {
            return false;
        }

        // Up to perf 6.2, the names have blanks in them, and one is in the singular.
        line = line.replace("branch mispredict", "branch_mispredicts");
        for name in NODES.map(str::to_ascii_lowercase) {
            line = line.replace(&name.replace('_', " "), &name);
        }

        let separator = line.chars().find(|c| ",;|\t".contains(*c));
        let columns: Vec<_> = fields(&line, separator)
            .into_iter()
            .filter(|field| *field != "%")
            .skip_while(|field| !field.contains("tma_") && node_named(field).is_none())
            .map(node_named)
            .collect();
        if columns.iter().flatten().count() < 2 {
            return false;
        }

        *self = Self {
            columns,
            separator,
            follows_table: true,
        };
        true
    }

    /// Reads `[time] [scope [CPUs]] value...`. Without a time, a program could have printed that,
    /// so it must follow the head or another such row.
    fn read_row<'a>(&mut self, line: &str) -> Result<Option<Metrics<'a>>, BadRow> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        let fields = fields(line, self.separator);
        if fields.iter().all(|field| field.is_empty()) {
            return Ok(None);
        }
        if is_time(fields[0]) || fields[0] == "summary" {
            self.follows_table = false;
        } else if !self.follows_table {
            return Ok(None);
        }

        let (head, values) = fields.split_at(fields.len().saturating_sub(self.columns.len()));
        let is_even =
            values.len() == self.columns.len() && values.iter().all(|value| is_value(value));
        if let Some(reading) = labels(head).filter(|_| is_even) {
            let columns = self.columns.iter().zip(values);
            return Ok(Some(Metrics {
                reading,
                stands_alone: true,
                percentages: columns
                    .filter_map(|(node, value)| Some(((*node)?, percent(value))))
                    .collect(),
            }));
        }

        // An idle CPU's row has only its labels.
        if labels(&fields).is_some() {
            return Ok(None);
        }
        let mut filled = fields.iter().filter(|field| !field.is_empty());
        if filled.next_back().is_some_and(|last| is_value(last)) {
            return Err(BadRow::Uneven);
        }
        self.follows_table = false;
        Ok(None)
    }
}

/// Whether a row has a node twice, and is not made of whole sets of level 1. perf names no PMU in
/// a table, and may put one type of core's columns among the other's.
fn is_mixed(row: &[Percentage]) -> bool {
    let has_repeat = |set: &[Percentage]| {
        (1..set.len()).any(|at| set[..at].iter().any(|(node, _)| *node == set[at].0))
    };
    let is_level_1 = |set: &[Percentage]| {
        let sum: f64 = set.iter().filter_map(|(_, percent)| *percent).sum();
        let has_node = |node| set.iter().any(|(own, _)| own == node);
        NODES[..4].iter().all(has_node) && (sum == 0.0 || (90.0..=110.0).contains(&sum))
    };
    has_repeat(row) && !row.chunks(4).all(is_level_1)
}

fn of_count<'a>(reading: &Reading<'a>, line: &'a str) -> Option<Metrics<'a>> {
    if !line.contains('%') && !line.contains("percent") {
        return None;
    }

    let percentage = match reading.format {
        Format::Text => after_hash(line.split_once('#')?.1)?,
        Format::Csv => last_of_csv(line)?.1?,
        Format::Json => *of_object(line).percentages.first()?,
    };
    Some(Metrics {
        reading: reading.clone(),
        stands_alone: false,
        percentages: vec![percentage],
    })
}

/// Reads `[time] [scope [CPUs]] [heading] # metric [( +- spread )] [(coverage)]`.
fn of_text(line: &str) -> Option<Metrics<'_>> {
    let (head, metric) = line.split_once('#')?;
    if !is_value(metric.split_whitespace().next()?) {
        return None;
    }

    let heading = head.split_once(HEADING);
    let head = heading.map_or(head, |(before, _)| before);
    let mut reading = labels(&fields(head, None))?;
    strip_remarks(line, &mut reading);

    Some(Metrics {
        reading,
        stands_alone: heading.is_some(),
        percentages: Vec::from_iter(after_hash(metric)),
    })
}

/// Reads `3.2 %  tma_retiring`, which remarks in brackets may follow.
fn after_hash(metric: &str) -> Option<Percentage> {
    let metric = metric.split('(').next()?.trim();
    let (value, unit) = metric.split_once([' ', '\t'])?;
    Some((node_of_unit(unit)?, percent(value)))
}

/// Reads the fields `[time] [scope [CPUs]] "" [run-time coverage] ... (value unit | heading)`.
pub(super) fn of_csv(line: &str) -> Option<Metrics<'_>> {
    // A tab is no margin here, since it may be the separator.
    let (fields, percentage) = last_of_csv(line.trim_start_matches([' ', '>']))?;
    let gap = fields.iter().position(|field| field.is_empty())?;

    let mut reading = labels(&fields[..gap])?;
    if let [_, run_time, percent, ..] = fields[gap..]
        && is_digits(run_time)
    {
        reading.coverage = coverage(percent);
    }

    Some(Metrics {
        reading,
        stands_alone: percentage.is_none(),
        percentages: Vec::from_iter(percentage),
    })
}

/// The fields before a line's percentage or heading, and the percentage.
fn last_of_csv(line: &str) -> Option<(Vec<&str>, Option<Percentage>)> {
    let start = line
        .find(HEADING)
        .or_else(|| line.find("percent "))
        .or_else(|| line.rfind('%'))?;
    let (head, last) = line.split_at(start);
    let separator = head.trim_end_matches([' ', '"']).chars().next_back();
    let separator = separator.filter(|sign| !sign.is_alphanumeric())?;
    let mut fields = fields(head, Some(separator));
    fields.pop();
    if last.starts_with(HEADING) {
        return Some((fields, None));
    }

    let node = node_of_unit(last.split([separator, '"']).next()?)?;
    let value = fields.pop().filter(|value| is_value(value))?;
    // Where the separator is also the decimal mark, the field may be only the fraction.
    if separator == ',' && is_digits(value) && fields.last().is_some_and(|it| is_digits(it)) {
        return None;
    }
    Some((fields, Some((node, percent(value)))))
}

/// Reads an object of a listing, which has one metric, or of a table, whose keys are the units.
fn of_object(line: &str) -> Metrics<'_> {
    let mut metrics = Metrics::default();
    let mut own_value = None;
    let mut own_node = None;

    let mut rest = line;
    while let Some((key, value, after)) = json::member(rest) {
        match key {
            "metric-value" => own_value = percent(value),
            "metric-unit" => own_node = node_of_unit(value),
            "metricgroup" => metrics.stands_alone = true,
            _ => match node_of_unit(key) {
                Some(node) => {
                    metrics.stands_alone = true;
                    metrics.percentages.push((node, percent(value)));
                }
                None => _ = json::read_label(key, value, &mut metrics.reading),
            },
        }
        rest = after;
    }

    let own = own_node.map(|node| (node, own_value));
    metrics.percentages.extend(own);
    metrics
}

/// Splits a line at its separator, or else at blanks.
fn fields(line: &str, separator: Option<char>) -> Vec<&str> {
    match separator {
        Some(separator) => line
            .split(separator)
            .map(|field| field.trim_matches([' ', '"']))
            .collect(),
        None => line.split_whitespace().collect(),
    }
}

/// Reads `[time] [scope [CPUs]]`, if the fields are that and no more.
fn labels<'a>(fields: &[&str]) -> Option<Reading<'a>> {
    let (time_s, fields) = match fields {
        [time, rest @ ..] if is_time(time) => (ungrouped(time), rest),
        ["summary", rest @ ..] => (None, rest),
        _ => (None, fields),
    };
    let scope = match fields {
        [scope, cpus] if is_aggregate(scope) && is_digits(cpus) => (*scope).into(),
        _ => fields.join(" "),
    };

    (scope.is_empty() || is_scope(&scope)).then(|| Reading {
        time_s,
        scope: scope.into(),
        ..Reading::default()
    })
}

/// The node in a unit such as `%  tma_retiring` or `percent of slots  retiring`.
fn node_of_unit(unit: &str) -> Option<&'static str> {
    let unit = unit.trim();
    if !unit.starts_with('%') && !unit.starts_with("percent") {
        return None;
    }
    node_named(unit)
}

/// The node that the last word of a text names.
fn node_named(text: &str) -> Option<&'static str> {
    let word = text.split_whitespace().next_back()?;
    let name = word.strip_prefix("tma_").unwrap_or(word);
    NODES
        .into_iter()
        .find(|node| node.eq_ignore_ascii_case(name))
}

/// Whether a field is a percent, or stands for one that perf could not compute.
fn is_value(field: &str) -> bool {
    ["", "nan", "-nan"].contains(&field) || percent(field).is_some()
}

fn percent(field: &str) -> Option<f64> {
    let field = field.trim_end_matches('%');
    match field.strip_prefix('-') {
        Some(size) => ungrouped(size).map(|size| -size),
        None => ungrouped(field).filter(|_| !is_time(field)),
    }
}
