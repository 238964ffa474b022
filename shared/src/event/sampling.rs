//! What sampling adds to an event: precision and a period.
//!
//! A plain sample lands some instructions past the one that caused the event, which is called
//! *skid*. So each event is made as precise as its PMU allows: by PEBS on Intel, or by handing it
//! to IBS on AMD. Where that fails there is a note, or an error if the user wrote `p`.

use super::{Event, Resolver, encode, lookup::BaseEvent, syntax::Modifiers};
use crate::{
    Error, Result,
    catalog::{Counters, EventDef, Precision, TOOL},
    kernel::{Exclude, Period, pmu_type},
    machine::Pmu,
    record::{Note, NoteCode},
};

/// The precise level of an event with no `p`. Level 2 asks for no skid. Level 3 adds little, and
/// fits one counter only.
const USUAL_LEVEL: u8 = 2;

/// The samples a second of an event that has no period of the vendor's.
pub const USUAL_FREQUENCY: u64 = 4000;

/// A PMU that states a least interval takes no frequency. Its period is this many of those.
const USUAL_INTERVALS: u64 = 4;

/// A sentence for the user: how an event came to be precise, or else why it is not.
type Outcome = Result<String, String>;

impl Resolver<'_> {
    /// Readies an event for sampling, with `period` or else its own default.
    pub(super) fn for_sampling(
        &self,
        event: &mut Event,
        modifiers: Modifiers,
        base: &BaseEvent,
        period: Option<Period>,
        notes: &mut Vec<Note>,
    ) -> Result<()> {
        if base.family == TOOL || !self.sees_running_code(base) {
            return Err(Error::usage(format!(
                "the PMU {} can count, but not sample",
                base.family
            )));
        }
        let counters = self.catalog.counters(base.family);
        if counters.slot_metrics.contains(&event.attr.config[0]) {
            return Err(Error::usage(
                "it is a share of the slots, which can be counted but not sampled",
            )
            .with_fix("`evgen --sample --nodes NODE` gives the events that locate a node"));
        }

        let mut def = self.definition_of(event, base);
        // A precise event may move to another PMU, which the members of its group cannot follow.
        let asks_precision = modifiers.precise > 0 || modifiers.best_effort;
        if modifiers.reads_group && !asks_precision && def.precision != Precision::Required {
            return self.set_period(event, period, def.period);
        }

        // perf ignores `p` on a timer, and a timer stands in where there is no core PMU.
        let has_pmu = base.pmu.is_some()
            || self
                .catalog
                .machine
                .boxes(base.family)
                .iter()
                .any(|pmu| pmu.core);
        let is_demanded = modifiers.precise > 0 && !modifiers.best_effort && has_pmu;
        match self.make_precise(event, modifiers, base, &mut def, counters) {
            Ok(reason) => event.reasons.push(reason),
            Err(cause) if is_demanded => {
                return Err(Error::usage(cause)
                    .with_fix("without `p`, it is sampled as precisely as it can be"));
            }
            Err(cause) if def.precision == Precision::Required => {
                return Err(Error::usage(format!(
                    "it works only when sampled precisely, but {cause}"
                )));
            }
            Err(cause) => {
                let message = format!(
                    "Samples of {} may land past the instruction at fault: {cause}.",
                    event.name
                );
                notes.push(Note::new(NoteCode::NotPrecise, message));
            }
        }

        self.set_period(event, period, def.period)
    }

    /// Tells whether an event may be the one that samples for its group. `slots`, the topdown
    /// events and the leader of loads come first in a group only because the kernel demands it.
    pub(super) fn samples_for_group(&self, event: &Event) -> bool {
        let Some(pmu) = self.catalog.machine.pmu(&event.pmu) else {
            return true;
        };
        let counters = self.catalog.counters(&event.pmu);
        let config = event.attr.config;
        let only_leads = counters.slots == Some(config[0])
            || counters.slot_metrics.contains(&config[0])
            || self.config_of_load_leader(pmu) == Some(config);
        event.is_generic() || !only_leads
    }

    /// Tells whether the event's PMU knows what code is running, so that it can sample and tell
    /// modes apart.
    pub(super) fn sees_running_code(&self, base: &BaseEvent) -> bool {
        base.pmu.is_none_or(|pmu| {
            pmu.core || pmu.type_id() <= pmu_type::RAW || self.samples_operations(pmu)
        })
    }

    /// Tells whether a PMU tags single operations, as IBS and SPE do, and so is precise by its
    /// nature.
    fn samples_operations(&self, pmu: &Pmu) -> bool {
        !pmu.core
            && (pmu.format("swfilt").is_some()
                || self.catalog.memory_recipe(pmu.family()).is_some())
    }

    /// Returns the catalog's entry for what the event counts, however it was spelled. The entry has
    /// no name if there is none.
    fn definition_of(&self, event: &Event, base: &BaseEvent) -> EventDef {
        let Some(pmu) = base.pmu.filter(|pmu| pmu.core) else {
            return base.def.clone();
        };
        let config = event.attr.config;
        if !base.def.name.is_empty() && has_period_and_code(&base.def, pmu, config[0]) {
            return base.def.clone();
        }

        let events = self.catalog.events_with_periods(&pmu.name).iter();
        events
            .filter(|def| has_period_and_code(def, pmu, config[0]))
            .max_by_key(|def| {
                let is_exact = encode::config_of(pmu, &def.terms) == Some(config);
                (is_exact, def.precision != Precision::Never, def.period)
            })
            .cloned()
            .unwrap_or_default()
    }

    /// Makes an event as precise as its PMU allows. `def` becomes that of its twin, if one is used.
    fn make_precise(
        &self,
        event: &mut Event,
        wish: Modifiers,
        base: &BaseEvent,
        def: &mut EventDef,
        counters: &Counters,
    ) -> Outcome {
        let pmu = match base.pmu.or_else(|| self.catalog.machine.pmu(base.family)) {
            Some(pmu) if pmu.core => pmu,
            Some(pmu) if self.samples_operations(pmu) => {
                return Ok(tag_operations(event, pmu, wished_level(wish)));
            }
            _ if def.name.ends_with("-clock") => {
                return Err("a timer's interrupt takes its samples".into());
            }
            _ if event.is_generic() => return Err("this machine has no core PMU".into()),
            _ => return Ok("the kernel takes each sample where the event happens".into()),
        };

        if let Some(sampler) = self.catalog.machine.pmu(&counters.forward_to) {
            return forward_to_ibs(event, wish, sampler, &counters.forwarded);
        }
        if self.config_of_load_leader(pmu) == Some(event.attr.config) {
            return Ok(
                "it must lead the loads, or this CPU does not tell where their data came from"
                    .into(),
            );
        }
        self.make_precise_on_core(event, wish, pmu, def, counters)
    }

    /// Returns the config of the event that must lead sampled loads, on a PMU that has one.
    fn config_of_load_leader(&self, pmu: &Pmu) -> Option<[u64; 4]> {
        let name = self.catalog.memory_recipe(&pmu.name)?.leader?;
        encode::config_of(pmu, &self.catalog.event(&pmu.name, &name)?.terms)
    }

    /// Makes an event precise with the core PMU's own means, such as PEBS.
    fn make_precise_on_core(
        &self,
        event: &mut Event,
        wish: Modifiers,
        pmu: &Pmu,
        def: &mut EventDef,
        counters: &Counters,
    ) -> Outcome {
        let level = wished_level(wish);
        let most = pmu.cap("max_precise").unwrap_or(0).min(3) as u8;
        if most == 0 {
            let place = self.this_machine();
            return Err(format!(
                "the PMU {} has no precise sampling on {place}",
                pmu.name
            ));
        }
        if level > most && wish.precise > 0 && !wish.best_effort {
            return Err(format!(
                "the highest precise level of the PMU {} is {most}",
                pmu.name
            ));
        }

        let reason = self.precise_form(event, wish, pmu, def, counters)?;
        event.attr.precise_ip = level.min(most);
        event.counters = if def.precise_counters == 0 {
            def.counters
        } else {
            def.precise_counters
        };
        Ok(format!(
            "`{}`: {reason}",
            "p".repeat(event.attr.precise_ip.into())
        ))
    }

    /// Gives an event the code that can be precise, which is its twin's where the CPU has one.
    fn precise_form(
        &self,
        event: &mut Event,
        wish: Modifiers,
        pmu: &Pmu,
        def: &mut EventDef,
        counters: &Counters,
    ) -> Outcome {
        let code = self.canonical(pmu, event.attr.config[0]);
        if !event.is_generic()
            && let Some((_, name)) = counters.precise_twins.iter().find(|(own, _)| *own == code)
            && let Some(twin) = self.catalog.event(&pmu.name, name)
            && let Some(config) = encode::config_of(pmu, &twin.terms)
        {
            event.attr.config = config;
            event.spelling.base = twin.name.clone();
            *def = twin;
            return Ok(format!(
                "on this CPU its twin {} is the precise one",
                def.name
            ));
        }

        // An event that no file describes is the user's to judge.
        let user_vouches = def.name.is_empty() && wish.precise > 0;
        if code == counters.cycles && !event.is_generic() {
            // The kernel makes cycles precise, whatever the event files say.
            event.attr.config[0] = code;
        } else if def.precision == Precision::Never && !user_vouches {
            let cause = if def.name.is_empty() {
                "nothing says that it can be"
            } else {
                "the CPU cannot make it"
            };
            return Err(format!("{cause} precise"));
        }
        Ok("the CPU can record the very instruction that caused the event".into())
    }

    fn set_period(&self, event: &mut Event, asked: Option<Period>, recommended: u64) -> Result<()> {
        let least = self
            .catalog
            .machine
            .boxes(&event.pmu)
            .first()
            .and_then(|pmu| pmu.cap("min_interval"));
        let (period, reason) = match (asked, least) {
            (Some(Period::Events(0 | 0x8000_0000_0000_0000..) | Period::Hertz(0)), _) => {
                return Err(Error::usage(
                    "a period or frequency must be from 1 to 2^63 - 1",
                ));
            }
            (Some(Period::Hertz(_)), Some(_)) => {
                return Err(Error::usage(format!(
                    "the PMU {} takes a period, not a frequency",
                    event.pmu
                )));
            }
            (Some(period), _) => (period, "as asked"),
            (None, Some(least)) => (
                Period::Events(least.max(1).saturating_mul(USUAL_INTERVALS)),
                "a little over the least that the PMU takes",
            ),
            (None, None) if recommended > 0 => (
                Period::Events(recommended),
                "as the vendor recommends for this event",
            ),
            (None, None) => (
                Period::Hertz(USUAL_FREQUENCY),
                "since the event has no recommended period",
            ),
        };

        event.attr.period = Some(period);
        event.reasons.push(match period {
            Period::Events(period) => {
                format!("`period={period}`: a sample after so many events, {reason}")
            }
            Period::Hertz(frequency) => {
                format!("`freq={frequency}`: so many samples a second, {reason}")
            }
        });
        Ok(())
    }
}

