//! Groups into records, or into one string for perf.

use crate::{
    Cli,
    choose::{Groups, in_slots_group, listing},
};
use shared::{
    Error, Result,
    catalog::{Catalog, TOOL},
    event::{Event, perf_group},
    kernel::Period,
    record::{self, Note, NoteCode},
    render::{Format, Output, OutputArgs, View},
    tool::Host,
};
use std::collections::HashSet;

/// The kernel's limit on one argument of a command, with its closing zero.
const ARGUMENT_LIMIT: usize = 128 << 10;

const PERF_TOOL_EVENTS: [&str; 3] = ["duration_time", "user_time", "system_time"];

pub fn open(cli: &Cli, host: &mut Host) -> Result<Output> {
    // In a format of the tool's own, notes go to stderr.
    let args = OutputArgs {
        format: cli.perf.then_some(Format::PerfData).or(cli.output.format),
        ..cli.output.clone()
    };
    host.output(Format::LISTING, &args, View::default())?
        .sparing(&cli.machine.machine)
}

pub fn write(
    mut output: Output,
    for_perf: bool,
    catalog: &Catalog,
    mut groups: Groups,
    mut notes: Vec<Note>,
) -> Result<()> {
    if for_perf {
        let is_foreign =
            |event: &Event| event.pmu == TOOL && !PERF_TOOL_EVENTS.contains(&&*event.perf(catalog));
        let foreign = Vec::from_iter(
            groups
                .extract_if(.., |group| group.iter().any(is_foreign))
                .flatten()
                .map(|event| event.name),
        );
        notes.extend(listing(NoteCode::EventSkipped, "perf has no", &foreign));
        notes.extend(needs_all_cpus(catalog, &groups));
    }
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.message.clone()));
    let written = groups
        .iter()
        .map(|group| (perf_group(catalog, &Vec::from_iter(group)), group));
    let written = Vec::from_iter(written.filter(|(text, _)| seen.insert(text.clone())));
    if written.is_empty() {
        let cause = notes
            .last()
            .map(|note| format!(": {}", note.message))
            .unwrap_or_default();
        return Err(Error::unmeasurable(format!(
            "no event is left of what was asked for{cause}"
        )));
    }
    if for_perf {
        if written
            .iter()
            .filter(|(_, group)| group.iter().any(|event| in_slots_group(catalog, event)))
            .count()
            > 1
        {
            return Err(Error::usage("perf merges all groups that have `slots` or a topdown event, and then fails")
                .with_fix("ask for them in one group and one mode, or leave out --perf and pipe to `tdstat -e -`"));
        }
        let text = argument(written.into_iter().map(|(text, _)| text).collect())?;
        output.write_raw(|out| writeln!(out, "{text}"))?;
        notes
            .iter_mut()
            .for_each(|note| note.message = format!("[{}] {}", note.code, note.message));
    } else {
        for (perf, group) in written {
            let events = group
                .iter()
                .map(|event| group_event(catalog, event))
                .collect();
            output.write(record::Group { perf, events }.into())?;
        }
    }
    notes
        .into_iter()
        .try_for_each(|note| output.write(note.into()))?;
    output.finish()
}

/// perf observes all CPUs by itself only if every event needs that.
fn needs_all_cpus(catalog: &Catalog, groups: &Groups) -> Option<Note> {
    let is_uncore = |event: &&Event| {
        catalog
            .machine
            .boxes(&event.pmu)
            .iter()
            .any(|pmu| pmu.is_uncore())
    };
    let counted = groups
        .iter()
        .flatten()
        .filter(|event| event.pmu != TOOL && event.attr.period.is_none());
    let (uncore, others): (Vec<_>, Vec<_>) = counted.partition(is_uncore);
    let names = Vec::from_iter(
        uncore
            .iter()
            .filter(|_| !others.is_empty())
            .map(|event| event.name.clone()),
    );
    listing(NoteCode::NeedsAllCpus, "perf needs `-a` to count", &names)
}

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
    let (attr, exclude) = (event.attr, event.attr.exclude);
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
