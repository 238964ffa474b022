//! The probe that counts events, and turns the counts into records.
//!
//! `setup` plans the events and opens them. While the target runs, `run` steps from slice to
//! slice, and an `accumulator` folds the slices into totals. A few times a second, those totals are
//! reviewed: a [`Policy`] says which nodes matter, and their events get more of the counters' time.
//! If `forks` finds that the target starts many short tasks, `depth` closes the deep levels.
//! At the end, [`CountingProbe::report`] writes the counts, nodes and findings.

mod accumulator;
mod caveats;
mod depth;
mod facts;
mod forks;
mod lending;
mod policy;
mod report;
mod run;
mod setup;
mod time_finding;
mod tool_events;
mod zeros;

pub use policy::{Policy, Survey};

use super::{Context, Environment, Flow, Notice, Opening, Probe, WakeCause};
use crate::{
    Result,
    analyse::Totals,
    event::Privilege,
    kernel::Switch,
    open::Breakdown,
    plan::{doubt, metric_set::Selection},
    record::{Mode, Note, Phase, Record, Repeat, Run},
    target::Target,
};
use accumulator::CountAccumulator;
use depth::Loss;
use run::{CountingRun, Shared};
use setup::Setup;
use std::{mem, time::Instant};
use zeros::{ZeroWatch, zeros_in};

/// What to count, and how.
#[derive(Debug, Clone, Default)]
pub struct CountingOptions {
    /// Lists of events, as `perf -e` takes them.
    pub events: Vec<String>,
    /// Records that name events.
    pub records: Vec<Record>,
    /// The nodes and metrics.
    pub selection: Selection,
    /// Fewer levels will do, if there are too few file descriptors for all.
    pub may_be_shallower: bool,
    /// The modes to count.
    pub privilege: Privilege,
    /// Use the software model, even where there is a PMU.
    pub software: bool,
    /// The scopes that get results of their own.
    pub breakdown: Breakdown,
    /// Run the command once for each turn, instead of switching the turns.
    pub rerun: bool,
    /// Follow the time that a command is blocked, by which a gate tells a slower program from a
    /// busier machine.
    pub may_be_gated: bool,
    /// Follow each process and thread, for the `task` records.
    pub lists_tasks: bool,
    /// A sampler runs too. It gets counters, file descriptors, and word of the suspects.
    pub beside_sampler: bool,
}

/// Counts the events of a top-down tree, or those that the user names.
pub struct CountingProbe<'a> {
    environment: Environment<'a>,
    options: CountingOptions,
    policy: &'a mut dyn Policy,
    random: fastrand::Rng,
    /// The plan, which the first run makes and later ones keep.
    setup: Option<Setup>,
    /// The counters of the run that is going on.
    run: Option<CountingRun>,
    /// What the runs of the present repeat have counted.
    accumulator: CountAccumulator,
    /// With `rerun`, the instructions in the accumulator after each of those runs.
    instructions: Vec<Option<f64>>,
    /// The totals of each scope, for each finished repeat.
    repeats: Vec<Vec<Totals>>,
    /// The phases of the first repeat.
    phases: Vec<Phase>,
    zero_watch: ZeroWatch,
    /// The notes on the PMUs' faults that were given before the run.
    faults_told: Vec<Note>,
    notes: Vec<Note>,
    /// The most that any run has given up to keep forks cheap.
    loss: Option<Loss>,
    /// Observing was off for a part of the run, or may have been.
    was_paused: bool,
}

impl<'a> CountingProbe<'a> {
    /// Makes a probe that opens nothing until the loop asks it to.
    pub fn new(
        environment: Environment<'a>,
        options: CountingOptions,
        policy: &'a mut dyn Policy,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(environment.seed);
        Self {
            environment,
            options,
            policy,
            setup: None,
            run: None,
            accumulator: CountAccumulator::new(random.fork()),
            random,
            instructions: Vec::new(),
            repeats: Vec::new(),
            phases: Vec::new(),
            zero_watch: ZeroWatch::starting(environment.clock.now()),
            faults_told: Vec::new(),
            notes: Vec::new(),
            loss: None,
            was_paused: false,
        }
    }

    /// The run that is going on, with all that it shares with the other runs.
    fn running(&mut self) -> Option<(&mut CountingRun, Shared<'_>)> {
        let shared = Shared {
            environment: self.environment,
            options: &self.options,
            setup: self.setup.as_ref()?,
            policy: self.policy,
            whole: &mut self.accumulator,
        };
        Some((self.run.as_mut()?, shared))
    }

    /// Has the events tried that have counted nothing so far, if it is time to look for them.
    fn watch_for_zeros(&mut self) {
        if let Some(setup) = &mut self.setup {
            self.zero_watch
                .poll(self.environment, setup, &self.accumulator);
        }
    }

    /// The instructions in the accumulator, which each rerun counts in its reference group.
    fn instructions_so_far(&self) -> Option<f64> {
        let setup = self.setup.as_ref()?;
        let totals = self.accumulator.merged_totals(setup);

        let mut sum = None;
        for whole in &setup.metric_set.wholes {
            if let Some(total) = whole.instructions.and_then(|id| totals.event(id))
                && let Some(value) = total.value
                && total.coverage == 1.0
            {
                *sum.get_or_insert(0.0) += value;
            }
        }
        sum
    }
}

