//! Machines that offer less than their CPU has, and snapshots of unusual ones.

use std::fs;
use tests::{
    Values,
    sim::{GUEST, SAPPHIRE_RAPIDS, SKYLAKE, Sim},
};

#[test]
fn an_event_that_only_this_machine_lacks_loses_only_itself() {
    let sim = Sim::new(&GUEST);
    let events = "cas_count_read,uncore_cha_1/event=1/,power/energy-pkg/,{cycles,topdown-retiring,instructions}";
    let output = sim.host().run(tdstat::run, &["-e", events, "--", "sh", "-c", &sim.until_measured()]).ok();
    assert!(output.count("cycles").number("value") > 0.0 && output.has_note("refused"), "{output}");
    for (event, cause) in [
        ("cas_count_read", "has no PMU uncore_imc"),
        ("uncore_cha_1/event=1/", "has no PMU uncore_cha"),
        ("power/energy-pkg/", "has no PMU power"),
        ("topdown-retiring", "does not offer it on the PMU cpu"),
    ] {
        let count = output.count(event);
        assert!(count["value"].is_null() && count.text("reason").contains(cause), "{output}");
        sim.host().run(tdstat::run, &["-e", event, "--", "true"]).exits(125).says(cause);
        sim.host().run(evgen::run, &[event, "cycles"]).exits(2).says(cause);
        sim.host().run(evgen::run, &["--sample", &format!("{{{event}}}:u")]).exits(2).says(cause);
    }
    sim.host().run(tdstat::run, &["-e", "cas_count_raed,cycles", "--", "true"]).exits(2).says("unknown event");
    assert_eq!(sim.refusals(), [""; 0]);
}

#[test]
fn what_perf_has_and_we_lack_is_refused_by_name() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    for (text, cause) in [
        ("cycles:S", "modifier `S`"),
        ("{cycles,instructions}:Su", "modifier `S`"),
        ("cpu/event=0x3c/e", "modifier `e`"),
        ("cycles:b", "modifier `b`"),
        ("cycles:R", "modifier `R`"),
        ("cycles/call-graph=dwarf/", "term `call-graph`"),
        ("cpu/event=0x3c,no-inherit/", "term `no-inherit`"),
        ("cpu/event=0x3c,cpu=0-3/", "term `cpu`"),
        ("cycles,mem:0x1000/8:w", "breakpoints"),
    ] {
        sim.host().run(evgen::run, &[text]).exits(2).says(cause).says("not supported");
    }
}

/// What a tool prints for the machine itself, which must also be what it prints for the machine's snapshot.
fn same_from_snapshot(sim: &Sim, changes: &[(&str, &str)], run: impl Fn(&[&str]) -> String) -> String {
    let root = sim.catalog(&Default::default()).machine.root().unwrap().to_owned();
    for (path, text) in changes {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let file = root.join("machine.jsonl");
    fs::write(&file, sim.host().run(pmu_list::run, &["--pmus"]).ok().stdout).unwrap();
    let live = run(&[]);
    assert_eq!(live, run(&["--machine", file.to_str().unwrap()]));
    live
}

#[test]
fn a_snapshot_keeps_who_turned_smt_off() {
    let sim = Sim::new(&SKYLAKE);
    let six = ["{r108,r208,r408,r808,r1008,r2008}"];
    let error = |more: &[&str]| sim.host().run(evgen::run, &[&six, more].concat()).exits(2).stderr;
    let files = [("sys/devices/system/cpu/smt/active", "0"), ("sys/devices/system/cpu/smt/control", "off")];
    same_from_snapshot(&sim, &files, error);
}

#[test]
fn a_snapshot_keeps_each_clusters_own_cpu() {
    let sim = Sim::new(&tests::sim::ALDER_LAKE);
    let first_small = sim.catalog(&Default::default()).machine.pmu("cpu_atom").unwrap().cpus()[0];
    let midr = |cpu| format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
    let (big, small) = (midr(0), midr(first_small));
    let files = [("proc/cpuinfo", ""), (&big, "0x00000000410fd4f0"), (&small, "0x00000000413fd0c1")];
    let metrics = |more: &[&str]| {
        sim.host().run(pmu_list::run, &[&["--metrics"], more].concat()).ok().column("metric", "formula").join("\n")
    };
    same_from_snapshot(&sim, &files, metrics);
    sim.host().run(pmu_list::run, &["--pmus"]).ok().prints(r#""other_cpuids":{"cpu_atom":"0x00000000413fd0c1"}"#);
}

#[test]
fn evgen_says_when_the_catalog_would_go_deeper() {
    let evgen = |arguments: &[&str]| Sim::new(&SAPPHIRE_RAPIDS).host().run(evgen::run, arguments);
    for arguments in [&["-l6"][..], &["-l6", "--sample"]] {
        assert!(evgen(arguments).ok().note("no-catalog").text("fix").contains("pmu-list --fetch"));
    }
    for arguments in [&["-l2"][..], &["-l6", "--model", "zen5"], &["-l6", "--model", "v2"]] {
        assert!(!evgen(arguments).ok().has_note("no-catalog"), "{arguments:?}");
    }
    evgen(&["--nodes", "MEM_Latency"]).exits(2).says("the built-in model").says("pmu-list --fetch");
}

#[test]
fn spe_gets_a_period_on_a_named_model_too() {
    let arguments = ["--model", "n1", "--mem", "loads", "--perf"];
    Sim::new(&GUEST).host().run(evgen::run, &arguments).ok().prints("period=4096");
}
