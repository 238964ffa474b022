//! Writes events as the strings that `perf -e` takes.

use super::{Event, lookup::BaseEvent};
use crate::{
    catalog::{Catalog, TOOL},
    kernel::{Period, pmu_type},
    machine::{CONFIG_WORDS, Pmu},
};

/// Terms whose values are amounts, not codes.
const DECIMAL_TERMS: [&str; 5] = ["cmask", "thresh", "threshold", "ldlat", "min_latency"];

/// What the attr does not tell about how an event is best written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spelling {
    /// The catalog's name for the event; empty if it has none.
    pub(super) base: String,
    /// The fields that were replaced, as `:cmask=1`.
    pub(super) changes: String,
    /// The user's `name=`.
    pub(super) label: Option<String>,
    /// The fields that were set, with commas. They go first where several cover the same bits.
    pub(super) fields: String,
    /// Whether the event is written by its name in sysfs, since only then does perf apply its scale
    /// and unit.
    by_alias: bool,
}

impl Spelling {
    pub(super) fn new(
        label: Option<&str>,
        base: &BaseEvent,
        changes: &[(&str, u64)],
        fields: String,
    ) -> Self {
        let def = &base.def;
        let is_described =
            def.scale.is_some() || !def.unit.is_empty() || def.snapshot || def.per_package;
        let by_alias = is_described
            && changes.is_empty()
            && base.pmu.is_some_and(|pmu| pmu.event_files().has(&def.name));

        Self {
            base: def.name.clone(),
            changes: changes
                .iter()
                .map(|&(term, value)| format!(":{}", term_text(term, value)))
                .collect(),
            label: label.map(Into::into),
            fields,
            by_alias,
        }
    }
}

/// Whether an event's string has the modifier `D`.
#[derive(Clone, Copy, PartialEq)]
enum Pinning {
    /// It has it if the event is pinned.
    Written,
    /// It never has it, as in a group, which is pinned as a whole.
    Omitted,
}

impl Event {
    /// Writes the event for `perf -e`, in the PMU's format terms, with a name that resolves to the
    /// same event.
    pub fn perf(&self, catalog: &Catalog) -> String {
        self.written(catalog, Pinning::Written)
    }

    fn written(&self, catalog: &Catalog, pinning: Pinning) -> String {
        let base = &self.spelling.base;
        let pmu = catalog.machine.boxes(&self.pmu).first().copied();
        let names_pmu =
            !self.is_known_by_name() || (self.is_generic() && catalog.machine.is_hybrid());
        let by_name = self.is_known_by_name() || self.spelling.by_alias;

        let mut terms = match pmu {
            Some(pmu) if !by_name => self.terms(pmu),
            _ if names_pmu => vec![base.clone()],
            _ => Vec::new(),
        };
        match self.attr.period {
            Some(Period::Events(period)) => terms.push(format!("period={period}")),
            Some(Period::Hertz(frequency)) => terms.push(format!("freq={frequency}")),
            None => {}
        }

        // perf prints the string itself as the name, which will do if that is only a name.
        let label = match &self.spelling.label {
            Some(label) => Some(label.clone()),
            None if by_name && self.attr.period.is_none() => None,
            None => self.label(catalog, pmu),
        };
        if let Some(label) = label
            && is_label(&label)
        {
            terms.push(name_term(&label));
        }

        let letters = self.letters(pinning);
        if terms.is_empty() && !names_pmu {
            return with_letters(base, &letters);
        }
        let head = if names_pmu { &self.pmu } else { base };
        format!("{head}/{}/{letters}", terms.join(","))
    }

    /// Tells whether perf knows the event by its name on every machine.
    fn is_known_by_name(&self) -> bool {
        self.is_generic()
            || self.pmu == TOOL
            || self.attr.type_id == pmu_type::TRACEPOINT
            || (self.attr.type_id == pmu_type::SOFTWARE && !self.spelling.base.is_empty())
    }

    /// Writes a short string that both perf and these tools take: the name, where perf would know
    /// it, and the modifiers.
    pub(super) fn short(&self, catalog: &Catalog) -> String {
        let Spelling { base, changes, .. } = &self.spelling;
        let is_core = catalog.machine.pmu(&self.pmu).is_some_and(|pmu| pmu.core);
        let has_plain_name = !base.is_empty() && changes.is_empty() && !base.contains(':');
        if !has_plain_name || !(is_core || self.attr.type_id == pmu_type::SOFTWARE) {
            return self.perf(catalog);
        }

        let letters = self.letters(Pinning::Omitted);
        if is_core && catalog.machine.is_hybrid() {
            format!("{}/{base}/{letters}", self.pmu)
        } else {
            with_letters(base, &letters)
        }
    }

