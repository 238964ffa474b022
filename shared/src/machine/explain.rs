//! Why the kernel refused an event, and the smallest change that makes it accept.

use super::Machine;
use crate::{
    Error,
    kernel::{Attr, PerfTarget, Period, pmu_type},
};
use std::io;

/// Turns the errno of `perf_event_open` into a cause and a fix. The caller adds the event's name
/// with [`Error::at`].
pub fn explain(error: &io::Error, attr: &Attr, target: PerfTarget, machine: &Machine) -> Error {
    if let Some(error) = ibs_limit(error, attr, target, machine) {
        return error;
    }

    let (cause, fix) = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => {
            return forbidden(error, attr, target, machine.paranoid);
        }
        Some(libc::ENOENT) if attr.precise_ip > 0 => (
            "no PMU here samples this event precisely",
            Some(LESS_PRECISE),
        ),
        Some(libc::ENOENT)
            if attr.type_id == pmu_type::SOFTWARE
                && matches!(target, PerfTarget::Cgroup { .. }) =>
        {
            (
                "the cgroup has no perf_event controller, or this kernel does not have the event",
                None,
            )
        }
        Some(libc::ENOENT) if attr.type_id == pmu_type::SOFTWARE => {
            ("this kernel does not have the event", None)
        }
        Some(libc::ENOENT)
            if !machine.cores().is_empty() && matches!(target, PerfTarget::Cgroup { .. }) =>
        {
            (
                "the cgroup has no perf_event controller, or the PMU does not have this event",
                None,
            )
        }
        Some(libc::ENOENT) if !machine.cores().is_empty() => {
            ("the PMU does not have this event", None)
        }
        Some(libc::ENOENT) => (
            "no PMU here has this event; most virtual machines have no hardware counters",
            Some("`pmu-list` shows the events that there are"),
        ),
        Some(libc::EOPNOTSUPP) if attr.precise_ip > 0 => {
            ("the PMU cannot be that precise", Some(LESS_PRECISE))
        }
        Some(libc::EOPNOTSUPP) if attr.period.is_some() => (
            "the PMU can count but not sample",
            Some("sample the clock instead: -e cpu-clock"),
        ),
        Some(libc::EOPNOTSUPP) => (
            "the PMU does not support one of the event's modifiers",
            None,
        ),
        Some(libc::EINVAL) => (invalid(attr), None),
        Some(libc::ENODATA) => (
            "this CPU samples loads only in a group led by mem-loads-aux",
            Some("use --mem loads"),
        ),
        Some(libc::ENXIO) => (
            "the event needs a register that is out of reach, as is usual in a virtual machine",
            None,
        ),
        Some(libc::ENODEV) => (
            "the CPU is offline or lacks the feature, or the task has exited",
            None,
        ),
        Some(libc::ESRCH) => ("the task has exited", None),
        Some(libc::EMFILE | libc::ENFILE) => (
            "too many open files: each event takes one for each CPU or thread",
            Some("raise the hard limit (ulimit -Hn), or observe fewer events, CPUs or threads"),
        ),
        Some(libc::EBUSY) => (
            "another program holds the PMU for itself",
            Some("stop the other profiler"),
        ),
        Some(libc::E2BIG) => (
            "the group is too large, or the event uses a field that this kernel lacks",
            None,
        ),
        Some(libc::ENOSYS) => ("this kernel or sandbox has no perf_event_open", None),
        None if error.kind() == io::ErrorKind::Unsupported => {
            ("the event uses a field that this kernel lacks", None)
        }
        _ => return Error::unmeasurable(format!("the kernel refused the event: {error}")),
    };
    Error {
        fix: fix.map(Into::into),
        ..Error::unmeasurable(cause)
    }
}

const LESS_PRECISE: &str = "leave out the `p` modifier";

