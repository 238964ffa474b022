//! Each tool on hardware that the host need not have.

use crate::true_nodes;
use tests::{
    Output, Values,
    sim::{ALDER_LAKE, CHIPS, GUEST, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, ZEN},
};

fn tdstat(sim: &Sim, options: &[&str]) -> Output {
    sim.run(tdstat::run, options).ok()
}

fn perf_string(sim: &Sim, options: &[&str]) -> Output {
    sim.host().run(evgen::run, &[options, &["--perf"]].concat())
}

#[test]
fn pmu_list_has_each_pmus_own_events() {
    let pmus = |sim: Sim, pattern| {
        sim.host()
            .run(pmu_list::run, &[pattern])
            .ok()
            .column("event", "pmu")
    };
    assert_eq!(
        pmus(Sim::new(&ALDER_LAKE), "topdown-*"),
        [&["cpu_core"; 8][..], &["cpu_atom"; 4]].concat()
    );
    assert_eq!(
        pmus(Sim::new(&SAPPHIRE_RAPIDS), "cas_count*"),
        ["uncore_imc"]
    );
    Sim::new(&GUEST)
        .host()
        .run(pmu_list::run, &["topdown-*"])
        .exits(1);
}

#[test]
fn pmu_list_leaves_out_the_generic_events_that_the_kernel_has_no_code_for() {
    let names = |paranoid| {
        let sim = Sim::with(
            &ZEN,
            Settings {
                paranoid,
                ..Settings::default()
            },
        );
        sim.host()
            .run(pmu_list::run, &["L1-dcache-load*"])
            .ok()
            .column("event", "name")
    };
    assert_eq!(names(2), ["L1-dcache-loads"]);
    assert_eq!(names(3), ["L1-dcache-loads", "L1-dcache-load-misses"]);
}

#[test]
fn evgen_samples_as_precisely_as_the_machine_can() {
    let sample = |chip| {
        perf_string(
            &Sim::new(chip),
            &["--sample", "--user", "br_misp_retired.all_branches"],
        )
        .ok()
    };
    sample(&SAPPHIRE_RAPIDS)
        .prints("event=0xc5,period=")
        .prints("/ppu\n");
    sample(&SKYLAKE)
        .prints("event=0xc5,umask=0x4,")
        .prints("/ppu\n");
    sample(&GUEST).prints("/u\n").says("[not-precise]");
    perf_string(&Sim::new(&GUEST), &["--sample", "cycles:pp"])
        .exits(2)
        .says("no precise sampling");
    perf_string(&Sim::new(&SAPPHIRE_RAPIDS), &["--sample", "mem-loads:ppp"])
        .exits(2)
        .says("lower precise level");
}

#[test]
fn evgen_samples_loads_on_each_kind_of_core() {
    let groups = Sim::new(&ALDER_LAKE)
        .host()
        .run(evgen::run, &["--mem", "loads", "--ldlat", "64"])
        .ok();
    let [big, small] = &groups.column("group", "perf")[..] else {
        panic!("{groups}")
    };
    assert!(
        big.starts_with("{cpu_core/event=0x3,umask=0x82,") && big.contains("umask=0x1,ldlat=64,"),
        "{big}"
    );
    assert!(
        small.starts_with("cpu_atom/event=0xd0,umask=0x5,ldlat=64,"),
        "{small}"
    );
    perf_string(&Sim::new(&GUEST), &["--mem", "loads"])
        .exits(125)
        .says("virtual machine");
}

#[test]
fn tdstat_gives_the_true_tree() {
    for (chip, watchdog) in CHIPS
        .into_iter()
        .flat_map(|chip| [(chip, true), (chip, false)])
    {
        let sim = Sim::with(
            chip,
            Settings {
                watchdog,
                ..Settings::default()
            },
        );
        let nodes: usize = chip.cores.iter().map(|core| core.tree.len()).sum();
        assert_eq!(
            true_nodes(chip, &tdstat(&sim, &["-l3"])),
            nodes,
            "{}",
            chip.name
        );
        assert_eq!(
            (sim.refusals(), sim.open_groups()),
            (vec![], 0),
            "{}",
            chip.name
        );
    }
}

#[test]
fn the_tree_is_true_for_cpus_and_for_a_user_without_rights() {
    for chip in [&SKYLAKE, &ALDER_LAKE] {
        let nodes: usize = chip.cores.iter().map(|core| core.tree.len()).sum();
        assert_eq!(
            true_nodes(chip, &tdstat(&Sim::new(chip), &["-l3", "-a"])),
            nodes
        );
        let output = tdstat(
            &Sim::with(
                chip,
                Settings {
                    paranoid: 2,
                    ..Settings::default()
                },
            ),
            &["-l3"],
        );
        assert!(
            true_nodes(chip, &output) == nodes && output.has_note("user-only"),
            "{output}"
        );
    }
}

#[test]
fn counters_that_others_hold_are_found_by_trial() {
    for chip in [&SKYLAKE, &GUEST, &ZEN] {
        let output = tdstat(
            &Sim::with(
                chip,
                Settings {
                    taken: 1,
                    ..Settings::default()
                },
            ),
            &["-l3"],
        );
        assert_eq!(
            true_nodes(chip, &output),
            chip.cores[0].tree.len(),
            "{output}"
        );
        output.note("counters-in-use");
    }
}

#[test]
fn multiplexed_counts_are_scaled_and_time_on_other_cores_is_not() {
    let configs = Vec::from_iter((1..=9).map(|umask| umask << 8 | 0xd1));
    let names = Vec::from_iter(
        configs
            .iter()
            .map(|config| format!("cpu_core/r{config:x}/")),
    );
    let output = tdstat(
        &Sim::new(&ALDER_LAKE),
        &["-e", &format!("task-clock,cycles,{}", names.join(","))],
    );
    let cycles = |pmu| {
        output
            .find("count", &[("event", "cycles"), ("pmu", pmu)])
            .number("value")
    };
    for (name, config) in names.iter().zip(configs) {
        let (count, right) = (
            output.count(name),
            ALDER_LAKE.cores[0].rate(config) * cycles("cpu_core"),
        );
        assert!(
            (count.number("value") / right - 1.0).abs() < 0.01 && count.number("coverage") < 0.9,
            "{name}{output}"
        );
    }
    assert!(
        (cycles("cpu_atom") / cycles("cpu_core") / (0.3 / 0.7) - 1.0).abs() < 0.001,
        "{output}"
    );
}

#[test]
fn tdsample_opens_loads_under_their_leader() {
    for selection in ["--mem=loads", "--event=cpu/event=0xcd,umask=1,ldlat=30/"] {
        let sim = Sim::new(&SAPPHIRE_RAPIDS);
        sim.run(tdsample::run, &[selection]).ok().first("profile");
        assert!(
            sim.refusals().is_empty()
                && sim
                    .opened()
                    .iter()
                    .any(|attr| attr.config == [0x1cd, 30, 0, 0])
        );
    }
}
