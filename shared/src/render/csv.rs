//! CSV with one header for all records, so that a file loads as one table.

use super::Renderer;
use crate::record::{Mark, Origin, Record, write_number};
use std::io::{self, Write};

const RESULTS: &str = "type,time_s,scope,pmu,name,parent,level,value,unit,error,coverage,amount,over_threshold,before,note";
const LISTINGS: &str = "type,pmu,name,parent,level,unit,precise,source,definition,description";

pub(super) struct Csv {
    started: bool,
    /// The lines under `LISTINGS`. Before results, as from `evgen` to `tdsample`, they are only an input.
    listed: Vec<u8>,
    separator: u8,
    quoting: csv_core::Writer,
}

/// A line under `RESULTS`.
#[derive(Default)]
struct Row<'a> {
    kind: &'a str,
    time_s: Option<f64>,
    scope: &'a str,
    pmu: &'a str,
    name: &'a str,
    /// From level 1 down to the row's own node.
    path: &'a [String],
    value: Option<f64>,
    unit: &'a str,
    error: Option<f64>,
    coverage: Option<f64>,
    amount: Option<f64>,
    over_threshold: Option<bool>,
    before: Option<f64>,
    note: &'a str,
}

impl<'a> Row<'a> {
    fn new(
        kind: &'a str,
        origin: &'a Origin,
        name: &'a str,
        value: Option<f64>,
        error: Option<f64>,
    ) -> Self {
        Self {
            kind,
            time_s: origin.time_s,
            scope: &origin.scope,
            pmu: &origin.pmu,
            name,
            value,
            error,
            ..Self::default()
        }
    }
}

enum Cell<'a> {
    Text(&'a str),
    Number(Option<f64>),
}
use Cell::{Number, Text};

impl Renderer for Csv {
    fn record(&mut self, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
        let note;
        let row = match record {
            Record::Count(count) => Row {
                unit: &count.unit,
                coverage: Some(count.coverage),
                note: count.reason.as_deref().unwrap_or_default(),
                ..Row::new(
                    "count",
                    &count.origin,
                    &count.event,
                    count.value,
                    count.error,
                )
            },
            Record::Node(node) => {
                note = caveats(&node.reason, &node.marks);
                Row {
                    path: &node.path,
                    unit: &node.unit,
                    coverage: Some(node.coverage),
                    amount: node.amount,
                    over_threshold: Some(node.over_threshold),
                    note: &note,
                    ..Row::new("node", &node.origin, &node.name, node.value, node.error)
                }
            }
            Record::Value(value) => {
                note = caveats(&value.reason, &value.marks);
                let row = Row::new(
                    "value",
                    &value.origin,
                    &value.name,
                    value.value,
                    value.error,
                );
                Row {
                    unit: &value.unit,
                    note: &note,
                    ..row
                }
            }
            Record::Finding(finding) => {
                let name = finding.path.last().map_or("", String::as_str);
                let row = Row::new(
                    "finding",
                    &finding.origin,
                    name,
                    finding.value,
                    finding.error,
                );
                Row {
                    path: &finding.path,
                    note: finding.verdict.name(),
                    ..row
                }
            }
            Record::Change(change) => Row {
                path: &change.path,
                unit: &change.unit,
                amount: change.amount_after,
                before: change.before,
                note: if change.significant {
                    "significant"
                } else {
                    ""
                },
                ..Row::new(
                    "change",
                    &change.origin,
                    &change.name,
                    change.after,
                    change.error,
                )
            },
            Record::Hotspot(hotspot) => Row {
                kind: "hotspot",
                scope: &hotspot.module,
                pmu: &hotspot.pmu,
                name: &hotspot.symbol,
                value: Some(hotspot.share),
                unit: "samples",
                amount: Some(hotspot.samples as f64),
                note: &hotspot.event,
                ..Row::default()
            },
            Record::Run(run) => {
                note = run.command.join(" ");
                Row {
                    kind: "run",
                    name: &note,
                    value: run.elapsed_s,
                    unit: "seconds",
                    note: &run.cpu,
                    ..Row::default()
                }
            }
            _ => return self.listing(record),
        };
        self.result(&row, out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if self.started || self.listed.is_empty() {
            return self.start(RESULTS, out);
        }
        self.start(LISTINGS, out)?;
        out.write_all(&self.listed)
    }
}

impl Csv {
    pub fn new(separator: u8) -> Self {
        Self {
            started: false,
            listed: Vec::new(),
            separator,
            quoting: csv_core::WriterBuilder::new().delimiter(separator).build(),
        }
    }

