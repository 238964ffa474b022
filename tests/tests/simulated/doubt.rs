//! Counters and events that run and never count, and `pmu-list --check`.

use crate::true_nodes;
use serde_json::Value;
use shared::kernel::{Attr, Group, Kernel, Member, Options, PerfTarget, Reading, Refusal, Ring};
use std::{fs, io, os::unix::fs::symlink, time::Duration};
use tests::{
    Output, Values,
    sim::{Bottleneck, Chip, GUEST, NEOVERSE, SAPPHIRE_RAPIDS, Settings, Sim, Workload, ZEN},
};

const STALLS_L3_MISS: u64 = 0x0947;
const LOADS_L1_MISS: u64 = 0x08d1;
const MISPREDICT_SLOTS: u64 = 0x08a4;
const ZEN_LOAD_NOT_COMPLETE: u64 = 0xa2d6;

/// Which members of a group count nothing.
#[derive(Clone, Copy)]
enum Silence {
    /// Those with these codes, as under a hypervisor's filter.
    Codes(&'static [u64]),
    /// Those with these codes, but only outside a trial: the program really has none.
    InProgram(&'static [u64]),
    /// The member at this place, as on a dead counter.
    Place(usize),
    All,
}

struct Faulty {
    sim: Sim,
    silence: Silence,
}

impl Kernel for Faulty {
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let is_trial = matches!(target, PerfTarget::Task { tid: 0, .. });
        let is_silent = |(place, attr): (usize, &Attr)| {
            let code = attr.config[0] & 0xffff;
            let is_hardware = attr.type_id != 1;
            is_hardware
                && match self.silence {
                    Silence::Codes(codes) => codes.contains(&code),
                    Silence::InProgram(codes) => !is_trial && codes.contains(&code),
                    Silence::Place(dead) => place == dead,
                    Silence::All => true,
                }
        };
        Ok(Box::new(FaultyGroup {
            group: self.sim.open(attrs, target, options)?,
            silent: attrs.iter().enumerate().map(is_silent).collect(),
        }))
    }
}

struct FaultyGroup {
    group: Box<dyn Group>,
    silent: Vec<bool>,
}

impl Group for FaultyGroup {
    fn enable(&mut self) -> io::Result<()> {
        self.group.enable()
    }

    fn disable(&mut self) -> io::Result<()> {
        self.group.disable()
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        self.group.read(into)?;
        for (count, &is_silent) in into.counts.iter_mut().zip(&self.silent) {
            *count *= u64::from(!is_silent);
        }
        Ok(())
    }

    fn members(&self) -> Vec<Member> {
        self.group.members()
    }

