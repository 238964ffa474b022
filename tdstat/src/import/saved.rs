//! Our own JSON Lines, which need no catalog: the nodes are in them.

use super::input::Input;
use shared::{
    Result,
    record::{Note, NoteCode, Reader, Record, Run},
    run::RecordSink,
};

pub fn import(input: Input, sink: &mut dyn RecordSink) -> Result<()> {
    let mut reader = Reader::new(input.bytes, &input.name).among_other_lines();
    let (mut is_open, mut is_empty) = (false, true);
    let mut interval = None;
    while let Some(line) = reader.next() {
        let record = match line {
            Ok(line) => line.record,
            Err(_) if reader.is_cut_off() && !is_empty => {
                is_open = true;
                break;
            }
            Err(error) => return Err(error),
        };
        is_empty = false;
        is_open = !matches!(record, Record::Run(_)) && (is_open || record.is_measurement());
        if let Some(origin) = record.origin()
            && std::mem::replace(&mut interval, origin.time_s)
                .is_some_and(|open| Some(open) != origin.time_s)
        {
            sink.end_interval()?;
        }
        if !matches!(record, Record::Unknown) {
            sink.record(record)?;
        }
    }
    if is_open {
        let message = format!(
            "{} is cut off or filtered: it ends without its `run` record",
            input.name
        );
        sink.record(Note::new(NoteCode::CutOff, message).into())?;
        sink.record(
            Run {
                tool: "tdstat".into(),
                target: Some(input.name),
                runs: 1,
                ..Run::default()
            }
            .into(),
        )?;
    }
    Ok(())
}
