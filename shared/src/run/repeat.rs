//! A job's runs, and the records of them all.

use super::{
    Job, Policy, RecordSink, caveats, describe, ledger::CountAccumulator, session::Session,
    setup::Setup,
};
use crate::{
    Error, Result,
    analyse::{Analysis, Totals},
    measure::PmuCounters,
    record::{Finding, Mode, Note, Record, Repeat, Run},
    target::{Control, InputLeft, Outcome, PipedStdin, Spool, Target, TargetArgs},
};

/// Counts the job, and gives the sink every record, the `run` last. Returns the exit status.
pub fn count(job: &Job, policy: &mut dyn Policy, sink: &mut dyn RecordSink) -> Result<u8> {
    let mut control = job.timing.control.clone();
    let repeats = job.timing.repeats.max(1) as usize;
    let input = job
        .target
        .stdin
        .as_deref()
        .filter(|_| repeats > 1 || job.timing.rerun);
    let spool = input.map(Spool::of).transpose()?.flatten();
    let args = TargetArgs {
        stdin: spool.as_ref().map(Spool::path).or(job.target.stdin.clone()),
        ..job.target.clone()
    };
    let target = Target::prepare(&args, &job.catalog.machine, job.plumbing)?;
    let (setup, banks) = Setup::new(job, &target)?;
    let mut run = Run {
        target: target.label(),
        target_kind: Some(target.subject.kind()),
        mode: (!setup.software).then(|| Mode::of(setup.privilege.user, setup.privilege.kernel)),
        model: setup.metric_set.model.clone(),
        ..describe(job.tool, job.catalog, job.target)
    };
    let early = [
        &job.catalog.all_notes()[..],
        &target.notes,
        &setup.notes,
        &setup.metric_set.notes,
    ]
    .concat();
    early
        .into_iter()
        .try_for_each(|note| sink.record(note.into()))?;

    let mut analysis = Analysis::new(job.catalog, &setup.metric_set);
    (analysis.privilege, analysis.refused) = (setup.privilege, &setup.refused);
    let turns = setup
        .plans
        .iter()
        .map(|plan| plan.turns.len())
        .filter(|_| job.timing.rerun)
        .fold(1, usize::max);
    let passes_stdin =
        !job.target.command.is_empty() && job.target.stdin.is_none() && !job.plumbing.stdin_taken;
    let mut runner = Runner {
        job,
        args: &args,
        setup: &setup,
        analysis: &analysis,
        policy,
        sink,
        control: control.as_mut(),
        ready: Some(target),
        banks,
        notes: Vec::new(),
        turns,
        runs: 0,
        stdin: (passes_stdin && repeats * turns > 1)
            .then(PipedStdin::watch)
            .flatten(),
        input: InputLeft::All,
    };
    let (mut results, mut outcome) = (Vec::new(), Outcome::default());
    while results.len() < repeats && outcome.is_whole() && runner.has_input() {
        let (totals, times);
        (totals, times, outcome) = runner.repeat()?;
        run.timed_out |= outcome.timed_out;
        // A run that was cut short would spoil the mean of the whole ones.
        if results.is_empty() || outcome.is_whole() {
            results.push(totals);
            run.repeats.push(times);
        }
    }
    let Runner {
        sink,
        mut notes,
        runs,
        banks,
        input,
        ..
    } = runner;
    banks.into_iter().for_each(PmuCounters::abandon);
    run.runs = runs;
    run.elapsed_s = Some(
        run.repeats.iter().map(|times| times.elapsed_s).sum::<f64>() / run.repeats.len() as f64,
    );
    (run.exit_code, run.interrupted) = (outcome.exit_code, outcome.interrupted.is_some());

    notes.extend(caveats::unlike_input(input));
    notes.extend(
        results
            .first()
            .and_then(|totals| caveats::mostly_waiting(job, &setup, &run, totals)),
    );
    notes.extend(
        results
            .first()
            .and_then(|totals| caveats::missed_time(job, &setup, &run, totals)),
    );
    let never_on = results.first().and_then(|totals| caveats::never_on(totals));
    let has_values = never_on.is_some() || results.iter().flatten().any(is_accounted_for);
    let strongest = report(&analysis, results, sink)?;
    notes.extend(
        never_on
            .or_else(|| caveats::short_run(&strongest))
            .filter(|_| has_values),
    );
    notes.dedup();
    if outcome.status() == 0 && !has_values {
        let causes: Vec<_> = notes
            .iter()
            .map(|note| format!(" {}", note.message))
            .collect();
        let error = Error::unmeasurable(format!(
            "the counters opened, but never counted.{}",
            causes.concat()
        ));
        return Err(
            error.with_fix("another profiler may hold the PMU; --software needs no counters")
        );
    }
    notes
        .into_iter()
        .map(Record::from)
        .chain([run.into()])
        .try_for_each(|record| sink.record(record))?;
    Ok(outcome.status())
}

