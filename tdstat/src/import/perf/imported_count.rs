//! The arithmetic of one event in one scope.
//!
//! A `Cell` takes the lines of an interval and closes into an `ImportedCount`. A `Sum` takes those
//! of many intervals and runs, and gives an `ImportedCount` again.

/// The least weight of a line, since CSV rounds a coverage under 1% down to 0.
const LEAST_COVERAGE: f64 = 0.005;

/// Why there is no count, from the least to the most telling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    /// Nothing ran.
    #[default]
    Idle,
    /// The event never got a counter.
    NeverScheduled,
    /// The kernel refused the event.
    Unsupported,
}

/// Whether an interval, or a sum over CPUs, has all the counts that belong to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    Partial,
}

/// An event's count in one scope, over an interval or a run.
#[derive(Debug, Clone, Copy, Default)]
pub struct ImportedCount {
    /// The count as perf printed it, which is scaled up for multiplexing.
    pub value: Option<f64>,
    pub coverage: f64,
    /// The standard error of perf's own repeats, as a share of the value.
    pub spread: Option<f64>,
    pub absence: Absence,
    /// The number of uncore boxes that were added up, which is 1 for any other event.
    pub boxes: u32,
    /// Whether the value is a mean, whose fraction means nothing.
    pub is_mean: bool,
    /// The value for formulas: without what perf added for the time on another type of core, and
    /// with gaps filled.
    pub estimate: Option<f64>,
    /// The share of a task's time that it spent on this PMU, on a hybrid CPU.
    pub residency: Option<f64>,
    /// For a percentage, which does not add up, its weight in a mean over intervals.
    pub weight: Option<f64>,
}

impl ImportedCount {
    /// Adds up the CPUs of a core or a socket. A CPU that was in use and has no count leaves the
    /// sum unknown.
    pub fn sum(parts: &[Self], completeness: Completeness) -> Option<Self> {
        let counted = parts.iter().filter(|part| part.value.is_some());
        let unscheduled = parts
            .iter()
            .find(|part| part.value.is_none() && part.absence == Absence::NeverScheduled);

        let Some(first) = counted.clone().next() else {
            return unscheduled.or(parts.first()).copied();
        };
        if completeness == Completeness::Partial || unscheduled.is_some() {
            return Some(Self {
                absence: Absence::NeverScheduled,
                boxes: first.boxes,
                ..Self::default()
            });
        }

        let value: f64 = counted.clone().filter_map(|part| part.value).sum();
        let coverage: f64 = counted.clone().map(|part| part.coverage).sum();
        // The CPUs of one run vary together, so their errors add up.
        let error: Option<f64> = counted
            .clone()
            .map(|part| Some(part.value? * part.spread?))
            .sum();
        let spread = match error {
            Some(error) if value > 0.0 => Some(error / value),
            _ => None,
        };

        Some(Self {
            value: Some(value),
            estimate: Some(value),
            coverage: coverage / counted.count() as f64,
            spread,
            ..*first
        })
    }
}

/// The lines of one interval. An event has one for each group that it is in, and perhaps for each
/// uncore box.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub lines: u32,
    /// The number of lines that have a value.
    counted_lines: u32,
    sum: f64,
    /// The sum of the values, each weighted by its coverage.
    weighted_sum: f64,
    weight: f64,
    coverage: f64,
    spread: Option<f64>,
    absence: Absence,
    /// The value and coverage of the latest line, whose coverage may yet come on a later line.
    pending: Option<(f64, f64)>,
}

impl Cell {
    pub fn add(&mut self, value: Result<f64, Absence>, coverage: f64, spread: Option<f64>) {
        self.lines = self.lines.saturating_add(1);
        self.weigh_pending();

        match value {
            Ok(value) => {
                self.counted_lines = self.counted_lines.saturating_add(1);
                self.sum += value;
                self.pending = Some((value, coverage));
                self.spread = self.spread.or(spread);
            }
            Err(absence) => self.absence = self.absence.max(absence),
        }
    }

    /// Takes what a later line says of the latest count.
    pub fn amend(&mut self, coverage: Option<f64>, spread: Option<f64>) {
        if let Some((_, pending_coverage)) = &mut self.pending
            && let Some(coverage) = coverage
        {
            *pending_coverage = coverage;
        }
        self.spread = self.spread.or(spread);
    }

