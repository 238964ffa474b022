//! The percentages that a plain `perf stat` and `--topdown` print without their counts.

use super::{TOPDOWN, import, import_spr, listing};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use tests::{Output, Shell, Values, parsers};

const LEVEL_1: [&str; 4] = [
    "Frontend_Bound",
    "Bad_Speculation",
    "Backend_Bound",
    "Retiring",
];

const PLAIN: &str = "\
     2,000,000,000      cpu-cycles        #      2.0 GHz  cycles_frequency
            TopdownL1 #      5.0 %  tma_bad_speculation
                                          #     10.0 %  tma_frontend_bound
                                          #     60.0 %  tma_backend_bound
                                          #     25.0 %  tma_retiring        (50.00%)
            TopdownL2 #     12.0 %  tma_core_bound
                                          #     48.0 %  tma_memory_bound    (50.00%)";

const HEAD: &str =
    "%  tma_frontend_bound %  tma_bad_speculation %  tma_backend_bound      %  tma_retiring";

/// The values of level 1 for the whole run, in the part that `origin` selects.
#[track_caller]
fn level_1(output: &Output, origin: (&str, &str)) -> [f64; 4] {
    let nodes = output.all("node");
    LEVEL_1.map(|name| {
        let node = nodes.iter().find(|node| {
            node["name"] == name && node[origin.0] == origin.1 && node["time_s"].is_null()
        });
        node.unwrap_or_else(|| panic!("no {name}: {output}"))
            .number("value")
    })
}

#[test]
fn a_plain_listing_gives_a_tree_and_its_bottleneck() {
    for file in [listing(PLAIN), PLAIN.to_owned() + "\n"] {
        let output = import("", file).ok();

        assert_eq!(level_1(&output, ("scope", "all")), [10.0, 5.0, 60.0, 25.0]);
        assert_eq!(output.node("Bad_Speculation").number("coverage"), 0.5);
        assert_eq!(output.column("count", "event"), ["cpu-cycles"]);
        assert_eq!(output.count("cpu-cycles").number("coverage"), 1.0);
        assert_eq!(output.first("finding")["path"][1], "Memory_Bound");
        assert!(output.has_note("printed-percentages") && !output.has_note("counts-only"));
    }
    assert_eq!(import_spr(listing(PLAIN)).ok().all("node").len(), 6);
    assert_eq!(import("-l1", listing(PLAIN)).ok().all("node").len(), 4);
}

#[test]
fn each_format_of_a_listing_and_of_a_table_is_read() {
    let object = |value, name| {
        format!("{{\"metric-value\" : \"{value}\", \"metric-unit\" : \"%  tma_{name}\"}}\n")
    };
    let csv_head =
        "%  tma_frontend_bound,%  tma_bad_speculation,%  tma_backend_bound,%  tma_retiring,";

    for file in [
        "9,,cpu-cycles,1000,100.00,,\n,1000,100.00,,,,TopdownL1\n,,,,,10.0,%  tma_frontend_bound\n\
         ,,,,,5.0,%  tma_bad_speculation\n,1000,100.00,,,60.0,%  tma_backend_bound\n,,,,,25.0,%  tma_retiring\n"
            .to_owned(),
        object(10, "frontend_bound")
            + &object(5, "bad_speculation")
            + &object(60, "backend_bound")
            + &object(25, "retiring"),
        listing(&format!(" {HEAD}\n   10.0   5.0   60.0   25.0")),
        listing(&format!(" {HEAD}\n   10,0   5,0   60,0   25,0")),
        listing("  retiring   bad speculation   frontend bound   backend bound\n  25.0%   5.0%   10.0%   60.0%"),
        format!("{csv_head}\n10.0,5.0,60.0,25.0,\n"),
        "{\"%  tma_frontend_bound\" : \"10.0\", \"%  tma_bad_speculation\" : \"5.0\", \
         \"%  tma_backend_bound\" : \"60.0\", \"%  tma_retiring\" : \"25.0\"}\n"
            .to_owned(),
    ] {
        let output = import("", &file).ok();
        assert_eq!(level_1(&output, ("scope", "all")), [10.0, 5.0, 60.0, 25.0], "{file}");
    }
}

#[test]
fn intervals_are_weighed_by_their_cycles_or_else_by_their_lengths() {
    let table = format!(
        "#  time socket cpus {HEAD}\n 1.000000000 S0  4  10.0  5.0  60.0  25.0\n\
         the program says 1 2 3 4\n 4.000000000 S0  4  50.0  5.0  20.0  25.0\n"
    );
    let output = import("", table).ok();
    assert_eq!(level_1(&output, ("scope", "S0")), [40.0, 5.0, 30.0, 25.0]);
    assert_eq!(output.all("node").len(), 12);

    let interval = |time, cycles, percent| {
        format!(" {time}  {cycles}      cycles\n {time}   TopdownL1 #  {percent} %  tma_retiring\n")
    };
    let file = interval("1.000000000", 900, "10.0") + &interval("2.000000000", 100, "60.0");
    let nodes = import("", file).ok().all("node");
    assert_eq!(nodes.last().unwrap().number("value"), 15.0);
}

