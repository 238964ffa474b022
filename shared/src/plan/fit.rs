//! Whether events can be on a PMU at once, decided as the kernel decides it.

use super::metric_set::EventId;
use crate::{
    Error, Result,
    catalog::{Catalog, CounterRule, Counters},
    event::{Event, syntax::excerpt},
};

const GENERAL: u64 = u32::MAX as u64;

/// Each topdown event has a place of its own, from this bit of a counter mask on.
const FIRST_METRIC: usize = 48;

/// A mask has no more counters than this.
const MOST_EVENTS: usize = 64;

/// What one event needs of the PMU.
#[derive(Debug, Clone, Copy, Default)]
struct Need {
    /// The counters that can take it; None for an event of another PMU.
    counters: Option<u64>,
    pair: bool,
    /// Which extra register it programs, and with what.
    register: Option<(usize, u64)>,
}

/// What ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shortage {
    Counters,
    Register(usize),
}

/// One PMU's counters, and what each event of a list needs of them.
pub(super) struct CounterConstraints<'c> {
    pmu: &'c str,
    counters: &'c Counters,
    /// The events that may be in one group only.
    pub sole: Vec<EventId>,
    /// What the watchdog and other users hold.
    held: Vec<Need>,
    watchdog: bool,
    needs: Vec<Need>,
}

impl<'c> CounterConstraints<'c> {
    pub fn new(catalog: &'c Catalog, pmu: &'c str, lost: u8) -> Self {
        let counters = catalog.counters(pmu);
        let watchdog =
            catalog.machine.nmi_watchdog && catalog.machine.pmu(pmu).is_some_and(|pmu| pmu.core);
        let mut board = Self {
            pmu,
            counters,
            sole: Vec::new(),
            held: Vec::new(),
            watchdog,
            needs: Vec::new(),
        };
        let cycles = matching(&board.counters.rules, board.counters.cycles)
            .map_or(board.general(), |rule| rule.counters);
        let held = watchdog
            .then_some(cycles)
            .into_iter()
            .chain(std::iter::repeat_n(board.general(), lost.into()));
        board.held = held
            .map(|counters| Need {
                counters: Some(counters),
                ..Need::default()
            })
            .collect();
        board
    }

    /// Its events need no counter.
    pub fn is_free(&self) -> bool {
        self.counters.general == 0
    }

    fn general(&self) -> u64 {
        (1 << self.counters.general.min(32)) - 1
    }

    /// Works out the needs of the events that are new in the list. An event is known by its index there.
    pub fn learn(&mut self, events: &[Event]) {
        for event in events.iter().skip(self.needs.len()) {
            self.needs.push(if event.pmu == self.pmu {
                self.need(event)
            } else {
                Need::default()
            });
        }
    }

    fn need(&self, event: &Event) -> Need {
        let (own, [config, value, ..]) = (&self.counters, event.attr.config);
        if event.is_generic() {
            return Need {
                counters: Some(self.general() & own.generic),
                ..Need::default()
            };
        }
        if let Some(place) = own.slot_metrics.iter().position(|metric| *metric == config) {
            return Need {
                counters: Some(1 << (FIRST_METRIC + place).min(63)),
                ..Need::default()
            };
        }
        let precise = matching(&own.precise_rules, config).filter(|_| event.attr.precise_ip > 0);
        let rule = precise.or_else(|| matching(&own.rules, config));
        let listed = Some(event.counters & self.general()).filter(|&counters| counters != 0);
        let mut counters = rule.map(|rule| rule.counters).or(listed).unwrap_or(GENERAL)
            & (self.general() | !GENERAL);
        if event.attr.precise_ip == 3 && own.most_precise != 0 {
            counters &= own.most_precise | !GENERAL;
        }
        let register = own
            .registers
            .iter()
            .position(|register| register.events.contains(&(config & 0xffff)));
        Need {
            counters: Some(counters),
            pair: rule.is_some_and(|rule| rule.pair),
            register: register.map(|register| (register, value)),
        }
    }

    /// Only a group that `slots` leads can read it.
    pub fn needs_slots(&self, id: EventId) -> bool {
        self.needs[id]
            .counters
            .is_some_and(|counters| counters >> FIRST_METRIC != 0)
    }

    /// It cannot be copied into another group.
    pub fn is_tied(&self, id: EventId) -> bool {
        self.needs_slots(id) || self.sole.contains(&id)
    }

    pub fn has_slots(&self) -> bool {
        self.counters.slots.is_some()
    }

    /// Some counter takes it, if others leave that counter free.
    pub fn can_count(&self, id: EventId) -> bool {
        self.needs[id].counters != Some(0)
    }

    /// How many counters could take it. The fewer, the harder it is to place.
    pub fn choices(&self, id: EventId) -> u32 {
        self.needs[id].counters.map_or(u32::MAX, u64::count_ones)
    }

