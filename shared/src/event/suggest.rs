//! What to offer for a name that is unknown.

use super::{
    HARDWARE_EVENTS, cache_events,
    lookup::Scope,
    syntax::{Spec, excerpt, parse_event, unknown_modifier},
};
use crate::{
    Error,
    catalog::{SOFTWARE, TOOL},
    machine::Pmu,
};

const OFFERED: usize = 4;

/// Longer than any vendor's name.
const NAME_LIMIT: usize = 160;

/// The few of `known` that are most like `name`, in any case, the nearest first.
pub fn nearest(name: &str, known: impl IntoIterator<Item = String>) -> Vec<String> {
    let name: String = name.to_lowercase().chars().take(NAME_LIMIT).collect();
    let likeness = |other: &str| {
        let part = if other.starts_with(&name) { 0.6 } else { 0.45 * f64::from(other.contains(&name)) };
        let alike = strsim::normalized_damerau_levenshtein(&name, other);
        alike + part * (1.0 - alike)
    };
    let mut scored: Vec<_> = known.into_iter().map(|other| (likeness(&other.to_lowercase()), other)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup_by(|a, b| a.1.eq_ignore_ascii_case(&b.1));
    let floor = scored.first().map_or(0.0, |best| (best.0 - 0.15).max(0.5));
    scored.into_iter().take_while(|(score, _)| *score >= floor).take(OFFERED).map(|(_, other)| other).collect()
}

pub(super) fn unknown(spec: &Spec) -> Error {
    let name = excerpt(spec.words.first().unwrap_or(&spec.text));
    Error::usage(format!("unknown event `{name}` on {}", spec.prefix.unwrap_or("this machine")))
}

/// The error for an unknown event, with the nearest names and the way to get more.
pub(super) fn with_offers(scope: Scope, spec: &Spec) -> Error {
    let name = *spec.words.first().unwrap_or(&spec.text);
    if let Some((head, modifier)) = name.split_once(':').filter(|(_, rest)| !rest.starts_with("request="))
        && parse_event(head).is_ok_and(|head| scope.bases(&head).is_ok_and(|bases| !bases.is_empty()))
    {
        return unknown_modifier(spec.text, modifier.rsplit(':').next().unwrap_or(modifier));
    }
    let catalog = scope.catalog;
    let mut families: Vec<_> = match spec.prefix.and_then(|prefix| scope.family(prefix)) {
        Some(family) => catalog.machine.boxes(family).into_iter().map(Pmu::family).collect(),
        None => catalog.machine.pmus.iter().map(Pmu::family).chain([SOFTWARE, TOOL]).collect(),
    };
    families.dedup();
    let listed = families.into_iter().flat_map(|family| catalog.events(family)).map(|def| def.name);
    let generic = HARDWARE_EVENTS.iter().map(|event| event.names[0].to_owned());
    let offers = nearest(name, listed.chain(generic).chain(cache_events().map(|(name, _)| name)));
    let advice = match &offers[..] {
        [] if name.contains(':') => "a tracepoint needs read access to /sys/kernel/tracing".into(),
        [] => "`pmu-list WORD` searches the names and descriptions".into(),
        _ => format!("did you mean {}?", offers.join(", ")),
    };
    unknown(spec).with_fix(catalog.fetch_hint().map_or_else(|| advice.clone(), |hint| format!("{advice} ({hint})")))
}
