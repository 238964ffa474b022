//! The counts of a file, by scope and event. Only the open interval and the sums are kept.
//!
//! Scopes and events are known by their indexes in `Table::scopes` and `Table::names`.

use super::{
    event_name::EventName,
    imported_count::{Cell, Completeness, ImportedCount, Sum},
};
use crate::import::syntax::{Reading, Value, is_duration};
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Error, Result,
    record::{ALL, ScopeKind},
};
use std::{collections::BTreeMap, mem};

const MOST_EVENTS: usize = 20_000;
/// The limit of scopes times events times repeats. It allows 500 CPUs with 4,000 events, or
/// 100,000 threads with 20.
const MOST_CELLS: usize = 2_000_000;

#[derive(Default)]
pub struct Table {
    pub names: Vec<EventName>,
    pub scopes: Vec<ScopeCounts>,
    /// The scopes that have lines in the open interval.
    open_scopes: Vec<usize>,
    /// The scope and event of the latest line.
    last_cell: Option<(usize, usize)>,
    event_ids: FxHashMap<String, usize>,
    /// The index of each scope, by workload and then by label.
    scope_ids: Vec<FxHashMap<String, usize>>,
    /// Room in which a label is put together, so that no line needs an allocation.
    label_buffer: String,
    /// The table's size, to be held against `MOST_CELLS`.
    total_cells: usize,
}

/// The counts of one CPU, thread, cgroup or the like.
#[derive(Default)]
pub struct ScopeCounts {
    pub label: String,
    /// Which of the file's workloads it belongs to.
    pub workload: usize,
    /// The core or socket that takes its counts, and is shown in its place.
    parent: Option<usize>,
    /// The sums by repeat, and then by event.
    pub sums: Vec<Vec<Sum>>,
    /// The open interval by event, which is empty until the scope has a line in it.
    cells: Vec<Cell>,
    /// One more than the highest index of an event that the scope has had.
    width: usize,
}

/// The counts that the scopes within one core or socket had in an interval.
#[derive(Default)]
struct ChildCounts {
    by_event: Vec<Vec<ImportedCount>>,
    /// The events that a child lacks, although it did count other events of their PMU.
    partial_events: FxHashSet<usize>,
}

impl Table {
    pub fn has_event(&self, event: &str) -> bool {
        self.event_ids.contains_key(event)
    }

    /// The cell that a line belongs to, which is added if it is new.
    pub fn cell(&mut self, workload: usize, reading: &Reading) -> Result<&mut Cell> {
        let event = self.event_id(reading)?;
        let scope_id = self.scope_id(workload, reading);

        let scope = &mut self.scopes[scope_id];
        if scope.cells.is_empty() {
            self.open_scopes.push(scope_id);
        }
        if event >= scope.cells.len() {
            self.total_cells += (event + 1).saturating_sub(scope.width) * scope.sums.len().max(1);
            scope.width = scope.width.max(event + 1);
            scope.cells.resize(scope.width, Cell::default());
        }

        if self.total_cells > MOST_CELLS {
            let message = format!(
                "more than the limit of {MOST_CELLS} counts, over all scopes, events and repeats"
            );
            let fix = "keep some of the scopes or events, with grep";
            return Err(Error::usage(message).with_fix(fix));
        }

        self.last_cell = Some((scope_id, event));
        Ok(&mut scope.cells[event])
    }

    /// The cell of the latest line, if its interval is still open.
    pub fn last_cell(&mut self) -> Option<&mut Cell> {
        let (scope, event) = self.last_cell?;
        self.scopes[scope].cells.get_mut(event)
    }

    /// Keeps the remarks that follow a skipped line from the cell of the line before it.
    pub fn forget_last_cell(&mut self) {
        self.last_cell = None;
    }

    fn event_id(&mut self, reading: &Reading) -> Result<usize> {
        if let Some(&id) = self.event_ids.get(&*reading.event) {
            return self.check_unit(id, reading).map(|()| id);
        }

        let id = self.names.len();
        if id == MOST_EVENTS {
            let message = format!("more than the limit of {MOST_EVENTS} different events");
            return Err(Error::usage(message));
        }
        self.event_ids.insert(reading.event.to_string(), id);
        self.names
            .push(EventName::new(&reading.event, reading.unit));
        Ok(id)
    }

    /// Fails on a count that could not be added to the event's earlier ones.
    fn check_unit(&self, event: usize, reading: &Reading) -> Result<()> {
        let EventName { event, unit, .. } = &self.names[event];
        if reading.unit == unit || !matches!(reading.value, Value::Counted(..)) {
            return Ok(());
        }

        let message = format!(
            "the unit of {event} is `{}` here, and was `{unit}` before",
            reading.unit
        );
        Err(Error::usage(message).with_fix("import the runs one at a time"))
    }

    fn scope_id(&mut self, workload: usize, reading: &Reading) -> usize {
        let label = match (&*reading.cgroup, &*reading.scope) {
            ("", "") => ALL,
            (only, "") | ("", only) => only,
            (cgroup, scope) => {
                self.label_buffer.clear();
                self.label_buffer.extend([cgroup, " ", scope]);
                &self.label_buffer
            }
        };

        if workload >= self.scope_ids.len() {
            self.scope_ids.resize_with(workload + 1, FxHashMap::default);
        }
        let ids = &mut self.scope_ids[workload];
        find_or_add_scope(ids, &mut self.scopes, workload, label)
    }

    /// Sends the counts of a scope to the core or socket with this `label`.
    pub fn set_parent(&mut self, scope: usize, label: &str) {
        let workload = self.scopes[scope].workload;
        let ids = &mut self.scope_ids[workload];
        let parent = find_or_add_scope(ids, &mut self.scopes, workload, label);
        self.scopes[scope].parent = Some(parent);
    }