    fn weigh_pending(&mut self) {
        let Some((value, coverage)) = self.pending.take() else {
            return;
        };
        let weight = coverage.max(LEAST_COVERAGE);
        self.weighted_sum += value * weight;
        self.weight += weight;
        self.coverage += coverage;
    }

    /// Makes one count of the lines. Boxes add up, but groups each estimate the whole, the better
    /// the longer they ran.
    pub fn close(mut self, boxes: u32) -> ImportedCount {
        self.weigh_pending();

        let groups = (f64::from(self.lines) / f64::from(boxes)).round().max(1.0);
        let value = match self.counted_lines {
            0 => None,
            1 => Some(self.sum),
            _ if boxes > 1 => Some(self.sum / groups),
            _ => Some(self.weighted_sum / self.weight),
        };

        ImportedCount {
            value,
            coverage: (self.coverage / f64::from(boxes)).min(1.0),
            spread: self.spread,
            absence: self.absence,
            boxes,
            is_mean: groups > 1.0,
            estimate: value,
            residency: None,
            weight: None,
        }
    }
}

/// The intervals of one run, or of several runs that make one repeat.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    /// The latest count, which gives the fields that do not add up.
    last: ImportedCount,
    value: Option<f64>,
    estimate: Option<f64>,
    /// The sum of the weights of a percentage, each of which its part of `value` is multiplied by.
    weight: f64,
    /// The time for which there was something to count.
    active_s: f64,
    /// The part of the active time that the event spent on a counter.
    covered_s: f64,
    /// The time that the target spent on the event's PMU.
    resident_s: f64,
    /// The part of the resident time that is in intervals with a count.
    estimated_s: f64,
    /// The number of the last run that counted the event.
    last_run: Option<u32>,
    /// How many runs counted the event.
    pub runs: u32,
}

impl Sum {
    /// Adds an interval of the run with the number `run`.
    ///
    /// A partial interval adds to the counts but not to the estimates, since it lacks some terms
    /// of each ratio.
    pub fn add(
        &mut self,
        count: &ImportedCount,
        run: u32,
        duration_s: f64,
        completeness: Completeness,
    ) {
        if let Some(value) = count.value {
            *self.value.get_or_insert(0.0) += value * count.weight.unwrap_or(1.0);
            self.weight += count.weight.unwrap_or(0.0);
            if self.last_run != Some(run) {
                self.last_run = Some(run);
                self.runs += 1;
            }
        }

        let was_active = count.value.is_some() || count.absence == Absence::NeverScheduled;
        if was_active {
            self.active_s += duration_s;
            self.covered_s += duration_s * count.coverage;
        }
        if was_active && completeness == Completeness::Complete {
            let resident_s = duration_s * count.residency.unwrap_or(1.0);
            self.resident_s += resident_s;
            if let Some(estimate) = count.estimate {
                *self.estimate.get_or_insert(0.0) += estimate;
                self.estimated_s += resident_s;
            }
        }

        self.last = ImportedCount {
            absence: self.last.absence.max(count.absence),
            residency: count.residency.or(self.last.residency),
            ..*count
        };
    }

    /// The count of a mean run, or `None` if the event has no line in this scope.
    pub fn count(&self) -> Option<ImportedCount> {
        if self.last.boxes == 0 {
            return None;
        }

        let runs = f64::from(self.runs.max(1));
        // Intervals without a count are taken to be like those that have one.
        let gap_factor = if self.estimated_s > 0.0 {
            self.resident_s / self.estimated_s
        } else {
            1.0
        };

        let divisor = self.last.weight.map_or(runs, |_| self.weight);

        Some(ImportedCount {
            value: self
                .value
                .filter(|_| divisor > 0.0)
                .map(|value| value / divisor),
            coverage: self.share_of_active(self.covered_s),
            estimate: self.estimate.map(|estimate| estimate * gap_factor / runs),
            residency: self
                .last
                .residency
                .and(Some(self.share_of_active(self.resident_s))),
            ..self.last
        })
    }

    fn share_of_active(&self, part_s: f64) -> f64 {
        if self.active_s > 0.0 {
            part_s / self.active_s
        } else {
            0.0
        }
    }
}