/// Explains a refusal by AMD's IBS of a mode or of a task, for which it has no errno of its own.
fn ibs_limit(
    error: &io::Error,
    attr: &Attr,
    target: PerfTarget,
    machine: &Machine,
) -> Option<Error> {
    let ibs = machine.pmu("ibs_op")?;
    let is_unfit = matches!(error.raw_os_error()?, libc::EINVAL | libc::EOPNOTSUPP);
    if attr.type_id != ibs.type_id() || !is_unfit {
        return None;
    }

    if (attr.exclude.kernel || attr.exclude.user) && ibs.format("swfilt").is_none() {
        let cause = "on this kernel IBS samples user and kernel mode together or not at all";
        let fix = "sample both modes: without --user or :u, and as root or with \
                   kernel.perf_event_paranoid=1";
        return Some(Error::unmeasurable(cause).with_fix(fix));
    }
    if matches!(target, PerfTarget::Task { .. }) && machine.is_linux_before(6, 2) {
        let cause = "before Linux 6.2, IBS samples whole CPUs and cannot follow a task";
        return Some(Error::unmeasurable(cause).with_fix("add -a"));
    }
    None
}

fn invalid(attr: &Attr) -> &'static str {
    match attr.period {
        None if attr.precise_ip > 0 => "the kernel refuses a precise event that only counts",
        None if attr.exclude.user || attr.exclude.kernel => {
            "the kernel calls the event invalid: its group does not fit the PMU, a term is out of \
             range, or its PMU cannot follow a task or tell user from kernel mode"
        }
        None => {
            "the kernel calls the event invalid: its group does not fit the PMU, a term is out of \
             range, or its PMU cannot follow a task"
        }
        Some(Period::Hertz(_)) => {
            "the kernel calls the event invalid: it cannot be sampled, its group does not fit \
             the PMU, or its rate is over kernel.perf_event_max_sample_rate"
        }
        Some(Period::Events(_)) => {
            "the kernel calls the event invalid: it cannot be sampled with this period, or its \
             group does not fit the PMU"
        }
    }
}

fn forbidden(error: &io::Error, attr: &Attr, target: PerfTarget, paranoid: i32) -> Error {
    const ANY_THREAD: u64 = 1 << 21;

    let (what, needed) = match target {
        PerfTarget::Cpu(_) => ("observing whole CPUs", 0),
        PerfTarget::Cgroup { .. } => ("observing a cgroup", 0),
        _ if attr.type_id == pmu_type::RAW && attr.config[0] & ANY_THREAD != 0 => {
            ("counting both threads of a core", 0)
        }
        _ if !attr.exclude.kernel => ("observing kernel mode", 1),
        _ => ("observing a program", 2),
    };

    // The setting gives EACCES. EPERM comes from a filter in front of the call, at any setting.
    if error.raw_os_error() == Some(libc::EPERM) {
        return Error::unmeasurable(format!(
            "perf_event_open is not permitted, most likely by a container's seccomp filter \
             (kernel.perf_event_paranoid is {paranoid})"
        ))
        .with_fix(
            "start the container with --cap-add PERFMON, or allow perf_event_open in its \
             seccomp profile",
        );
    }

    if paranoid > needed {
        return Error::unmeasurable(format!(
            "kernel.perf_event_paranoid is {paranoid}, and {what} needs {needed} or less"
        ))
        .with_fix(format!("sudo sysctl kernel.perf_event_paranoid={needed}"));
    }

    let allowed = format!("although kernel.perf_event_paranoid is {paranoid}");
    match target {
        PerfTarget::Task { tid, .. } if tid != 0 => Error::unmeasurable(format!(
            "task {tid} may not be observed, {allowed}: it is another user's, or a \
             security module forbids it"
        ))
        .with_fix("run as the task's owner, or with CAP_PERFMON"),
        _ => Error::unmeasurable(format!(
            "a security module such as SELinux forbids the event, {allowed}"
        ))
        .with_fix("run with CAP_PERFMON, or allow perf_event in the module's policy"),
    }
}
