//! `tdstat` under vpmu, against `truth`.

use rayon::prelude::*;
use tests::{MACHINES, STEADY, Scene, Shell, Values, truth};

fn steady_scenes() -> Vec<(&'static str, &'static str)> {
    MACHINES
        .iter()
        .flat_map(|&machine| STEADY.map(|workload| (machine, workload)))
        .collect()
}

fn assert_all_ran(shell: &Shell) {
    assert!(
        shell
            .log("open")
            .iter()
            .all(|open| open["unknown"] == false),
        "an encoding is unknown"
    );
    assert!(
        shell
            .log("group")
            .iter()
            .filter(|group| group["pmu"] != "software")
            .all(|group| group.number("running") > 0.0),
        "a group never ran"
    );
}

#[test]
#[ignore = "needs vpmu and root"]
fn every_built_in_node_is_within_half_a_point() {
    steady_scenes()
        .into_par_iter()
        .for_each(|(machine, workload)| {
            let scene = Scene::new(machine, workload, 0.3);
            let shell = scene.on(Shell::new()).logged();
            let records = shell.run("tdstat -l6 -- spin 0.3").ok().all("node");
            let nodes = scene.nodes();
            let measured: Vec<_> = nodes
                .iter()
                .filter_map(|node| Some((node, node.among(&records)?)))
                .collect();
            assert!(
                measured.len() >= 4 && measured.len() == records.len(),
                "{machine}: a node is not the vendor's"
            );
            for (node, record) in measured {
                assert!(
                    (record.number("value") - node.value).abs() <= 0.5,
                    "{machine} {workload}: {record}, not {}",
                    node.value
                );
            }
            assert_all_ran(&shell);
        });
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn six_levels_are_right_and_each_gap_has_a_reason() {
    steady_scenes()
        .into_par_iter()
        .for_each(|(machine, workload)| {
            let scene = Scene::new(machine, workload, 1.0);
            let shell = scene.on(Shell::new()).catalog().logged();
            let records = shell.run("tdstat -l6 -- spin 1").ok().all("node");
            let (nodes, mut gaps) = (scene.nodes(), 0);
            for node in &nodes {
                let record = node
                    .among(&records)
                    .unwrap_or_else(|| panic!("{machine} lacks {}", node.name));
                if record["value"].is_null() {
                    assert_ne!(record.text("reason"), "", "{machine} {workload}: {record}");
                    gaps += 1;
                } else {
                    let error = (record.number("value") - node.value).abs();
                    assert!(
                        error <= (0.03 * node.value).max(0.5),
                        "{machine} {workload}: {record}, not {}",
                        node.value
                    );
                }
            }
            assert!(
                gaps * 20 <= nodes.len(),
                "{machine} {workload}: {gaps} nodes have no value"
            );
            assert_all_ran(&shell);
        });
}

#[test]
#[ignore = "needs vpmu and root"]
fn a_topdown_event_is_counted_alone() {
    for (machine, pmus) in [("spr", &["cpu"][..]), ("adl", &["cpu_core", "cpu_atom"])] {
        let output = Shell::vpmu(machine, "mispredict")
            .run("tdstat -e topdown-bad-spec -- spin 0.1")
            .ok();
        for pmu in pmus {
            assert!(
                output
                    .find("count", &[("event", "topdown-bad-spec"), ("pmu", pmu)])
                    .number("value")
                    > 1e7
            );
        }
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn time_on_the_other_core_type_is_not_scaled_up() {
    let truth = truth("adl", "mispredict", &["--seconds", "0.5", "--counts"]);
    for options in ["-e instructions", "-e instructions -l6"] {
        let output = Shell::vpmu("adl", "mispredict")
            .catalog()
            .run(&format!("tdstat {options} -e task-clock -- spin 0.5"))
            .ok();
        // The program's start-up, and any time that the host stole, count too.
        let seconds = output.count("task-clock").number("value") / 1e3;
        for pmu in ["cpu_core", "cpu_atom"] {
            let count = output
                .find("count", &[("event", "instructions"), ("pmu", pmu)])
                .number("value");
            let expected = truth["counts"][pmu].number("INSTRUCTIONS") * seconds / 0.5;
            assert!(
                (count / expected - 1.0).abs() < 0.01,
                "{pmu} {options}: {count}, not {expected}"
            );
        }
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn uncore_boxes_merge_by_event_and_socket() {
    let [occupancy, inserts] =
        ["OCCUPANCY", "INSERTS"].map(|kind| format!("UNC_CHA_TOR_{kind}.IA_MISS_DRD_REMOTE"));
    let shell = Shell::vpmu("icx", "dram-latency").catalog();
    let output = shell
        .run(&format!(
            "tdstat -a -A -e '{{{occupancy},{inserts}}}' -- sleep 0.2"
        ))
        .ok();
    assert_eq!(
        output.column("count", "scope"),
        ["CPU0", "CPU0", "CPU36", "CPU36"]
    );
    let per_second =
        truth("icx", "dram-latency", &["--seconds", "1", "--counts"])["counts"]["uncore_cha"]
            .clone();
    let seconds = output.first("run").number("elapsed_s");
    for count in output.all("count") {
        let expected = per_second.number(count.text("event")) * seconds / 2.0;
        assert!(
            (0.9..2.0).contains(&(count.number("value") / expected)),
            "{count}, not {expected}"
        );
    }
}

#[test]
#[ignore = "needs vpmu and root"]
fn each_breakdown_has_perfs_labels_and_the_same_tree() {
    let shell = Shell::vpmu("spr", "mispredict");
    let whole = shell
        .run("tdstat -l1 -a -- sleep 0.1")
        .ok()
        .node("Bad_Speculation")
        .number("value");
    let cases = [
        ("-a -A", 32, "CPU31"),
        ("-a --per-core", 16, "S1-D1-C7"),
        ("-a --per-socket", 2, "S1"),
        ("-C 2,5 -A", 2, "CPU5"),
    ];
    for (options, scopes, last) in cases {
        let mut nodes = shell
            .run(&format!("tdstat -l1 {options} -- sleep 0.1"))
            .ok()
            .all("node");
        nodes.retain(|node| node["name"] == "Bad_Speculation");
        assert_eq!(
            (nodes.len(), nodes[scopes - 1].text("scope")),
            (scopes, last)
        );
        assert!(
            nodes
                .iter()
                .all(|node| (node.number("value") - whole).abs() < 0.5)
        );
    }
}

#[test]
#[ignore = "needs vpmu and root"]
fn a_node_that_was_read_once_has_an_interval_too() {
    let nodes = Shell::vpmu("spr", "mispredict")
        .run("tdstat -l1 -C 0 -I 5 -- sleep 0.05")
        .ok()
        .all("node");
    assert!(
        nodes.len() > 4
            && nodes
                .iter()
                .all(|node| node["error"].is_number() || node["value"].is_null())
    );
}

#[test]
#[ignore = "needs vpmu and root"]
fn an_unprivileged_user_gets_the_tree_of_user_mode() {
    for machine in ["skx", "adl", "zen4"] {
        let shell = Shell::vpmu(machine, "mispredict")
            .catalog()
            .options(&["--paranoid", "2"]);
        let output = shell.run("tdstat -l3 -- spin 0.3").ok();
        assert!(
            output
                .note("user-only")
                .text("message")
                .contains("perf_event_paranoid is 2")
        );
        assert_eq!(output.first("finding").texts("path")[0], "Bad_Speculation");
    }
    let output = Shell::vpmu("spr", "mispredict")
        .options(&["--paranoid", "3"])
        .run("tdstat -- spin 0.1")
        .ok();
    assert!(
        output
            .note("no-pmu")
            .text("message")
            .contains("perf_event_paranoid")
    );
    assert_eq!(output.node("User_Code")["pmu"], "software");
}

#[test]
#[ignore = "needs vpmu and root"]
fn reruns_give_what_one_run_gives() {
    let shell = Shell::vpmu("skx", "dram-latency");
    let [once, reruns] = ["", "--no-multiplex"]
        .map(|option| shell.run(&format!("tdstat -l3 {option} -- spin 0.2")).ok());
    assert!(reruns.first("run").number("runs") > 1.0);
    for (once, rerun) in once.all("node").iter().zip(reruns.all("node")) {
        assert!(
            (once.number("value") - rerun.number("value")).abs() < 0.5,
            "{once} {rerun}"
        );
    }
    let growing = shell
        .run("tdstat -l3 --no-multiplex -- sh -c 'echo >>n; spin 0.$(wc -l <n)'")
        .ok();
    assert!(
        growing
            .note("runs-differ")
            .text("message")
            .contains("instructions")
    );
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn a_formula_for_the_whole_machine_has_no_value_for_a_part() {
    let shell = Shell::new().on("spr", "dram-latency").catalog();
    let values = |options: &str| {
        let output = shell.run(&format!("tdstat -a {options} -- sleep 0.1")).ok();
        Vec::from_iter(
            output
                .all("value")
                .iter()
                .map(|value| value["value"].is_number()),
        )
    };
    assert_eq!(values("-M Info_System_CPU_Utilization"), [true]);
    assert_eq!(
        values("--per-socket -M Info_System_CPU_Utilization"),
        [false; 2]
    );
    let in_cgroup = values("-G / -A -M Info_System_CPU_Utilization");
    assert!(in_cgroup.len() > 1 && !in_cgroup.contains(&true));
    // Here the number of sockets cancels out.
    assert_eq!(values("--per-socket -M uncore_frequency"), [true; 2]);
}
