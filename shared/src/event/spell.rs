//! Events into the strings that `perf -e` takes.

use super::{Event, lookup::Base};
use crate::{
    catalog::{Catalog, TOOL},
    kernel::{Period, pmu_type},
    machine::{CONFIG_WORDS, Pmu},
};
use std::fmt::Write;

/// Terms whose values are amounts, not codes.
const DECIMAL_TERMS: [&str; 5] = ["cmask", "thresh", "threshold", "ldlat", "min_latency"];

/// What the attr does not tell about how an event is best written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spelling {
    /// The catalog's name for it, if it has one.
    pub(super) base: String,
    /// The fields that were replaced, as `:cmask=1`.
    pub(super) changes: String,
    /// The user's `name=`.
    pub(super) label: Option<String>,
    /// The fields that were set, with commas. They go first where several cover the same bits.
    pub(super) fields: String,
    /// It is written by its name in sysfs, since only then does perf apply its scale and unit.
    by_alias: bool,
}

impl Spelling {
    pub(super) fn new(
        label: Option<&str>,
        base: &Base,
        changes: &[(&str, u64)],
        fields: String,
    ) -> Self {
        let def = &base.def;
        let is_described =
            def.scale.is_some() || !def.unit.is_empty() || def.snapshot || def.per_package;
        let in_sysfs = || base.pmu.is_some_and(|pmu| pmu.event_files().has(&def.name));
        Self {
            base: def.name.clone(),
            changes: changes
                .iter()
                .map(|&(term, value)| format!(":{}", term_text(term, value)))
                .collect(),
            label: label.map(Into::into),
            fields,
            by_alias: is_described && changes.is_empty() && in_sysfs(),
        }
    }
}

impl Event {
    /// For `perf -e`, in the PMU's format terms, with a name that resolves to the same event.
    pub fn perf(&self, catalog: &Catalog) -> String {
        self.written(catalog, self.pinned)
    }

    fn written(&self, catalog: &Catalog, pinned: bool) -> String {
        let Spelling { base, by_alias, .. } = &self.spelling;
        let by_name =
            self.is_generic() || self.pmu == TOOL || self.attr.type_id == pmu_type::TRACEPOINT;
        let by_name = by_name || (self.attr.type_id == pmu_type::SOFTWARE && !base.is_empty());
        let qualified = !by_name || (self.is_generic() && catalog.machine.is_hybrid());
        let pmu = catalog.machine.boxes(&self.pmu).first().copied();
        let mut terms = match pmu {
            Some(pmu) if !by_name && !by_alias => self.terms(pmu),
            _ => Vec::from_iter(qualified.then(|| base.clone())),
        };
        terms.extend(self.attr.period.map(|period| match period {
            Period::Events(period) => format!("period={period}"),
            Period::Hertz(frequency) => format!("freq={frequency}"),
        }));
        let is_readable = (by_name || *by_alias) && self.attr.period.is_none();
        let label = self
            .spelling
            .label
            .clone()
            .or_else(|| self.label(catalog, pmu).filter(|_| !is_readable));
        terms.extend(
            label
                .filter(|label| is_label(label))
                .map(|label| name_term(&label)),
        );
        let (head, letters) = (
            if qualified { &self.pmu } else { base },
            self.letters(pinned),
        );
        match (qualified || !terms.is_empty(), letters.is_empty()) {
            (true, _) => format!("{head}/{}/{letters}", terms.join(",")),
            (false, true) => head.clone(),
            (false, false) => format!("{head}:{letters}"),
        }
    }

    /// A short string that both perf and these tools take: the name, where perf would know it, and the modifiers.
    pub(super) fn short(&self, catalog: &Catalog) -> String {
        let Spelling { base, changes, .. } = &self.spelling;
        let (core, letters) = (
            catalog.machine.pmu(&self.pmu).is_some_and(|pmu| pmu.core),
            self.letters(false),
        );
        let is_plain = !base.is_empty() && changes.is_empty() && !base.contains(':');
        match (
            is_plain && (core || self.attr.type_id == pmu_type::SOFTWARE),
            letters.is_empty(),
        ) {
            (false, _) => self.perf(catalog),
            _ if core && catalog.machine.is_hybrid() => format!("{}/{base}/{letters}", self.pmu),
            (true, true) => base.clone(),
            (true, false) => format!("{base}:{letters}"),
        }
    }

