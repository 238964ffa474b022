//! Our own JSON Lines, which need no catalog: the nodes are in them.

use super::{CUT_OFF, Job, input::Input};
use shared::{
    Result,
    catalog::is_same_name,
    plan::sheet::Selection,
    record::{Node, Note, Reader, Record, Run},
    run::Audience,
};

pub fn import(input: Input, job: &Job, audience: &mut dyn Audience) -> Result<()> {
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
        is_open = !matches!(record, Record::Run(_)) && (is_open || is_measurement(&record));
        if let Some(origin) = record.origin()
            && std::mem::replace(&mut interval, origin.time_s).is_some_and(|open| Some(open) != origin.time_s)
        {
            audience.end_interval()?;
        }
        match record {
            Record::Unknown => {}
            Record::Node(node) if !is_wanted(&node, &job.selection) => {}
            record => audience.record(record)?,
        }
    }
    if is_open {
        let message = format!("{} is cut off or filtered: it ends without its `run` record", input.name);
        audience.record(Note::new(CUT_OFF, message).into())?;
        audience.record(Run { tool: "tdstat".into(), target: Some(input.name), runs: 1, ..Run::default() }.into())?;
    }
    Ok(())
}

pub fn is_measurement(record: &Record) -> bool {
    matches!(record, Record::Count(_) | Record::Node(_) | Record::Value(_))
}

/// `-l` cuts the tree, and `--nodes` brings nodes back or leaves them out. Without `-l`, all else is kept.
fn is_wanted(node: &Node, selection: &Selection) -> bool {
    let mut is_wanted = selection.depth() == 0 || node.level <= selection.depth();
    for name in selection.nodes.iter().chain(&selection.metrics).map(|name| name.trim_start_matches(['+', '!'])) {
        let (name, add) = name.strip_prefix(['-', '^']).map_or((name, true), |name| (name, false));
        let (name, with_subtree) = name.strip_suffix('*').map_or((name, !add), |name| (name, true));
        let is_named = |step: &String| is_same_name(step, name);
        if is_named(&node.name) || (with_subtree && node.path.iter().any(is_named)) {
            is_wanted = add;
        }
    }
    is_wanted
}
