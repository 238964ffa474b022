//! Writes a report's stacks in the formats of other viewers.

mod differential;
mod firefox;
mod firefox_tables;
mod flame;
mod pprof;
mod pprof_messages;

pub use differential::write_differential;

use crate::report::Report;
use shared::{
    Result,
    record::{Note, NoteCode},
    render::{Format, Output},
};

/// Whether the format is one that [`write()`] makes: folded stacks, SVG, Firefox's or pprof's.
pub fn is_export(format: Format) -> bool {
    matches!(
        format,
        Format::Folded | Format::Svg | Format::Firefox | Format::Pprof
    )
}

/// Writes the report in the output's format. Only pprof's holds more than one event. The others
/// take the first event that has samples, and a note says so if that leaves any out.
pub fn write(report: &Report, output: &mut Output) -> Result<()> {
    let format = output.format();
    if format == Format::Pprof {
        return output.write_raw(|out| pprof::write(report, out));
    }

    let shown = report.main_profiles();
    let event = shown.first().map_or("no samples", |it| &it.event.name);
    let with_samples = report.profiles.iter().filter(|it| it.has_samples());
    if with_samples.count() > shown.len() {
        let message = format!("This format holds one event, so it shows only {event}.");
        output.write(Note::new(NoteCode::FirstEvent, message).into())?;
    }

    output.write_raw(|out| match format {
        Format::Svg => flame::write_svg(report, event, out),
        Format::Firefox => firefox::write(report, event, out),
        _ => flame::write_folded(report, out),
    })
}
