//! The ways in which perf and toplev let events and nodes be written.

use serde_json::Value;
use shared::kernel::Linux;
use std::{collections::BTreeSet, fs, sync::Arc};
use tests::{InProcess, Shell};

/// The attrs that `evgen` gives for its arguments, on a Skylake server.
fn attrs(arguments: &str) -> Vec<Value> {
    let output = Shell::new()
        .run(&format!("evgen --model skx {arguments}"))
        .ok();
    let groups = output.all("group");
    let events = groups
        .iter()
        .flat_map(|it| it["events"].as_array().unwrap());
    events.map(|event| event["attr"].clone()).collect()
}

#[test]
fn each_spelling_of_an_event_gives_the_attr_of_its_usual_name() {
    for (usual, others) in [
        (
            "L1-dcache-loads",
            "l1d L1-data-read l1-d-load-refs 3:0 cpu/legacy-cache-config=0/",
        ),
        (
            "LLC-load-misses:u",
            "LLC-misses:u L2-loads-miss:u cpu/llc-read-miss/u",
        ),
        (
            "dTLB-store-misses",
            "Data-TLB-write-miss d-tlb-stores-misses",
        ),
        ("L1-icache-prefetches", "l1i-speculative-read"),
        ("branch-load-misses", "branch-miss bpu-misses"),
        (
            "instructions",
            "r5300c0 cpu/config=0x4300c0/ 0:1 4:0xc0 instructions:",
        ),
        (
            "cycles",
            "default_core/cycles/ cpu/event=cycles/ cpu/legacy-hardware-config=0/",
        ),
        ("page-faults:u", "1:2:u"),
    ] {
        let expected = attrs(usual);
        for other in others.split(' ') {
            assert_eq!(attrs(other), expected, "{other}");
        }
    }

    for wrong in ["iTLB-stores", "LLC-loads-loads", "LLC-", "99:1"] {
        let script = format!("evgen --model skx {wrong}");
        Shell::new().run(&script).exits(2).says("unknown event");
    }
}

#[test]
fn a_timer_takes_p_and_is_no_more_precise_for_it() {
    assert_eq!(
        attrs("--sample cpu-clock:uppp"),
        attrs("--sample cpu-clock:u")
    );
}

/// A machine with no PMU, whose tracefs has three tracepoints.
fn bare_machine(shell: &Shell) -> InProcess {
    for (path, id) in [
        ("net/rx_start", "11"),
        ("net/rx_end", "12"),
        ("disk/io_end", "13"),
    ] {
        let folder = format!("root/sys/kernel/tracing/events/{path}");
        fs::create_dir_all(shell.path(&folder)).unwrap();
        shell.write(&format!("{folder}/id"), id);
    }
    shell.write("root/sys/kernel/tracing/events/net/enable", "0");
    InProcess::new(Arc::new(Linux), shell.path("root"))
}

#[test]
fn a_glob_stands_for_each_tracepoint_that_it_matches() {
    let shell = Shell::new();
    let evgen = |glob: &str| bare_machine(&shell).run(evgen::run, &["--perf", glob]);

    evgen("net:*")
        .ok()
        .prints("net:rx_end")
        .prints("net:rx_start");
    let ends = evgen("*:*_end:k")
        .ok()
        .prints("disk:io_end:k")
        .prints("net:rx_end:k");
    assert!(!ends.stdout.contains("start"), "{ends}");
    evgen("net:tx*").exits(2).says("unknown event");
}

#[test]
fn a_machine_without_a_pmu_says_so_and_takes_precise_cycles() {
    let shell = Shell::new();
    let machine = bare_machine(&shell);

    machine
        .run(pmu_list::run, &["l2_rqsts.*"])
        .exits(1)
        .says("no core PMU");
    let sampled = machine.run(evgen::run, &["--sample", "cycles:pp"]).ok();
    assert!(sampled.has_note("not-precise"), "{sampled}");
}

/// The names of the nodes and metrics that options select on a Sapphire Rapids.
fn selected(shell: &Shell, options: &str) -> String {
    shell.write(
        "file",
        "1000,,slots,1000,100.00,,\n900,,cycles,1000,100.00,,\n800,,instructions,1000,100.00,,\n",
    );
    let output = shell
        .run(&format!("tdstat --import file --model spr {options}"))
        .ok();
    [
        output.column("node", "name"),
        output.column("value", "name"),
    ]
    .concat()
    .join(" ")
}

#[test]
fn toplevs_ways_to_name_nodes_are_taken() {
    let shell = Shell::new();
    for (nodes, expected) in [
        (
            "!+Backend_Bound*/2,+MUX",
            "Backend_Bound Memory_Bound Core_Bound",
        ),
        ("!+Core_Bound^", "Backend_Bound Memory_Bound Core_Bound"),
        ("!Fetch*/2", "Frontend_Bound Fetch_Latency Fetch_Bandwidth"),
        (
            "!*.L?_Bound,^L2_Bound",
            "Backend_Bound Memory_Bound L1_Bound L3_Bound",
        ),
        (
            "!tma_*_operations",
            "Retiring Light_Operations Heavy_Operations",
        ),
    ] {
        assert_eq!(
            selected(&shell, &format!("-l1 -M IPC --nodes '{nodes}'")),
            format!("{expected} IPC")
        );
    }
    assert_eq!(
        selected(&shell, "-M IPC,tma_L2_group"),
        selected(&shell, "-M IPC -l2")
    );
    shell.run("evgen --model spr --nodes 'Nothing*/3'").exits(2);
}