    /// Writes the config as the format terms of `pmu`. Each bit is in just one term, since perf
    /// ORs the terms that overlap.
    pub fn terms(&self, pmu: &Pmu) -> Vec<String> {
        let config = self.attr.config;
        let preferred = ["event", "umask"]
            .into_iter()
            .chain(self.spelling.fields.split(','));

        let mut unwritten = config;
        let mut covered = [0; 4];
        let mut field_terms = Vec::new();
        for name in preferred.chain(pmu.formats().names()) {
            let Some(format) = pmu.format(name) else {
                continue;
            };
            let is_needed = unwritten[format.word] & format.mask != 0
                || (name == "event" && covered[format.word] == 0);
            if is_needed {
                field_terms.push((format.word, term_text(name, format.get(&unwritten))));
                unwritten[format.word] &= !format.mask;
                covered[format.word] |= format.mask;
            }
        }

        // A word with bits that no field names is given whole.
        let mut terms: Vec<_> = (0..4)
            .filter(|&word| unwritten[word] != 0)
            .map(|word| term_text(CONFIG_WORDS[word], config[word]))
            .collect();
        for (word, term) in field_terms {
            if unwritten[word] == 0 {
                terms.push(term);
            }
        }
        terms
    }

    /// Makes the name for perf's output. An event given by its terms needs none, as perf then
    /// prints those.
    fn label(&self, catalog: &Catalog, pmu: Option<&Pmu>) -> Option<String> {
        let Spelling { base, changes, .. } = &self.spelling;
        if base.is_empty() {
            return None;
        }

        let is_ambiguous = match pmu {
            Some(pmu) if pmu.core => catalog.machine.is_hybrid(),
            Some(pmu) => pmu.family() != self.pmu || pmu.event_files().has(base),
            None => false,
        };
        let mut label = format!("{base}{changes}");
        if is_ambiguous {
            label = format!("{}.{label}", self.pmu);
        }
        if self.attr.period.is_none() {
            label = with_letters(&label, &self.modes());
        }
        Some(label)
    }

    /// Returns all of the event's modifiers, as perf's letters.
    fn letters(&self, pinning: Pinning) -> String {
        let mut letters = "p".repeat(self.attr.precise_ip.into()) + &self.modes();
        if self.pinned && pinning == Pinning::Written {
            letters.push('D');
        }
        letters
    }

    /// Returns the letters for the modes that the event is limited to.
    fn modes(&self) -> String {
        let exclude = self.attr.exclude;
        let is_limited = exclude.user || exclude.kernel || exclude.hypervisor;
        let letters = [
            ('u', is_limited && !exclude.user),
            ('k', is_limited && !exclude.kernel),
            ('h', is_limited && !exclude.hypervisor),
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

/// Writes events that are counted together for `perf -e`, in braces if there are several.
pub fn perf_group(catalog: &Catalog, events: &[&Event]) -> String {
    if let [event] = events {
        return event.perf(catalog);
    }

    let members: Vec<_> = events
        .iter()
        .map(|event| event.written(catalog, Pinning::Omitted))
        .collect();
    let mut letters = String::new();
    if events.iter().any(|event| event.pinned) {
        letters.push('D');
    }
    if events.iter().any(|event| event.reads_group) {
        letters.push('S');
    }
    with_letters(&format!("{{{}}}", members.join(",")), &letters)
}

fn with_letters(name: &str, letters: &str) -> String {
    if letters.is_empty() {
        name.into()
    } else {
        format!("{name}:{letters}")
    }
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

/// Tells whether perf can take a text as the value of `name=`.
pub(super) fn is_label(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && is_alphanumeric_or(text, "_.-:=,*?[]")
}

fn name_term(label: &str) -> String {
    // Without a dot it could be one of perf's keywords.
    let is_bare = is_alphanumeric_or(label, "_.")
        && label.contains('.')
        && !label.starts_with(|c: char| c.is_ascii_digit());
    if is_bare {
        format!("name={label}")
    } else {
        format!("name='{label}'")
    }
}

fn is_alphanumeric_or(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
