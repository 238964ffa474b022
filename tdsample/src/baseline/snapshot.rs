//! One side of a comparison, as absolute amounts by name.

use super::{
    casts_doubt,
    matching::{Amount, Amounts, Code, stable_name},
};
use shared::record::{
    Hotspot, Note, NoteCode, Profile, Record, Run, Stack, StackMethod, TargetKind, Wait,
};
use std::collections::{BTreeMap, BTreeSet};

/// The events whose period is in nanoseconds.
const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];
/// A wait's time is about as sure as if it were a count of samples that are this far apart.
const WAIT_RESOLUTION_S: f64 = 0.0005;
/// A flame graph takes whole numbers, so times are in microseconds.
const WEIGHT_OF_SECOND: f64 = 1e6;

/// The weight of each stack, whose outermost frame comes first.
pub type Stacks = BTreeMap<Vec<String>, f64>;

/// What a run's records tell of its code.
#[derive(Default)]
pub struct Snapshot {
    /// The last run.
    pub run: Option<Run>,
    /// The events that have samples.
    pub events: Vec<Sampled>,
    /// The waits, if they were looked for.
    pub waits: Option<Waits>,
    doubts: Vec<Note>,
    /// Whether a profile has taken the place of an earlier run's.
    has_superseded: bool,
}

/// The samples of one event, on all PMUs.
#[derive(Default)]
pub struct Sampled {
    /// The event's name, without its PMU and its modifiers.
    pub event: String,
    /// The event as the profile names it.
    full_name: String,
    pub functions: Amounts,
    /// The amount of each stack.
    stacks: BTreeMap<Vec<String>, Amount>,
    /// The amount that is 1% of the profile whose records are coming.
    one_percent: f64,
}

/// The waits of a run.
#[derive(Default)]
pub struct Waits {
    /// The time by kind, call and caller.
    pub places: Amounts,
    pub stacks: Stacks,
}

impl Snapshot {
    /// Takes in records. A later run's samples replace an earlier one's, and so do its waits.
    pub fn of(records: impl IntoIterator<Item = Record>) -> Self {
        let mut all = Self::default();
        let mut next = Self::default();
        for record in records {
            match record {
                Record::Run(run) => all.add_run(run, std::mem::take(&mut next)),
                record => next.add(record),
            }
        }

        // Results without their `run` record are cut off.
        if !next.events.is_empty() || next.waits.is_some() {
            all.run = None;
        }
        all
    }

    fn add_run(&mut self, run: Run, mut results: Self) {
        results.events.retain(|it| !it.functions.is_empty());
        if !results.events.is_empty() {
            self.has_superseded |= !self.events.is_empty();
            self.events = results.events;
            self.doubts = results.doubts;
        }
        // For whole CPUs, a `no-waits` note means that none were looked for.
        if matches!(
            run.target_kind,
            Some(TargetKind::Cpus | TargetKind::Cgroups)
        ) {
            results.waits = None;
        }
        self.waits = results.waits.or(self.waits.take());
        self.run = Some(run);
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Profile(profile) => self.begin_profile(&profile),
            Record::Hotspot(hotspot) => {
                if let Some(sampled) = self.events.last_mut() {
                    sampled.add_hotspot(hotspot);
                }
            }
            Record::Stack(stack) => {
                if let Some(sampled) = self.events.last_mut() {
                    sampled.add_stack(&stack);
                }
            }
            Record::Wait(wait) => self.waits.get_or_insert_default().add(wait),
            Record::Note(note) if note.code == NoteCode::NoWaits => {
                self.waits.get_or_insert_default();
            }
            Record::Note(note) if casts_doubt(&note) => self.doubts.push(note),
            _ => {}
        }
    }

    /// Makes the profile's event the last, to which the records that follow belong.
    fn begin_profile(&mut self, profile: &Profile) {
        let event = match profile.plain_event() {
            "cpu-cycles" => "cycles",
            clock if CLOCKS.contains(&clock) => CLOCKS[0],
            other => other,
        };
        let known = self.events.iter().position(|it| it.event == event);
        let mut sampled = known.map_or_else(Sampled::default, |it| self.events.remove(it));

        let coverage = profile.coverage.filter(|&it| it > 0.0).unwrap_or(1.0);
        let scale = if event == CLOCKS[0] { 1e-9 } else { 1.0 };
        sampled.event = event.into();
        sampled.full_name.clone_from(&profile.event);
        sampled.one_percent = profile.period as f64 * scale / coverage / 100.0;
        self.events.push(sampled);
    }

    /// The samples here and in `other` of an event that both have, and of time if they can.
    pub fn common_event<'a>(&'a self, other: &'a Self) -> Option<[&'a Sampled; 2]> {
        let common = other.events.iter().filter_map(|theirs| {
            let ours = self.events.iter().find(|it| it.event == theirs.event)?;
            Some([ours, theirs])
        });
        common.min_by_key(|[ours, _]| !["cycles", "seconds"].contains(&ours.unit()))
    }

    /// How the stacks were taken, if the run says.
    pub fn stack_method(&self) -> Option<StackMethod> {
        self.run.as_ref()?.settings.call_graph
    }

    /// Whether the stacks were taken as the other's were, as far as both say. Another method finds
    /// other callers.
    pub fn has_stacks_like(&self, other: &Self) -> bool {
        let methods = self.stack_method().zip(other.stack_method());
        methods.is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// What a reader must know of this side if it is the baseline.
    pub fn notes_as_baseline(&self) -> Vec<Note> {
        let mut notes = self.doubts.clone();
        for note in &mut notes {
            note.message = format!("In the baseline: {}", note.message);
        }

        if self.has_superseded {
            let message = "The baseline holds several runs, and only the last is compared.";
            notes.push(Note::new(NoteCode::BaselineRuns, message));
        }
        notes
    }
}

