//! Who switches the turns, and what their counts are scaled by.

use crate::{assert_near, true_nodes};
use std::time::Duration;
use tests::{
    Values,
    sim::{Bottleneck, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, Workload},
};

#[test]
fn the_kernel_gets_the_turns_only_if_its_rotation_is_cheap() {
    let most_enabled = |call_us, trap_us| {
        let settings = Settings {
            call_cost: Duration::from_micros(call_us),
            trap_cost: Duration::from_micros(trap_us),
            ..Settings::default()
        };
        let sim = Sim::with(&SKYLAKE, settings).running(Workload::steady(Bottleneck::Memory, 4000));
        let output = sim.run(tdstat::run, &["-l3"]).ok();
        assert!(true_nodes(&SKYLAKE, &output) >= 4, "{output}");
        sim.most_enabled()
    };

    // A step takes 2 ms either way. Only the traps would be the kernel's to pay too.
    assert!(most_enabled(500, 0) > 4);
    assert!(most_enabled(2, 1000) <= 4);
}

#[test]
fn a_reference_in_one_mode_does_not_scale_counts_of_the_other() {
    let settings = Settings {
        kernel_phase: Some(Bottleneck::Branches),
        ..Settings::default()
    };
    let phases = [(Bottleneck::Branches, 100), (Bottleneck::Memory, 400)];
    let sim = Sim::with(&SAPPHIRE_RAPIDS, settings).running(Workload::of(&phases));
    let right = sim.seeded(1).run(tdstat::run, &["-e", "cycles:u"]).ok();

    let events = "{slots,topdown-retiring}:u,{slots,topdown-retiring}:k,cycles:u,cycles:k";
    let output = sim.run(tdstat::run, &["-e", events]).ok();
    let user = right.count("cycles:u").number("value");
    assert_near(
        output.count("cycles:u").number("value"),
        user,
        0.05 * user,
        &output,
    );
    assert_near(
        output.count("cycles:k").number("value"),
        user / 4.0,
        0.05 * user,
        &output,
    );
}

#[test]
#[ignore = "needs a mounted cgroup file system"]
fn counts_without_time_are_believed_when_a_cgroups_clock_stops() {
    let run = |cgroup_clock_stops_ms| {
        let settings = Settings {
            cgroup_clock_stops_ms,
            ..Settings::default()
        };
        let phases = [(Bottleneck::Branches, 100), (Bottleneck::Memory, 400)];
        let sim = Sim::with(&SKYLAKE, settings).running(Workload::of(&phases));
        sim.host()
            .run(tdstat::run, &["-l2", "-G", "/", "--timeout=500"])
            .ok()
    };
    let (right, output) = (run(None), run(Some(100)));

    assert!(output.has_note("impossible-times") && !right.has_note("impossible-times"));
    for name in ["Backend_Bound", "Bad_Speculation"] {
        let value = output.node(name).number("value");
        assert_near(value, right.node(name).number("value"), 1.0, &output);
    }
}