    /// Each bit of the config in one term, since perf ORs the terms that overlap.
    pub fn terms(&self, pmu: &Pmu) -> Vec<String> {
        let config = self.attr.config;
        let usual = ["event", "umask"]
            .into_iter()
            .chain(self.spelling.fields.split(','));
        let (mut left, mut taken, mut terms) = (config, [0; 4], Vec::new());
        for name in usual.chain(pmu.formats().names()) {
            let Some(format) = pmu.format(name) else {
                continue;
            };
            let is_needed = left[format.word] & format.mask != 0
                || (name == "event" && taken[format.word] == 0);
            if is_needed {
                terms.push((format.word, term_text(name, format.get(&left))));
                left[format.word] &= !format.mask;
                taken[format.word] |= format.mask;
            }
        }
        // A word with bits that no field names is given whole.
        let whole = (0..4)
            .filter(|&word| left[word] != 0)
            .map(|word| term_text(CONFIG_WORDS[word], config[word]));
        whole
            .chain(
                terms
                    .into_iter()
                    .filter(|(word, _)| left[*word] == 0)
                    .map(|(_, term)| term),
            )
            .collect()
    }

    /// The name for perf's output. An event given by its terms needs none: perf then prints those.
    fn label(&self, catalog: &Catalog, pmu: Option<&Pmu>) -> Option<String> {
        let Spelling { base, changes, .. } = &self.spelling;
        let is_ambiguous = |pmu: &Pmu| match pmu.core {
            true => catalog.machine.is_hybrid(),
            false => pmu.family() != self.pmu || pmu.event_files().has(base),
        };
        let mut label = if pmu.is_some_and(is_ambiguous) {
            format!("{}.", self.pmu)
        } else {
            String::new()
        };
        label.extend([base, changes].map(String::as_str));
        let modes = self.modes();
        if !modes.is_empty() && self.attr.period.is_none() {
            let _ = write!(label, ":{modes}");
        }
        Some(label).filter(|_| !base.is_empty())
    }

    fn letters(&self, pinned: bool) -> String {
        [
            "p".repeat(self.attr.precise_ip.into()),
            self.modes(),
            "D".repeat(pinned.into()),
        ]
        .concat()
    }

    fn modes(&self) -> String {
        let exclude = self.attr.exclude;
        let some = exclude.user || exclude.kernel || exclude.hypervisor;
        let letters = [
            ('u', some && !exclude.user),
            ('k', some && !exclude.kernel),
            ('h', some && !exclude.hypervisor),
            ('G', exclude.host),
            ('H', exclude.guest),
            ('I', exclude.idle),
        ];
        letters
            .into_iter()
            .filter_map(|(letter, present)| present.then_some(letter))
            .collect()
    }
}

/// Events that are counted together, for `perf -e`.
pub fn perf_group(catalog: &Catalog, events: &[&Event]) -> String {
    if let [event] = events {
        return event.perf(catalog);
    }
    let members: Vec<_> = events
        .iter()
        .map(|event| event.written(catalog, false))
        .collect();
    let pinned = if events.iter().any(|event| event.pinned) {
        ":D"
    } else {
        ""
    };
    format!("{{{}}}{pinned}", members.join(","))
}

fn term_text(term: &str, value: u64) -> String {
    let is_decimal =
        DECIMAL_TERMS.contains(&term) || (value == 1 && !["event", "umask"].contains(&term));
    if is_decimal {
        format!("{term}={value}")
    } else {
        format!("{term}={value:#x}")
    }
}

/// Whether perf can take it as the value of `name=`.
pub(super) fn is_label(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && is_within(text, "_.-:=,*?[]")
}

fn name_term(label: &str) -> String {
    // Without a dot it could be one of perf's keywords.
    let is_bare = is_within(label, "_.")
        && label.contains('.')
        && !label.starts_with(|c: char| c.is_ascii_digit());
    if is_bare {
        format!("name={label}")
    } else {
        format!("name='{label}'")
    }
}

fn is_within(text: &str, signs: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}