fn wished_level(wish: Modifiers) -> u8 {
    if wish.precise == 0 {
        USUAL_LEVEL
    } else {
        wish.precise
    }
}

/// Tells whether an entry recommends a period, and has this first config word.
fn has_period_and_code(def: &EventDef, pmu: &Pmu, code: u64) -> bool {
    def.period != 0 && encode::config_of(pmu, &def.terms).is_some_and(|config| config[0] == code)
}

/// Readies an event of IBS or SPE, and returns the reason why it is precise.
fn tag_operations(event: &mut Event, sampler: &Pmu, level: u8) -> String {
    let mut reason = format!(
        "{} tags single operations, so each sample is exact",
        sampler.family()
    );
    if let Some(filter) = sampler.format("swfilt") {
        event.attr.precise_ip = level.min(USUAL_LEVEL);
        if event.attr.exclude != Exclude::default()
            && filter.set(&mut event.attr.config, 1).is_some()
        {
            reason += "; with `swfilt=1` the kernel drops those of other modes";
        }
    }
    reason
}

/// Makes an event precise on AMD, where the kernel hands it to IBS. The first of `configs` samples
/// cycles, and the second operations.
fn forward_to_ibs(event: &mut Event, wish: Modifiers, sampler: &Pmu, configs: &[u64]) -> Outcome {
    let Some(kind) = configs
        .iter()
        .position(|config| *config == event.attr.config[0] && !event.is_generic())
    else {
        return Err(format!(
            "on this CPU only cycles and retired operations can be precise, through {}",
            sampler.name
        ));
    };
    if wish.precise > USUAL_LEVEL && !wish.best_effort {
        return Err(format!(
            "the highest precise level of {} is {USUAL_LEVEL}",
            sampler.name
        ));
    }

    let level = wished_level(wish).min(USUAL_LEVEL);
    let exclude = event.attr.exclude;
    if exclude == Exclude::default() {
        event.attr.precise_ip = level;
        return Ok(format!(
            "`{}`: the kernel samples it through {}",
            "p".repeat(level.into()),
            sampler.name
        ));
    }

    // The kernel forwards no event that leaves out a mode, so IBS is opened directly.
    let mut config = [0; 4];
    let encoded = encode::set(sampler, &mut config, "cnt_ctl", kind as u64);
    if sampler.format("swfilt").is_none()
        || encoded.is_err()
        || exclude.host
        || exclude.guest
        || exclude.idle
    {
        return Err(format!(
            "{} cannot leave out these modes on this kernel",
            sampler.name
        ));
    }

    event.pmu = sampler.name.clone();
    event.attr.type_id = sampler.type_id();
    event.attr.config = config;
    event
        .spelling
        .label
        .get_or_insert_with(|| event.spelling.base.clone());
    event.spelling.base.clear();
    Ok(tag_operations(event, sampler, level))
}
