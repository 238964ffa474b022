//! Gives a finding about the kernel or a library the line of the program that causes it.
//!
//! "System_Calls" tells a person little. "79% of the CPU time is in write, called from log_byte,
//! slow.c:20" tells them what to change.

use profile::report::Report;
use shared::{
    catalog::SOFTWARE,
    record::{Finding, Place},
};

/// A line with a smaller percent of its event is one of many, and explains no finding.
const LEAST_SHARE: f64 = 10.0;
/// `User_Code` names a line only if the libraries that it calls have this percent of the time.
const LEAST_LIBRARY_SHARE: f64 = 30.0;

/// A line, and the sentence that says what it causes.
struct Cause {
    caller: Place,
    sentence: String,
}

/// Sets the `caller` of the software model's findings about CPU time, and opens their advice with it.
pub fn name_callers(findings: &mut [Finding], report: &Report) {
    for finding in findings.iter_mut().filter(|it| it.origin.pmu == SOFTWARE) {
        let cause = match finding.path.last().map(String::as_str) {
            Some("System_Calls") => of_system_calls(report),
            Some("Page_Faults") => of_fault_samples(report).or_else(|| of_fault_time(report)),
            Some("Kernel_Code") => of_calls(report, LEAST_SHARE),
            Some("User_Code") => of_calls(report, LEAST_LIBRARY_SHARE),
            _ => None,
        };
        if let Some(Cause { caller, sentence }) = cause {
            finding.advice = format!("{sentence} {}", finding.advice);
            finding.caller = Some(caller);
        }
    }
}

fn of_system_calls(report: &Report) -> Option<Cause> {
    let call = report.syscalls().into_iter().next()?;
    let caller = call.caller?;
    let name = &call.name;

    // Without the kernel's samples a rare long call may take the time, and not show at all.
    let sentence = if call.estimated {
        format!("The most frequent system call is {name}, called from {caller}.")
    } else {
        let share = call.share;
        format!("{share:.0}% of the CPU time is in {name}, called from {caller}.")
    };
    (call.share >= LEAST_SHARE).then_some(Cause { caller, sentence })
}

/// The line with the most page faults, whether it touches the memory itself or calls `memset`.
fn of_fault_samples(report: &Report) -> Option<Cause> {
    let (caller, share) = report.hottest_own_line("page-faults")?;
    let sentence = format!("{share:.0}% of the page faults come from {caller}.");
    (share >= LEAST_SHARE).then_some(Cause { caller, sentence })
}

/// The line whose page faults keep the kernel busy for longest.
fn of_fault_time(report: &Report) -> Option<Cause> {
    let mut lines = Vec::new();
    for site in report.call_sites_of_time() {
        if let Some(faults) = site.callees.iter().find(|it| it.name == "page faults") {
            lines.push((site.caller, faults.share));
        }
    }

    let (caller, share) = lines.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let sentence = format!("{share:.0}% of the CPU time serves the page faults of {caller}.");
    (share >= LEAST_SHARE).then_some(Cause { caller, sentence })
}

/// The line beneath which most of the CPU time is spent outside the program's own code.
fn of_calls(report: &Report, least_share: f64) -> Option<Cause> {
    let site = report.call_sites_of_time().into_iter().next()?;
    let callees = match &site.callees[..] {
        [only] => &only.name,
        _ => "libraries and the kernel",
    };

    let caller = site.caller;
    let sentence = format!(
        "{:.0}% of the CPU time is in {callees}, called from {caller}.",
        site.share
    );
    (site.share >= least_share).then_some(Cause { caller, sentence })
}
