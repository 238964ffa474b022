//! CSV with one header for all records, so that a file loads as one table.

use super::Renderer;
use crate::record::{Mark, Origin, Record, write_number};
use std::{
    borrow::Cow,
    io::{self, Write},
};

const RESULT_HEADER: &str = "type,time_s,scope,pmu,name,parent,level,value,unit,error,coverage,\
                             amount,over_threshold,before,note";
const LISTING_HEADER: &str =
    "type,pmu,name,parent,level,unit,precise,source,definition,description";

pub(super) struct Csv {
    /// Whether the header has been written.
    started: bool,
    /// The rows of a listing. They wait for the end, since before results, as from `evgen` to
    /// `tdsample`, they are only an input.
    listed: Vec<u8>,
    separator: u8,
    quoting: csv_core::Writer,
}

/// A row under `RESULT_HEADER`.
#[derive(Default)]
struct ResultRow<'a> {
    kind: &'a str,
    time_s: Option<f64>,
    scope: &'a str,
    pmu: &'a str,
    name: Cow<'a, str>,
    /// The names from level 1 down to the row's own node.
    path: &'a [String],
    value: Option<f64>,
    unit: &'a str,
    error: Option<f64>,
    coverage: Option<f64>,
    amount: Option<f64>,
    over_threshold: Option<bool>,
    before: Option<f64>,
    note: Cow<'a, str>,
}

impl<'a> ResultRow<'a> {
    fn at(origin: &'a Origin) -> Self {
        Self {
            time_s: origin.time_s,
            scope: &origin.scope,
            pmu: &origin.pmu,
            ..Self::default()
        }
    }

    fn of(record: &'a Record) -> Option<Self> {
        Some(match record {
            Record::Count(count) => Self {
                kind: "count",
                name: count.event.as_str().into(),
                value: count.value,
                unit: &count.unit,
                error: count.error,
                coverage: Some(count.coverage),
                note: count.reason.as_deref().unwrap_or_default().into(),
                ..Self::at(&count.origin)
            },
            Record::Node(node) => Self {
                kind: "node",
                name: node.name.as_str().into(),
                path: &node.path,
                value: node.value,
                unit: &node.unit,
                error: node.error,
                coverage: Some(node.coverage),
                amount: node.amount,
                over_threshold: Some(node.over_threshold),
                note: caveats(&node.reason, &node.marks).into(),
                ..Self::at(&node.origin)
            },
            Record::Value(metric) => Self {
                kind: "value",
                name: metric.name.as_str().into(),
                value: metric.value,
                unit: &metric.unit,
                error: metric.error,
                note: caveats(&metric.reason, &metric.marks).into(),
                ..Self::at(&metric.origin)
            },
            Record::Finding(finding) => Self {
                kind: "finding",
                name: finding.path.last().map_or("", String::as_str).into(),
                path: &finding.path,
                value: finding.value,
                error: finding.error,
                note: finding.verdict.name().into(),
                ..Self::at(&finding.origin)
            },
            Record::Phase(phase) => Self {
                kind: "phase",
                name: phase.path.last().map_or("", String::as_str).into(),
                path: &phase.path,
                value: Some(phase.share),
                unit: "time",
                note: phase.verdict.name().into(),
                ..Self::at(&phase.origin)
            },
            Record::Change(change) => Self {
                kind: "change",
                scope: change.module.as_deref().unwrap_or(&change.origin.scope),
                name: change.name.as_str().into(),
                path: &change.path,
                value: change.after,
                unit: &change.unit,
                error: change.error,
                amount: change.amount_after,
                before: change.before,
                note: Cow::from(if change.significant {
                    "significant"
                } else {
                    ""
                }),
                ..Self::at(&change.origin)
            },
            Record::Hotspot(hotspot) => Self {
                kind: "hotspot",
                scope: &hotspot.module,
                pmu: &hotspot.pmu,
                name: hotspot.symbol.as_str().into(),
                value: Some(hotspot.share),
                unit: "samples",
                amount: Some(hotspot.samples as f64),
                note: hotspot.event.as_str().into(),
                ..Self::default()
            },
            Record::Region(region) => Self {
                kind: "region",
                pmu: region.tree.as_ref().map_or("", |it| &it.pmu),
                name: region.name.as_str().into(),
                value: Some(region.seconds),
                unit: "seconds",
                amount: Some(region.calls as f64),
                note: region.tree.iter().map(|it| it.tree.gist()).collect(),
                ..Self::default()
            },
            Record::Function(function) => Self {
                kind: "function",
                scope: &function.module,
                pmu: &function.pmu,
                name: function.symbol.as_str().into(),
                value: Some(function.share),
                unit: "cycles",
                amount: Some(function.tree.samples as f64),
                note: function.tree.gist().into(),
                ..Self::default()
            },
            Record::Branch(branch) => Self {
                kind: "branch",
                scope: &branch.from.place.module,
                pmu: &branch.pmu,
                name: branch.from.place.to_string().into(),
                value: branch.mispredicted.map(|count| count as f64),
                unit: "branches",
                amount: Some(branch.taken as f64),
                note: format!("{} to {}", branch.from.address, branch.to.address).into(),
                ..Self::default()
            },
            Record::Run(run) => Self {
                kind: "run",
                name: run.command.join(" ").into(),
                value: run.elapsed_s,
                unit: "seconds",
                note: run.cpu.as_str().into(),
                ..Self::default()
            },
            _ => return None,
        })
    }

