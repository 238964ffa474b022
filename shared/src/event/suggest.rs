//! What to offer for a name that is unknown.

use super::{
    generic::{HARDWARE_EVENTS, cache_events},
    lookup::NameLookup,
    syntax::{Spec, excerpt, parse_event, unknown_modifier},
};
use crate::{
    Error,
    catalog::{Catalog, SOFTWARE, TOOL},
    error::nearest,
    machine::Pmu,
};

/// Makes the plain error for an unknown event.
pub(super) fn unknown(spec: &Spec) -> Error {
    let name = excerpt(spec.words.first().unwrap_or(&spec.text));
    Error::usage(format!(
        "unknown event `{name}` on {}",
        spec.prefix.unwrap_or("this machine")
    ))
}

/// Makes the error for an unknown event, with the nearest names and the way to get more.
pub(super) fn with_suggestions(lookup: NameLookup, spec: &Spec) -> Error {
    let name = *spec.words.first().unwrap_or(&spec.text);
    if let Some(modifier) = mistyped_modifier(lookup, name) {
        return unknown_modifier(spec.text, modifier);
    }

    let known = known_names(lookup, spec);
    let suggestions = nearest(&excerpt(name), known.iter().map(String::as_str));
    Error::usage(unknown(spec).message + &suggestions).with_fix(fix_for(lookup.catalog, name))
}

/// Returns what follows the last `:` of a name, if what stands before the first is an event.
fn mistyped_modifier<'a>(lookup: NameLookup, name: &'a str) -> Option<&'a str> {
    let (head, rest) = name.split_once(':')?;
    // Some offcore events have `:request=` in their very names.
    if rest.starts_with("request=") || lookup.bases(&parse_event(head).ok()?).ok()?.is_empty() {
        return None;
    }
    rest.rsplit(':').next()
}

/// Returns the event names of the spec's PMU, or of all PMUs if it names none.
fn known_names(lookup: NameLookup, spec: &Spec) -> Vec<String> {
    let machine = &lookup.catalog.machine;
    let mut families: Vec<_> = match spec.prefix.and_then(|prefix| lookup.family(prefix)) {
        Some(family) => machine.boxes(family).into_iter().map(Pmu::family).collect(),
        None => machine
            .pmus
            .iter()
            .map(Pmu::family)
            .chain([SOFTWARE, TOOL])
            .collect(),
    };
    families.dedup();

    let listed = families
        .into_iter()
        .flat_map(|family| lookup.catalog.events(family));
    let mut names: Vec<_> = listed.map(|def| def.name).collect();
    names.extend(
        HARDWARE_EVENTS
            .iter()
            .map(|event| event.names[0].to_owned()),
    );
    names.extend(cache_events().map(|(name, _)| name));
    names
}

fn fix_for(catalog: &Catalog, name: &str) -> String {
    let cores = catalog.machine.cores();
    let mut models = cores.iter().filter_map(|core| catalog.model(&core.name));

    if models.any(|model| model.metric(name).is_some()) {
        format!("it is a metric: ask for it with `-M {name}`")
    } else if name.contains(['*', '?']) && !name.contains(':') {
        "`pmu-list GLOB` finds events, which `evgen` and `tdstat -e -` read".into()
    } else if name.contains(':') && !name.contains(['.', '=']) {
        "a tracepoint needs read access to /sys/kernel/tracing".into()
    } else if let Some(hint) = catalog.fetch_hint() {
        hint
    } else {
        "`pmu-list WORD` searches the names and descriptions".into()
    }
}