    fn map(&mut self, bytes: usize) -> io::Result<Box<dyn Ring>> {
        self.group.map(bytes)
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        self.group.redirect(ring)
    }
}

/// A machine whose calls are slow enough for a trial to pass its time in a few of them.
fn machine(chip: &'static Chip, bottleneck: Bottleneck) -> Sim {
    let settings = Settings {
        watchdog: false,
        call_cost: Duration::from_micros(20),
        ..Settings::default()
    };
    Sim::with(chip, settings).running(Workload::steady(bottleneck, 500))
}

fn stat(sim: Sim, silence: Silence, options: &[&str]) -> Output {
    let host = sim.host_with(Faulty {
        sim: sim.clone(),
        silence,
    });
    let arguments = [options, &["-C0", "--timeout=500"]].concat();
    host.run(tdstat::run, &arguments).ok()
}

fn tree(chip: &'static Chip, silence: Silence) -> Output {
    stat(machine(chip, Bottleneck::Memory), silence, &["-l3"])
}

fn leaf(output: &Output) -> String {
    let finding = output.first("finding");
    let path = finding.texts("path");
    path[path.len() - 1].to_string()
}

#[track_caller]
fn assert_withheld(record: &Value) {
    assert!(record["value"].is_null(), "{record}");
    assert!(record.text("reason").contains("withheld"), "{record}");
}

#[test]
fn a_withheld_event_gives_no_cause() {
    // Page walks and fills from memory on Zen. Stalls past L2 and the last cache's misses on Arm.
    let cases: [(_, &[u64]); 4] = [
        (&ZEN, &[0xf045]),
        (&ZEN, &[0x843, 0x4043]),
        (&NEOVERSE, &[0x4005]),
        (&NEOVERSE, &[0x37]),
    ];
    for (chip, codes) in cases {
        let whole = tree(chip, Silence::Codes(&[])).first("finding");
        assert_eq!(whole["cause"], "dram");

        let finding = tree(chip, Silence::Codes(codes)).first("finding");
        assert_eq!(finding["path"], whole["path"]);
        assert!(finding["cause"].is_null(), "{codes:x?}: {finding}");
    }
}

#[test]
fn a_finding_ends_above_a_withheld_event() {
    let output = tree(&GUEST, Silence::Codes(&[STALLS_L3_MISS]));

    assert_eq!(leaf(&output), "Memory_Bound");
    assert_withheld(&output.node("L3_Bound"));
    assert_withheld(&output.node("L3_Miss_Bound"));
    assert!(output.node("L2_Bound")["value"].is_number());

    let notes = output.column("note", "code");
    assert_eq!(notes.iter().filter(|code| *code == "withheld").count(), 1);
    assert!(!output.has_note("short-run"), "{output}");
    output.prints("withholds MEMORY_ACTIVITY.STALLS_L3_MISS on cpu");
}

#[test]
fn a_true_zero_stays_a_zero() {
    for chip in [&GUEST, &SAPPHIRE_RAPIDS] {
        let output = tree(chip, Silence::InProgram(&[STALLS_L3_MISS]));
        assert_eq!(output.node("L3_Miss_Bound").number("value"), 0.0);
        assert_eq!(leaf(&output), "L3_Bound");
        assert!(!output.has_note("withheld") && !output.has_note("dead-counter"));
    }
}

#[test]
fn nothing_suggests_sampling_a_withheld_event() {
    let events = |codes| {
        let finding = tree(&GUEST, Silence::Codes(codes)).first("finding");
        finding["sample_events"].to_string()
    };
    assert!(events(&[STALLS_L3_MISS]).contains("MEM_LOAD_RETIRED.L1_MISS"));
    assert_eq!(events(&[STALLS_L3_MISS, LOADS_L1_MISS]), r#"["cycles"]"#);
}

#[test]
fn other_events_stand_in_for_a_withheld_one() {
    let sim = machine(&GUEST, Bottleneck::Branches);
    let output = stat(sim, Silence::Codes(&[MISPREDICT_SLOTS]), &["-l2"]);
    assert_eq!(
        output.node("Branch_Mispredicts").texts("marks")[0],
        "substituted"
    );
    assert!(output.node("Branch_Mispredicts").number("value") > 10.0);
}

#[test]
fn a_named_event_that_is_withheld_is_null() {
    let sim = machine(&GUEST, Bottleneck::Memory);
    let events = ["-e", "cycles,MEMORY_ACTIVITY.STALLS_L3_MISS"];
    let output = stat(sim, Silence::Codes(&[STALLS_L3_MISS]), &events);
    assert_withheld(&output.count("MEMORY_ACTIVITY.STALLS_L3_MISS"));
    assert!(output.count("cycles").number("value") > 0.0);
}

#[test]
fn a_machine_that_hides_its_hypervisor_is_doubted_after_a_zero() {
    let output = tree(&ZEN, Silence::Codes(&[ZEN_LOAD_NOT_COMPLETE]));
    assert_eq!(leaf(&output), "Backend_Bound");
    assert_withheld(&output.node("backend_bound_cpu"));
    assert!(output.has_note("withheld") && !output.has_note("short-run"));
}

#[test]
fn with_nothing_left_the_tree_is_the_software_models() {
    for chip in [&GUEST, &ZEN] {
        let output = tree(chip, Silence::All);
        assert_eq!(output.first("node").text("pmu"), "software");
        assert!(output.has_note("withheld") && output.has_note("no-pmu"));
    }
}

#[test]
fn a_dead_counter_costs_no_node() {
    let sound = true_nodes(&ZEN, &tree(&ZEN, Silence::Codes(&[])));
    for place in 0..3 {
        let output = tree(&ZEN, Silence::Place(place));
        assert_eq!(true_nodes(&ZEN, &output), sound, "{output}");
        assert_eq!(leaf(&output), "backend_bound_memory");
        assert!(output.has_note("dead-counter") && !output.has_note("withheld"));
    }
}

#[test]
fn a_sound_machine_gets_no_trial_of_events() {
    let sim = machine(&SAPPHIRE_RAPIDS, Bottleneck::Memory);
    sim.run(tdstat::run, &["-l3"]).ok();
    let opened = sim.opened();
    assert!(opened.iter().all(|attr| attr.config[0] != LOADS_L1_MISS));
}

fn check(sim: &Sim, silence: Silence) -> Output {
    let host = sim.host_with(Faulty {
        sim: sim.clone(),
        silence,
    });
    host.run(pmu_list::run, &["--check"])
}

fn verdicts(output: &Output) -> Vec<String> {
    let mut codes = output.column("note", "code");
    codes.retain(|code| code.starts_with("check-"));
    codes
}

/// The simulated counts follow the phases, and not the code that `--check` runs.
#[test]
fn the_check_passes_only_the_workload_whose_bottleneck_shows() {
    for chip in [&SAPPHIRE_RAPIDS, &ZEN] {
        let memory = check(&machine(chip, Bottleneck::Memory), Silence::Codes(&[])).exits(1);
        assert_eq!(
            verdicts(&memory),
            ["check-passed", "check-failed", "check-failed"]
        );
        memory.prints("should give Backend_Bound > Core_Bound");

        let branches = check(&machine(chip, Bottleneck::Branches), Silence::Codes(&[])).exits(1);
        assert_eq!(
            verdicts(&branches),
            ["check-failed", "check-passed", "check-failed"]
        );
    }
}

#[test]
fn the_check_names_withheld_events_and_other_users() {
    let sim = machine(&GUEST, Bottleneck::Memory);
    let process = sim.host().root.join("proc/4999999");
    fs::create_dir_all(process.join("fd")).unwrap();
    fs::write(process.join("comm"), "agent\n").unwrap();
    symlink("anon_inode:[perf_event]", process.join("fd/3")).unwrap();

    let output = check(&sim, Silence::Codes(&[STALLS_L3_MISS]));
    assert_eq!(verdicts(&output)[0], "check-passed");
    output.prints("STALLS_L3_MISS").prints("agent (4999999)");

    let dead = check(&sim, Silence::All).exits(125);
    assert_eq!(verdicts(&dead), ["check-skipped"]);
}

fn write_file(sim: &Sim, path: &str, text: &str) {
    let devices = sim.host().root.join("sys/bus/event_source/devices");
    fs::write(devices.join(path), text).unwrap();
}

#[test]
fn a_kernel_that_does_not_know_the_cpu_gets_a_note() {
    let sim = machine(&GUEST, Bottleneck::Memory);
    for (name, has_note) in [("sapphire_rapids", false), ("generic_arch_v5+", true)] {
        write_file(&sim, "cpu/caps/pmu_name", name);
        let output = stat(sim.seeded(1), Silence::Codes(&[]), &["-l1"]);
        assert_eq!(output.has_note("old-kernel"), has_note);
    }
}

#[test]
fn an_event_in_sysfs_may_be_padded_with_nul_bytes() {
    let sim = machine(&ZEN, Bottleneck::Memory);
    write_file(&sim, "cpu/events/padded", "event=0x76\n\0\0\0");
    let output = stat(sim, Silence::Codes(&[]), &["-e", "padded"]);
    assert!(output.count("padded").number("value") > 0.0);
}

#[test]
fn a_guest_with_two_counters_has_its_tree() {
    let settings = Settings {
        watchdog: false,
        taken: 4,
        ..Settings::default()
    };
    let output = stat(
        Sim::with(&NEOVERSE, settings),
        Silence::Codes(&[]),
        &["-M", "Backend_Bound,IPC"],
    );
    assert!(true_nodes(&NEOVERSE, &output) > 0, "{output}");
    assert!(output.has_note("counters-in-use"), "{output}");
}

#[test]
fn the_epyc_7a53_is_a_zen_3() {
    let listed = |cpuid| {
        let host = Sim::new(&ZEN).host();
        let output = host
            .run(pmu_list::run, &["--model", cpuid, "--metrics"])
            .ok();
        output.column("metric", "name")
    };
    assert_eq!(listed("AuthenticAMD-25-30-1"), listed("zen3"));
    assert_ne!(listed("AuthenticAMD-25-11-1"), listed("zen3"));
}

/// A hypervisor under which sysfs lists `slots`, and the kernel refuses it.
struct WithoutSlots(Sim);

impl Kernel for WithoutSlots {
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        match attrs.iter().position(|attr| attr.config[0] == 0x400) {
            Some(member) => Err(Refusal {
                member,
                error: io::Error::from_raw_os_error(libc::EINVAL),
            }),
            None => self.0.open(attrs, target, options),
        }
    }
}

#[test]
fn a_refusal_that_substitutes_make_up_for_gets_no_note() {
    let sim = machine(&SAPPHIRE_RAPIDS, Bottleneck::Memory);
    let host = sim.host_with(WithoutSlots(sim.clone()));

    let tree = host.run(tdstat::run, &["-l2", "-C0", "--timeout=500"]).ok();
    assert_eq!(leaf(&tree), "Memory_Bound");
    assert!(
        tree.has_note("substituted") && !tree.has_note("refused"),
        "{tree}"
    );

    let named = host.run(tdstat::run, &["-l2", "-eslots", "-C0", "--timeout=500"]);
    assert!(named.has_note("refused"), "{named}");
}
