//! A block's counters, the kernel's rules for them, and its recipe for sampling memory accesses.

use super::block::{Block, first_word, hex, hex_ranges};
use crate::{
    catalog::{CounterRule, Counters, MemoryRecipe, Register},
    machine::{Machine, Pmu, encode::config_of, parse_cpu_list},
};

/// The code and umask, and the bits that keep an event off a fixed counter: edge, inv, cmask and
/// those of TSX.
const FIXED_MASK: u64 = 0x3_ff84_ffff;

/// Fixed counter 0 in a mask.
const FIRST_FIXED: u64 = 1 << 32;

/// The number of counters that most uncore boxes have.
const BOX_COUNTERS: u8 = 4;

/// The counters of a PMU, from its block and from what this kernel shows in sysfs.
pub fn counters(block: &Block, machine: &Machine, pmu: &Pmu) -> Counters {
    let general = general_counters(block, machine, pmu);
    let (twins, mut not_fixed) = twins(block, pmu);

    let mut slots = block.setting("slots-config").and_then(hex);
    if !pmu.event_files().has("slots") {
        not_fixed.extend(slots.take());
    }

    let mut all_rules = term_rules(block, pmu);
    for (config, value) in block.all("fixed") {
        if let Some(rule) = fixed_rule(config, value, general)
            && !not_fixed.contains(&rule.first)
        {
            all_rules.push(rule);
        }
    }
    all_rules.extend(rules(block, "rule"));

    let (forward_to, forwarded) = block.all("forward").first().copied().unwrap_or_default();
    Counters {
        general,
        rules: all_rules,
        precise_rules: rules(block, "precise-rule"),
        most_precise: block.setting("most-precise").map_or(0, counter_mask),
        generic: block
            .setting("generic-counters")
            .map_or(u64::MAX, counter_mask),
        registers: block
            .all("register")
            .into_iter()
            .filter_map(|(_, value)| register(value))
            .collect(),
        cycles: block
            .setting("cycles-config")
            .and_then(hex)
            .unwrap_or_default(),
        slots,
        slot_metrics: match slots {
            Some(_) => slot_metrics(block, pmu),
            None => Vec::new(),
        },
        twins,
        precise_twins: block
            .all("precise-twin")
            .into_iter()
            .filter_map(|(config, event)| Some((hex(config)?, event.into())))
            .collect(),
        forwarded: hex_ranges(forwarded).map(|(config, _)| config).collect(),
        forward_to: forward_to.into(),
    }
}

/// The config that sysfs gives for an event.
fn sysfs_config(pmu: &Pmu, event: &str) -> Option<u64> {
    let [config, ..] = config_of(pmu, pmu.event_files().get(event)?)?;
    Some(config)
}

/// Reads `FIXED_CONFIG GENERAL_CONFIG EVENT`. Gives the twins that this kernel knows, and the
/// general configs of the others, which it does not put on a fixed counter.
fn twins(block: &Block, pmu: &Pmu) -> (Vec<(u64, u64)>, Vec<u64>) {
    let mut known = Vec::new();
    let mut not_fixed = Vec::new();
    for (fixed, value) in block.all("twin") {
        let (general, event) = first_word(value);
        let (Some(fixed), Some(general)) = (hex(fixed), hex(general)) else {
            continue;
        };

        // A kernel that gives the event the fixed counter's own config does not know that the twin
        // may run there.
        if sysfs_config(pmu, event) == Some(fixed) {
            not_fixed.push(general);
        } else {
            known.push((fixed, general));
        }
    }
    (known, not_fixed)
}

/// The configs of the `topdown-*` events.
fn slot_metrics(block: &Block, pmu: &Pmu) -> Vec<u64> {
    block
        .all("alias")
        .into_iter()
        .filter(|(name, _)| name.starts_with("topdown-"))
        .filter_map(|(name, _)| sysfs_config(pmu, name))
        .collect()
}

/// Reads `TERM COUNTERS`, which restricts every event that sets the term.
fn term_rules(block: &Block, pmu: &Pmu) -> Vec<CounterRule> {
    let mut rules = Vec::new();
    for (term, counters) in block.all("term-rule") {
        if let Some(format) = pmu.format(term) {
            rules.push(CounterRule {
                mask: format.mask,
                first: 1,
                last: format.mask,
                counters: counter_mask(counters),
                pair: false,
            });
        }
    }
    rules
}

fn general_counters(block: &Block, machine: &Machine, pmu: &Pmu) -> u8 {
    let setting = match block.setting("counters-without-smt") {
        Some(count) if lacks_smt(machine) => Some(count),
        _ => block.setting("counters"),
    };
    match setting.and_then(|count| count.parse().ok()) {
        Some(count) => count,
        None if pmu.is_uncore() => BOX_COUNTERS,
        None => 0,
    }
}

/// Whether a thread gets its sibling's counters. It does only if the firmware turned SMT off, and
/// not the kernel or a hypervisor.
fn lacks_smt(machine: &Machine) -> bool {
    !machine.smt && !machine.guest && !machine.smt_control().contains("off")
}

/// Reads `NUMBER [or-general]`.
fn fixed_rule(config: &str, value: &str, general: u8) -> Option<CounterRule> {
    let config = hex(config)?;
    let (number, or_general) = first_word(value);

    let mut counters = FIRST_FIXED.checked_shl(number.parse().ok()?)?;
    if !or_general.is_empty() {
        counters |= (1 << general) - 1;
    }
    Some(CounterRule {
        mask: FIXED_MASK,
        first: config,
        last: config,
        counters,
        pair: false,
    })
}

/// Reads `CODES COUNTERS [pair]`. A code of four digits includes the umask.
fn rules(block: &Block, keyword: &str) -> Vec<CounterRule> {
    let event_mask = block.setting("event-mask").and_then(hex).unwrap_or(0xff);

    let mut rules = Vec::new();
    for (codes, value) in block.all(keyword) {
        let (counters, pair) = first_word(value);
        let counters = counter_mask(counters);
        let pair = !pair.is_empty();

        for code in codes.split(',') {
            let has_umask = code.len() == "0x01cd".len();
            let mask = if has_umask { 0xffff } else { event_mask };
            rules.extend(hex_ranges(code).map(|(first, last)| CounterRule {
                mask,
                first,
                last,
                counters,
                pair,
            }));
        }
    }
    rules
}

/// The mask for a list such as `0-3,6`.
fn counter_mask(list: &str) -> u64 {
    parse_cpu_list(list)
        .unwrap_or_default()
        .iter()
        .fold(0, |mask, counter| mask | 1 << counter)
}

/// Reads `VALUES CODES`.
fn register(value: &str) -> Option<Register> {
    let (values, codes) = first_word(value);
    Some(Register {
        events: hex_ranges(codes).map(|(code, _)| code).collect(),
        values: values.parse().ok()?,
    })
}

/// How a PMU samples memory accesses, if this kernel has the events for it.
pub fn memory_recipe(block: &Block, pmu: &Pmu) -> Option<MemoryRecipe> {
    let available = |key| {
        let text = block.get("memory", key)?;
        (text.contains('=') || pmu.event_files().has(text)).then(|| text.to_owned())
    };
    let (term, cycles) = first_word(block.get("memory", "latency")?);
    let recipe = MemoryRecipe {
        loads: available("loads"),
        stores: available("stores"),
        leader: available("leader"),
        latency_term: pmu.format(term).map(|_| term.into()),
        default_latency: cycles.parse().ok()?,
    };
    (recipe.loads.is_some() || recipe.stores.is_some()).then_some(recipe)
}