#[test]
fn perfs_ratios_have_its_names() {
    let shell = Shell::new();
    shell.write(
        "file",
        "800,,branches,1000,100.00,,\n20,,branch-misses,1000,100.00,,\n",
    );
    let output = shell
        .run("tdstat --import file --model zen4 -M branch_miss_rate")
        .ok();
    assert_eq!(output.first("value")["value"], 2.5);
    assert_eq!(selected(&shell, "-M insn_per_cycle"), "IPC");
}

#[test]
fn the_rates_of_a_plain_perf_stat_are_in_its_default_group() {
    let shell = Shell::new();
    shell.write(
        "file",
        "500,msec,task-clock,1000,100.00,,\n40,,context-switches,1000,100.00,,\n\
         1500000000,,cycles,1000,100.00,,\n",
    );
    let output = shell
        .run("tdstat --import file --model zen4 -M Default")
        .ok();
    let values = output.all("value");
    for (name, expected) in [("cs_per_second", 80.0), ("cycles_frequency", 3.0)] {
        let value = values.iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(value["value"], expected, "{output}");
    }
}

#[test]
fn modifiers_that_only_tell_perf_how_to_count_change_nothing() {
    let shell = Shell::new();
    let spelled = |event: &str| shell.run(&format!("evgen --model spr --perf {event}")).ok();
    assert_eq!(spelled("cycles:ebu").stdout, spelled("cycles:u").stdout);
}

#[test]
fn an_option_may_come_twice_and_one_for_another_tool_gets_no_guess() {
    let shell = Shell::new();
    shell.run("tdstat --all -v -l1 --stdio -- true").ok();
    shell
        .run("tdstat --branch-history true")
        .exits(2)
        .says("For perf report's --branch-history, see tdsample.");
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_vendors_metric_keeps_perfs_name_for_it() {
    let names = selected(&Shell::new().catalog(), "-M insn_per_cycle");
    assert!(names.contains("IPC"), "{names}");
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_group_holds_the_nodes_with_a_cause_in_common() {
    let names = selected(&Shell::new().catalog(), "-M IPC,tma_issueBW");
    assert!(
        names.contains("SQ_Full") && names.contains("MEM_Bandwidth"),
        "{names}"
    );
}

#[test]
#[ignore = "needs the vendors' files"]
fn toplevs_names_for_metrics_lack_their_areas() {
    let names = selected(&Shell::new().catalog(), "-M IPC,Big_Code,Load_L2_MLP,SLOTS");
    assert_eq!(
        names,
        "Bottleneck_Big_Code Info_Thread_IPC Info_Thread_SLOTS Info_Memory_Latency_Load_L2_MLP"
    );
}

#[test]
#[ignore = "needs the vendors' files"]
fn perfs_own_metrics_rest_on_the_events_of_each_vendor() {
    let shell = Shell::new().catalog();
    for (model, taken, mispredicted) in [
        (
            "skx",
            "BR_INST_RETIRED.NEAR_TAKEN",
            "BR_MISP_RETIRED.NEAR_TAKEN",
        ),
        ("zen4", "ex_ret_brn_tkn", "ex_ret_brn_tkn_misp"),
    ] {
        let counts = format!("400,,{taken},1000,100.00,,\n20,,{mispredicted},1000,100.00,,\n");
        shell.write("file", &counts);
        let script = format!("tdstat --import file --model {model} -M lpm_br_taken_mispred");
        assert_eq!(shell.run(&script).ok().first("value")["value"], 5.0);
    }

    shell.run("evgen --model zen4 -M lpm_ports").exits(2);
}

#[test]
#[ignore = "needs the vendors' files, vpmu and perf"]
fn each_metric_and_group_that_perf_lists_is_known() {
    for machine in ["skx", "spr", "adl", "zen5", "neoverse-v2"] {
        let shell = Shell::vpmu(machine, "mispredict").catalog().peers();
        let listing = shell.run("perf list -j metric").ok().stdout;

        let mut names = BTreeSet::new();
        for entry in serde_json::from_str::<Vec<Value>>(&listing).unwrap() {
            let listed = ["MetricName", "MetricGroup"].map(|field| entry[field].as_str());
            let each = listed.into_iter().flatten().flat_map(|it| it.split(';'));
            names.extend(each.map(String::from));
        }
        assert!(names.len() > 10, "{listing}");

        let names = Vec::from_iter(names).join(",");
        shell.run(&format!("evgen -M '{names}'")).ok();
    }
}

#[test]
fn a_fact_is_the_same_in_each_run_and_interval() {
    let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
    let online = shared::machine::parse_cpu_list(online.trim())
        .unwrap()
        .len();

    for options in ["-r3", "-I 20"] {
        let script = format!("tdstat {options} -e num_cpus_online,target_cpu -- sleep 0.1");
        let output = Shell::new().run(&script).ok();
        let counts = output.all("count");
        assert!(counts.len() >= 2, "{output}");
        for pair in counts.chunks(2) {
            assert_eq!(pair[0]["value"].as_f64(), Some(online as f64), "{output}");
            assert_eq!(pair[1]["value"].as_f64(), Some(0.0), "{output}");
        }
    }
}

#[test]
fn a_term_that_is_an_option_of_perfs_gets_the_option_of_ours() {
    assert_eq!(attrs("cycles/inherit,time=1/"), attrs("cycles"));
    Shell::new()
        .run("evgen --model skx cycles/cpu=0/")
        .exits(2)
        .says("give the CPUs to -C");
}
