//! Writes groups as records, or as one string for perf.

use crate::{
    Cli,
    choose::{Groups, has_slots_event, note_listing},
};
use shared::{
    Error, Result,
    catalog::{Catalog, TOOL},
    event::{Event, perf_group},
    kernel::Period,
    record::{self, Note, NoteCode},
    render::{Format, Output, View},
    tool::Host,
};
use std::collections::HashSet;

/// The kernel's limit on one argument of a command, with its closing zero.
const ARGUMENT_LIMIT: usize = 128 << 10;

/// The tool events that perf has too.
const PERF_TOOL_EVENTS: [&str; 3] = ["duration_time", "user_time", "system_time"];

/// Opens the output, so that a file that cannot be written fails before any work.
pub fn open(cli: &Cli, host: &mut Host) -> Result<Output> {
    let mut args = cli.output.clone();
    if cli.perf {
        args.format = Some(Format::Raw);
    }
    host.output(Format::LISTING, &args, View::default())?
        .sparing(&cli.machine.machine)
}

/// Writes a `group` record for each group, and then the notes.
pub fn records(
    mut output: Output,
    catalog: &Catalog,
    groups: &Groups,
    mut notes: Vec<Note>,
) -> Result<()> {
    remove_repeats(&mut notes);
    for (perf, group) in spelled(catalog, groups, &notes)? {
        let events = group
            .iter()
            .map(|event| group_event(catalog, event))
            .collect();
        output.write(record::Group { perf, events }.into())?;
    }

    for note in notes {
        output.write(note.into())?;
    }
    output.finish()
}

/// Writes all groups as one argument for `perf -e`. The notes go to stderr, each with its code.
pub fn perf_string(
    mut output: Output,
    catalog: &Catalog,
    mut groups: Groups,
    mut notes: Vec<Note>,
) -> Result<()> {
    notes.extend(remove_unknown_to_perf(catalog, &mut groups));
    notes.extend(needs_all_cpus(catalog, &groups));
    remove_repeats(&mut notes);

    let spelled = spelled(catalog, &groups, &notes)?;
    let with_slots = spelled
        .iter()
        .filter(|(_, group)| has_slots_event(catalog, group));
    if with_slots.count() > 1 {
        let cause = "perf merges all groups that have `slots` or a topdown event, and then fails";
        return Err(Error::usage(cause).with_fix(
            "ask for them in one group and one mode, or leave out --perf and pipe to `tdstat -e -`",
        ));
    }

    let text = argument(spelled.into_iter().map(|(text, _)| text).collect())?;
    output.write_raw(|out| writeln!(out, "{text}"))?;

    for mut note in notes {
        note.message = format!("[{}] {}", note.code, note.message);
        output.write(note.into())?;
    }
    output.finish()
}

fn remove_repeats(notes: &mut Vec<Note>) {
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.message.clone()));
}

/// Returns each distinct group with its string for perf. If there is none, it fails with the last
/// note as the cause.
fn spelled<'a>(
    catalog: &Catalog,
    groups: &'a Groups,
    notes: &[Note],
) -> Result<Vec<(String, &'a [Event])>> {
    if groups.is_empty() {
        let mut message = "no event is left of what was asked for".to_owned();
        if let Some(note) = notes.last() {
            message += &format!(": {}", note.message);
        }
        return Err(Error::unmeasurable(message));
    }

    let mut seen = HashSet::new();
    let mut spelled = Vec::new();
    for group in groups {
        let text = perf_group(catalog, &Vec::from_iter(group));
        if seen.insert(text.clone()) {
            spelled.push((text, group.as_slice()));
        }
    }
    Ok(spelled)
}

/// Removes the groups with a tool event that perf does not have, and returns a note on them.
fn remove_unknown_to_perf(catalog: &Catalog, groups: &mut Groups) -> Option<Note> {
    let removed = groups.extract_if(.., |group| {
        let mut tool_events = group.iter().filter(|event| event.pmu == TOOL);
        tool_events.any(|event| !PERF_TOOL_EVENTS.contains(&event.perf(catalog).as_str()))
    });
    let names: Vec<_> = removed.flatten().map(|event| event.name).collect();
    note_listing(NoteCode::EventSkipped, "perf has no", &names)
}

/// Makes a note if uncore events are counted beside others. perf observes all CPUs by itself only
/// if every event needs that.
fn needs_all_cpus(catalog: &Catalog, groups: &Groups) -> Option<Note> {
    let mut uncore = Vec::new();
    let mut has_others = false;
    for event in groups.iter().flatten() {
        if event.pmu == TOOL || event.attr.period.is_some() {
            continue;
        }
        if catalog
            .machine
            .boxes(&event.pmu)
            .iter()
            .any(|pmu| pmu.is_uncore())
        {
            uncore.push(event.name.clone());
        } else {
            has_others = true;
        }
    }

    if !has_others {
        return None;
    }
    note_listing(NoteCode::NeedsAllCpus, "perf needs `-a` to count", &uncore)
}

/// Joins the groups into one argument, and fails if the kernel would not pass it to perf.
fn argument(groups: Vec<String>) -> Result<String> {
    let text = groups.join(",");
    if text.len() >= ARGUMENT_LIMIT {
        let size = text.len().div_ceil(1024);
        return Err(Error::usage(format!(
            "the string would be {size} KiB, but one argument holds at most 128 KiB"
        ))
        .with_fix(
            "ask for fewer events, or leave out --perf and pipe the records to `tdstat -e -`",
        ));
    }
    Ok(text)
}

fn group_event(catalog: &Catalog, event: &Event) -> record::GroupEvent {
    let attr = event.attr;
    let exclude = attr.exclude;
    let [config, config1, config2, config3] = attr.config.map(|word| format!("{word:#x}"));
    let (sample_period, sample_freq) = match attr.period {
        Some(Period::Events(period)) => (Some(period), None),
        Some(Period::Hertz(frequency)) => (None, Some(frequency)),
        None => (None, None),
    };

    let attr = record::Attr {
        type_id: attr.type_id,
        config,
        config1,
        config2,
        config3,
        precise_ip: attr.precise_ip,
        exclude_user: exclude.user,
        exclude_kernel: exclude.kernel,
        exclude_hv: exclude.hypervisor,
        exclude_idle: exclude.idle,
        exclude_host: exclude.host,
        exclude_guest: exclude.guest,
        sample_period,
        sample_freq,
    };
    record::GroupEvent {
        name: event.name.clone(),
        pmu: event.pmu.clone(),
        perf: event.perf(catalog),
        attr,
    }
}
