//! What `pmu-list` and `evgen` list.

use super::page::{ACCENT, BOLD, CAUTION, DIM, GOOD, PLAIN, Page, clip, pad, paint};
use crate::{
    record::{Event, Group, GroupEvent, Machine, Metric, Pmu, Record},
    render::View,
};
use std::mem::discriminant;

/// Up to this many entries are shown in full; a longer list has a line for each.
const FEW: usize = 25;
const MAX_NAME_WIDTH: usize = 44;

/// How much is shown of each event and metric.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Full,
    OneLine,
}

pub fn show(page: &mut Page, records: &[Record], view: View) {
    let detail = if view.all_nodes || records.len() <= FEW {
        Detail::Full
    } else {
        Detail::OneLine
    };
    for list in records.chunk_by(is_same_list) {
        show_list(page, list, detail);
    }

    if detail == Detail::OneLine && records.iter().any(|record| pmu_of(record).is_some()) {
        let count = records.len();
        let hint =
            format!("{count} entries. A pattern that leaves {FEW} or fewer shows them in full.");
        page.gap();
        page.line(paint(DIM, hint));
    }
}

fn is_same_list(one: &Record, other: &Record) -> bool {
    discriminant(one) == discriminant(other) && pmu_of(one) == pmu_of(other)
}

/// Shows records of one type and one PMU.
fn show_list(page: &mut Page, list: &[Record], detail: Detail) {
    page.gap();
    if let Some(pmu) = pmu_of(&list[0]) {
        page.line(paint(BOLD, pmu));
    }

    let longest_name = list.iter().map(|record| name_of(record).len()).max();
    let name_width = longest_name.unwrap_or(0).min(MAX_NAME_WIDTH);

    let mut pmus = Vec::new();
    for record in list {
        match record {
            Record::Machine(found) => machine(page, found),
            Record::Pmu(found) => pmus.push(found),
            Record::Group(found) => group(page, found),
            Record::Event(found) if detail == Detail::Full => event(page, found),
            Record::Metric(found) if detail == Detail::Full => metric(page, found),
            Record::Event(Event { description, .. })
            | Record::Metric(Metric { description, .. }) => {
                one_line(page, &name_of(record), name_width, description);
            }
            _ => {}
        }
    }
    pmu_table(page, &pmus);
}

fn one_line(page: &mut Page, name: &str, name_width: usize, description: &str) {
    let room = page.width.saturating_sub(name.len().max(name_width) + 4);
    let name = pad(&paint(PLAIN, name), '<', name_width);
    let description = paint(DIM, clip(description, room.max(1)));
    page.line(["  ", &name, "  ", &description].concat());
}

fn pmu_of(record: &Record) -> Option<&str> {
    match record {
        Record::Event(Event { pmu, .. }) | Record::Metric(Metric { pmu, .. }) => Some(pmu),
        _ => None,
    }
}

/// The name of an event or a metric. A node's name is indented by its level.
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
    let precise = paint(GOOD, if event.precise { "  precise" } else { "" });
    let deprecated = paint(CAUTION, if event.deprecated { "  deprecated" } else { "" });
    page.line(format!(
        "  {}{precise}{deprecated}  {}",
        paint(ACCENT, &event.name),
        paint(DIM, &event.source)
    ));
    details(page, &event.description, &event.encoding);
}

fn metric(page: &mut Page, metric: &Metric) {
    let mut facts = Vec::new();
    if let Some(level) = metric.level {
        facts.push(format!("level {level}"));
    }
    if let Some(parent) = &metric.parent {
        facts.push(format!("under {parent}"));
    }
    if !metric.unit.is_empty() {
        facts.push(format!("in {}", metric.unit));
    }

    let facts = facts.join(", ");
    page.line(format!(
        "  {}  {}",
        paint(ACCENT, &metric.name),
        paint(DIM, facts)
    ));
    details(page, &metric.description, &metric.formula);
}

fn details(page: &mut Page, description: &str, definition: &str) {
    for (style, text) in [(PLAIN, description), (DIM, definition)] {
        if !text.is_empty() {
            page.paragraph("      ", 6, style, text);
        }
    }
}

fn machine(page: &mut Page, machine: &Machine) {
    let kind = if machine.guest {
        "virtual machine"
    } else {
        "bare metal"
    };

    page.line(paint(BOLD, &machine.cpu));
    page.facts(&[
        machine.cpuid.clone(),
        format!("CPUs {}", machine.cpus),
        format!("SMT {}", if machine.smt { "on" } else { "off" }),
        kind.into(),
        format!(
            "NMI watchdog {}",
            if machine.nmi_watchdog { "on" } else { "off" }
        ),
        format!("perf_event_paranoid {}", machine.paranoid),
    ]);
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
    let rows: Vec<_> = group.events.iter().map(group_row).collect();

    page.gap();
    page.line(paint(ACCENT, &group.perf));
    page.table("  <  <  <  <  <", &rows);
}

fn group_row(event: &GroupEvent) -> Vec<String> {
    let attr = &event.attr;
    let mut config1 = String::new();
    if !attr.config1.trim_start_matches(['0', 'x']).is_empty() {
        config1 = format!("config1={}", attr.config1);
    }
    let mut precise = String::new();
    if attr.precise_ip > 0 {
        precise = format!("precise_ip={}", attr.precise_ip);
    }

    vec![
        paint(PLAIN, &event.name),
        paint(DIM, &event.pmu),
        paint(DIM, format!("config={}", attr.config)),
        paint(DIM, config1),
        paint(DIM, precise),
    ]
}
