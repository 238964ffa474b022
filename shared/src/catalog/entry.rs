//! The one form that every source of events and metrics is brought into.

use crate::record;
use std::cmp::Ordering;

/// The PMU of the kernel's software events, and of the model for machines with no usable PMU.
pub const SOFTWARE: &str = "software";

/// The PMU of the quantities that come from the kernel's accounting and not from a counter, such as
/// `user_time`.
pub const TOOL: &str = "tool";

/// A named event of one PMU family, as its source defines it.
#[derive(Debug, Clone, Default, PartialEq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct EventDef {
    /// The name, in its source's own case.
    pub name: String,
    /// A core PMU's name, an uncore family such as `uncore_cha`, or the one box that has the event.
    pub pmu: String,
    /// The encoding, in the PMU's format terms: `event=0xc5,umask=0x4`.
    pub terms: String,
    /// What the event counts.
    pub description: String,
    /// Where the definition is from: `sysfs`, `kernel`, `built-in`, `intel-perfmon` or `linux`.
    pub source: String,
    /// The general counters that can take it, a bit each; 0 if only the PMU's rules restrict it.
    pub counters: u64,
    /// The general counters that can sample it precisely, in the form of `counters`.
    pub precise_counters: u64,
    /// Whether it can be sampled precisely.
    pub precision: Precision,
    /// The vendor's sampling period; 0 if there is none.
    pub period: u64,
    /// What a count is multiplied by, to be in `unit`.
    pub scale: Option<f64>,
    /// The unit of a scaled count, such as `Joules`; empty for a plain count.
    pub unit: String,
    /// Whether its value is a level, of which no differences are taken.
    pub snapshot: bool,
    /// Whether all CPUs of a package give the same count, which must be taken only once.
    pub per_package: bool,
    /// Whether the vendor advises against it.
    pub deprecated: bool,
}

/// Whether an event's samples can point at the very instruction that caused them.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub enum Precision {
    /// It cannot be sampled precisely.
    #[default]
    Never,
    /// It can be counted, and sampled with or without precision.
    Possible,
    /// It works only when sampled precisely.
    Required,
}

/// The metrics of one PMU.
#[derive(Debug, Clone, Default)]
pub struct Model {
    /// The model's name, source and version.
    pub about: record::Model,
    /// Every metric: the tree first, each parent before its children.
    pub metrics: Vec<Metric>,
    /// The name of the cycles event, which is always counted.
    pub cycles: String,
    /// The name of the instructions event, which is always counted.
    pub instructions: String,
    /// A formula for all the slots, or in the software model for the whole in seconds. It is empty
    /// if they are unknown.
    pub slots: String,
    /// The formulas that stand in for events that cannot be counted.
    pub substitutes: Vec<Substitute>,
    /// The causes that may lie behind the last nodes, with those of one node together.
    pub causes: Vec<CauseRule>,
    /// Whether the built-in tree is all there is, since the vendor publishes no deeper one.
    pub whole_tree: bool,
    /// What to tell anyone who uses this model, such as that the CPU is unknown.
    pub notes: Vec<record::Note>,
}

impl Model {
    /// Whether the model has a top-down tree, and not only other metrics.
    pub fn has_tree(&self) -> bool {
        self.metrics.iter().any(|metric| metric.level > 0)
    }

    /// Whether the vendor's tree has nodes down to `level` that a built-in tree lacks. A built-in
    /// tree has at most two whole levels.
    pub fn ends_above(&self, level: u8) -> bool {
        !self.whole_tree
            && self.has_tree()
            && (level > 2 || self.metrics.iter().all(|metric| metric.level < level))
    }

    /// The names from level 1 down to a node; empty for a metric outside the tree.
    pub fn path(&self, metric: &Metric) -> Vec<String> {
        let parent = |node: &&Metric| {
            self.metrics
                .iter()
                .find(|other| node.parent.as_ref() == Some(&other.name))
        };
        let ancestry = std::iter::successors(Some(metric), parent).take(metric.level.into());
        let mut path: Vec<_> = ancestry.map(|node| node.name.clone()).collect();
        path.reverse();
        path
    }

