//! What all five command lines have in common.

use tests::{Shell, TOOLS};

#[test]
fn each_tool_gives_its_version_and_refuses_an_unknown_option() {
    let shell = Shell::new();
    for tool in TOOLS {
        shell
            .exec(&[tool, "--version"])
            .ok()
            .prints(&format!("{tool} {}", env!("CARGO_PKG_VERSION")));
        shell
            .exec(&[tool, "--no-such-option"])
            .exits(2)
            .says("--no-such-option");
    }
}

#[test]
fn options_of_perf_and_toplev_that_have_an_equivalent_are_taken() {
    let shell = Shell::new();
    shell
        .run("tdstat --topdown --single-thread --no-desc --csv=';' -- true")
        .ok()
        .prints(";User_Code;");

    let detailed = shell.run("tdstat -vddd -- true").ok();
    detailed.count("LLC-load-misses");
    detailed.node("User_Code");

    shell.run("tdstat record -n -o saved -- true").ok();
    let saved = shell.run("tdstat report -isaved").ok();
    saved.count("duration_time");

    shell
        .run("evgen --force-cpu skx --print -c 100k cycles")
        .ok()
        .prints("period=100000");
}

#[test]
fn the_commands_own_options_are_left_alone() {
    Shell::new()
        .run("tdstat -n sh -c 'echo \"$@\" >&2' sh -d --topdown --annotate sh")
        .ok()
        .says("-d --topdown --annotate sh");
    Shell::new()
        .run("tdstat --topdown -l0 sh -c 'echo \"$@\" >&2' sh -vv --td-level 0 -p 1 2")
        .ok()
        .says("-vv --td-level 0 -p 1 2");
}

#[test]
fn our_options_are_taken_with_their_values() {
    let shell = Shell::new();
    let output = shell.run("tdstat --td-level=0 -vv true").ok();
    output.says("debug").node("User_Code");

    let output = shell
        .run("tdstat -l0 --software --nodes User_Code true")
        .ok();
    assert_eq!(output.column("node", "name"), ["User_Code"]);
}

#[test]
fn any_other_option_of_theirs_gets_the_manuals_answer_and_no_guess() {
    let shell = Shell::new();
    for (line, answer) in [
        ("tdstat --core S0-C1 -- true", "Use `-C` with that core's"),
        ("tdstat --drilldown -- true", "`tddrill`"),
        ("tdstat -i -- true", "needs a value"),
        ("tddrill -r3 -- true", "`tdstat` has it"),
        ("tdsample --sort=comm -i perf.data", "are all shown"),
        ("tdsample report --stdio", "perf.data"),
        ("tdsample report -c app", "`--comm` chooses"),
        ("tdsample -i x -g graph,0.5", "A plain `-g`"),
        ("tdsample --call-graph=lbr true", "`--call-graph dwarf`"),
        ("tdsample -j any_call true", "takes all branches"),
        ("tdstat -r 0 true", "a number of runs"),
        ("tdstat -i /bin/sh", "tdstat -- PROGRAM"),
        ("tdsample c2c record true", "--mem loads"),
    ] {
        let output = shell.run(line).exits(2).says(answer);
        assert!(!output.stderr.contains("similar"), "{output}");
    }
}

#[test]
fn a_recording_in_place_of_the_command_leads_to_import() {
    Shell::new()
        .run("touch run.data; tdstat run.data")
        .exits(127)
        .says("--import run.data");
}

#[test]
#[ignore = "needs perf_event_open"]
fn annotate_takes_a_function_but_not_the_command() {
    let shell = Shell::new();
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    for line in [
        "tdsample --annotate ./work busy 0.2",
        "PATH=.:$PATH tdsample --annotate work busy 0.2",
        "tdsample record -F max --annotate busy ./work busy 0.2",
    ] {
        let output = shell.run(line).ok();
        assert_eq!(output.first("annotation")["symbol"], "busy", "{line}");
    }
}

#[test]
#[ignore = "needs perf and toplev"]
fn every_option_of_the_peers_is_taken_or_answered() {
    let shell = Shell::new().peers();
    for (peer, tools) in [
        ("toplev --help", &["tdstat", "tddrill"][..]),
        ("perf stat -h", &["tdstat", "tddrill"]),
        ("perf record -h", &["tdsample", "tddrill"]),
        ("perf report -h", &["tdsample"]),
        ("perf list -h", &["pmu-list"]),
    ] {
        let help = shell.run(&format!("{peer} 2>&1")).stdout;
        let mut options = Vec::new();
        for line in help
            .lines()
            .filter(|line| line.len() - line.trim_start().len() <= 8)
        {
            let spellings = line.trim().split("  ").next().unwrap().split(", ");
            let names = spellings.filter_map(|spelling| spelling.split([' ', '[']).next());
            options.extend(names.filter(|name| name.starts_with('-')));
        }
        assert!(options.len() > 10, "{help}");

        let mut unanswered = Vec::new();
        for tool in tools {
            for option in &options {
                // The last word is an error in any case, so nothing is run.
                let output = shell.exec(&[tool, option, "--no-such-option"]);
                if output
                    .stderr
                    .contains(&format!("argument '{option}' found"))
                {
                    unanswered.push(format!("{tool} {option}"));
                }
            }
        }
        assert!(unanswered.is_empty(), "{peer}: {unanswered:?}");
    }
}

#[test]
fn a_variable_sets_the_default_format_and_an_option_or_a_file_overrules_it() {
    let shell = Shell::new().env("TDTOOLS_FORMAT", "text");
    shell
        .run("tdstat -- true | cat")
        .ok()
        .prints("Share of time");
    shell.run("tdstat --json -- true").ok().first("run");
    shell
        .run("tdstat -o run -- true; cat run")
        .ok()
        .first("run");

    let misspelt = shell.run("TDTOOLS_FORMAT=txet tdstat -- touch ran");
    misspelt.exits(2).says("TDTOOLS_FORMAT");
    shell.run("tdstat -o chart.PNG -- touch ran").exits(2);
    assert!(!shell.path("ran").exists());
}

#[test]
fn a_timeout_may_have_a_unit() {
    let output = Shell::new().run("tdstat --timeout 2m -- true").ok();
    output.prints("\"timeout_ms\":120000");
}
