//! CPUs that come online during the run.
//!
//! A thread's event is bound to one CPU, and the kernel accepts that of an offline one. So threads
//! get their events there from the start. A whole CPU cannot be observed before it is online.

use super::open::OpenRequest;
use shared::{
    machine::Machine,
    record::{Note, NoteCode},
    target::Subject,
};

/// The offline CPUs on which the subject gets events.
pub(super) fn expected(machine: &Machine, subject: &Subject) -> Vec<u32> {
    if matches!(subject, Subject::Cpus(_) | Subject::Cgroups { .. }) {
        return Vec::new();
    }

    // The siblings that turning SMT off leaves would double the cost of every run.
    let offline = machine.offline();
    if !offline.is_empty() && machine.smt_control().ends_with("off") {
        return Vec::new();
    }
    offline
}

/// The notes on the CPUs that came online, belong to the subject, and have none of the requests.
pub(super) fn missed(machine: &Machine, subject: &Subject, requests: &[OpenRequest]) -> Vec<Note> {
    if let Subject::Cpus(cpus) | Subject::Cgroups { cpus, .. } = subject
        && *cpus != machine.online
    {
        return Vec::new();
    }

    let mut notes = Vec::new();
    for cpu in machine.newly_online() {
        let mut groups = requests.iter().flat_map(|request| &request.groups);
        if !groups.any(|(own, _)| *own == Some(cpu)) {
            let message = format!("CPU{cpu} came online during the run, and was not sampled.");
            notes.push(Note::new(NoteCode::CpuOffline, message));
        }
    }
    notes
}
