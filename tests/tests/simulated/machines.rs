//! Machines that offer less than their CPU has, and snapshots of unusual ones.

use std::{fs, path::PathBuf};
use tests::{
    Values,
    sim::{ALDER_LAKE, CHIPS, GUEST, NEOVERSE, SAPPHIRE_RAPIDS, SKYLAKE, Sim},
};

#[test]
fn an_event_that_only_this_machine_lacks_loses_only_itself() {
    let sim = Sim::new(&GUEST);
    let events = "cas_count_read,uncore_cha_1/event=1/,power/energy-pkg/,{cycles,topdown-retiring,instructions}";
    let output = sim.run(tdstat::run, &["-e", events]).ok();
    assert!(
        output.count("cycles").number("value") > 0.0 && output.has_note("refused"),
        "{output}"
    );
    for (event, cause) in [
        ("cas_count_read", "has no PMU uncore_imc"),
        ("uncore_cha_1/event=1/", "has no PMU uncore_cha"),
        ("power/energy-pkg/", "has no PMU power"),
        ("topdown-retiring", "does not offer it on the PMU cpu"),
    ] {
        let count = output.count(event);
        assert!(
            count["value"].is_null() && count.text("reason").contains(cause),
            "{output}"
        );
        sim.host()
            .run(tdstat::run, &["-e", event, "--", "true"])
            .exits(125)
            .says(cause);
        sim.host()
            .run(evgen::run, &[event, "cycles"])
            .exits(2)
            .says(cause);
        sim.host()
            .run(evgen::run, &["--sample", &format!("{{{event}}}:u")])
            .exits(2)
            .says(cause);
    }
    sim.host()
        .run(tdstat::run, &["-e", "cas_count_raed,cycles", "--", "true"])
        .exits(2)
        .says("unknown event");
    assert_eq!(sim.refusals(), [""; 0]);
}

#[test]
fn what_perf_has_and_we_lack_is_refused_by_name() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    for (text, cause) in [
        ("cycles:R", "modifier `R`"),
        ("cycles/call-graph=dwarf/", "term `call-graph`"),
        ("cpu/event=0x3c,no-inherit/", "term `no-inherit`"),
        ("cpu/event=0x3c,cpu=0-3/", "term `cpu`"),
        ("cycles,mem:0x1000/8:w", "breakpoints"),
    ] {
        sim.host()
            .run(evgen::run, &[text])
            .exits(2)
            .says(cause)
            .says("not supported");
    }
}

