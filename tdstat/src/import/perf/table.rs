//! The counts of a file, by scope and event. Only the open interval and the sums are kept.

use super::{
    name::Name,
    tally::{Cell, ImportedCount, Sum},
};
use crate::import::syntax::{Reading, is_duration};
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Error, Result,
    record::{ALL, Span},
};
use std::collections::BTreeMap;

const MOST_EVENTS: usize = 20_000;
/// Of scopes times events times repeats: 500 CPUs with 4,000 events, or 100,000 threads with 20.
const MOST_CELLS: usize = 2_000_000;

#[derive(Default)]
pub struct Table {
    pub names: Vec<Name>,
    pub scopes: Vec<Scope>,
    /// The scopes that have lines in the open interval.
    open: Vec<usize>,
    /// The scope and name of the latest line.
    pub last: Option<(usize, usize)>,
    name_ids: FxHashMap<String, usize>,
    /// By workload.
    scope_ids: Vec<FxHashMap<String, usize>>,
    label: String,
    cells: usize,
}

#[derive(Default)]
pub struct Scope {
    pub label: String,
    /// Which of the file's workloads it belongs to.
    pub workload: usize,
    /// The wider scope that takes its counts, and is shown in its place.
    within: Option<usize>,
    /// By repeat, and then by name.
    pub sums: Vec<Vec<Sum>>,
    /// By name; empty while the scope is not open.
    cells: Vec<Cell>,
    width: usize,
}

impl Table {
    pub fn knows(&self, event: &str) -> bool {
        self.name_ids.contains_key(event)
    }

    pub fn cell(&mut self, workload: usize, reading: &Reading) -> Result<&mut Cell> {
        let (name, at) = (self.name(reading)?, self.scope(workload, reading));
        let scope = &mut self.scopes[at];
        if scope.cells.is_empty() {
            self.open.push(at);
        }
        if name >= scope.cells.len() {
            self.cells += (name + 1).saturating_sub(scope.width) * scope.sums.len().max(1);
            scope.width = scope.width.max(name + 1);
            scope.cells.resize(scope.width, Cell::default());
        }
        if self.cells > MOST_CELLS {
            let message = format!(
                "more than the limit of {MOST_CELLS} counts, over all scopes, events and repeats"
            );
            return Err(
                Error::usage(message).with_fix("keep some of the scopes or events, with grep")
            );
        }
        self.last = Some((at, name));
        Ok(&mut scope.cells[name])
    }

    pub fn last_cell(&mut self) -> Option<&mut Cell> {
        self.last
            .and_then(|(scope, name)| self.scopes[scope].cells.get_mut(name))
    }

    fn name(&mut self, reading: &Reading) -> Result<usize> {
        if let Some(&id) = self.name_ids.get(&*reading.event) {
            return Ok(id);
        }
        if self.names.len() == MOST_EVENTS {
            return Err(Error::usage(format!(
                "more than the limit of {MOST_EVENTS} different events"
            )));
        }
        self.name_ids
            .insert(reading.event.to_string(), self.names.len());
        self.names.push(Name::new(&reading.event, reading.unit));
        Ok(self.names.len() - 1)
    }

    fn scope(&mut self, workload: usize, reading: &Reading) -> usize {
        let label = match (&*reading.cgroup, &*reading.scope) {
            ("", "") => ALL,
            (only, "") | ("", only) => only,
            (cgroup, scope) => {
                self.label.clear();
                self.label.extend([cgroup, " ", scope]);
                &self.label
            }
        };
        self.scope_ids
            .resize_with(self.scope_ids.len().max(workload + 1), Default::default);
        find_or_add(
            &mut self.scope_ids[workload],
            &mut self.scopes,
            workload,
            label,
        )
    }

    pub fn put_within(&mut self, scope: usize, label: &str) {
        let workload = self.scopes[scope].workload;
        self.scopes[scope].within = Some(find_or_add(
            &mut self.scope_ids[workload],
            &mut self.scopes,
            workload,
            label,
        ));
    }

    pub fn shown(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(|scope| scope.within.is_none())
    }

