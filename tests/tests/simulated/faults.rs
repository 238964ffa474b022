//! The kernel fails at each call in turn. The outcome is a true result, with a note if any of it is missing, or an
//! error that names the cause.

use crate::true_nodes;
use libc::*;
use shared::kernel::{Attr, Group, Kernel, Options, PerfTarget, Reading, Refusal};
use std::io;
use tests::{
    InProcess, Output, Values,
    sim::{Chip, Fault, SAPPHIRE_RAPIDS, SKYLAKE, Sim, ZEN},
};

/// Each errno, and the words of which a message about it has one.
const CAUSES: [(i32, &[&str]); 13] = [
    (ENOENT, &["no PMU", "does not have"]),
    (EACCES, &["perf_event_paranoid"]),
    (EPERM, &["seccomp", "locked memory"]),
    (EINVAL, &["invalid"]),
    (EOPNOTSUPP, &["not support", "not sample", "that precise"]),
    (ENODATA, &["mem-loads-aux"]),
    (ENXIO, &["register"]),
    (ENODEV, &["offline"]),
    (ESRCH, &["exited"]),
    (EMFILE, &["open files"]),
    (EBUSY, &["holds the PMU"]),
    (E2BIG, &["too large"]),
    (ECHILD, &[]),
];

/// `measured` asserts that what an output has is right, and gives how much that is.
fn fail_each_call(
    chip: &'static Chip,
    run: impl Fn(InProcess) -> Output,
    measured: fn(&Chip, &Output) -> usize,
) {
    let sound = Sim::new(chip);
    let whole = run(sound.host()).ok();
    let (all, notes) = (measured(chip, &whole), whole.column("note", "code"));
    assert!(all > 0, "{whole}");
    let faults = (0..sound.calls()).flat_map(|after| CAUSES.map(|cause| (after, cause)));
    for ((after, (errno, words)), lasts) in faults.flat_map(|fault| [(fault, false), (fault, true)])
    {
        let fault = Fault {
            after,
            errno,
            lasts,
        };
        let sim = sound.failing(fault);
        let output = run(sim.host());
        assert_eq!(sim.open_groups(), 0, "{fault:?}");
        let is_told = if output.status == 0 {
            let has_new_note = output
                .column("note", "code")
                .iter()
                .any(|code| !notes.contains(code));
            // A group that was split needs more turns than so short a run has.
            let is_too_short = output
                .all("finding")
                .iter()
                .any(|finding| finding["verdict"] == "too-little-data");
            measured(chip, &output) >= all || has_new_note || (errno == EINVAL && is_too_short)
        } else {
            let number = format!("os error {errno}");
            output.status == 125
                && words
                    .iter()
                    .chain([&&*number])
                    .any(|word| output.stderr.contains(word))
        };
        assert!(is_told, "{fault:?} is not told of{output}");
    }
}

#[test]
fn tdstat_survives_with_a_tree() {
    fail_each_call(
        &SAPPHIRE_RAPIDS,
        |host| host.run(tdstat::run, &["-l1", "--", "true"]),
        true_nodes,
    );
}

#[test]
fn tdstat_survives_on_cpus() {
    let instructions_per_cycle = |chip: &Chip, output: &Output| {
        let counts = output.all("count");
        let value = |event, cpu| {
            counts
                .iter()
                .find(|it| it["event"] == event && it["scope"] == cpu)?["value"]
                .as_f64()
        };
        let ratios = ["CPU0", "CPU1"]
            .into_iter()
            .filter_map(|cpu| Some(value("instructions", cpu)? / value("cycles", cpu)?));
        ratios
            .inspect(|ratio| {
                assert!(
                    (ratio / chip.cores[0].rate(0xc0) - 1.0).abs() < 0.01,
                    "{output}"
                )
            })
            .count()
    };
    let arguments = [
        "-C",
        "0-1",
        "-A",
        "-e",
        "{cycles,instructions}",
        "--",
        "true",
    ];
    fail_each_call(
        &ZEN,
        |host| host.run(tdstat::run, &arguments),
        instructions_per_cycle,
    );
}

/// A kernel whose groups on CPU 1 stand still, as they do once it has gone offline.
struct Unplugged(Sim);
struct Detached;

impl Kernel for Unplugged {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        if matches!(place, PerfTarget::Cpu(1)) {
            Ok(Box::new(Detached))
        } else {
            self.0.open(attrs, place, options)
        }
    }
}

impl Group for Detached {
    fn enable(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn disable(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        *into = Reading {
            enabled_ns: 1000,
            running_ns: 1000,
            counts: vec![1000],
        };
        Ok(())
    }
}

#[test]
fn a_cpu_that_goes_offline_is_told_of() {
    let sim = Sim::new(&ZEN);
    let notes = |cpus| {
        let arguments = [
            "-C",
            cpus,
            "-I",
            "5",
            "-e",
            "{cycles,instructions}",
            "--timeout",
            "1000",
        ];
        sim.host_with(Unplugged(sim.clone()))
            .run(tdstat::run, &arguments)
            .ok()
            .column("note", "code")
    };
    assert_eq!(
        (notes("0"), notes("0-1")),
        (vec![], vec!["cpu-offline".into()])
    );
}

#[test]
fn tddrill_survives_with_groups_that_take_turns() {
    // In so short a run, the number of turns that get time depends on the host.
    let any = |chip: &Chip, output: &Output| (true_nodes(chip, output) > 0).into();
    fail_each_call(
        &SKYLAKE,
        |host| host.run(tddrill::run, &["-l1", "--", "true"]),
        any,
    );
}

#[test]
fn tdsample_survives() {
    let samples = |_: &Chip, output: &Output| {
        output
            .all("profile")
            .iter()
            .map(|it| it.number("samples") as usize)
            .sum()
    };
    fail_each_call(
        &SAPPHIRE_RAPIDS,
        |host| host.run(tdsample::run, &["-C", "0-1", "-e", "cycles", "--", "true"]),
        samples,
    );
}