struct Runner<'a, 'b> {
    job: &'a Job<'a>,
    args: &'a TargetArgs,
    setup: &'a Setup,
    analysis: &'a Analysis<'a>,
    policy: &'b mut dyn Policy,
    sink: &'b mut dyn RecordSink,
    control: Option<&'b mut Control>,
    /// The target that the plan was made for, until it has run.
    ready: Option<Target>,
    /// The counters of that target, or of the latest.
    banks: Vec<PmuCounters>,
    notes: Vec<Note>,
    /// The runs of one repeat.
    turns: usize,
    runs: u32,
    stdin: Option<PipedStdin>,
    /// What the latest run found, or the one that was left out.
    input: InputLeft,
}

impl Runner<'_, '_> {
    /// One measurement of everything: one run, or with `rerun` one for each turn.
    fn repeat(&mut self) -> Result<(Vec<Totals>, Repeat, Outcome)> {
        let (metric_set, plans) = (&self.setup.metric_set, &self.setup.plans);
        let turns = self.turns;
        let (mut ledger, mut times, mut outcome, mut work) = (
            CountAccumulator::default(),
            Vec::new(),
            Outcome::default(),
            Vec::new(),
        );
        for turn in 0..turns {
            let once;
            (once, outcome) = self.run(&mut ledger, (turns > 1).then_some(turn))?;
            times.push(once);
            work.push(self.instructions(&ledger));
            if turn + 1 < turns && !(outcome.is_whole() && self.has_input()) {
                break;
            }
        }
        ledger.runs = times.len() as u32;
        self.notes.extend(caveats::unlike_runs(&work, &times));
        let mean = |of: fn(&Repeat) -> Option<f64>| {
            Some(times.iter().map(of).sum::<Option<f64>>()? / times.len() as f64)
        };
        let elapsed_s = mean(|once| Some(once.elapsed_s)).unwrap_or(0.0);
        let times = Repeat {
            elapsed_s,
            user_s: mean(|once| once.user_s),
            system_s: mean(|once| once.system_s),
            blocked_s: mean(|once| once.blocked_s),
        };
        Ok((ledger.totals(metric_set, plans, false), times, outcome))
    }

    fn run(
        &mut self,
        whole: &mut CountAccumulator,
        only_turn: Option<usize>,
    ) -> Result<(Repeat, Outcome)> {
        let Self {
            job,
            args,
            setup,
            analysis,
            ..
        } = *self;
        let is_open = self.ready.is_some() && only_turn.is_none();
        if !is_open {
            self.banks.clear();
        }
        let prepare = || Target::prepare(args, &job.catalog.machine, job.plumbing);
        let mut target = self.ready.take().map_or_else(prepare, Ok)?;
        if !is_open {
            self.banks = setup.open(job, &target, only_turn)?;
        }
        let (banks, policy, sink) = (&mut self.banks[..], &mut *self.policy, &mut *self.sink);
        let session = Session {
            job,
            setup,
            analysis,
            target: &mut target,
            banks,
            whole,
            policy,
            sink,
        };
        let times = session.run(self.control.as_deref_mut())?;
        self.runs += 1;
        self.notes.extend(
            self.banks
                .iter()
                .flat_map(PmuCounters::notes)
                .chain(target.late_notes()),
        );
        Ok((times, target.finish()))
    }

    /// False once the command has emptied a pipe: another run would not do the same work.
    fn has_input(&mut self) -> bool {
        if let Some(stdin) = self.stdin.as_mut().filter(|_| self.runs > 0) {
            self.input = stdin.left();
        }
        self.input != InputLeft::Nothing
    }

    /// The instructions in the ledger, which each rerun counts in its reference group.
    fn instructions(&self, ledger: &CountAccumulator) -> Option<f64> {
        let (metric_set, plans) = (&self.setup.metric_set, &self.setup.plans);
        let totals = self
            .job
            .timing
            .rerun
            .then(|| ledger.totals(metric_set, plans, true).pop())??;
        let counts = metric_set
            .wholes
            .iter()
            .filter_map(|whole| totals.event(whole.instructions?));
        counts
            .filter(|total| total.coverage == 1.0)
            .filter_map(|total| total.value)
            .reduce(|a, b| a + b)
    }
}

/// True if anything has a value, or nothing ran that could have given one.
fn is_accounted_for(totals: &Totals) -> bool {
    totals
        .events
        .iter()
        .flatten()
        .any(|total| total.value.is_some() || total.present_s == Some(0.0))
}

/// Reports each scope over all repeats, and gives its strongest finding.
fn report(
    analysis: &Analysis,
    results: Vec<Vec<Totals>>,
    sink: &mut dyn RecordSink,
) -> Result<Vec<Finding>> {
    let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
    let (mut records, mut strongest) = (Vec::new(), Vec::new());
    loop {
        let runs: Vec<_> = results.iter_mut().filter_map(Iterator::next).collect();
        if runs.is_empty() {
            return Ok(strongest);
        }
        analysis.report(&runs, &mut records);
        strongest.extend(records.iter().find_map(|record| match record {
            Record::Finding(finding) => Some(finding.clone()),
            _ => None,
        }));
        records
            .drain(..)
            .try_for_each(|record: Record| sink.record(record))?;
    }
}
