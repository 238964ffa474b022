//! Files that are cut off, damaged, ambiguous, of another kind or too large.

use super::{TOPDOWN, csv, import, import_spr, listing};
use tests::{Shell, Values};

#[test]
fn a_cut_off_file_gives_what_is_whole() {
    let first = "1.000000000,1000,,cycles,5,50.00,,\n1.000000000,7,,branch-misses,5,50.00,,\n";
    for rest in [
        "2.000000000,10",
        "2.000000000,1000,,cyc",
        "2.000000000,1000,,cycles,5,5",
        "2.000000000,1000,,cycles,5\n",
    ] {
        let output = import_spr(format!("{first}{rest}")).ok();
        assert_eq!(output.count("cycles").number("value"), 1000.0, "{rest}");
        assert!(output.note("cut-off").text("message").contains("line 3"));
    }
    let text = import_spr(
        " Performance counter stats for 'a':\n\n  1000      cycles\n  20      branch-mi",
    )
    .ok();
    assert_eq!(text.column("count", "event"), ["cycles"]);
    assert!(text.has_note("cut-off"));
}

#[test]
fn a_cut_off_interval_does_not_skew_the_nodes() {
    let output =
        import_spr(csv("1.000000000,", &TOPDOWN) + &csv("2.000000000,", &TOPDOWN[..2])).ok();
    assert_eq!(output.node("Retiring").number("value"), 15.0);
    assert!(output.has_note("cut-off"));
}

#[test]
fn a_cut_off_saved_run_gives_what_is_whole() {
    let saved = import_spr(csv("", &TOPDOWN)).ok().stdout;
    let output = import("", &saved[..saved.find("\"Retiring\"").unwrap()]).ok();
    assert_eq!(output.node("Backend_Bound").number("value"), 70.0);
    assert!(output.has_note("cut-off"));
}

#[test]
fn the_rest_of_a_file_settles_an_ambiguous_number_or_it_is_an_error() {
    let value = |file: &str| import_spr(file).ok().count("cycles").number("value");
    assert_eq!(
        value("  162.032      cycles\n  1.000.000      instructions\n"),
        162_032.0
    );
    assert_eq!(value(&listing("  162,032      cycles\n")), 162_032.0);
    import_spr("\n  162.032      cycles\n")
        .exits(2)
        .says("file, line 2: `162.032` is ambiguous");
    import_spr(listing("  162.032      cycles\n"))
        .exits(2)
        .says("line 4");
}

#[test]
fn a_damaged_number_is_an_error_that_gives_the_line() {
    let good = "5,,instructions,1000,100.00,,\n";
    for bad in [
        "n/a,,cycles,1000,100.00,,",
        "1.2.3,,cycles,1000,100.00,,",
        "5,,cycles,#DIV/0!,100.00,,",
        "5,,cycles,x,100.00,0.50,GHz",
        "5,,cycles,1000,x,,",
        ",,cycles,1000,100.00,,",
        "5,,**cycles**,1000,100.00,,",
        "#DIV/0!,5,,cycles,1000,100.00,,",
        "5.25,msec,task-clock,1000,x,,",
    ] {
        import_spr(format!("{bad}\n{good}"))
            .exits(2)
            .says("file, line 1: `");
        import_spr(format!("{good}{bad}\n{good}"))
            .exits(2)
            .says("file, line 2: `");
    }
    import_spr(listing("  12,34,5      cycles\n"))
        .exits(2)
        .says("line 4: `12,34,5`");
    import_spr(r#"{"counter-value" : "lots", "event" : "cycles"}"#.to_owned() + "\n")
        .exits(2)
        .says("line 1");
}

#[test]
fn a_file_of_another_kind_is_named() {
    import_spr("").exits(2).says("file holds no counts");
    import_spr("Area,Value,Unit\nBackend_Bound,84.3,% Slots,,a.b,0.0,17.0,,\n")
        .exits(2)
        .says("--perf-output");
    import_spr("PERFILE2....").exits(2).says("perf.data");
    import_spr(
        import("--model spr --format csv", csv("", &TOPDOWN))
            .ok()
            .stdout,
    )
    .exits(2)
    .says("own CSV");
    Shell::new()
        .run("tdstat --import missing")
        .exits(2)
        .says("missing: No such file");
    Shell::new()
        .run("tdstat --import home")
        .exits(2)
        .says("home: Is a directory");
}

#[test]
fn an_impossible_value_is_marked_and_wins_no_verdict() {
    let mut counts = TOPDOWN;
    counts[8].1 *= 100;
    let output = import_spr(csv("", &counts)).ok();
    assert!(
        output
            .node("Memory_Bound")
            .texts("marks")
            .contains(&"impossible")
    );
    assert_eq!(output.first("finding").texts("path"), ["Backend_Bound"]);
}

#[test]
fn intervals_that_are_sorted_by_event_are_not_taken_for_runs() {
    let of = |count| csv("1.000000001,", &[count]) + &csv("2.000000002,", &[count]);
    import_spr(of(TOPDOWN[0]) + &of(TOPDOWN[1]))
        .exits(2)
        .says("line 3: this count belongs to an earlier interval");
    assert!(
        import_spr(of(TOPDOWN[0]).repeat(2))
            .ok()
            .has_note("several-runs")
    );
}

#[test]
fn a_damaged_coverage_is_not_taken_for_a_full_one() {
    for remark in [
        "(7O.00%)",
        "(70.00)",
        "(70.00%",
        "70.00%)",
        "(700.00%)",
        "(n/a%)",
        "( +- x% ) (70.00%)",
    ] {
        for before in ["", "# 1.0 GHz", "# 1.0 GHz\n    # 2.0 IPC"] {
            import_spr(listing(&format!(
                "  1000      cycles  {before}  {remark}\n"
            )))
            .exits(2)
            .says("is damaged");
        }
    }
    let json = r#"{"counter-value" : "1", "event" : "cycles", "pcnt-running" : 7O.00}"#;
    import_spr(format!("{json}\n"))
        .exits(2)
        .says("line 1: `7O.00`");
}

#[test]
fn options_that_would_seem_to_choose_among_the_counts_are_refused() {
    for option in ["-e cycles", "-C 0", "--user", "-D 10"] {
        import(option, csv("", &TOPDOWN))
            .exits(2)
            .says("cannot be used with");
    }
}

#[test]
fn a_json_count_that_lacks_its_event_or_value_is_not_dropped() {
    let line = |members: &str| format!("{{{members}, \"pcnt-running\" : 100.00}}\n");
    let good = line(r#""counter-value" : "1", "event" : "cycles""#);
    for bad in [
        r#""counter-value" : "1""#,
        r#""counter-value" : "1", "event" : """#,
        r#""event" : "cs""#,
    ] {
        import_spr(good.clone() + &line(bad))
            .exits(2)
            .says("line 2: `{");
    }
    import_spr(good + "{\"event\": \"started\"}\n").ok();
}

#[test]
fn a_record_that_is_not_json_shows_where() {
    import(
        "",
        "{\"type\":\"count\",\"v\":1,\"event\":\"é\",\"value\":NaN}\n",
    )
    .exits(2)
    .says("at `NaN}`");
}
