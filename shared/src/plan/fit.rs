//! Decides whether events can be on a PMU at once, as the kernel decides it.
//!
//! Each event has a mask of the counters that can take it. Bits 0 to 31 are the general counters,
//! and the fixed ones follow. A topdown event takes no real counter, but may be in a group only
//! once, so each gets a bit of its own from 48 on.
//!
//! The kernel serves the event with the fewest counters first. It gives it a fixed counter if one
//! is free, or else the lowest general one, and never goes back:
//!
//! ```text
//! event      its counters       gets
//! a          2                  2
//! b          0 1 2 3            0
//! watchdog   0 1 2 3, fixed 1   fixed 1
//! cycles     0 1 2 3, fixed 1   1          which leaves one general counter spare
//! ```
//!
//! A cleverer search would accept groups that the kernel then does not run, so this one is as
//! plain. Some events also program an extra register, such as `offcore_rsp`, which holds only a
//! few different values at once. Where a counter stands still, an event that might land on it is
//! opened twice, and so claims two.

use super::metric_set::EventId;
use crate::{
    Error, Result,
    catalog::{Catalog, CounterRule, Counters},
    event::{Event, syntax::excerpt},
};

/// The bits of a counter mask that stand for general counters.
const GENERAL: u64 = u32::MAX as u64;

/// The bit of a counter mask that stands for the first topdown event.
const FIRST_TOPDOWN_BIT: usize = 48;

/// A mask has no more counters than this, so no more events can fit.
const MOST_EVENTS: usize = 64;

/// What one event needs of the PMU.
#[derive(Debug, Clone, Copy, Default)]
struct Need {
    /// The mask of the counters that can take the event. An event of another PMU has none.
    counters: Option<u64>,
    /// Whether the event also takes the next counter.
    pair: bool,
    register: Option<RegisterValue>,
    /// Whether the event is opened twice.
    doubled: bool,
}

impl Need {
    fn any_of(counters: u64) -> Self {
        Self {
            counters: Some(counters),
            ..Self::default()
        }
    }
}

/// A value that an event programs into an extra register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct RegisterValue {
    /// An index into [`Counters::registers`].
    register: usize,
    value: u64,
}

/// An event that waits for a counter.
#[derive(Clone, Copy, Default)]
struct Claim {
    counters: u64,
    /// How many bits `counters` has set.
    choices: u8,
    pair: bool,
}

impl Claim {
    /// Returns the mask of the counters that the event gets, where those in `used` are taken.
    fn take(self, used: u64) -> Option<u64> {
        let mut free = self.counters & !used;
        if self.pair {
            free &= !(used >> 1);
        }

        let fixed = free & !GENERAL;
        let preferred = if fixed == 0 { free } else { fixed };
        let lowest = 1u64.checked_shl(preferred.trailing_zeros())?;
        Some(if self.pair {
            lowest | lowest << 1
        } else {
            lowest
        })
    }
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
    pub uncopyable: Vec<EventId>,
    /// What others hold: first the watchdog, if it is on, and then any other users.
    held: Vec<Need>,
    has_watchdog: bool,
    has_dead_counter: bool,
    /// What each event needs, by its id.
    needs: Vec<Need>,
}

impl<'c> CounterConstraints<'c> {
    /// Describes a PMU of which others hold `lost` general counters, beside the watchdog's. It
    /// knows no events until [`Self::learn`] is called.
    pub fn new(catalog: &'c Catalog, pmu: &'c str, lost: u8) -> Self {
        let counters = catalog.counters(pmu);
        let machine = &catalog.machine;
        let mut constraints = Self {
            pmu,
            counters,
            uncopyable: Vec::new(),
            held: Vec::new(),
            has_watchdog: machine.nmi_watchdog && machine.pmu(pmu).is_some_and(|pmu| pmu.core),
            has_dead_counter: catalog.faults(pmu).has_dead_counter(),
            needs: Vec::new(),
        };

        let general = constraints.general();
        if constraints.has_watchdog {
            let rule = matching_rule(&counters.rules, counters.cycles);
            let for_cycles = rule.map_or(general, |rule| rule.counters);
            constraints.held.push(Need::any_of(for_cycles));
        }
        for _ in 0..lost {
            constraints.held.push(Need::any_of(general));
        }
        constraints
    }

    /// Tells whether the PMU takes any number of events at once, as the software PMU does.
    pub fn needs_no_counters(&self) -> bool {
        self.counters.general == 0
    }

    /// Returns the mask of the general counters that this PMU has.
    fn general(&self) -> u64 {
        (1 << self.counters.general.min(32)) - 1
    }