    /// The scopes whose counts go to no parent.
    pub fn shown_scopes(&self) -> impl Iterator<Item = &ScopeCounts> {
        self.scopes.iter().filter(|scope| scope.parent.is_none())
    }

    /// Ends the open interval, and calls `take` with each shown scope and its counts, by event.
    ///
    /// `pmus` has the PMU of each event, where that is known.
    pub fn close_interval(
        &mut self,
        pmus: &[Option<&str>],
        mut take: impl FnMut(&mut Self, usize, &mut [Option<ImportedCount>]) -> Result<()>,
    ) -> Result<()> {
        let mut counts = Vec::new();
        let mut parents = BTreeMap::<usize, ChildCounts>::new();

        for scope in mem::take(&mut self.open_scopes) {
            self.close_scope(scope, &mut counts);
            match self.scopes[scope].parent {
                Some(parent) => parents
                    .entry(parent)
                    .or_default()
                    .add(&counts, &self.names, pmus),
                None => take(self, scope, &mut counts)?,
            }
        }

        for (parent, children) in parents {
            let mut counts = children.sums();
            self.scopes[parent].width = self.scopes[parent].width.max(counts.len());
            take(self, parent, &mut counts)?;
        }
        Ok(())
    }

    /// Empties the cells of a scope into `counts`.
    fn close_scope(&mut self, scope: usize, counts: &mut Vec<Option<ImportedCount>>) {
        let scope = &mut self.scopes[scope];
        let boxes_by_kind = count_boxes(scope, &self.names);

        counts.clear();
        for (name, cell) in self.names.iter().zip(scope.cells.drain(..)) {
            let kind = name.box_kind.as_deref();
            let boxes = kind.and_then(|kind| boxes_by_kind.get(kind).copied());
            counts.push((cell.lines > 0).then(|| cell.close(boxes.unwrap_or(1))));
        }
    }

    /// The sums of a scope in one repeat, by event.
    pub fn sums(&mut self, scope: usize, repeat: usize) -> &mut [Sum] {
        let scope = &mut self.scopes[scope];
        if repeat >= scope.sums.len() {
            self.total_cells += (repeat + 1 - scope.sums.len().max(1)) * scope.width;
            scope.sums.resize(repeat + 1, Vec::new());
        }

        scope.sums[repeat].resize(scope.width, Sum::default());
        &mut scope.sums[repeat]
    }
}

impl ChildCounts {
    fn add(
        &mut self,
        counts: &[Option<ImportedCount>],
        names: &[EventName],
        pmus: &[Option<&str>],
    ) {
        self.mark_partial_events(counts, pmus);

        self.by_event
            .resize(self.by_event.len().max(counts.len()), Vec::new());
        for ((parts, count), name) in self.by_event.iter_mut().zip(counts).zip(names) {
            // The percentages of CPUs have no sum, and nothing tells how to weigh them.
            let Some(count) = count.as_ref().filter(|_| !name.is_percentage()) else {
                continue;
            };

            // The same time passes on each CPU, so a duration is taken once.
            if !is_duration(&name.event) || (parts.is_empty() && count.value > Some(0.0)) {
                parts.push(*count);
            }
        }
    }

    fn mark_partial_events(&mut self, counts: &[Option<ImportedCount>], pmus: &[Option<&str>]) {
        let value = |event: usize| counts.get(event)?.as_ref()?.value;
        let busy_pmus: FxHashSet<_> = (0..pmus.len())
            .filter(|&event| value(event) > Some(0.0))
            .filter_map(|event| pmus[event])
            .collect();

        for (event, pmu) in pmus.iter().enumerate() {
            if value(event).is_none() && pmu.is_some_and(|pmu| busy_pmus.contains(pmu)) {
                self.partial_events.insert(event);
            }
        }
    }

    /// The counts of the parent, by event.
    fn sums(&self) -> Vec<Option<ImportedCount>> {
        let mut sums = Vec::with_capacity(self.by_event.len());
        for (event, parts) in self.by_event.iter().enumerate() {
            let completeness = if self.partial_events.contains(&event) {
                Completeness::Partial
            } else {
                Completeness::Complete
            };
            sums.push(ImportedCount::sum(parts, completeness));
        }
        sums
    }
}

/// The number of uncore boxes of each kind that have lines of their own in a scope.
///
/// With `-A`, each event of a kind has a line for each box. An event that has more lines than
/// another is also in several groups, so the least number is that of the boxes.
fn count_boxes<'a>(scope: &ScopeCounts, names: &'a [EventName]) -> FxHashMap<&'a str, u32> {
    let mut boxes_by_kind = FxHashMap::default();
    if ScopeKind::of(&scope.label) != ScopeKind::Cpu {
        return boxes_by_kind;
    }

    for (name, cell) in names.iter().zip(&scope.cells) {
        if let Some(kind) = name.box_kind.as_deref()
            && cell.lines > 0
        {
            let least = boxes_by_kind.entry(kind).or_insert(cell.lines);
            *least = cell.lines.min(*least);
        }
    }
    boxes_by_kind
}

fn find_or_add_scope(
    ids: &mut FxHashMap<String, usize>,
    scopes: &mut Vec<ScopeCounts>,
    workload: usize,
    label: &str,
) -> usize {
    if let Some(&id) = ids.get(label) {
        return id;
    }

    let id = scopes.len();
    ids.insert(label.into(), id);
    scopes.push(ScopeCounts {
        label: label.into(),
        workload,
        ..ScopeCounts::default()
    });
    id
}
