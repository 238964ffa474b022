//! `tddrill` under vpmu against `truth`, under silicon, and on this machine's own kernel.

use rayon::prelude::*;
use std::fs;
use tests::{MACHINES, Output, STEADY, Scene, Shell, Values, material};

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn one_run_finds_the_true_path_on_every_machine() {
    let scenes: Vec<_> = MACHINES
        .iter()
        .flat_map(|machine| STEADY.map(|workload| (machine, workload)))
        .collect();
    scenes.into_par_iter().for_each(|(machine, workload)| {
        let scene = Scene::new(machine, workload, 1.0);
        let shell = scene.on(Shell::new()).catalog();
        let output = shell
            .run("tddrill -- sh -c 'echo >>starts; spin 0.5 2'")
            .ok();
        assert_eq!(scene.wrong_findings(&output), [""; 0]);
        assert_eq!(shell.read("starts"), "\n");
        assert_eq!(
            output.first("hotspot")["symbol"],
            "hot_sixty",
            "{machine}{output}"
        );
        let finding = output.first("finding");
        assert!(
            !finding.text("advice").is_empty() && !finding.texts("sample_events").is_empty(),
            "{finding}"
        );
    });
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn a_start_up_phase_does_not_decide() {
    let scene = Scene::new("spr", "slow-start", 2.0);
    assert_eq!(
        scene.wrong_findings(
            &scene
                .on(Shell::new())
                .catalog()
                .run("tddrill -- spin 2")
                .ok()
        ),
        [""; 0]
    );
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn equal_siblings_tie_and_both_are_followed() {
    let scene = Scene::tied("spr");
    let findings = scene
        .on(Shell::new())
        .catalog()
        .run("tddrill -- spin 1")
        .ok()
        .all("finding");
    let tied: Vec<_> = findings
        .iter()
        .filter(|finding| finding["verdict"] == "tie")
        .map(|finding| finding.texts("path"))
        .collect();
    for leader in ["Frontend_Bound", "Backend_Bound"] {
        assert!(
            tied.iter().any(|path| path[0] == leader && path.len() > 1),
            "{findings:?}"
        );
    }
}

#[test]
#[ignore = "needs vpmu and root"]
fn a_moment_of_work_gets_no_guess() {
    for machine in ["spr", "adl", "zen4"] {
        let output = Shell::vpmu(machine, "mispredict")
            .catalog()
            .run("tddrill -- true")
            .ok();
        let finding = output.first("finding");
        assert!(
            output
                .note("short-run")
                .text("message")
                .contains("too short")
        );
        assert_eq!(
            (finding.text("verdict"), finding.texts("path").len()),
            ("too-little-data", 0)
        );
        assert!(finding.number("needs_s") > 0.0);
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn a_live_target_is_left_running_once_the_verdict_is_clear() {
    let scene = Scene::new("icx", "dram-latency", 1.0);
    let shell = scene.on(Shell::new()).catalog();
    for target in ["-p $!", "-C 0"] {
        let output = shell
            .run(&format!(
                "spin 100 3 & sleep 0.2; tddrill {target} && kill $!"
            ))
            .ok();
        assert_eq!(scene.wrong_findings(&output), [""; 0]);
        assert_eq!(output.first("finding")["verdict"], "clear");
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn too_few_descriptors_cost_the_deepest_levels() {
    let output = Shell::vpmu("icx", "dram-latency")
        .catalog()
        .run("ulimit -n 100; tddrill -- spin 0.5")
        .ok();
    assert!(
        output
            .note("shallower")
            .text("message")
            .contains("hard limit is 100")
    );
    assert_eq!(
        output.first("finding").texts("path")[..2],
        ["Backend_Bound", "Memory_Bound"]
    );
}

#[test]
#[ignore = "needs vpmu and root"]
fn a_core_type_that_is_not_observed_gets_no_finding() {
    let output = Shell::new()
        .run("$TDTOOLS_MATERIAL/vpmu/vpmu --machine adl -- tddrill -C 16-17 --timeout 300")
        .ok();
    assert_eq!(output.first("finding")["pmu"], "cpu_atom");
    assert!(
        output
            .all("finding")
            .iter()
            .chain(&output.all("node"))
            .all(|record| record["pmu"] == "cpu_atom")
    );
}

/// Asserts that `hot_sixty` leads the functions of `spin`. With `-a` there are other programs too.
#[track_caller]
fn assert_hot_sixty_leads(output: &Output) {
    let hotspots = output.all("hotspot");
    let first = hotspots
        .iter()
        .find(|it| it.text("module").ends_with("/spin"));
    assert_eq!(
        first.map(|it| it.text("symbol")),
        Some("hot_sixty"),
        "{output}"
    );
}

/// A script that runs `spin` in a cgroup of its own, and `tddrill` with this target beside it.
fn beside_spin(target: &str) -> String {
    format!(
        r#"group=tdtools-drill-$$; folder=$(findmnt -nfo TARGET -t cgroup2)/$group; mkdir $folder
           spin 100 & pid=$!
           trap 'kill $pid; wait $pid; rmdir $folder' EXIT
           echo $pid >$folder/cgroup.procs
           until [ "$(cat /proc/$pid/comm)" = spin ]; do sleep 0.01; done
           tid=$(ls /proc/$pid/task | paste -sd,)
           ulimit -n 20000
           tddrill {target} -- sh -c "{AWAIT_WORK}" $pid"#
    )
}

/// Ends when process `$0` has used another 0.6 CPU seconds, however busy the machine is.
const AWAIT_WORK: &str = r"used() { cut -d' ' -f14 /proc/\$0/stat; }; end=\$((\$(used) + 60))
    until [ \$(used) -ge \$end ]; do sleep 0.1; done";

const LIVE_TARGETS: [&str; 4] = ["-p $pid", "-t $tid", "-a", "-G $group"];

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn a_live_target_gets_the_true_path_and_its_functions_on_every_machine() {
    for machine in MACHINES {
        let scene = Scene::new(machine, "mispredict", 1.0);
        let shell = scene.on(Shell::new()).catalog();
        for target in LIVE_TARGETS {
            let output = shell.run(&beside_spin(target)).ok();
            assert_eq!(scene.wrong_findings(&output), [""; 0], "{target}");
            assert_hot_sixty_leads(&output);
        }
    }
}

#[test]
#[ignore = "needs perf_event_open, root, and vpmu for its workload"]
fn every_target_gets_its_functions_on_this_kernel() {
    let shell = Shell::new();
    let source = fs::read_to_string(material("vpmu/spin.c")).unwrap();
    shell.compile("spin", &source, &[]);

    let output = shell
        .run("tddrill -- sh -c 'echo >>starts; ./spin 0.5'")
        .ok();
    assert_eq!(shell.read("starts"), "\n");
    assert_eq!(output.first("hotspot")["symbol"], "hot_sixty", "{output}");

    for target in LIVE_TARGETS {
        let script = format!("PATH=$PWD:$PATH; {}", beside_spin(target));
        assert_hot_sixty_leads(&shell.run(&script).ok());
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and root"]
fn a_thousand_threads_on_144_cpus_fit_20000_descriptors_or_step_down() {
    let scene = Scene::new("icx", "mispredict", 1.0);
    let shell = scene.on(Shell::new()).catalog();
    shell.compile("sleepers", include_str!("../../fixtures/sleepers.c"), &[]);

    let started = shell
        .run("ulimit -n 20000; tddrill -- spin 0.004 1000")
        .ok();
    assert_eq!(scene.wrong_findings(&started), [""; 0]);
    assert_hot_sixty_leads(&started);

    // The threads end when the script closes the pipe that `cat` reads.
    let sleepers = "coproc { ./sleepers 1000 & echo $! >sleepers.pid; cat; kill $!; }
                    read -u ${COPROC[0]}; until [ -s sleepers.pid ]; do sleep 0.01; done";
    let script = format!("{sleepers}\n{}", beside_spin("-p $pid,$(cat sleepers.pid)"));
    let attached = shell.run(&script).ok();
    attached.note("fewer-threads");
    assert_eq!(
        attached.first("finding").texts("path")[0],
        "Bad_Speculation"
    );
    assert_hot_sixty_leads(&attached);
}

#[test]
#[ignore = "needs silicon"]
fn under_the_kernels_own_drivers_the_event_leads_to_the_function_that_causes_it() {
    for machine in ["spr", "skx", "zen4"] {
        let script = "tddrill -- mix -s 0.5 chase_pointers=44 guess_branches=56";
        let output = Shell::silicon(machine).run(script).ok();
        assert_eq!(
            output.first("finding").texts("path")[0],
            "Backend_Bound",
            "{output}"
        );
        assert_eq!(
            output.first("hotspot")["symbol"],
            "chase_pointers",
            "{output}"
        );

        // The other function has about half of the cycles, and little of the event.
        let other = output.find(
            "hotspot",
            &[("symbol", "guess_branches"), ("event", "cycles")],
        );
        assert!(other.number("share") > 30.0, "{output}");
        assert!(output.first("hotspot").number("share") > 65.0, "{output}");
    }
}
