//! The step down to user mode, which is all that most distributions let a user observe.

use crate::{
    event::Privilege,
    kernel::{Attr, Exclude, Kernel, Options, PerfTarget},
    machine::Machine,
    record::{Note, NoteCode},
};

/// From this value of `kernel.perf_event_paranoid` on, the kernel's own code is out of bounds.
const USER_MODE_ONLY: i32 = 2;

/// Limits `privilege` to user mode, if it names no mode and the kernel allows no more. Gives the
/// note that says so.
pub fn step_down_to_user_mode(
    kernel: &dyn Kernel,
    machine: &Machine,
    privilege: &mut Privilege,
) -> Option<Note> {
    if privilege.user || privilege.kernel || machine.paranoid < USER_MODE_ONLY {
        return None;
    }

    // Only a trial tells, since a capability lifts the setting.
    let in_all_modes = Attr {
        exclude: Exclude::default(),
        ..Attr::DUMMY
    };
    let trial = kernel.open(
        &[in_all_modes],
        PerfTarget::THIS_THREAD,
        &Options::default(),
    );
    if trial.err()?.error.raw_os_error() != Some(libc::EACCES) {
        return None;
    }

    log::debug!("stepping down to user mode");
    privilege.user = true;
    Some(user_only_note(machine))
}

/// The note on a result that leaves out the kernel for lack of permission.
pub fn user_only_note(machine: &Machine) -> Note {
    let message = format!(
        "Only user mode was observed, because kernel.perf_event_paranoid is {}.",
        machine.paranoid
    );
    Note::new(NoteCode::UserOnly, message).with_fix("sudo sysctl kernel.perf_event_paranoid=1")
}