    /// Ends the open interval, and hands over each scope that is shown with its tallies, by name.
    /// `pmus` has the PMU of each name, where that is sure.
    pub fn close_all(
        &mut self,
        pmus: &[Option<&str>],
        mut take: impl FnMut(&mut Self, usize, &mut [Option<ImportedCount>]) -> Result<()>,
    ) -> Result<()> {
        let (mut tallies, mut parts) = (
            Vec::new(),
            BTreeMap::<usize, Vec<Vec<ImportedCount>>>::new(),
        );
        // The sums that lack a CPU which did count other events of that PMU.
        let mut partial = FxHashSet::default();
        for scope in std::mem::take(&mut self.open) {
            self.close(scope, &mut tallies);
            let Some(wider) = self.scopes[scope].within else {
                take(self, scope, &mut tallies)?;
                continue;
            };
            let value = |name: usize| tallies.get(name).and_then(|tally| tally.as_ref()?.value);
            let known = || {
                pmus.iter()
                    .enumerate()
                    .filter_map(|(name, pmu)| Some((name, (*pmu)?)))
            };
            let busy = FxHashSet::from_iter(
                known()
                    .filter(|&(name, _)| value(name) > Some(0.0))
                    .map(|(_, pmu)| pmu),
            );
            let lacking =
                known().filter(|&(name, pmu)| value(name).is_none() && busy.contains(pmu));
            partial.extend(lacking.map(|(name, _)| (wider, name)));
            let parts = parts.entry(wider).or_default();
            parts.resize(parts.len().max(tallies.len()), Vec::new());
            for ((parts, tally), name) in parts.iter_mut().zip(&tallies).zip(&self.names) {
                // The same time passes on each CPU.
                parts.extend(tally.filter(|tally| {
                    !is_duration(&name.event) || (parts.is_empty() && tally.value > Some(0.0))
                }));
            }
        }
        parts.into_iter().try_for_each(|(scope, parts)| {
            self.scopes[scope].width = self.scopes[scope].width.max(parts.len());
            let sum = |(name, parts): (_, &Vec<_>)| {
                ImportedCount::sum(parts, partial.contains(&(scope, name)))
            };
            take(
                self,
                scope,
                &mut Vec::from_iter(parts.iter().enumerate().map(sum)),
            )
        })
    }

    fn close(&mut self, scope: usize, tallies: &mut Vec<Option<ImportedCount>>) {
        let Scope { label, cells, .. } = &mut self.scopes[scope];
        // With `-A`, each event of a kind of box has a line for each box. One that has more is also in several groups.
        let (mut boxes, is_one_cpu) = (FxHashMap::default(), Span::of(label) == Span::Cpu);
        for (name, cell) in self
            .names
            .iter()
            .zip(&*cells)
            .filter(|(_, cell)| cell.lines > 0)
        {
            if let Some(kind) = name.boxes.as_ref().filter(|_| is_one_cpu) {
                boxes
                    .entry(kind)
                    .and_modify(|least: &mut u32| *least = cell.lines.min(*least))
                    .or_insert(cell.lines);
            }
        }
        let close = |(name, cell): (&Name, Cell)| {
            (cell.lines > 0).then(|| {
                cell.close(
                    name.boxes
                        .as_ref()
                        .and_then(|kind| boxes.get(kind).copied())
                        .unwrap_or(1),
                )
            })
        };
        tallies.clear();
        tallies.extend(self.names.iter().zip(cells.drain(..)).map(close));
    }

    /// The sums of a scope in one repeat, by name.
    pub fn sums(&mut self, scope: usize, repeat: usize) -> &mut [Sum] {
        let scope = &mut self.scopes[scope];
        if repeat >= scope.sums.len() {
            self.cells += (repeat + 1 - scope.sums.len().max(1)) * scope.width;
            scope.sums.resize(repeat + 1, Vec::new());
        }
        scope.sums[repeat].resize(scope.width, Sum::default());
        &mut scope.sums[repeat]
    }
}

fn find_or_add(
    ids: &mut FxHashMap<String, usize>,
    scopes: &mut Vec<Scope>,
    workload: usize,
    label: &str,
) -> usize {
    ids.get(label).copied().unwrap_or_else(|| {
        ids.insert(label.into(), scopes.len());
        scopes.push(Scope {
            label: label.into(),
            workload,
            ..Scope::default()
        });
        scopes.len() - 1
    })
}
