//! `tddrill` under vpmu, against `truth`.

use rayon::prelude::*;
use tests::{MACHINES, STEADY, Scene, Shell, Values};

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