    fn result(&mut self, row: &Row, out: &mut Vec<u8>) -> io::Result<()> {
        self.start(RESULTS, out)?;
        let cells = [
            Text(row.kind),
            Number(row.time_s),
            Text(row.scope),
            Text(row.pmu),
            Text(row.name),
            Text(row.path.iter().nth_back(1).map_or("", String::as_str)),
            Number((!row.path.is_empty()).then_some(row.path.len() as f64)),
            Number(row.value),
            Text(row.unit),
            Number(row.error),
            Number(row.coverage),
            Number(row.amount),
            row.over_threshold.map_or(Text(""), flag),
            Number(row.before),
            Text(row.note),
        ];
        self.line(&cells, out)
    }

    fn listing(&mut self, record: &Record) -> io::Result<()> {
        let mut cells = [const { Text("") }; 10];
        let [
            kind,
            pmu,
            name,
            parent,
            level,
            unit,
            precise,
            source,
            definition,
            description,
        ] = &mut cells;
        match record {
            Record::Event(event) => {
                [*kind, *pmu, *name, *source] =
                    ["event", &event.pmu, &event.name, &event.source].map(Text);
                [*precise, *definition, *description] = [
                    flag(event.precise),
                    Text(&event.encoding),
                    Text(&event.description),
                ];
            }
            Record::Metric(metric) => {
                [*kind, *pmu, *name, *unit] =
                    ["metric", &metric.pmu, &metric.name, &metric.unit].map(Text);
                [*parent, *level] = [
                    Text(metric.parent.as_deref().unwrap_or_default()),
                    Number(metric.level.map(f64::from)),
                ];
                [*definition, *description] = [Text(&metric.formula), Text(&metric.description)];
            }
            Record::Pmu(found) => {
                [*kind, *pmu, *name, *definition] =
                    ["pmu", &found.name, &found.name, &found.cpus].map(Text)
            }
            Record::Group(group) => [*kind, *definition] = ["group", &group.perf].map(Text),
            _ => return Ok(()),
        }
        let mut line = Vec::new();
        self.line(&cells, &mut line)?;
        self.listed.write_all(&line)
    }

    fn start(&mut self, header: &str, out: &mut Vec<u8>) -> io::Result<()> {
        if std::mem::replace(&mut self.started, true) {
            return Ok(());
        }
        self.line(&Vec::from_iter(header.split(',').map(Text)), out)
    }

    fn line(&self, cells: &[Cell], out: &mut Vec<u8>) -> io::Result<()> {
        for cell in cells {
            match *cell {
                // The apostrophe keeps a spreadsheet from running the text as a formula.
                Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                    self.text(&format!("'{text}"), out)
                }
                Text(text) => self.text(text, out),
                Number(Some(number)) => write_number(out, number)?,
                Number(None) => {}
            }
            out.push(self.separator);
        }
        out.pop();
        out.write_all(b"\n")
    }

    fn text(&self, text: &str, out: &mut Vec<u8>) {
        if !self.quoting.should_quote(text.as_bytes()) {
            return out.extend_from_slice(text.as_bytes());
        }
        let mut quoted = vec![0; 2 * text.len()];
        let (_, _, length) = csv_core::quote(text.as_bytes(), &mut quoted, b'"', b'"', true);
        out.extend([b"\"", &quoted[..length], b"\""].concat());
    }
}

fn flag(flag: bool) -> Cell<'static> {
    Text(if flag { "true" } else { "false" })
}

fn caveats(reason: &Option<String>, marks: &[Mark]) -> String {
    reason
        .as_deref()
        .into_iter()
        .chain(marks.iter().map(|mark| mark.name()))
        .collect::<Vec<_>>()
        .join("; ")
}
