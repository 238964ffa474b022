//! Reads our own JSON Lines, which need no catalog: the nodes are in them.

use super::input::Input;
use shared::{
    Result,
    probe::RecordSink,
    record::{Note, NoteCode, Reader, Record, Run},
};

/// Gives the records of a saved run to `sink`, and tells it where each interval ends.
pub fn import(input: Input, sink: &mut dyn RecordSink) -> Result<()> {
    let mut reader = Reader::new(input.bytes, &input.name).among_other_lines();
    let mut has_records = false;
    let mut lacks_run_record = false;
    let mut open_interval_s = None;

    while let Some(line) = reader.next() {
        let record = match line {
            Ok(line) => line.record,
            Err(_) if reader.is_cut_off() && has_records => {
                lacks_run_record = true;
                break;
            }
            Err(error) => return Err(error),
        };

        has_records = true;
        if matches!(record, Record::Run(_)) {
            lacks_run_record = false;
        } else if record.is_measurement() {
            lacks_run_record = true;
        }

        if let Some(origin) = record.origin() {
            if open_interval_s.is_some() && open_interval_s != origin.time_s {
                sink.end_interval()?;
            }
            open_interval_s = origin.time_s;
        }
        if !matches!(record, Record::Unknown) {
            sink.record(record)?;
        }
    }

    if lacks_run_record {
        end_cut_off_run(input.name, sink)?;
    }
    Ok(())
}

/// Writes a note, and a `run` record in place of the one that the file lacks.
fn end_cut_off_run(file: String, sink: &mut dyn RecordSink) -> Result<()> {
    let message = format!("{file} is cut off or filtered: it ends without its `run` record");
    sink.record(Note::new(NoteCode::CutOff, message).into())?;

    sink.record(Record::from(Run {
        tool: "tdstat".into(),
        target: Some(file),
        runs: 1,
        ..Run::default()
    }))
}
