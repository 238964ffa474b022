//! The `phase` records: the parts of a run that have different bottlenecks.
//!
//! The estimator has sorted the slices into phases by their rates, more finely than a person cares
//! for. Here each gets the largest suspects of its levels 1 and 2, and those that have the same are
//! joined. Noise alone can swap two siblings, so a lesser phase stays apart from a larger one only
//! if the nodes at which they part differ by much:
//!
//! ```text
//! time   suspects                        Backend_Bound   Bad_Speculation   reported as
//!  60%   Backend_Bound > Memory_Bound               84                 3   68%
//!  32%   Bad_Speculation > Mispredicts              13                47   32%
//!   8%   Backend_Bound > Memory_Bound               55                20   a part of the first
//! ```

use super::{
    Analysis, Estimates, Evaluation, Total, Totals, bottleneck_paths, causes::cause_of,
    report::origin, verdict::largest_suspect,
};
use crate::record::{Phase, PhaseNode, Verdict};
use std::slice;

/// Phases are told apart down to this level. The reference group seldom sees deeper changes.
const LEVELS: usize = 2;
/// A node differs between two phases if there are this many points between its intervals.
const LEAST_CONTRAST: f64 = 15.0;
/// A smaller share of the time or of the cycles is a program's start, or a change between phases.
const LEAST_SHARE: f64 = 0.05;
/// A shorter run has too little work for two verdicts.
const LEAST_SECONDS: f64 = 0.02;

/// One PMU's slices in one scope, and the totals of that whole scope.
pub struct PhasedRun<'a> {
    /// The name of the PMU.
    pub pmu: &'a str,
    /// The estimates from the PMU's slices.
    pub estimates: &'a Estimates<'a>,
    /// The totals over the whole run.
    pub totals: &'a Totals,
}

/// Some of the estimator's phases, which have the same bottleneck.
struct Joined {
    members: Vec<usize>,
    /// The rows of the largest suspects, from level 1 down.
    suspects: Vec<usize>,
}

