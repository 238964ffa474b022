//! Stacks into the formats of other viewers.

mod firefox;
mod flame;
mod pprof;

use crate::report::{Report, Stacks};
use shared::{
    Result,
    record::{Note, NoteCode},
    render::{Format, Output},
};

pub fn is_export(format: Format) -> bool {
    matches!(
        format,
        Format::Folded | Format::Svg | Format::Firefox | Format::Pprof
    )
}

/// Of these formats, only pprof's holds more than one event.
pub fn write(report: &Report, output: &mut Output) -> Result<()> {
    let stacks = &Stacks::new(report.samples, &report.names);
    let (format, leading) = (output.format(), report.leading());
    let name = leading
        .first()
        .map_or("no samples", |(_, event)| &event.source.name);
    let sampled = report
        .events
        .iter()
        .filter(|event| event.samples.total.samples > 0)
        .count();
    if format != Format::Pprof && sampled > leading.len() {
        output.write(
            Note::new(
                NoteCode::FirstEvent,
                format!("This format holds one event, so it shows only {name}."),
            )
            .into(),
        )?;
    }
    output.write_raw(|out| match format {
        Format::Svg => flame::svg(report, stacks, name, out),
        Format::Firefox => firefox::write(report, stacks, name, out),
        Format::Pprof => pprof::write(report, out),
        _ => flame::folded(report, stacks, out),
    })
}
