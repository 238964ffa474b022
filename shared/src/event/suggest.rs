//! What to offer for a name that is unknown.

use super::{
    generic::{HARDWARE_EVENTS, cache_events},
    lookup::NameLookup,
    syntax::{Spec, excerpt, parse_event, unknown_modifier},
};
use crate::{
    Error,
    catalog::{SOFTWARE, TOOL},
    error::nearest,
    machine::Pmu,
};

pub(super) fn unknown(spec: &Spec) -> Error {
    let name = excerpt(spec.words.first().unwrap_or(&spec.text));
    Error::usage(format!(
        "unknown event `{name}` on {}",
        spec.prefix.unwrap_or("this machine")
    ))
}

/// The error for an unknown event, with the nearest names and the way to get more.
pub(super) fn with_offers(scope: NameLookup, spec: &Spec) -> Error {
    let name = *spec.words.first().unwrap_or(&spec.text);
    if let Some((head, modifier)) = name
        .split_once(':')
        .filter(|(_, rest)| !rest.starts_with("request="))
        && parse_event(head)
            .is_ok_and(|head| scope.bases(&head).is_ok_and(|bases| !bases.is_empty()))
    {
        return unknown_modifier(spec.text, modifier.rsplit(':').next().unwrap_or(modifier));
    }
    let catalog = scope.catalog;
    let mut families: Vec<_> = match spec.prefix.and_then(|prefix| scope.family(prefix)) {
        Some(family) => catalog
            .machine
            .boxes(family)
            .into_iter()
            .map(Pmu::family)
            .collect(),
        None => catalog
            .machine
            .pmus
            .iter()
            .map(Pmu::family)
            .chain([SOFTWARE, TOOL])
            .collect(),
    };
    families.dedup();
    let listed = families
        .into_iter()
        .flat_map(|family| catalog.events(family))
        .map(|def| def.name);
    let generic = HARDWARE_EVENTS
        .iter()
        .map(|event| event.names[0].to_owned());
    let known: Vec<_> = listed
        .chain(generic)
        .chain(cache_events().map(|(name, _)| name))
        .collect();
    let offers = nearest(&excerpt(name), known.iter().map(String::as_str));
    let is_metric = |pmu: &&Pmu| {
        catalog
            .model(&pmu.name)
            .is_some_and(|model| model.metric(name).is_some())
    };
    let fix = match catalog.fetch_hint() {
        _ if catalog.machine.cores().iter().any(is_metric) => {
            format!("it is a metric: ask for it with `-M {name}`")
        }
        _ if name.contains(['*', '?']) => {
            "`pmu-list GLOB` finds events, which `evgen` and `tdstat -e -` read".into()
        }
        _ if name.contains(':') && !name.contains(['.', '=']) => {
            "a tracepoint needs read access to /sys/kernel/tracing".into()
        }
        Some(hint) => hint,
        None => "`pmu-list WORD` searches the names and descriptions".into(),
    };
    Error::usage(unknown(spec).message + &offers).with_fix(fix)
}
