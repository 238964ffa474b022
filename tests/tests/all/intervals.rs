//! Errors that no number of slices or repeats takes away, and phases, under vpmu and silicon.

use tests::{Shell, Values};

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn a_phased_workload_is_reported_as_its_phases_and_a_noisy_one_is_not() {
    for machine in ["spr", "zen4", "zen5", "neoverse-v2"] {
        let phases = |workload| {
            let shell = Shell::vpmu(machine, workload).catalog();
            let shell = shell.options(&["--noise", "0.1"]);
            shell.run("tddrill -- spin 2.16").ok().all("phase")
        };
        assert_eq!(phases("dram-latency").len(), 0, "{machine}");

        // A loaded machine makes slices long, and so blurs the shares.
        let phases = phases("phased");
        let share_of = |root| {
            let own = phases.iter().filter(|it| it["path"][0] == root);
            own.map(|it| it.number("share")).sum::<f64>()
        };
        assert!(
            share_of("Backend_Bound") > 50.0 && share_of("Bad_Speculation") > 10.0,
            "{machine}: {phases:?}"
        );
    }
}

#[test]
#[ignore = "needs vpmu and root"]
fn repeats_keep_the_rounding_of_the_topdown_register() {
    let output = Shell::vpmu("spr", "dram-latency")
        .run("tdstat -r3 -l2 -- spin 0.05")
        .ok();
    let error = output.node("Machine_Clears").number("error");
    assert!(error > 0.5, "{output}");
}

#[test]
fn an_import_has_the_rounding_of_the_topdown_register() {
    let shell = Shell::new();
    let counts = [
        ("slots", 25_500),
        ("topdown-retiring", 5100),
        ("topdown-bad-spec", 2500),
        ("topdown-fe-bound", 5100),
        ("topdown-be-bound", 12_800),
    ];
    let lines =
        counts.map(|(event, count)| format!("{count}000000,,{event},1000000000,100.00,,\n"));
    shell.write("run.csv", lines.concat());

    // One 255th of this field moves it by 0.31 points, and those of the other three by 0.26.
    let output = shell.run("tdstat --import run.csv --model spr").ok();
    let error = output.node("Retiring").number("error");
    assert!((0.39..0.42).contains(&error), "{output}");
}

#[test]
#[ignore = "needs silicon"]
fn sampling_beside_the_topdown_register_does_not_add_up_its_rounding() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]);
    let [sampled, counted] = ["", "--no-sample"].map(|option| {
        let script = format!("tddrill {option} -- mix -s 1 -r -a 20");
        let output = shell.run(&script).ok();
        output.node("Bad_Speculation").number("value")
    });
    assert!((sampled - counted).abs() < 2.0, "{sampled} {counted}");
}

#[test]
#[ignore = "needs silicon and the vendors' files"]
fn turns_on_quiet_cpus_count_as_much_as_a_group_that_is_always_on() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]).catalog();
    let output = shell
        .run("tdstat -a -l6 -e cycles,CPU_CLK_UNHALTED.DISTRIBUTED -- sleep 1")
        .ok();

    let in_turns = output.count("CPU_CLK_UNHALTED.DISTRIBUTED");
    let ratio = in_turns.number("value") / output.count("cycles").number("value");
    assert!(in_turns.number("coverage") < 0.5, "{in_turns}");
    assert!((0.8..1.25).contains(&ratio), "{ratio}");
}

#[test]
#[ignore = "needs silicon and the vendors' files"]
fn slices_that_mix_functions_give_the_tree_that_fine_mixing_gives() {
    for machine in ["spr", "icx"] {
        let shell = Shell::silicon(machine).options(&["--cpus", "2"]).catalog();
        // Without `-r` each function has its exact share, however long it stays.
        let [fine, coarse] = [20, 1000].map(|stay| {
            let script = format!("tdstat -l4 -- mix -s 1 -a {stay}");
            shell.run(&script).ok()
        });

        for node in ["ICache_Misses", "L3_Miss_Bound", "Branch_Resteers"] {
            let [fine, coarse] = [&fine, &coarse].map(|run| run.node(node).number("value"));
            assert!(
                (fine - coarse).abs() < 0.3,
                "{machine} {node}: {fine} {coarse}"
            );
        }
    }
}
