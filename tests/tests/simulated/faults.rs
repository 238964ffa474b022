//! The kernel fails at each call in turn. The outcome is a true result, with a note if any of it is missing, or an
//! error that names the cause.

use crate::true_nodes;
use libc::*;
use shared::kernel::{Attr, Group, Kernel, Options, PerfTarget, Reading, Refusal};
use std::io;
use tests::{
    Output, Values,
    sim::{Bottleneck, Chip, Fault, SAPPHIRE_RAPIDS, SKYLAKE, Sim, Workload, ZEN},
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
    // The rings are opened on the tool's own thread, of which Linux never says that it has exited.
    (ESRCH, &["exited", "cannot set up the buffer"]),
    (EMFILE, &["open files"]),
    (EBUSY, &["holds the PMU"]),
    (E2BIG, &["too large"]),
    (ECHILD, &["forking"]),
];

/// `measured` asserts that what an output has is right, and gives how much that is.
fn fail_each_call(
    chip: &'static Chip,
    run: impl Fn(&Sim) -> Output,
    measured: fn(&Chip, &Output) -> usize,
) {
    let sound = Sim::new(chip).running(Workload::steady(Bottleneck::Memory, 2));
    let whole = run(&sound).ok();
    let all = measured(chip, &whole);
    assert!(all > 0, "{whole}");

    for fault in faults(sound.calls()) {
        let sim = sound.failing(fault);
        let output = run(&sim);
        assert_eq!(sim.open_groups(), 0, "{fault:?}");

        let is_told = if output.status == 0 {
            measured(chip, &output) >= all
                || has_note_of(fault.errno, &output, &whole)
                || (fault.errno == EINVAL && was_too_short(&output))
        } else {
            output.status == 125 && names_cause(&output.stderr, fault.errno)
        };
        assert!(is_told, "{fault:?} is not told of{output}");
    }
}

/// Each errno at each of so many calls, once and for good.
fn faults(calls: usize) -> Vec<Fault> {
    let mut faults = Vec::new();
    for after in 0..calls {
        for (errno, _) in CAUSES {
            faults.extend([false, true].map(|lasts| Fault {
                after,
                errno,
                lasts,
            }));
        }
    }
    faults
}

fn names_cause(text: &str, errno: i32) -> bool {
    let (_, words) = CAUSES.iter().find(|cause| cause.0 == errno).unwrap();
    text.contains(&format!("os error {errno}")) || words.iter().any(|word| text.contains(word))
}

/// EINVAL is also how the kernel says that a group is too large. Split, it needs more turns than so
/// short a run has.
fn was_too_short(output: &Output) -> bool {
    let findings = output.all("finding");
    findings.iter().any(|it| it["verdict"] == "too-little-data")
}

/// Whether a note that the sound run lacks names the cause.
fn has_note_of(errno: i32, output: &Output, sound: &Output) -> bool {
    let usual = sound.all("note");
    let mut notes = output.all("note");
    notes.retain(|note| !usual.contains(note));
    notes
        .iter()
        .any(|note| names_cause(&note.to_string(), errno))
}

#[test]
fn tdstat_survives_with_a_tree() {
    fail_each_call(
        &SAPPHIRE_RAPIDS,
        |sim| sim.run(tdstat::run, &["-l1"]),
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
    let arguments = ["-C", "0-1", "-A", "-e", "{cycles,instructions}"];
    fail_each_call(
        &ZEN,
        |sim| sim.run(tdstat::run, &arguments),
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
    fail_each_call(&SKYLAKE, |sim| sim.run(tddrill::run, &["-l1"]), true_nodes);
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
        |sim| sim.run(tdsample::run, &["-C", "0-1", "-e", "cycles"]),
        samples,
    );
}
