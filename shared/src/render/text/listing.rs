//! What `pmu-list` and `evgen` list.

use super::page::{ACCENT, BOLD, CAUTION, DIM, GOOD, PLAIN, Page, clip, pad, paint};
use crate::{
    record::{Event, Group, Machine, Metric, Pmu, Record},
    render::View,
};
use std::mem::discriminant;

/// Up to this many entries are shown in full; a longer list has a line for each.
const FEW: usize = 25;
const MAX_NAME_WIDTH: usize = 44;

pub fn show(page: &mut Page, records: &[Record], view: View) {
    let in_full = view.all_nodes || records.len() <= FEW;
    let same_list = |one: &Record, other: &Record| {
        discriminant(one) == discriminant(other) && pmu_of(one) == pmu_of(other)
    };
    for list in records.chunk_by(same_list) {
        page.gap();
        pmu_of(&list[0]).inspect(|pmu| page.line(paint(BOLD, pmu)));
        let width = list
            .iter()
            .map(|record| name_of(record).len())
            .max()
            .unwrap_or(0)
            .min(MAX_NAME_WIDTH);
        let mut pmus = Vec::new();
        for record in list {
            match record {
                Record::Machine(found) => machine(page, found),
                Record::Pmu(found) => pmus.push(found),
                Record::Group(found) => group(page, found),
                Record::Event(found) if in_full => event(page, found),
                Record::Metric(found) if in_full => metric(page, found),
                Record::Event(Event { description, .. })
                | Record::Metric(Metric { description, .. }) => {
                    let name = name_of(record);
                    let room = page.width.saturating_sub(name.len().max(width) + 4).max(1);
                    let name = pad(&paint(PLAIN, name), '<', width);
                    page.line(["  ", &name, "  ", &paint(DIM, clip(description, room))].concat());
                }
                _ => {}
            }
        }
        pmu_table(page, &pmus);
    }
    if !in_full && records.iter().any(|record| pmu_of(record).is_some()) {
        page.gap();
        page.line(paint(
            DIM,
            format!(
                "{} entries. A pattern that leaves {FEW} or fewer shows them in full.",
                records.len()
            ),
        ));
    }
}

fn pmu_of(record: &Record) -> Option<&str> {
    match record {
        Record::Event(Event { pmu, .. }) | Record::Metric(Metric { pmu, .. }) => Some(pmu),
        _ => None,
    }
}

/// A node's name is indented by its level.
fn name_of(record: &Record) -> String {
    match record {
        Record::Event(event) => event.name.clone(),
        Record::Metric(metric) => {
            "  ".repeat(metric.level.unwrap_or(0).saturating_sub(1).into()) + &metric.name
        }
        _ => String::new(),
    }
}

fn event(page: &mut Page, event: &Event) {
    let precise = if event.precise {
        paint(GOOD, "  precise")
    } else {
        String::new()
    };
    let deprecated = paint(CAUTION, if event.deprecated { "  deprecated" } else { "" });
    page.line(format!(
        "  {}{precise}{deprecated}  {}",
        paint(ACCENT, &event.name),
        paint(DIM, &event.source)
    ));
    details(page, &event.description, &event.encoding);
}

fn metric(page: &mut Page, metric: &Metric) {
    let place = [
        metric.level.map(|level| format!("level {level}")),
        metric
            .parent
            .as_ref()
            .map(|parent| format!("under {parent}")),
        (!metric.unit.is_empty()).then(|| format!("in {}", metric.unit)),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
    page.line(format!(
        "  {}  {}",
        paint(ACCENT, &metric.name),
        paint(DIM, place)
    ));
    details(page, &metric.description, &metric.formula);
}

fn details(page: &mut Page, description: &str, definition: &str) {
    for (style, text) in [(PLAIN, description), (DIM, definition)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
    {
        page.paragraph("      ", 6, style, text);
    }
}

fn machine(page: &mut Page, machine: &Machine) {
    let on = |flag| if flag { "on" } else { "off" };
    page.line(paint(BOLD, &machine.cpu));
    let facts = [
        machine.cpuid.clone(),
        format!("CPUs {}", machine.cpus),
        format!("SMT {}", on(machine.smt)),
        if machine.guest {
            "virtual machine"
        } else {
            "bare metal"
        }
        .into(),
        format!("NMI watchdog {}", on(machine.nmi_watchdog)),
        format!("perf_event_paranoid {}", machine.paranoid),
    ];
    page.facts(&facts);
}

fn pmu_table(page: &mut Page, pmus: &[&Pmu]) {
    const LAYOUT: &str = "<  <  >  <";
    if pmus.is_empty() {
        return;
    }
    let mut rows = vec![
        ["PMU", "CPUs", "events"]
            .map(|heading| paint(DIM, heading))
            .to_vec(),
    ];
    rows.extend(pmus.iter().map(|pmu| {
        let events = pmu.events.keys().filter(|name| !name.contains('.')).count();
        let cpus = if pmu.cpus.is_empty() {
            "any"
        } else {
            &pmu.cpus
        };
        vec![
            paint(if pmu.core { BOLD } else { PLAIN }, &pmu.name),
            clip(cpus, 20),
            events.to_string(),
        ]
    }));
    let room = page.room_beside(LAYOUT, &rows).saturating_sub(2).max(1);
    for (row, pmu) in rows.iter_mut().skip(1).zip(pmus) {
        let caps: Vec<_> = pmu
            .caps
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        row.push(paint(DIM, clip(&caps.join(" "), room)));
    }
    page.table(LAYOUT, &rows);
}

fn group(page: &mut Page, group: &Group) {
    page.gap();
    page.line(paint(ACCENT, &group.perf));
    let rows = group.events.iter().map(|event| {
        let attr = &event.attr;
        let config1 = if attr.config1.trim_start_matches(['0', 'x']).is_empty() {
            String::new()
        } else {
            format!("config1={}", attr.config1)
        };
        let precise = if attr.precise_ip == 0 {
            String::new()
        } else {
            format!("precise_ip={}", attr.precise_ip)
        };
        let details = [
            event.pmu.clone(),
            format!("config={}", attr.config),
            config1,
            precise,
        ];
        [paint(PLAIN, &event.name)]
            .into_iter()
            .chain(details.map(|detail| paint(DIM, detail)))
            .collect()
    });
    page.table("  <  <  <  <  <", &rows.collect::<Vec<_>>());
}