    /// Works out the needs of the events that are new in the list. An event's id is its index.
    pub fn learn(&mut self, events: &[Event]) {
        for event in events.iter().skip(self.needs.len()) {
            self.needs.push(if event.pmu == self.pmu {
                self.with_doubling(self.need(event))
            } else {
                Need::default()
            });
        }
    }

    /// Doubles a need that might be served by the dead counter, and has another to go to.
    fn with_doubling(&self, need: Need) -> Need {
        let counters = need.counters.unwrap_or(0);
        let held = self.held.iter().filter_map(|held| held.counters);
        let own_fixed = counters & !GENERAL & !held.fold(0, |all, mask| all | mask);
        Need {
            doubled: self.has_dead_counter
                && own_fixed == 0
                && (counters & GENERAL).count_ones() > 1,
            ..need
        }
    }

    /// Tells whether an event is opened twice, because a counter stands still.
    pub fn is_doubled(&self, id: EventId) -> bool {
        self.needs[id].doubled
    }

    fn need(&self, event: &Event) -> Need {
        let [config, value, ..] = event.attr.config;
        if event.is_generic() {
            return Need::any_of(self.general() & self.counters.generic);
        }
        let mut topdown_events = self.counters.slot_metrics.iter();
        if let Some(index) = topdown_events.position(|&topdown| topdown == config) {
            return Need::any_of(1 << (FIRST_TOPDOWN_BIT + index).min(63));
        }

        // The PMU's rules go before the event file, as the kernel knows only them.
        let rule = self.rule_for(event);
        let listed = event.counters & self.general();
        let mut counters = match rule {
            Some(rule) => rule.counters,
            None if listed != 0 => listed,
            None => GENERAL,
        };
        counters &= self.general() | !GENERAL;
        if event.attr.precise_ip == 3 && self.counters.most_precise != 0 {
            counters &= self.counters.most_precise | !GENERAL;
        }

        let mut registers = self.counters.registers.iter();
        let register = registers.position(|register| register.events.contains(&(config & 0xffff)));
        Need {
            counters: Some(counters),
            pair: rule.is_some_and(|rule| rule.pair),
            register: register.map(|register| RegisterValue { register, value }),
            doubled: false,
        }
    }

    fn rule_for(&self, event: &Event) -> Option<&CounterRule> {
        let config = event.attr.config[0];
        if event.attr.precise_ip > 0
            && let Some(rule) = matching_rule(&self.counters.precise_rules, config)
        {
            return Some(rule);
        }
        matching_rule(&self.counters.rules, config)
    }

    /// Tells whether an event can be read only in a group that `slots` leads.
    pub fn needs_slots(&self, id: EventId) -> bool {
        self.needs[id]
            .counters
            .is_some_and(|counters| counters >> FIRST_TOPDOWN_BIT != 0)
    }

    /// Tells whether no general counter can take an event, as none takes `ref-cycles` before
    /// Golden Cove.
    pub fn needs_fixed_counter(&self, id: EventId) -> bool {
        let counters = self.needs[id].counters;
        counters.is_some_and(|counters| counters & GENERAL == 0)
    }

    /// Tells whether an event is tied to its group, and cannot be copied into another.
    pub fn is_tied(&self, id: EventId) -> bool {
        self.needs_slots(id) || self.uncopyable.contains(&id)
    }

    /// Tells whether the PMU has the event `slots`.
    pub fn has_slots(&self) -> bool {
        self.counters.slots.is_some()
    }

    /// Tells whether some counter takes an event, if others leave that counter free.
    pub fn can_count(&self, id: EventId) -> bool {
        self.needs[id].counters != Some(0)
    }

    /// Returns how many counters could take an event. The fewer, the harder it is to place.
    pub fn choices(&self, id: EventId) -> u32 {
        self.needs[id].counters.map_or(u32::MAX, u64::count_ones)
    }