    /// The metric of this name, in any case, with or without `tma_`. A metric's own name goes
    /// before another's alias.
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics
            .iter()
            .find(|metric| metric.name.eq_ignore_ascii_case(name))
            .or_else(|| self.metrics.iter().find(|metric| metric.is_named(name)))
    }
}

/// A node of the tree, or a metric outside it.
///
/// A name in a formula is another metric of the model, one of the `constant`s, `has_event(NAME)`,
/// `source_count(NAME)`, or an event as `evgen` takes it: `NAME:c1`, `msr/tsc/`,
/// `cpu/NAME,cmask=1/`.
#[derive(Debug, Clone, Default, PartialEq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Metric {
    /// The name, without perf's prefix `tma_`.
    pub name: String,
    /// Former names and the vendor's own spelling.
    pub aliases: Vec<String>,
    /// The depth in the tree, from 1; 0 for a metric outside the tree.
    pub level: u8,
    /// The name of the node above.
    pub parent: Option<String>,
    /// For a node, what it is a percentage of: `slots`, `cycles`, `uops` or `seconds`.
    pub unit: String,
    /// The formula, which gives percent for a node and `unit` otherwise.
    pub formula: String,
    /// The condition under which the metric deserves attention, over metrics in their own units.
    /// Every node has one.
    pub threshold: String,
    /// What the metric means.
    pub description: String,
    /// The groups by which `-M` selects it.
    pub groups: Vec<String>,
    /// Events that locate it in the code, the best first.
    pub sample_events: Vec<String>,
    /// Whether it describes a whole core, so that with SMT one thread's value is an estimate.
    pub core_wide: bool,
    /// Whether its formula holds the vendor's default retire latencies.
    pub default_latency: bool,
    /// A node's formula for a run that measures retire latencies, if it has any use for them.
    pub latency_formula: Option<String>,
}

impl Metric {
    /// The record that lists this metric for a PMU.
    pub fn record(&self, pmu: &str) -> record::Metric {
        record::Metric {
            name: self.name.clone(),
            pmu: pmu.into(),
            parent: self.parent.clone(),
            level: (self.level > 0).then_some(self.level),
            unit: self.unit.clone(),
            formula: self.formula.clone(),
            description: self.description.clone(),
            threshold: self.threshold.clone(),
            aliases: self.aliases.clone(),
            groups: self.groups.clone(),
            sample_events: self.sample_events.clone(),
        }
    }

    /// Whether `name` is its name or an alias, in any case, with or without `tma_`.
    pub fn is_named(&self, name: &str) -> bool {
        std::iter::once(&self.name)
            .chain(&self.aliases)
            .any(|own| is_same_name(own, name))
    }
}

/// Whether two names mean the same metric. Case and the prefix `tma_` do not matter.
pub fn is_same_name(a: &str, b: &str) -> bool {
    without_tma(a).eq_ignore_ascii_case(without_tma(b))
}

fn without_tma(name: &str) -> &str {
    match name.split_at_checked("tma_".len()) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("tma_") => rest,
        _ => name,
    }
}

/// The order of events: that of their names in lower case.
pub(super) fn compare_names(a: &str, b: &str) -> Ordering {
    let a = a.bytes().map(|byte| byte.to_ascii_lowercase());
    let b = b.bytes().map(|byte| byte.to_ascii_lowercase());
    a.cmp(b)
}

/// Our rule for one cause behind a node at which the vendor's tree ends.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CauseRule {
    /// The cause's name, such as `dram`.
    pub name: String,
    /// The name of the node.
    pub node: String,
    /// The percent of the node that it must explain to be named.
    pub least_share: f64,
    /// The formula for its cost, in percent of cycles.
    pub formula: String,
    /// Events that locate it in the code, the best first.
    pub sample_events: Vec<String>,
}

/// A formula that stands in for an event that cannot be counted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Substitute {
    /// The name of the event that is replaced.
    pub event: String,
    /// The formula that gives its value.
    pub formula: String,
    /// Whether it also stands in whenever one thread of a core is measured without its sibling.
    pub per_thread: bool,
    /// What the user is told of a value that rests on it.
    pub reason: String,
}