impl Sampled {
    /// The unit of the amounts.
    pub fn unit(&self) -> &str {
        if self.event == CLOCKS[0] {
            "seconds"
        } else {
            &self.event
        }
    }

    /// The event as `-e` takes it. Terms need their PMU, and a name is better without.
    pub fn spelling(&self) -> &str {
        if self.event.contains('=') {
            &self.full_name
        } else {
            &self.event
        }
    }

    fn amount(&self, share: f64, samples: u64) -> Amount {
        Amount {
            value: share * self.one_percent,
            samples: samples as f64,
        }
    }

    fn add_hotspot(&mut self, hotspot: Hotspot) {
        let amount = self.amount(hotspot.share, hotspot.samples);
        let code = Code::function(&hotspot.symbol, Some(hotspot.module));
        *self.functions.entry(code).or_default() += amount;
    }

    fn add_stack(&mut self, stack: &Stack) {
        let amount = self.amount(stack.share, stack.samples);
        *self.stacks.entry(stable_frames(&stack.frames)).or_default() += amount;
    }

    /// Whether most stacks have more than the sampled function. In a build without frame pointers,
    /// each caller would seem to have lost all its time.
    pub fn has_callers(&self) -> bool {
        let amount = |has_caller: bool| {
            let stacks = self
                .stacks
                .iter()
                .filter(|(frames, _)| (frames.len() > 1) == has_caller);
            stacks.map(|(_, amount)| amount.value).sum::<f64>()
        };
        amount(true) > amount(false)
    }

    /// The amount beneath each function that calls others, without its own.
    pub fn callers(&self) -> Amounts {
        let modules: BTreeMap<_, _> = self
            .functions
            .keys()
            .map(|it| (&it.name, &it.module))
            .collect();

        let mut callers = Amounts::new();
        for (frames, &amount) in &self.stacks {
            let Some((sampled, above)) = frames.split_last() else {
                continue;
            };
            // A recursive function counts once.
            for name in BTreeSet::from_iter(above)
                .into_iter()
                .filter(|it| *it != sampled)
            {
                let module = modules.get(name).and_then(|&module| module.clone());
                *callers.entry(Code::function(name, module)).or_default() += amount;
            }
        }
        callers
    }

    /// The stacks of both sides or, if one has none, their functions as stacks of one frame.
    pub fn comparable_stacks(sides: [&Self; 2]) -> [Stacks; 2] {
        let have_callers = sides.iter().all(|side| side.has_callers());
        sides.map(|side| {
            let scale = match side.unit() {
                "seconds" => WEIGHT_OF_SECOND,
                _ => 1.0,
            };

            let mut stacks = Stacks::new();
            if have_callers {
                for (frames, amount) in &side.stacks {
                    stacks.insert(frames.clone(), scale * amount.value);
                }
            } else {
                for (code, amount) in &side.functions {
                    *stacks.entry(vec![code.name.clone()]).or_default() += scale * amount.value;
                }
            }
            stacks
        })
    }
}

impl Waits {
    fn add(&mut self, wait: Wait) {
        let what = format!("{} ({})", wait.kind.name(), wait.call);
        let mut frames = stable_frames(&wait.frames);
        frames.push(format!("[{}]", wait.kind.name()));
        *self.stacks.entry(frames).or_default() += WEIGHT_OF_SECOND * wait.seconds;

        let code = match wait.caller {
            Some(caller) => {
                let code = Code::function(&caller.symbol, Some(caller.module));
                let name = format!("{what} in {}", code.name);
                Code { name, ..code }
            }
            None => Code {
                name: what,
                symbol: None,
                module: None,
            },
        };
        *self.places.entry(code).or_default() += Amount {
            value: wait.seconds,
            samples: wait.seconds / WAIT_RESOLUTION_S,
        };
    }
}

fn stable_frames(frames: &[String]) -> Vec<String> {
    frames.iter().map(|name| stable_name(name)).collect()
}