impl Analysis<'_> {
    /// Returns the phases of a run, the largest first. There are none unless two of them differ.
    pub fn phases(&self, run: &PhasedRun) -> Vec<Phase> {
        let estimates = run.estimates;
        if estimates.phases().len() < 2 || estimates.seconds(estimates.phases()) < LEAST_SECONDS {
            return Vec::new();
        }

        let joined = self.join_similar(run, self.join_same(run));
        if joined.len() < 2 {
            return Vec::new();
        }

        let mut phases: Vec<_> = joined
            .iter()
            .filter_map(|it| self.phase_record(run, &it.members))
            .collect();
        phases.sort_by(|a, b| b.share.total_cmp(&a.share));
        if phases.iter().all(|phase| phase.path == phases[0].path) {
            phases.clear();
        }
        phases
    }

    /// Joins the estimator's phases that have the same suspects. The largest come first.
    fn join_same(&self, run: &PhasedRun) -> Vec<Joined> {
        let mut joined: Vec<Joined> = Vec::new();
        for &phase in run.estimates.phases() {
            let totals = self.totals_within(run, &[phase]);
            let evaluation = Evaluation::new(self.metric_set, &totals, 1);
            let mut suspects = Vec::new();
            while suspects.len() < LEVELS
                && let Some(row) = largest_suspect(&evaluation, run.pmu, suspects.last().copied())
            {
                suspects.push(row);
            }

            match joined.iter_mut().find(|it| it.suspects == suspects) {
                Some(same) => same.members.push(phase),
                None => joined.push(Joined {
                    members: vec![phase],
                    suspects,
                }),
            }
        }
        joined.sort_by(|a, b| run.share(&b.members).total_cmp(&run.share(&a.members)));
        joined
    }

    /// Adds each phase to the larger one that it is most like, unless it differs from them all.
    fn join_similar(&self, run: &PhasedRun, phases: Vec<Joined>) -> Vec<Joined> {
        let mut kept: Vec<Joined> = Vec::new();
        for phase in phases {
            let nearest = kept
                .iter_mut()
                .map(|larger| (self.contrast(run, larger, &phase), larger))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            match nearest {
                Some((contrast, larger)) if contrast < LEAST_CONTRAST => {
                    larger.members.extend(phase.members);
                }
                _ => kept.push(phase),
            }
        }
        kept
    }

    /// Returns the widest gap between the intervals in two phases of a node at which they part.
    fn contrast(&self, run: &PhasedRun, one: &Joined, other: &Joined) -> f64 {
        let pairs = one.suspects.iter().zip(&other.suspects);
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let parting = [one, other].map(|phase| phase.suspects.get(shared));

        let totals = [one, other].map(|phase| self.totals_within(run, &phase.members));
        let [one, other] = totals
            .each_ref()
            .map(|totals| Evaluation::new(self.metric_set, totals, 1).rows);

        let mut widest = f64::NEG_INFINITY;
        for &row in parting.into_iter().flatten() {
            if let Some((a, b)) = one[row].value.zip(other[row].value) {
                let errors = one[row].error.unwrap_or(0.0) + other[row].error.unwrap_or(0.0);
                widest = widest.max((a - b).abs() - errors);
            }
        }
        widest
    }

    /// Makes the record of some of the estimator's phases, if they are large enough for a verdict.
    fn phase_record(&self, run: &PhasedRun, members: &[usize]) -> Option<Phase> {
        let mut totals = self.totals_within(run, members);
        // A rate that was borrowed from another bottleneck says nothing of this one.
        for total in totals.events.iter_mut().flatten() {
            total.value = total.value.filter(|_| total.coverage > 0.0);
        }
        let evaluation = Evaluation::new(self.metric_set, &totals, 1);

        // Idle CPUs have time and next to no cycles.
        let cycles = self.metric_set.whole(run.pmu).and_then(|it| it.cycles);
        let cycles_in = |totals: &Totals| totals.event(cycles?)?.value;
        let is_idle = cycles_in(&totals)
            .zip(cycles_in(run.totals))
            .is_some_and(|(own, all)| own < LEAST_SHARE * all);
        if is_idle || run.share(members) < LEAST_SHARE {
            return None;
        }

        let leader = bottleneck_paths(&evaluation, run.pmu).into_iter().next()?;
        if leader.verdict == Verdict::TooLittleData {
            return None;
        }
        let metrics = &self.metric_set.rows;
        let path = leader
            .row
            .map_or(Vec::new(), |row| metrics[row].path.clone());

        let mut nodes = Vec::new();
        for (metric, estimate) in metrics.iter().zip(&evaluation.rows) {
            let is_wanted = metric.path.len() <= LEVELS || path.starts_with(&metric.path);
            if metric.shown && metric.pmu == run.pmu && !metric.path.is_empty() && is_wanted {
                nodes.push(PhaseNode {
                    name: metric.name.clone(),
                    level: metric.path.len() as u8,
                    value: estimate.value,
                    error: estimate.error,
                    unit: metric.unit.clone(),
                });
            }
        }

        let advice = match leader.row.map(|row| cause_of(&evaluation, row)) {
            Some(Some((cause, _))) => self.catalog.advice(slice::from_ref(&cause.rule.name)),
            Some(None) => self.catalog.advice(&path),
            None => String::new(),
        };
        Some(Phase {
            origin: origin(run.pmu, run.totals),
            share: 100.0 * run.share(members),
            verdict: leader.verdict,
            advice,
            path,
            nodes,
        })
    }

    /// Returns the totals of some of the estimator's phases. The events of other PMUs, such as the
    /// clocks, are taken to be spread evenly over the time.
    fn totals_within(&self, run: &PhasedRun, members: &[usize]) -> Totals {
        let share = run.share(members);
        let mut totals = run.totals.clone();
        totals.duration_s = totals.duration_s.map(|seconds| seconds * share);

        for (id, event) in self.metric_set.events.iter().enumerate() {
            let Some(total @ Total { value: Some(_), .. }) = &mut totals.events[id] else {
                continue;
            };
            if event.pmu == run.pmu {
                *total = run.estimates.total_within(id, members);
                total.scale(event.scale.unwrap_or(1.0));
            } else {
                total.scale(share);
            }
        }
        totals
    }
}

impl PhasedRun<'_> {
    /// Returns the part of the time on the PMU that some phases took, from 0 to 1.
    fn share(&self, members: &[usize]) -> f64 {
        self.estimates.seconds(members) / self.estimates.seconds(self.estimates.phases())
    }
}