    /// The row that follows a finding with a cause.
    fn of_cause(record: &'a Record) -> Option<Self> {
        let Record::Finding(finding) = record else {
            return None;
        };
        let cause = finding.cause.as_ref()?;
        let mut shares = finding.evidence.iter().flat_map(|it| &it.shares);
        Some(Self {
            kind: "cause",
            name: cause.into(),
            value: shares.find(|it| it.cause == *cause).map(|it| it.share),
            note: "estimate".into(),
            ..Self::at(&finding.origin)
        })
    }

    fn cells(&self) -> [Cell<'_>; 15] {
        let parent = self.path.iter().nth_back(1).map_or("", String::as_str);
        let level = (!self.path.is_empty()).then_some(self.path.len() as f64);
        [
            Text(self.kind),
            Number(self.time_s),
            Text(self.scope),
            Text(self.pmu),
            Text(&self.name),
            Text(parent),
            Number(level),
            Number(self.value),
            Text(self.unit),
            Number(self.error),
            Number(self.coverage),
            Number(self.amount),
            flag(self.over_threshold),
            Number(self.before),
            Text(&self.note),
        ]
    }
}

/// A row under `LISTING_HEADER`.
#[derive(Default)]
struct ListingRow<'a> {
    kind: &'a str,
    pmu: &'a str,
    name: &'a str,
    parent: &'a str,
    level: Option<u8>,
    unit: &'a str,
    precise: Option<bool>,
    source: &'a str,
    definition: &'a str,
    description: &'a str,
}

impl<'a> ListingRow<'a> {
    fn of(record: &'a Record) -> Option<Self> {
        Some(match record {
            Record::Event(event) => Self {
                kind: "event",
                pmu: &event.pmu,
                name: &event.name,
                precise: Some(event.precise),
                source: &event.source,
                definition: &event.encoding,
                description: &event.description,
                ..Self::default()
            },
            Record::Metric(metric) => Self {
                kind: "metric",
                pmu: &metric.pmu,
                name: &metric.name,
                parent: metric.parent.as_deref().unwrap_or_default(),
                level: metric.level,
                unit: &metric.unit,
                definition: &metric.formula,
                description: &metric.description,
                ..Self::default()
            },
            Record::Pmu(pmu) => Self {
                kind: "pmu",
                pmu: &pmu.name,
                name: &pmu.name,
                definition: &pmu.cpus,
                ..Self::default()
            },
            Record::Group(group) => Self {
                kind: "group",
                definition: &group.perf,
                ..Self::default()
            },
            _ => return None,
        })
    }

    fn cells(&self) -> [Cell<'_>; 10] {
        [
            Text(self.kind),
            Text(self.pmu),
            Text(self.name),
            Text(self.parent),
            Number(self.level.map(f64::from)),
            Text(self.unit),
            flag(self.precise),
            Text(self.source),
            Text(self.definition),
            Text(self.description),
        ]
    }
}

enum Cell<'a> {
    Text(&'a str),
    Number(Option<f64>),
}
use Cell::{Number, Text};

impl Renderer for Csv {
    fn record(&mut self, record: Record, out: &mut Vec<u8>) -> io::Result<()> {
        if let Some(row) = ResultRow::of(&record) {
            self.start(RESULT_HEADER, out)?;
            self.line(&row.cells(), out)?;
            if let Some(cause) = ResultRow::of_cause(&record) {
                self.line(&cause.cells(), out)?;
            }
        } else if let Some(row) = ListingRow::of(&record) {
            let mut line = Vec::new();
            self.line(&row.cells(), &mut line)?;
            self.listed.extend(line);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if self.started || self.listed.is_empty() {
            return self.start(RESULT_HEADER, out);
        }
        self.start(LISTING_HEADER, out)?;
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

    /// Writes the header, unless one has been written.
    fn start(&mut self, header: &str, out: &mut Vec<u8>) -> io::Result<()> {
        if self.started {
            return Ok(());
        }
        self.started = true;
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

fn flag(flag: Option<bool>) -> Cell<'static> {
    Text(match flag {
        Some(true) => "true",
        Some(false) => "false",
        None => "",
    })
}

fn caveats(reason: &Option<String>, marks: &[Mark]) -> String {
    let mut caveats = Vec::from_iter(reason.as_deref());
    caveats.extend(marks.iter().map(|mark| mark.name()));
    caveats.join("; ")
}
