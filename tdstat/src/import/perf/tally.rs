//! The arithmetic of one event in one scope: over its lines, then over intervals and runs.

/// Why there is no count, from the least to the most telling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    /// Nothing ran.
    #[default]
    Idle,
    /// It never got a counter.
    Starved,
    Unsupported,
}

/// CSV rounds a coverage under 1% down to 0.
const LEAST_COVERAGE: f64 = 0.005;

/// The lines of one interval. An event has one for each group that it is in, and perhaps for each uncore box.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub lines: u32,
    counted: u32,
    sum: f64,
    weighted: f64,
    weight: f64,
    coverage: f64,
    spread: Option<f64>,
    absence: Absence,
    /// The value and coverage of the latest line, if it has a count.
    last: Option<(f64, f64)>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ImportedCount {
    /// As perf printed it.
    pub value: Option<f64>,
    pub coverage: f64,
    /// The standard error of perf's own repeats, as a share of the value.
    pub spread: Option<f64>,
    pub absence: Absence,
    pub boxes: u32,
    /// It is a mean, whose fraction means nothing.
    pub is_pooled: bool,
    /// For formulas: without what perf made up for the time on another type of core, and with gaps filled.
    pub estimate: Option<f64>,
    /// For a task on a hybrid CPU, the share of its time on this PMU.
    pub residency: Option<f64>,
}

impl ImportedCount {
    /// Over the CPUs of a core or a socket. One that was in use and has no count leaves the sum unknown.
    pub fn sum(parts: &[Self], is_partial: bool) -> Option<Self> {
        let counted = || parts.iter().filter(|part| part.value.is_some());
        let is_starved = |part: &&Self| part.value.is_none() && part.absence == Absence::Starved;
        let starved = parts.iter().find(is_starved);
        let Some(first) = counted().next() else {
            return starved.or(parts.first()).copied();
        };
        if is_partial || starved.is_some() {
            return Some(Self {
                absence: Absence::Starved,
                boxes: first.boxes,
                ..Self::default()
            });
        }
        let value: f64 = counted().filter_map(|part| part.value).sum();
        // The CPUs of one run vary together.
        let error: Option<f64> = counted().map(|part| Some(part.value? * part.spread?)).sum();
        Some(Self {
            value: Some(value),
            estimate: Some(value),
            coverage: counted().map(|part| part.coverage).sum::<f64>() / counted().count() as f64,
            spread: error.filter(|_| value > 0.0).map(|error| error / value),
            ..*first
        })
    }
}

impl Cell {
    pub fn add(&mut self, value: Result<f64, Absence>, coverage: f64, spread: Option<f64>) {
        self.lines = self.lines.saturating_add(1);
        self.settle();
        match value {
            Ok(value) => {
                self.counted = self.counted.saturating_add(1);
                self.sum += value;
                self.last = Some((value, coverage));
                self.spread = self.spread.or(spread);
            }
            Err(absence) => self.absence = self.absence.max(absence),
        }
    }

    /// With what a later line says of the latest count.
    pub fn amend(&mut self, coverage: Option<f64>, spread: Option<f64>) {
        self.last = self
            .last
            .map(|(value, known)| (value, coverage.unwrap_or(known)));
        self.spread = self.spread.or(spread);
    }

    fn settle(&mut self) {
        let Some((value, coverage)) = self.last.take() else {
            return;
        };
        let weight = coverage.max(LEAST_COVERAGE);
        self.weighted += value * weight;
        self.weight += weight;
        self.coverage += coverage;
    }

    /// Boxes add up. Groups each estimate the whole, the better the longer they ran.
    pub fn close(mut self, boxes: u32) -> ImportedCount {
        self.settle();
        let groups = (f64::from(self.lines) / f64::from(boxes)).round().max(1.0);
        let value = match self.counted {
            0 => None,
            1 => Some(self.sum),
            _ if boxes > 1 => Some(self.sum / groups),
            _ => Some(self.weighted / self.weight),
        };
        let coverage = (self.coverage / f64::from(boxes)).min(1.0);
        let Self {
            spread, absence, ..
        } = self;
        ImportedCount {
            value,
            coverage,
            spread,
            absence,
            boxes,
            is_pooled: groups > 1.0,
            estimate: value,
            residency: None,
        }
    }
}

/// The intervals of one run, or of several runs that make one repeat.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    last: ImportedCount,
    value: Option<f64>,
    estimate: Option<f64>,
    /// The time for which there was something to count, and the part of it on a counter.
    active: f64,
    covered: f64,
    /// The time on the event's PMU, and the part of it in intervals that have a count.
    present: f64,
    estimated: f64,
    /// The last run that had the event, and the number of runs that counted it.
    run: Option<u32>,
    pub runs: u32,
}

impl Sum {
    /// An interval that is not `whole` adds to the counts alone, since it lacks some terms of each ratio.
    pub fn add(&mut self, tally: &ImportedCount, run: u32, duration: f64, whole: bool) {
        let add = |sum: &mut Option<f64>, value: f64| *sum = Some(sum.unwrap_or(0.0) + value);
        if let Some(value) = tally.value {
            add(&mut self.value, value);
            self.runs += u32::from(self.run.replace(run) != Some(run));
        }
        if tally.value.is_some() || tally.absence == Absence::Starved {
            self.active += duration;
            self.covered += duration * tally.coverage;
            let present = if whole {
                duration * tally.residency.unwrap_or(1.0)
            } else {
                0.0
            };
            self.present += present;
            if let Some(estimate) = tally.estimate.filter(|_| whole) {
                add(&mut self.estimate, estimate);
                self.estimated += present;
            }
        }
        self.last = ImportedCount {
            absence: self.last.absence.max(tally.absence),
            residency: tally.residency.or(self.last.residency),
            ..*tally
        };
    }

    /// None if the event has no line in this scope.
    pub fn tally(&self) -> Option<ImportedCount> {
        let runs = f64::from(self.runs.max(1));
        let share = |part: f64| {
            if self.active > 0.0 {
                part / self.active
            } else {
                0.0
            }
        };
        let filled = if self.estimated > 0.0 {
            self.present / self.estimated
        } else {
            1.0
        };
        (self.last.boxes > 0).then(|| ImportedCount {
            value: self.value.map(|value| value / runs),
            coverage: share(self.covered),
            estimate: self.estimate.map(|estimate| estimate * filled / runs),
            residency: self.last.residency.map(|_| share(self.present)),
            ..self.last
        })
    }
}