    /// Tells whether these events can be on the PMU at once.
    pub fn fits<'a>(&self, ids: impl IntoIterator<Item = &'a EventId>) -> bool {
        self.assign(&self.held, ids).is_ok()
    }

    /// Returns how many general counters are left beside these events, if they fit.
    pub fn spare<'a>(&self, ids: impl IntoIterator<Item = &'a EventId>) -> Option<u32> {
        let used = self.assign(&self.held, ids).ok()?;
        Some((self.general() & !used).count_ones())
    }

    /// Tells whether a fixed counter that takes `event` is free beside the other events.
    pub fn has_fixed_counter_for(&self, event: &Event, beside: &[EventId]) -> bool {
        let fixed = self.need(event).counters.unwrap_or(0) & !GENERAL;
        self.assign(&self.held, beside)
            .is_ok_and(|used| fixed & !used != 0)
    }

    /// Returns the mask of the counters in use, with `held` and these events on the PMU.
    fn assign<'a>(
        &self,
        held: &[Need],
        ids: impl IntoIterator<Item = &'a EventId>,
    ) -> Result<u64, Shortage> {
        // This is the packing's inner loop, so the claims are not on the heap.
        let mut claims = [Claim::default(); MOST_EVENTS];
        let mut count = 0;
        let mut programmed = Vec::new();

        let needs = ids.into_iter().map(|&id| &self.needs[id]);
        for need in held.iter().chain(needs) {
            let Some(counters) = need.counters else {
                continue;
            };
            for _ in 0..=u8::from(need.doubled) {
                *claims.get_mut(count).ok_or(Shortage::Counters)? = Claim {
                    counters,
                    choices: counters.count_ones() as u8,
                    pair: need.pair,
                };
                count += 1;
            }

            if let Some(value) = need.register {
                self.program(value, &mut programmed)?;
            }
        }
        serve(&mut claims[..count]).ok_or(Shortage::Counters)
    }

    /// Adds a value to those in the extra registers. Events with the same value share a place.
    fn program(
        &self,
        value: RegisterValue,
        programmed: &mut Vec<RegisterValue>,
    ) -> Result<(), Shortage> {
        if programmed.contains(&value) {
            return Ok(());
        }
        programmed.push(value);

        let register = value.register;
        let in_use = programmed.iter().filter(|other| other.register == register);
        if in_use.count() > self.counters.registers[register].values.into() {
            return Err(Shortage::Register(register));
        }
        Ok(())
    }

    /// Refuses, with the reason, a group that must stay whole and does not fit.
    pub fn require(&self, ids: &[EventId], events: &[Event]) -> Result<()> {
        let Err(shortage) = self.assign(&self.held, ids) else {
            return Ok(());
        };

        let pmu = self.pmu;
        let mut fix = "split it, or leave out the braces".to_owned();
        let cause = if let Shortage::Register(register) = shortage {
            let values = self.counters.registers[register].values;
            format!(
                "its events need more values in an extra register than the {values} that {pmu} \
                 holds"
            )
        } else if ids.iter().any(|&id| !self.can_count(id)) {
            fix = "try a lower precise level".into();
            format!("no counter of {pmu} can take one of its events as it is")
        } else if self.has_dead_counter {
            format!("a counter of {pmu} stands still, so each event takes two")
        } else if self.assign(&[], ids).is_err() {
            self.describe_limits(ids, events)
        } else if self.has_watchdog && self.assign(&self.held[1..], ids).is_ok() {
            fix += "; `sysctl kernel.nmi_watchdog=0` frees the counter";
            format!("the NMI watchdog holds a counter of {pmu} that it needs")
        } else {
            format!("other users hold counters of {pmu} that it needs")
        };

        let names: Vec<_> = ids.iter().map(|&id| events[id].name.as_str()).collect();
        let names = excerpt(&names.join(","));
        let message = format!("the group {{{names}}} cannot fit the counters: {cause}");
        Err(Error::usage(message).with_fix(fix))
    }

    /// Tells the user how many counters there are, and which events take only some of them.
    fn describe_limits(&self, ids: &[EventId], events: &[Event]) -> String {
        let general = self.counters.general;
        let restricted: Vec<_> = ids
            .iter()
            .filter(|&&id| self.choices(id) < general.into() && !self.needs_slots(id))
            .map(|&id| events[id].name.as_str())
            .collect();

        let mut text = format!("{} has {general} general counters", self.pmu);
        if !restricted.is_empty() {
            text += ", and only some counters take ";
            text += &excerpt(&restricted.join(", "));
        }
        text
    }
}

/// Serves the claims in the kernel's order. Returns the mask of the counters in use, if all fit.
fn serve(claims: &mut [Claim]) -> Option<u64> {
    // Most sets that do not fit are just too many, which needs no sorting to see.
    let usable = claims.iter().fold(0, |all, claim| all | claim.counters);
    if claims.len() > usable.count_ones() as usize {
        return None;
    }

    claims.sort_by_key(|claim| claim.choices);
    let mut used = 0;
    for claim in claims {
        used |= claim.take(used)?;
    }
    Some(used)
}

fn matching_rule(rules: &[CounterRule], config: u64) -> Option<&CounterRule> {
    rules
        .iter()
        .find(|rule| (rule.first..=rule.last).contains(&(config & rule.mask)))
}
