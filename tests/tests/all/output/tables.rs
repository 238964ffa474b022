//! CSV and Prometheus's format.

use super::{STORY, count, lines, on_terminal, render, small_tree};
use tests::Shell;

#[test]
fn csv_is_one_table_and_notes_go_to_stderr() {
    let output = render(STORY, &["--format", "csv"])
        .ok()
        .says("note: Only user code");
    assert!(
        output
            .stdout
            .lines()
            .all(|line| line.split(',').count() == 15),
        "{output}"
    );
    output
        .prints("type,time_s,scope,pmu,name,parent,level,value,unit,error,coverage,amount,over_threshold,before,note\n")
        .prints("node,,all,cpu,Memory_Bound,Backend_Bound,2,62.5,slots,1.2,0.5,5000000000,true,,smt-estimate\n")
        .prints("node,,all,cpu,L2_Bound,Memory_Bound,3,,cycles,,0,,false,,the kernel refused its event\n");
}

#[test]
fn csv_leaves_out_a_listing_that_only_led_to_results() {
    let group = "{\"type\":\"group\",\"perf\":\"cycles\",\"events\":[]}\n";
    render(group, &["--format", "csv"]).prints("description\ngroup,,,,,,,,cycles,\n");
    let csv = |records: &str| render(records, &["--format", "csv"]).ok().stdout;
    assert_eq!(csv(&[group, STORY].concat()), csv(STORY));
}

#[test]
fn csv_keeps_text_as_text_and_numbers_as_numbers() {
    let records = lines([count(Some(0.5), "=cmd|x", "cpu/a=1,b=\"2\"/", -3.5)]);
    render(&records, &["--format", "csv"])
        .prints("count,0.5,'=cmd|x,cpu,\"cpu/a=1,b=\"\"2\"\"/\",,,-3.5,");
}

#[test]
fn a_name_steers_no_terminal_in_any_format_and_reaches_a_file_as_it_is() {
    let records = lines([count(None, "a\x1b[2J\u{9b}", "e", 1.0)]);
    for format in ["text", "json", "csv", "prometheus", "html"] {
        let output = on_terminal(&records, &["--format", format])
            .ok()
            .prints("[2J");
        assert!(!output.stdout.contains(['\x1b', '\u{9b}']), "{format}");
    }
    render(&records, &["--format", "csv"]).prints("a\x1b[2J\u{9b}");
}

#[test]
fn prometheus_gets_the_last_interval_and_running_totals() {
    let intervals = [
        count(Some(1.0), "gone", "e", 1.0),
        count(Some(1.0), "kept", "e", 10.0),
        count(Some(3.0), "kept", "e", 5.0),
    ];
    let output = render(&lines(intervals), &["--format", "prometheus"]).ok();
    let series: Vec<_> = output
        .stdout
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    let expected = [
        r#"tdtools_event_coverage_ratio{event="e",pmu="cpu",scope="kept"} 1"#,
        r#"tdtools_event_total{event="e",pmu="cpu",scope="kept"} 15"#,
        r#"tdtools_event_value{event="e",pmu="cpu",scope="kept"} 5"#,
        "tdtools_period_seconds 2",
    ];
    assert_eq!(series, expected);
}

#[test]
fn prometheus_gets_no_series_for_what_was_not_measured() {
    let output = render(STORY, &["--format", "prometheus"])
        .prints(r#"tdtools_bottleneck_percent{node="Memory_Bound","#);
    assert!(!output.stdout.contains("L2_Bound"), "{output}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_whatever_the_names() {
    let records = lines(small_tree(None, "/a \"b\"\\\n.slice", 40.0)) + STORY + STORY;
    let output =
        render(&records, &["--format", "prometheus"]).prints(r#"scope="/a \"b\"\\\n.slice"} 40"#);
    let shell = Shell::new();
    shell.write("a.prom", output.stdout);
    shell.run("promtool check metrics < a.prom").ok();
}
