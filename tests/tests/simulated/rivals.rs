//! Counting beside another user of the PMU, who may come and go.

use crate::true_nodes;
use tests::{
    Output, Values,
    sim::{Bottleneck, Chip, Rival, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, Workload, ZEN},
};

/// The program changes before the middle, so that a result from only its start is wrong.
const PHASES: [(Bottleneck, u64); 2] = [(Bottleneck::Branches, 200), (Bottleneck::Memory, 600)];
const ALWAYS: (u64, u64) = (0, u64::MAX);
const LATE: (u64, u64) = (150, u64::MAX);

fn flexible(counters: usize, stay_ms: (u64, u64)) -> Rival {
    Rival {
        counters,
        slots: false,
        pinned: false,
        stay_ms,
    }
}

fn pinned(counters: usize, stay_ms: (u64, u64)) -> Rival {
    Rival {
        pinned: true,
        ..flexible(counters, stay_ms)
    }
}

fn with_slots(rival: Rival) -> Rival {
    Rival {
        slots: true,
        ..rival
    }
}

fn machine(chip: &'static Chip, rival: Option<Rival>) -> Sim {
    let settings = Settings {
        rival,
        ..Settings::default()
    };
    Sim::with(chip, settings).running(Workload::of(&PHASES))
}

/// Runs `tdstat` with and without a rival, and asserts that each node's interval beside the rival
/// is honest. Gives that run, and its widest interval.
#[track_caller]
fn beside(chip: &'static Chip, rival: Rival, level: &str) -> (Output, f64) {
    let alone = machine(chip, None).run(tdstat::run, &[level]).ok();
    let output = machine(chip, Some(rival)).run(tdstat::run, &[level]).ok();

    let mut widest = 0.0_f64;
    for right in alone.all("node") {
        let node = output.node(right.text("name"));
        assert!(!node["value"].is_null(), "{rival:?}: {node}{output}");
        let distance = (node.number("value") - right.number("value")).abs();
        let allowed = node.number("error") + right.number("error") + 1.0;
        assert!(distance <= allowed, "{rival:?}: {node} is not {right}");
        widest = widest.max(node.number("error"));
    }
    assert!(output.has_note("counters-in-use"), "{rival:?}{output}");
    (output, widest)
}

fn told(output: &Output, words: &str) -> bool {
    let messages = output.column("note", "message");
    messages.iter().any(|message| message.contains(words))
}

#[test]
fn turns_shrink_beside_a_small_rival() {
    for rival in [flexible(1, ALWAYS), flexible(1, LATE), pinned(1, LATE)] {
        for chip in [&SKYLAKE, &ZEN] {
            let (output, widest) = beside(chip, rival, "-l3");
            assert!(widest < 10.0, "{rival:?}{output}");
            assert!(told(&output, "Smaller groups"), "{rival:?}{output}");
        }
    }
}

#[test]
fn turns_are_pinned_beside_a_flexible_rival_that_takes_everything() {
    for stay_ms in [ALWAYS, LATE] {
        for level in ["-l1", "-l3"] {
            let (output, widest) =
                beside(&SAPPHIRE_RAPIDS, with_slots(flexible(7, stay_ms)), level);
            assert!(widest < 10.0 && told(&output, "pinned"), "{output}");
        }
    }
}

#[test]
fn turns_fit_what_a_large_pinned_rival_leaves() {
    let (output, widest) = beside(&SAPPHIRE_RAPIDS, pinned(5, LATE), "-l3");
    assert!(widest < 10.0, "{output}");
}

#[test]
fn general_counters_stand_in_while_a_rival_holds_slots() {
    let sim = machine(&SAPPHIRE_RAPIDS, Some(with_slots(pinned(0, ALWAYS))));
    let output = sim
        .running(Workload::default())
        .run(tdstat::run, &["-l1"])
        .ok();
    assert_eq!(true_nodes(&SAPPHIRE_RAPIDS, &output), 4, "{output}");
    assert!(told(&output, "counter for slots"), "{output}");
}

#[test]
fn errors_cover_the_time_in_which_nothing_could_count() {
    for (rival, level) in [
        (with_slots(pinned(0, LATE)), "-l1"),
        (with_slots(pinned(7, LATE)), "-l3"),
        (pinned(8, LATE), "-l3"),
    ] {
        let (output, widest) = beside(&SAPPHIRE_RAPIDS, rival, level);
        assert!(widest > 40.0, "{rival:?}{output}");
        assert!(!output.has_note("short-run") && !output.has_note("mostly-waiting"));
    }
}

#[test]
fn counting_recovers_when_the_rival_leaves() {
    let rival = with_slots(pinned(7, (100, 150)));
    for (chip, level) in [(&SAPPHIRE_RAPIDS, "-l1"), (&SAPPHIRE_RAPIDS, "-l3")] {
        let (output, widest) = beside(chip, rival, level);
        assert!(widest < 12.0, "{output}");
    }
}

#[test]
fn the_planned_turns_return_when_the_rival_leaves() {
    let coverage = |stay_ms| {
        let (output, _) = beside(&SKYLAKE, flexible(1, stay_ms), "-l3");
        output.node("L3_Bound").number("coverage")
    };
    assert!(coverage((0, 50)) > 1.15 * coverage(ALWAYS));
}