    pub fn fits<'a>(&self, ids: impl IntoIterator<Item = &'a EventId>) -> bool {
        self.assign(&self.held, ids).is_ok()
    }

    /// How many general counters are left beside these events; None if they do not fit.
    pub fn spare<'a>(&self, ids: impl IntoIterator<Item = &'a EventId>) -> Option<u32> {
        self.assign(&self.held, ids)
            .ok()
            .map(|used| (self.general() & !used).count_ones())
    }

    pub fn has_fixed_counter_for(&self, event: &Event, beside: &[EventId]) -> bool {
        let fixed = self.need(event).counters.unwrap_or(0) & !GENERAL;
        self.assign(&self.held, beside)
            .is_ok_and(|used| fixed & !used != 0)
    }

    /// The counters in use with these events on the PMU. Like the kernel, it serves the pickiest event first, with a
    /// fixed counter if one is free and else the lowest, and never goes back.
    fn assign<'a>(
        &self,
        held: &[Need],
        ids: impl IntoIterator<Item = &'a EventId>,
    ) -> Result<u64, Shortage> {
        let needs = held
            .iter()
            .chain(ids.into_iter().map(|&id| &self.needs[id]));
        let (mut queue, mut queued) = ([(0u64, 0u8, false); MOST_EVENTS], 0);
        let mut values: Vec<(usize, u64)> = Vec::new();
        for need in needs {
            let Some(counters) = need.counters else {
                continue;
            };
            *queue.get_mut(queued).ok_or(Shortage::Counters)? =
                (counters, counters.count_ones() as u8, need.pair);
            queued += 1;
            if let Some((register, value)) = need.register.filter(|claim| !values.contains(claim)) {
                values.push((register, value));
                let claims = values
                    .iter()
                    .filter(|(other, _)| *other == register)
                    .count();
                if claims > self.counters.registers[register].values.into() {
                    return Err(Shortage::Register(register));
                }
            }
        }
        // Most sets that do not fit are just too many.
        if queued
            > queue[..queued]
                .iter()
                .fold(0, |all, (counters, ..)| all | counters)
                .count_ones() as usize
        {
            return Err(Shortage::Counters);
        }
        queue[..queued].sort_by_key(|&(_, choices, _)| choices);
        queue[..queued]
            .iter()
            .try_fold(0u64, |used, &(counters, _, pair)| {
                let free = counters & !used & if pair { !(used >> 1) } else { u64::MAX };
                let best = if free & !GENERAL == 0 {
                    free
                } else {
                    free & !GENERAL
                };
                let lowest = 1u64
                    .checked_shl(best.trailing_zeros())
                    .ok_or(Shortage::Counters)?;
                Ok(used | lowest | if pair { lowest << 1 } else { 0 })
            })
    }

    /// Refuses, with the reason, a group that must stay whole and does not fit.
    pub fn require(&self, ids: &[EventId], events: &[Event]) -> Result<()> {
        let Err(shortage) = self.assign(&self.held, ids) else {
            return Ok(());
        };
        let (pmu, general) = (&self.pmu, self.counters.general);
        let mut fix = "split it, or leave out the braces".to_owned();
        let cause = match shortage {
            Shortage::Register(register) => {
                let values = self.counters.registers[register].values;
                format!(
                    "its events need more values in an extra register than the {values} that {pmu} holds"
                )
            }
            _ if ids.iter().any(|&id| !self.can_count(id)) => {
                fix = "try a lower precise level".into();
                format!("no counter of {pmu} can take one of its events as it is")
            }
            _ if self.assign(&[], ids).is_err() => {
                let picky = ids
                    .iter()
                    .filter(|&&id| self.choices(id) < general.into() && !self.needs_slots(id));
                let picky: Vec<_> = picky.map(|&id| events[id].name.as_str()).collect();
                let limits = format!(
                    ", and only some counters take {}",
                    excerpt(&picky.join(", "))
                );
                format!(
                    "{pmu} has {general} general counters{}",
                    if picky.is_empty() { "" } else { &limits }
                )
            }
            _ if self.watchdog && self.assign(&self.held[1..], ids).is_ok() => {
                fix += "; `sysctl kernel.nmi_watchdog=0` frees the counter";
                format!("the NMI watchdog holds a counter of {pmu} that it needs")
            }
            _ => format!("other users hold counters of {pmu} that it needs"),
        };
        let names = excerpt(
            &ids.iter()
                .map(|&id| events[id].name.as_str())
                .collect::<Vec<_>>()
                .join(","),
        );
        Err(Error::usage(format!(
            "the group {{{names}}} cannot fit the counters: {cause}"
        ))
        .with_fix(fix))
    }
}

fn matching(rules: &[CounterRule], config: u64) -> Option<&CounterRule> {
    rules
        .iter()
        .find(|rule| (rule.first..=rule.last).contains(&(config & rule.mask)))
}
