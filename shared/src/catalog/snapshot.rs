//! The machine that `--machine` names.

use crate::{
    Error, Result,
    machine::Machine,
    record::{Reader, Record},
};
use std::{fs::File, path::Path};

/// Reads a file that `pmu-list --pmus --json` wrote.
pub fn read(path: &Path) -> Result<Machine> {
    let file = File::open(path).map_err(|error| Error::io(path.display(), error))?;

    let mut machines = Vec::new();
    let mut pmus = Vec::new();
    for line in Reader::new(file, path.display().to_string()).among_other_lines() {
        match line?.record {
            Record::Machine(machine) => machines.push(machine),
            Record::Pmu(pmu) => pmus.push(pmu),
            _ => {}
        }
    }

    let [machine] = <[_; 1]>::try_from(machines).map_err(|machines| {
        Error::usage(format!(
            "{} has {} `machine` records, not one",
            path.display(),
            machines.len()
        ))
        .with_fix("save it on that machine with `pmu-list --pmus --json > FILE`")
    })?;
    Machine::from_snapshot(machine, pmus).map_err(|error| error.at(path.display()))
}