/// Replaces files of the machine, and gives its root.
fn change(sim: &Sim, files: &[(&str, &str)]) -> PathBuf {
    let root = sim
        .catalog(&Default::default())
        .machine
        .root()
        .unwrap()
        .to_owned();
    for (path, text) in files {
        let path = root.join(path.replace("PMUS", "sys/bus/event_source/devices"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn perf_string(sim: &Sim, arguments: &[&str]) -> String {
    sim.host()
        .run(evgen::run, &[&["--perf"], arguments].concat())
        .ok()
        .stdout
        .trim()
        .into()
}

/// What a tool prints for the machine itself, which must also be what it prints for the machine's snapshot.
fn same_from_snapshot(
    sim: &Sim,
    changes: &[(&str, &str)],
    run: impl Fn(&[&str]) -> String,
) -> String {
    let root = change(sim, changes);
    let file = root.join("machine.jsonl");
    fs::write(
        &file,
        sim.host().run(pmu_list::run, &["--pmus"]).ok().stdout,
    )
    .unwrap();
    let live = run(&[]);
    assert_eq!(live, run(&["--machine", file.to_str().unwrap()]));
    live
}

#[test]
fn a_snapshot_keeps_who_turned_smt_off() {
    let sim = Sim::new(&SKYLAKE);
    let six = ["{r108,r208,r408,r808,r1008,r2008}"];
    let error = |more: &[&str]| {
        sim.host()
            .run(evgen::run, &[&six, more].concat())
            .exits(2)
            .stderr
    };
    let files = [
        ("sys/devices/system/cpu/smt/active", "0"),
        ("sys/devices/system/cpu/smt/control", "off"),
    ];
    same_from_snapshot(&sim, &files, error);
}

#[test]
fn a_snapshot_keeps_each_clusters_own_cpu() {
    let sim = Sim::new(&ALDER_LAKE);
    let first_small = sim
        .catalog(&Default::default())
        .machine
        .pmu("cpu_atom")
        .unwrap()
        .cpus()[0];
    let midr = |cpu| format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
    let (big, small) = (midr(0), midr(first_small));
    let files = [
        ("proc/cpuinfo", ""),
        (&big, "0x00000000410fd4f0"),
        (&small, "0x00000000413fd0c1"),
    ];
    let metrics = |more: &[&str]| {
        sim.host()
            .run(pmu_list::run, &[&["--metrics"], more].concat())
            .ok()
            .column("metric", "formula")
            .join("\n")
    };
    same_from_snapshot(&sim, &files, metrics);
    sim.host()
        .run(pmu_list::run, &["--pmus"])
        .ok()
        .prints(r#""other_cpuids":{"cpu_atom":"0x00000000413fd0c1"}"#);
}

#[test]
fn evgen_says_when_the_catalog_would_go_deeper() {
    let evgen = |arguments: &[&str]| Sim::new(&SAPPHIRE_RAPIDS).host().run(evgen::run, arguments);
    for arguments in [
        &["-l6"][..],
        &["-l6", "--sample"],
        &["-l2", "--model", "hsw"],
    ] {
        assert!(
            evgen(arguments)
                .ok()
                .note("no-catalog")
                .text("fix")
                .contains("pmu-list --fetch")
        );
    }
    for arguments in [
        &["-l2"][..],
        &["-l6", "--model", "zen5"],
        &["-l6", "--model", "v2"],
        &["-l6", "--model", "ptl"],
    ] {
        assert!(
            !evgen(arguments).ok().has_note("no-catalog"),
            "{arguments:?}"
        );
    }
    evgen(&["--nodes", "MEM_Latency"])
        .exits(2)
        .says("the built-in model")
        .says("pmu-list --fetch");
    let describe = Sim::new(&SAPPHIRE_RAPIDS)
        .host()
        .run(tdstat::run, &["--describe", "MEM_Latency"]);
    describe
        .exits(1)
        .says("the built-in model")
        .says("pmu-list --fetch");
}

#[test]
fn ipc_needs_no_catalog() {
    for chip in CHIPS {
        let sim = Sim::new(chip);
        let output = sim.run(tdstat::run, &["-M", "ipc"]).ok();
        for core in chip.cores {
            let ipc = output
                .find("value", &[("name", "IPC"), ("pmu", core.name)])
                .number("value");
            assert!(
                (ipc / core.ipc() - 1.0).abs() < 0.01,
                "{}{output}",
                chip.name
            );
        }
    }
}

#[test]
fn a_group_may_have_a_name() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    let plain = perf_string(&sim, &["{cycles,instructions}:u,branches"]);
    assert_eq!(
        perf_string(&sim, &["work{cycles,instructions}:u,branches"]),
        plain
    );
}

#[test]
fn pmus_may_be_named_by_a_glob_and_by_number() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    for model in [&[][..], &["--model", "spr"]] {
        let reads = |pmu: &str| {
            perf_string(
                &sim,
                &[model, &[&format!("{pmu}/cas_count_read/")]].concat(),
            )
        };
        for all in ["uncore_imc*", "uncore_imc_*", "IMC*", "*"] {
            assert_eq!(reads(all), "uncore_imc/cas_count_read/");
        }
        assert_eq!(reads("uncore_imc_1"), "uncore_imc_1/cas_count_read/");
    }
    assert_eq!(
        perf_string(&sim, &["uncore_imc_[1-7]/cas_count_read/"]),
        "uncore_imc_1/cas_count_read/"
    );
    sim.host()
        .run(evgen::run, &["uncore_imc_2/cas_count_read/"])
        .exits(2)
        .says("no PMU `uncore_imc_2`");
    sim.host()
        .run(evgen::run, &["nothing*/event=1/"])
        .exits(2)
        .says("no PMU `nothing*`");
    sim.host()
        .run(evgen::run, &["uncore_imc*/nothing/"])
        .exits(2)
        .says("unknown event `nothing`");
    sim.host()
        .run(evgen::run, &["--model", "spr", "cpu_1/event=1/"])
        .exits(2)
        .says("no PMU");
}

#[test]
fn nehalem_and_westmere_have_their_terms_and_registers() {
    let sim = Sim::new(&GUEST);
    let two = "{cpu/event=0xb7,umask=1,offcore_rsp=1,any/,cpu/event=0xb7,umask=1,offcore_rsp=2/}";
    assert!(perf_string(&sim, &["--model", "wsm-ex", two]).contains("any=1"));
    sim.host()
        .run(evgen::run, &["--model", "nhm-ep", two])
        .exits(2)
        .says("extra register");
}

#[test]
fn a_kind_of_core_that_is_offline_is_left_out() {
    let sim = Sim::new(&ALDER_LAKE);
    let files = [
        ("PMUS/cpu_atom/cpus", "\n"),
        ("sys/devices/system/cpu/online", "0-1"),
    ];
    let string = same_from_snapshot(&sim, &files, |more| {
        perf_string(&sim, &[&["-l1", "cycles"], more].concat())
    });
    assert!(
        string.contains("cpu_core/") && !string.contains("cpu_atom"),
        "{string}"
    );
}

/// Linux 6.1 has `ref-cycles` as 0x300, and would put 0x13c on a general counter.
#[test]
fn reference_cycles_keep_the_config_that_the_kernel_gives_them() {
    for terms in ["event=0x0,umask=0x3", "event=0x3c,umask=0x1"] {
        let sim = Sim::new(&SAPPHIRE_RAPIDS);
        change(&sim, &[("PMUS/cpu/events/ref-cycles", terms)]);
        for name in ["ref-cycles", "CPU_CLK_UNHALTED.REF_TSC"] {
            assert!(
                perf_string(&sim, &[name]).contains(terms),
                "{name} is not {terms}"
            );
        }
    }
}

#[test]
fn an_arm_cores_threshold_is_no_counter_mask() {
    let sim = Sim::new(&NEOVERSE);
    change(
        &sim,
        &[("PMUS/armv8_pmuv3_0/format/threshold", "config1:5-16")],
    );
    sim.host()
        .run(evgen::run, &["stall_slot:c2"])
        .exits(2)
        .says("no term `cmask`");
}

/// The core would take the code of an event that it lacks, and count 0.
#[test]
fn a_generic_event_that_sysfs_lacks_is_left_to_the_kernel() {
    let sim = Sim::new(&NEOVERSE);
    let file = "PMUS/armv8_pmuv3_0/events/stall_backend";
    let root = change(&sim, &[(file, "event=0x24")]);
    assert!(perf_string(&sim, &["stalled-cycles-backend"]).contains("event=0x24"));
    fs::remove_file(root.join("sys/bus/event_source/devices/armv8_pmuv3_0/events/stall_backend"))
        .unwrap();
    assert_eq!(
        perf_string(&sim, &["stalled-cycles-backend"]),
        "stalled-cycles-backend"
    );
}

#[test]
fn spe_follows_tasks_although_it_has_a_cpumask() {
    let sim = Sim::new(&NEOVERSE);
    let files = [
        ("type", "30"),
        ("cpumask", "0-3"),
        ("caps/min_interval", "1024"),
        ("format/jitter", "config:16"),
    ];
    files
        .iter()
        .for_each(|(file, text)| drop(change(&sim, &[(&format!("PMUS/arm_spe_0/{file}"), text)])));
    assert!(perf_string(&sim, &["--sample", "{cycles,arm_spe/jitter/}"]).starts_with('{'));
}

#[test]
fn spe_gets_a_period_on_a_named_model_too() {
    let arguments = ["--model", "n1", "--mem", "loads", "--perf"];
    Sim::new(&GUEST)
        .host()
        .run(evgen::run, &arguments)
        .ok()
        .prints("period=4096");
}
