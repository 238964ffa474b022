//! A block's counters, the kernel's rules for them, and its recipe for sampling memory accesses.

use super::block::{Block, first_word, hex, hex_ranges};
use crate::{
    catalog::{CounterRule, Counters, MemoryRecipe, Register},
    machine::{Machine, Pmu, encode::config_of, parse_cpu_list},
};

/// The code and umask, and the bits that keep an event off a fixed counter: edge, inv, cmask and TSX's.
const FIXED_MASK: u64 = 0x3_ff84_ffff;

/// Fixed counter 0 in a mask.
const FIRST_FIXED: u64 = 1 << 32;

/// What most uncore boxes have.
const BOX_COUNTERS: u8 = 4;

pub fn counters(block: &Block, machine: &Machine, pmu: &Pmu) -> Counters {
    let general = general_counters(block, machine, pmu);
    let own_slots = block.setting("slots-config").and_then(hex);
    let slots = own_slots.filter(|_| pmu.event_files().has("slots"));
    let fixed = block
        .all("fixed")
        .into_iter()
        .filter_map(|(config, value)| fixed_rule(config, value, general));
    let config = |event| config_of(pmu, pmu.event_files().get(event)?).map(|words| words[0]);
    let twins = block.all("twin").into_iter().filter_map(|(from, value)| {
        let (from, (to, event)) = (hex(from)?, first_word(value));
        Some(((from, hex(to)?), config(event) == Some(from)))
    });
    // A kernel that gives an event the fixed counter's own config does not know that the twin may run there.
    let (unknown, twins): (Vec<_>, Vec<_>) = twins.partition(|&(_, is_unknown)| is_unknown);
    let is_known = |config| unknown.iter().all(|((_, twin), _)| *twin != config);
    let fixed = fixed
        .filter(|rule| is_known(rule.first) && (slots.is_some() || Some(rule.first) != own_slots));
    let term_rules = block
        .all("term-rule")
        .into_iter()
        .filter_map(|(term, counters)| {
            let mask = pmu.format(term)?.mask;
            Some(CounterRule {
                mask,
                first: 1,
                last: mask,
                counters: counter_mask(counters),
                pair: false,
            })
        });
    let metrics = block
        .all("alias")
        .into_iter()
        .filter(|&(name, _)| slots.is_some() && name.starts_with("topdown-"));
    let (forward_to, forwarded) = block.all("forward").first().copied().unwrap_or_default();
    Counters {
        general,
        rules: term_rules
            .chain(fixed)
            .chain(rules(block, "rule"))
            .collect(),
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
        slot_metrics: metrics.filter_map(|(name, _)| config(name)).collect(),
        twins: twins.into_iter().map(|(twin, _)| twin).collect(),
        precise_twins: (block.all("precise-twin").into_iter())
            .filter_map(|(config, event)| Some((hex(config)?, event.into())))
            .collect(),
        forwarded: hex_ranges(forwarded).map(|(config, _)| config).collect(),
        forward_to: forward_to.into(),
    }
}

fn general_counters(block: &Block, machine: &Machine, pmu: &Pmu) -> u8 {
    let unshared = block
        .setting("counters-without-smt")
        .filter(|_| lacks_smt(machine));
    let usual = || if pmu.is_uncore() { BOX_COUNTERS } else { 0 };
    unshared
        .or(block.setting("counters"))
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(usual)
}

/// A thread gets its sibling's counters only if the firmware turned SMT off, not the kernel or a hypervisor.
fn lacks_smt(machine: &Machine) -> bool {
    !machine.smt && !machine.guest && !machine.smt_control().contains("off")
}

/// Reads `NUMBER [or-general]`.
fn fixed_rule(config: &str, value: &str, general: u8) -> Option<CounterRule> {
    let (config, (number, spills)) = (hex(config)?, first_word(value));
    let general = if spills.is_empty() {
        0
    } else {
        (1 << general) - 1
    };
    let counters = FIRST_FIXED.checked_shl(number.parse().ok()?)? | general;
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
        let (counters, pair) = (counter_mask(counters), !pair.is_empty());
        for code in codes.split(',') {
            let mask = if code.len() == "0x01cd".len() {
                0xffff
            } else {
                event_mask
            };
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