#[test]
fn each_type_of_core_has_its_own_percentages() {
    let counts = "  800,000,000      cpu_atom/cycles/    (75.00%)\n  \
                  900,000,000      cpu_core/cycles/    (25.00%)\n";
    let block = |heading: &str, [front, back]: [u8; 2], coverage: u8| {
        format!(
            " {heading} # {front}.0 %  tma_frontend_bound\n # 5.0 %  tma_bad_speculation\n \
             # {back}.0 %  tma_backend_bound\n # 25.0 %  tma_retiring  ({coverage}.00%)\n"
        )
    };
    let with_headings =
        block("TopdownL1 (cpu_atom)", [50, 20], 75) + &block("TopdownL1 (cpu_core)", [10, 60], 25);
    let bare = block("", [10, 60], 25) + &block("", [50, 20], 75);
    let table = format!("{HEAD} {HEAD}\n 10.0 5.0 60.0 25.0 50.0 5.0 20.0 25.0");

    for lines in [
        [counts, &with_headings].concat(),
        [counts, &bare].concat(),
        table,
    ] {
        let output = import("", listing(&lines)).ok();
        assert_eq!(
            level_1(&output, ("pmu", "cpu_core")),
            [10.0, 5.0, 60.0, 25.0]
        );
        assert_eq!(
            level_1(&output, ("pmu", "cpu_atom")),
            [50.0, 5.0, 20.0, 25.0]
        );
        if lines.starts_with(counts) {
            assert_eq!(output.count("cpu_core/cycles/").number("coverage"), 0.25);
            assert_eq!(output.first("finding").text("pmu"), "cpu_atom");
        } else {
            assert_eq!(output.first("finding").text("pmu"), "cpu_core");
        }
    }
}

#[test]
fn lines_of_metrics_are_no_counts_with_any_labels_and_separator() {
    for (labels, scope) in [("", "all"), ("1.000000000,", "all"), ("S0,16,", "S0")] {
        let file = [
            "9,,cpu-cycles,1000,100.00,,",
            ",1000,100.00,,,,TopdownL1",
            ",,,,,10.0,%  tma_frontend_bound",
            ",,,,,5.0,%  tma_bad_speculation",
            ",1000,100.00,,,60.0,%  tma_backend_bound",
            ",,,,,25.0,%  tma_retiring",
        ]
        .map(|line| format!("{labels}{line}\n"));

        for separator in [",", ";", "\t"] {
            let output = import("", file.concat().replace(',', separator)).ok();
            assert_eq!(level_1(&output, ("scope", scope)), [10.0, 5.0, 60.0, 25.0]);
        }
    }

    let by_socket = PLAIN.lines().map(|line| format!("S0   16 {line}\n"));
    let output = import("", listing(&String::from_iter(by_socket))).ok();
    assert_eq!(output.column("count", "event"), ["cpu-cycles"]);
    assert_eq!(level_1(&output, ("scope", "S0")), [10.0, 5.0, 60.0, 25.0]);
}

#[test]
fn the_members_of_an_object_may_be_sorted() {
    let object = r#"{"metric-unit":"%  tma_retiring","metric-value":"25.0"}"#;
    let output = import("", format!("{object}\n")).ok();
    assert_eq!(output.node("Retiring").number("value"), 25.0);
}

#[test]
fn level_2_alone_gives_level_1_unless_it_mixes_types_of_core() {
    let head = "%  tma_memory_bound  %  tma_core_bound";
    let output = import("", listing(&format!("{head}\n 70.0 10.5"))).ok();
    assert_eq!(output.node("Backend_Bound").number("value"), 80.5);

    import(
        "",
        listing(&format!("{head}  %  tma_core_bound\n 70.0 1.5 10.5")),
    )
    .exits(2)
    .says("which type of core");
}

#[test]
fn counts_go_before_percentages() {
    let lines = TOPDOWN.map(|(event, value)| format!("  {value}      {event}\n"));
    let output = import_spr(listing(&(lines.concat() + PLAIN))).ok();

    assert_eq!(output.node("Backend_Bound").number("value"), 70.0);
    assert!(!output.has_note("printed-percentages"));
}

#[test]
fn a_row_that_lacks_a_value_is_refused() {
    import("", listing(&format!("{HEAD}\nCPU0  10.0  60.0  25.0")))
        .exits(2)
        .says("line 5: this row does not have one value for each column");
}

#[test]
fn the_tree_is_kept_by_a_saved_run_and_can_be_compared() {
    let shell = Shell::new();
    shell.write("file", listing(PLAIN));
    let output = shell
        .run("tdstat --import file > saved; tdstat --import saved --baseline file")
        .ok();
    assert_eq!(output.node("Backend_Bound").number("value"), 60.0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_mixture_of_their_parts_causes_a_panic(
        parts in vec(select(&[
            HEAD, PLAIN, "\n", "\n", " ", ",", "#", "%", "é", "\"", "1.000000000", "S0", "12.5",
            "nan", "TopdownL1", "(cpu_atom)", "(50.00%)", "%  tma_retiring",
        ][..]), 0..30),
    ) {
        parsers::perf_stat(parts.concat().as_bytes());
    }
}
