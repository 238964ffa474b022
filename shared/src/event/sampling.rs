//! What sampling adds to an event: precision and a period.

use super::{Event, Resolver, encode, lookup::Base, syntax::Modifiers};
use crate::{
    Error, Result,
    catalog::{Counters, EventDef, Precision, TOOL},
    kernel::{Exclude, Period, pmu_type},
    machine::Pmu,
    record::{Note, NoteCode},
};

/// Level 2 asks for no skid. Level 3 adds little, and fits one counter only.
const USUAL_LEVEL: u8 = 2;

/// Samples a second for an event that has no period of the vendor's.
pub const USUAL_FREQUENCY: u64 = 4000;

/// A PMU that states a least interval takes no frequency. Its period is this many of those.
const USUAL_INTERVALS: u64 = 4;

/// Why an event is not precise, or how it came to be.
type Outcome = Result<String, String>;

impl Resolver<'_> {
    pub(super) fn for_sampling(
        &self,
        event: &mut Event,
        modifiers: Modifiers,
        base: &Base,
        period: Option<Period>,
        notes: &mut Vec<Note>,
    ) -> Result<()> {
        let counters = self.catalog.counters(base.family);
        if base.family == TOOL || !self.follows_code(base) {
            return Err(Error::usage(format!(
                "the PMU {} can count, but not sample",
                base.family
            )));
        }
        if counters.slot_metrics.contains(&event.attr.config[0]) {
            return Err(Error::usage(
                "it is a share of the slots, which can be counted but not sampled",
            )
            .with_fix("`evgen --sample --nodes NODE` gives the events that locate a node"));
        }
        let mut def = self.described(event, base);
        let is_demanded = modifiers.precise > 0 && !modifiers.best_effort;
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

    /// Whether the PMU knows what code is running, so that it can sample and tell modes apart.
    pub(super) fn follows_code(&self, base: &Base) -> bool {
        base.pmu.is_none_or(|pmu| {
            pmu.core || pmu.type_id() <= pmu_type::RAW || self.samples_operations(pmu)
        })
    }

    /// IBS and SPE tag single operations, so they are precise by their nature.
    fn samples_operations(&self, pmu: &Pmu) -> bool {
        !pmu.core
            && (pmu.format("swfilt").is_some()
                || self.catalog.memory_recipe(pmu.family()).is_some())
    }

    /// The catalog's entry for what the event counts, however it was spelled. It has no name if there is none.
    fn described(&self, event: &Event, base: &Base) -> EventDef {
        let Some(pmu) = base.pmu.filter(|pmu| pmu.core) else {
            return base.def.clone();
        };
        let config = event.attr.config;
        let has_code = |def: &EventDef| {
            encode::config_of(pmu, &def.terms).is_some_and(|own| own[0] == config[0])
        };
        if !base.def.name.is_empty() && base.def.period != 0 && has_code(&base.def) {
            return base.def.clone();
        }
        let alike = self
            .catalog
            .events(&pmu.name)
            .into_iter()
            .filter(|def| def.period != 0 && has_code(def));
        let rank = |def: &EventDef| {
            (
                encode::config_of(pmu, &def.terms) == Some(config),
                def.precision != Precision::Never,
                def.period,
            )
        };
        alike.max_by_key(rank).unwrap_or_default()
    }

    fn make_precise(
        &self,
        event: &mut Event,
        wish: Modifiers,
        base: &Base,
        def: &mut EventDef,
        counters: &Counters,
    ) -> Outcome {
        let level = if wish.precise == 0 {
            USUAL_LEVEL
        } else {
            wish.precise
        };
        let pmu = match base.pmu.or_else(|| self.catalog.machine.pmu(base.family)) {
            Some(pmu) if pmu.core => pmu,
            Some(pmu) if self.samples_operations(pmu) => {
                return Ok(tag_operations(event, pmu, level));
            }
            _ if def.name.ends_with("-clock") => {
                return Err("a timer's interrupt takes its samples".into());
            }
            _ if event.is_generic() => return Err("this machine has no core PMU".into()),
            _ => return Ok("the kernel takes each sample where the event happens".into()),
        };
        if let Some(sampler) = self.catalog.machine.pmu(&counters.forward_to) {
            return forward(event, wish, sampler, &counters.forwarded);
        }
        let leader = self
            .catalog
            .memory_recipe(&pmu.name)
            .and_then(|recipe| self.catalog.event(&pmu.name, &recipe.leader?));
        if leader.and_then(|leader| encode::config_of(pmu, &leader.terms))
            == Some(event.attr.config)
        {
            return Ok(
                "it must lead the loads, or this CPU does not tell where their data came from"
                    .into(),
            );
        }
        let most = pmu.cap("max_precise").unwrap_or(0).min(3) as u8;
        if most == 0 {
            let place = if self.catalog.machine.guest {
                "this virtual machine"
            } else {
                "this machine"
            };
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
        let reason = self.precise_form(event, pmu, def, counters, wish.precise > 0)?;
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

    /// Changes to the precise twin where the CPU has one. An event that no file describes is the user's to judge.
    fn precise_form(
        &self,
        event: &mut Event,
        pmu: &Pmu,
        def: &mut EventDef,
        counters: &Counters,
        asked: bool,
    ) -> Outcome {
        let code = self.canonical(pmu, event.attr.config[0]);
        let twin = counters
            .precise_twins
            .iter()
            .find(|(own, _)| *own == code && !event.is_generic());
        let twin = twin.and_then(|(_, name)| self.catalog.event(&pmu.name, name));
        if let Some((config, twin)) =
            twin.and_then(|twin| Some((encode::config_of(pmu, &twin.terms)?, twin)))
        {
            (event.attr.config, event.spelling.base) = (config, twin.name.clone());
            *def = twin;
            return Ok(format!(
                "on this CPU its twin {} is the precise one",
                def.name
            ));
        }
        // The kernel makes cycles precise, whatever the event files say.
        if code == counters.cycles && !event.is_generic() {
            event.attr.config[0] = code;
        } else if def.precision == Precision::Never && !(def.name.is_empty() && asked) {
            let cause = if def.name.is_empty() {
                "nothing says that it can be"
            } else {
                "the CPU cannot make it"
            };
            return Err(format!("{cause} precise"));
        }
        Ok("the CPU can record the very instruction that caused the event".into())
    }

    fn set_period(&self, event: &mut Event, asked: Option<Period>, vendors: u64) -> Result<()> {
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
            (None, None) if vendors > 0 => (
                Period::Events(vendors),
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

/// On AMD, the kernel hands a precise event to IBS: the first of `configs` samples cycles, the second operations.
fn forward(event: &mut Event, wish: Modifiers, sampler: &Pmu, configs: &[u64]) -> Outcome {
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
    let (level, exclude) = (
        if wish.precise == 1 { 1 } else { USUAL_LEVEL },
        event.attr.exclude,
    );
    if exclude == Exclude::default() {
        event.attr.precise_ip = level;
        return Ok(format!(
            "`{}`: the kernel samples it through {}",
            "p".repeat(level.into()),
            sampler.name
        ));
    }
    let mut config = [0; 4];
    let counts = encode::set(sampler, &mut config, "cnt_ctl", kind as u64);
    if sampler.format("swfilt").is_none()
        || counts.is_err()
        || exclude.host
        || exclude.guest
        || exclude.idle
    {
        return Err(format!(
            "{} cannot leave out these modes on this kernel",
            sampler.name
        ));
    }
    (event.pmu, event.attr.type_id, event.attr.config) =
        (sampler.name.clone(), sampler.type_id(), config);
    event
        .spelling
        .label
        .get_or_insert_with(|| event.spelling.base.clone());
    event.spelling.base.clear();
    Ok(tag_operations(event, sampler, level))
}