/// The constants of formulas. Those that are fixed for a CPU, such as its width, are already
/// numbers in a [`Metric`].
pub mod constant {
    /// 1 if cores run more than one thread, and else 0.
    pub const SMT_ON: &str = "#smt_on";
    /// 1 if both threads of each core are counted and summed, and else 0.
    pub const CORE_WIDE: &str = "#core_wide";
    /// The seconds that the counts cover.
    pub const DURATION_S: &str = "#duration_s";
    /// The frequency of the time stamp counter.
    pub const TSC_HZ: &str = "#tsc_hz";
    /// The number of sockets.
    pub const SOCKETS: &str = "#sockets";
    /// The number of dies.
    pub const DIES: &str = "#dies";
    /// The number of cores.
    pub const CORES: &str = "#cores";
    /// The number of logical CPUs.
    pub const CPUS: &str = "#cpus";
}

/// A PMU's counters. In a mask, bit n is general counter n and bit 32 + n is fixed counter n.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters {
    /// The number of general counters; 0 for a PMU whose events need no counter.
    pub general: u8,
    /// The kernel's constraints. The first rule that matches a config gives its counters, and a
    /// config that none matches takes any general counter.
    pub rules: Vec<CounterRule>,
    /// The constraints on precise sampling, which are tried before `rules`.
    pub precise_rules: Vec<CounterRule>,
    /// The general counters that can sample at precision 3; 0 if that needs none in particular.
    pub most_precise: u64,
    /// The general counters that are sure to take a generic event, whose code only the kernel
    /// knows.
    pub generic: u64,
    /// The extra registers that events share.
    pub registers: Vec<Register>,
    /// The config of the cycles event, which the NMI watchdog holds.
    pub cycles: u64,
    /// The config of `slots`, if the PMU has that event.
    pub slots: Option<u64>,
    /// The configs of the events that only a group led by `slots` can read.
    pub slot_metrics: Vec<u64>,
    /// Pairs of a config that only a fixed counter understands, and the config that counts the same
    /// on any counter.
    pub twins: Vec<(u64, u64)>,
    /// Pairs of a config that cannot be sampled precisely, and the name of an event that can and
    /// that counts the same.
    pub precise_twins: Vec<(u64, String)>,
    /// The configs that the kernel hands to the PMU `forward_to` (IBS) at precision 1 or 2.
    pub forwarded: Vec<u64>,
    /// The name of the PMU that samples the `forwarded` configs.
    pub forward_to: String,
}

impl Counters {
    /// Tells whether a fixed counter takes the event with this config.
    pub fn has_fixed_for(&self, config: u64) -> bool {
        let mut rules = self.rules.iter();
        let rule = rules.find(|rule| (rule.first..=rule.last).contains(&(config & rule.mask)));
        rule.is_some_and(|rule| rule.counters > u64::from(u32::MAX))
    }
}

/// A constraint on the counters of the events whose `config & mask` is in `first..=last`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CounterRule {
    /// The bits of a config that the rule looks at.
    pub mask: u64,
    /// The lowest masked config that matches.
    pub first: u64,
    /// The highest masked config that matches.
    pub last: u64,
    /// The mask of the counters that such an event can take.
    pub counters: u64,
    /// Whether the event also takes the next counter.
    pub pair: bool,
}

/// An extra register that `config1` programs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Register {
    /// The low 16 bits of the configs that use it.
    pub events: Vec<u64>,
    /// How many different values one group can hold.
    pub values: u8,
}

/// How a PMU samples memory accesses. Each event is what goes between the slashes of `PMU/.../`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MemoryRecipe {
    /// The event that samples loads.
    pub loads: Option<String>,
    /// The event that samples stores.
    pub stores: Option<String>,
    /// The event that must lead the group of `loads`.
    pub leader: Option<String>,
    /// The term that leaves out loads faster than a number of cycles.
    pub latency_term: Option<String>,
    /// The value of `latency_term` where the user gives none; 0 for no limit.
    pub default_latency: u32,
}
