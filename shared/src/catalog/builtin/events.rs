//! The events of a block, and those of sysfs with what a block knows about them.

use super::block::{Block, first_word};
use crate::{
    catalog::{EventDef, Precision, SOFTWARE, TOOL},
    machine::Pmu,
};

/// The block's event that has this among its names, in any case.
pub fn event(block: &Block, family: &str, name: &str) -> Option<EventDef> {
    let key = block
        .spelling("event", name)
        .or_else(|| block.get("same", name))?;
    read(block, "event", key, family)
}

/// Every event of a block.
pub fn events(block: &Block, family: &str) -> Vec<EventDef> {
    block
        .all("event")
        .into_iter()
        .filter_map(|(key, _)| read(block, "event", key, family))
        .collect()
}

/// The event of this name in a PMU's sysfs folder, with the block's description and precision.
pub fn sysfs_event(block: &Block, pmu: &Pmu, name: &str) -> Option<EventDef> {
    let files = pmu.event_files();
    let name = files
        .names()
        .find(|file| file.eq_ignore_ascii_case(name) && !is_attribute(file))?;
    let attribute = |end: &str| files.get(&[name, ".", end].concat());
    let known =
        read(block, "alias", name, pmu.family()).or_else(|| event(block, pmu.family(), name));

    Some(EventDef {
        name: name.into(),
        pmu: pmu.family().into(),
        terms: files.get(name)?.into(),
        source: "sysfs".into(),
        scale: attribute("scale").and_then(|text| text.parse().ok()),
        unit: attribute("unit").unwrap_or_default().into(),
        snapshot: attribute("snapshot").is_some_and(|text| text != "0"),
        per_package: attribute("per-pkg").is_some_and(|text| text != "0"),
        ..known.unwrap_or_default()
    })
}

/// Whether a file in the `events` folder only tells more of another event.
fn is_attribute(file: &str) -> bool {
    [".scale", ".unit", ".per-pkg", ".snapshot"]
        .iter()
        .any(|suffix| file.ends_with(suffix))
}

/// Reads `TERMS PRECISION PERIOD DESCRIPTION`. A line without a description keeps the one before.
pub fn read(block: &Block, keyword: &str, name: &str, family: &str) -> Option<EventDef> {
    let mut fields = block.get(keyword, name)?.splitn(4, [' ']);
    let unit = block.text(block.get("unit", name).unwrap_or_default());
    let (unit, scale) = first_word(&unit);

    Some(EventDef {
        name: name.into(),
        pmu: family.into(),
        terms: block.text(fields.next()?),
        precision: match fields.next()? {
            "no" => Precision::Never,
            "precise" => Precision::Possible,
            "only" => Precision::Required,
            _ => return None,
        },
        period: block.get("period", name).or(fields.next())?.parse().ok()?,
        description: block
            .history(keyword, name)
            .find_map(|value| value.splitn(4, [' ']).nth(3))?
            .into(),
        source: if [SOFTWARE, TOOL].contains(&family) {
            "kernel"
        } else {
            "built-in"
        }
        .into(),
        unit: unit.into(),
        scale: block.get("scale", name).unwrap_or(scale).parse().ok(),
        ..EventDef::default()
    })
}