impl Probe for CountingProbe<'_> {
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        let request = setup::Request {
            environment: self.environment,
            options: &self.options,
            target: context.target,
            initial: opening.initial,
        };

        // Planning ends with all turns open, which serves unless each has a run of its own.
        let mut counters = None;
        let setup = match &mut self.setup {
            Some(setup) => setup,
            unplanned => {
                let (setup, opened) = Setup::new(&request, &mut self.random)?;
                context.notes.extend(setup.all_notes());
                self.faults_told = doubt::take_notes(self.environment.catalog);
                context.notes.extend(self.faults_told.clone());
                counters = Some(opened);
                unplanned.insert(setup)
            }
        };
        let only_turn = (self.options.rerun && setup.most_turns() > 1).then_some(opening.run);
        if only_turn.is_some() {
            counters = None;
        }
        let counters = match counters {
            Some(counters) => counters,
            None => setup.open(&request, only_turn, &mut self.random)?,
        };

        context
            .accounting
            .keep(tool_events::detail(&setup.metric_set, &self.options));
        self.was_paused |= opening.initial == Switch::Off;
        self.run = Some(CountingRun::new(
            counters,
            &request,
            setup,
            opening,
            &mut self.random,
            context,
        ));
        Ok(())
    }

    fn start(&mut self, context: &mut Context) -> Result<()> {
        self.zero_watch = ZeroWatch::starting(self.environment.clock.now());
        if let Some((run, shared)) = self.running() {
            run.start(&shared, context);
        }
        Ok(())
    }

    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()> {
        self.was_paused = true;
        if let Some((run, mut shared)) = self.running() {
            run.switch(&mut shared, context, switch);
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.run.as_ref()?.deadline()
    }

    fn poll(&mut self, context: &mut Context, _cause: WakeCause) -> Result<Flow> {
        self.watch_for_zeros();
        Ok(match self.running() {
            Some((run, mut shared)) => run.poll(&mut shared, context),
            None => Flow::Continue,
        })
    }

    fn hear(&mut self, notice: &Notice, _target: &Target) {
        if let Notice::Latencies(measured) = *notice {
            self.accumulator.latencies = measured.to_vec();
        }
    }

    fn end_interval(&mut self, context: &mut Context) -> Result<()> {
        self.watch_for_zeros();
        match self.running() {
            Some((run, mut shared)) => run.end_interval(&mut shared, context),
            None => Ok(()),
        }
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        if let Some((run, mut shared)) = self.running() {
            run.end(&mut shared, context)?;
        }
        let loss = self.run.take().and_then(|run| run.loss());
        if let (Some(loss), Some(setup)) = (loss, &mut self.setup) {
            setup.give_up(&loss.mostly_closed, depth::TOO_DEAR);
            if self
                .loss
                .as_ref()
                .is_none_or(|most| most.share < loss.share)
            {
                self.loss = Some(loss);
            }
        }
        if self.options.rerun {
            self.instructions.push(self.instructions_so_far());
        }
        Ok(())
    }

    fn needs_gate(&self) -> bool {
        true
    }

    fn may_rerun(&self) -> bool {
        self.options.rerun
    }

    fn runs_per_repeat(&self) -> usize {
        match &self.setup {
            Some(setup) if self.options.rerun => setup.most_turns(),
            _ => 1,
        }
    }

    fn end_repeat(&mut self, runs: &[Repeat]) {
        let fresh = CountAccumulator::new(self.random.fork());
        let mut accumulator = mem::replace(&mut self.accumulator, fresh);
        accumulator.runs = runs.len() as u32;

        self.notes.extend(caveats::unlike_runs(
            &mem::take(&mut self.instructions),
            runs,
        ));
        if let Some(setup) = &mut self.setup {
            let mut scopes = accumulator.totals(setup);
            setup.doubt_zeros(self.environment, zeros_in(&accumulator));
            for totals in &mut scopes {
                setup.hide_silent(totals);
            }

            // The reruns of one repeat need not go through the same phases.
            let is_whole = self.options.breakdown == Breakdown::None && accumulator.runs == 1;
            if is_whole && self.repeats.is_empty() {
                let analysis = setup.analysis(self.environment.catalog);
                self.phases = accumulator.phases(setup, &analysis, &scopes);
            }
            self.repeats.push(scopes);
        }
    }

    fn forget_repeats(&mut self) {
        self.repeats.clear();
    }

    fn describe(&self, run: &mut Run) {
        let asked = self.options.privilege;
        run.settings.mode = Mode::of(asked.user, asked.kernel);
        run.settings.software = self.options.software;

        let Some(setup) = &self.setup else { return };
        run.model = setup.metric_set.model.clone();
        if !setup.software {
            run.mode = Some(Mode::of(setup.privilege.user, setup.privilege.kernel));
        } else {
            // The software model divides all of the time, whatever another probe saw of it.
            run.mode = None;
        }
    }
}
