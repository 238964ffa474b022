//! The cause behind the last node of AMD's and Arm's trees.

use crate::{assert_near, path_of};
use tests::{
    Output, Values,
    sim::{
        Bottleneck::{self, Branches, Cache, Memory},
        Chip, NEOVERSE, SAPPHIRE_RAPIDS, Sim, Workload, ZEN, ZEN_3,
    },
};

fn sim(chip: &'static Chip, bottleneck: Bottleneck) -> Sim {
    Sim::new(chip).running(Workload::steady(bottleneck, 800))
}

fn drill(chip: &'static Chip, bottleneck: Bottleneck, options: &[&str]) -> Output {
    sim(chip, bottleneck).run(tddrill::run, options).ok()
}

#[test]
fn misses_tell_memory_from_a_cache_and_lead_to_the_function() {
    for (chip, bottleneck, cause, event, per_thousand_cycles) in [
        (&ZEN, Memory, "dram", "dram_io_near", 2.0),
        (&ZEN, Cache, "cache", "local_l2", 30.0),
        (&ZEN_3, Memory, "dram", "mem_io_local", 2.0),
        (&ZEN_3, Cache, "cache", "lcl_l2", 30.0),
        (&NEOVERSE, Memory, "dram", "ll_cache_miss_rd", 2.0),
        (&NEOVERSE, Cache, "cache", "l1d_cache_lmiss_rd", 40.0),
    ] {
        let output = drill(chip, bottleneck, &[]);
        let finding = output.first("finding");
        assert_eq!(finding["cause"], cause, "{}{output}", chip.name);
        assert!(
            finding.texts("sample_events")[0].contains(event),
            "{output}"
        );

        let evidence = &finding["evidence"];
        assert_eq!(evidence["estimate"], true);
        assert_eq!(evidence["shares"][0]["cause"], cause);
        let mut rates = evidence["events"].as_array().unwrap().iter();
        let rate = rates.find(|it| it.text("event").ends_with(event)).unwrap();
        let rate = rate.number("per_thousand_cycles");
        assert_near(rate, per_thousand_cycles, 0.1, &output);

        let hottest = output.first("hotspot");
        assert!(hottest.text("event").contains(event), "{output}");
        assert_eq!(hottest["symbol"], bottleneck.culprit(), "{output}");
    }
}

#[test]
fn there_is_no_cause_where_the_tree_goes_on_or_no_miss_explains_the_node() {
    for (chip, bottleneck, options) in [
        (&SAPPHIRE_RAPIDS, Memory, &[][..]),
        (&ZEN, Memory, &["-l2"]),
        (&ZEN, Branches, &[]),
        (&NEOVERSE, Branches, &[]),
    ] {
        let output = drill(chip, bottleneck, options);
        assert!(output.first("finding")["cause"].is_null(), "{output}");
    }

    // Its front end loses a tenth of the slots, with hardly a miss.
    let output = drill(&ZEN_3, Memory, &[]);
    for finding in output.all("finding") {
        let is_back_end = finding.texts("path")[0] == "Backend_Bound";
        assert_eq!(finding["cause"].is_string(), is_back_end, "{output}");
    }
}

#[test]
fn zen_3_has_an_estimated_tree() {
    let output = drill(&ZEN_3, Memory, &[]);
    output.note("estimated-tree");
    assert!(!output.has_note("no-pmu"), "{output}");
    // A cycle has 1.2 operations, 0.004 mispredictions, and an empty queue with a chance of 0.15.
    for (name, right) in [
        ("Retiring", 20.0),
        ("Bad_Speculation", 7.2),
        ("Frontend_Bound", 11.4),
        ("Backend_Bound", 61.4),
    ] {
        assert_near(output.node(name).number("value"), right, 0.5, &output);
    }

    let output = drill(&ZEN_3, Branches, &[]);
    assert_eq!(path_of(&output, "cpu"), "Bad_Speculation");
}

#[test]
fn text_and_html_call_the_cause_an_estimate() {
    for format in ["text", "html"] {
        drill(&NEOVERSE, Memory, &["--format", format])
            .prints("Likely cause, by our estimate: dram.")
            .prints("Loads miss every cache");
    }
}

#[test]
fn merged_runs_keep_only_a_cause_that_they_share() {
    let [memory, cache] = [Memory, Cache].map(|it| drill(&ZEN, it, &["--no-sample"]).stdout);
    let merge = |first: &str, second: &str| {
        let shell = tests::Shell::new();
        let files = [
            shell.write("a.jsonl", first),
            shell.write("b.jsonl", second),
        ];
        let [a, b] = files.each_ref().map(|file| file.to_str().unwrap());
        let host = Sim::new(&ZEN).host();
        let output = host.run(tdstat::run, &["--import", a, b]).ok();
        output.first("finding")
    };

    assert_eq!(merge(&memory, &memory)["cause"], "dram");
    let mixed = merge(&memory, &cache);
    assert!(mixed["cause"].is_null(), "{mixed}");
    assert!(mixed.text("advice").starts_with("The core waits for data"));
}
