//! Runs whose bottleneck changes.

use crate::assert_near;
use tests::{
    Output, Values,
    sim::{Bottleneck, CHIPS, SAPPHIRE_RAPIDS, Sim, Workload},
};

/// A second, in which branches are mispredicted for 30% of the time.
fn mispredicting_at_times() -> Workload {
    Workload::of(&[(Bottleneck::Memory, 175), (Bottleneck::Branches, 75)].repeat(4))
}

fn paths(output: &Output) -> Vec<String> {
    let phases = output.all("phase");
    Vec::from_iter(phases.iter().map(|phase| phase.texts("path").join(" ")))
}

#[test]
fn a_program_that_mispredicts_for_a_part_of_its_run_hears_of_it() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS).running(mispredicting_at_times());
    let drilled = sim.run(tddrill::run, &[]).ok();
    let surveyed = sim.seeded(2).run(tdstat::run, &["-l3"]).ok();

    for output in [drilled, surveyed] {
        assert_eq!(
            paths(&output),
            [
                "Backend_Bound Memory_Bound L3_Miss_Bound",
                "Bad_Speculation Branch_Mispredicts"
            ],
            "{output}"
        );
        let lesser = &output.all("phase")[1];
        assert_near(lesser.number("share"), 30.0, 1.5, &output);

        let mut nodes = lesser["nodes"].as_array().unwrap().iter();
        let node = nodes.find(|node| node["name"] == "Bad_Speculation");
        assert_near(node.unwrap().number("value"), 60.0, 2.0, &output);
    }
}

#[test]
fn a_steady_program_has_no_phases_and_neither_has_one_with_a_short_start() {
    let short_start = [(Bottleneck::Branches, 15), (Bottleneck::Memory, 485)];
    for chip in CHIPS {
        for workload in [Workload::default(), Workload::of(&short_start)] {
            let output = Sim::new(chip).running(workload).run(tddrill::run, &[]).ok();
            assert_eq!(paths(&output), [""; 0], "{}", chip.name);
        }
    }
}

#[test]
fn saved_phases_show_in_each_format_unless_their_nodes_are_left_out() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS).running(mispredicting_at_times());
    let saved = sim.run(tdstat::run, &["-l3"]).ok().stdout;
    let host = sim.host().with_stdin(&saved);
    let shown = |options: &[&str]| {
        let arguments = [&["--import", "-"], options].concat();
        host.run(tdstat::run, &arguments).ok()
    };

    shown(&["--format", "text"]).prints("30% of the time: Bad_Speculation > Branch_Mispredicts");
    shown(&["--format", "html"]).prints("<dt>30% of the time</dt>");
    shown(&["--format", "csv"]).prints("phase,,all,cpu,Branch_Mispredicts,Bad_Speculation,2,");
    assert_eq!(paths(&shown(&["-l3"])).len(), 2);
    assert_eq!(paths(&shown(&["-l1"])), [""; 0]);
}
