//! The software model on this machine's kernel. Other load adds to `CPU_Wait`, so no test bounds that from above.

use tests::{Output, Shell, Values};

fn with_work(shell: Shell) -> Shell {
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    shell
}

/// As we are, and as an unprivileged user.
fn measure(arguments: &str, check: impl Fn(&Output)) {
    for shell in [Shell::new(), Shell::new().unprivileged()] {
        check(
            &with_work(shell)
                .run(&format!("tdstat --software {arguments}"))
                .ok(),
        );
    }
}

#[track_caller]
fn assert_dominates(output: &Output, node: &str, others: &[&str]) {
    let value = |name| output.node(name).number("value");
    assert!(
        others.iter().all(|other| value(node) > 1.5 * value(other)),
        "{node} against {others:?}{output}"
    );
}

#[test]
fn a_busy_loop_is_user_code() {
    measure("-- ./work busy 0.3", |output| {
        assert_dominates(output, "User_Code", &["Kernel_Code", "Blocked"])
    });
}

#[test]
fn system_calls_are_not_page_faults() {
    measure("-- ./work calls 0.3", |output| {
        assert_dominates(
            output,
            "System_Calls",
            &["Page_Faults", "User_Code", "Blocked"],
        );
    });
}

#[test]
fn touching_fresh_memory_is_page_faults() {
    measure("-- ./work faults 0.3", |output| {
        assert_dominates(
            output,
            "Page_Faults",
            &["System_Calls", "User_Code", "Blocked"],
        );
    });
}

#[test]
fn sleeping_is_blocked() {
    measure("-- sleep 0.5", |output| {
        assert_dominates(output, "Blocked", &["User_Code", "Kernel_Code"])
    });
}

#[test]
fn competing_for_one_cpu_is_cpu_wait() {
    measure("-- ./work crowd 0.1", |output| {
        assert_dominates(output, "CPU_Wait", &["User_Code", "Kernel_Code", "Blocked"]);
        assert_eq!(output.first("finding").texts("path"), ["CPU_Wait"]);
    });
}

#[test]
fn a_shell_that_waits_for_its_short_children_is_not_blocked() {
    measure(
        "-- sh -c 'for i in $(seq 40); do ./work busy 0.01; done'",
        |output| {
            assert_dominates(output, "User_Code", &["Blocked"]);
            assert!(output.node("User_Code").number("amount") > 0.25, "{output}");
        },
    );
}

#[test]
fn an_orphan_is_counted() {
    // cat ends when the orphan does, which holds the pipe.
    let output = with_work(Shell::new())
        .run("tdstat -e user_time,system_time -- sh -c '(./work busy 0.2 &) | cat'")
        .ok();
    let cpu_ns =
        output.count("user_time").number("value") + output.count("system_time").number("value");
    assert!(cpu_ns > 0.19e9 && cpu_ns < 0.35e9, "{output}");
}

#[test]
fn a_running_process_is_counted_only_from_the_start_of_the_run() {
    let script =
        "./work busy 60 & sleep 0.5; tdstat -e user_time,duration_time -p $! -- sleep 0.2; kill $!";
    let output = with_work(Shell::new()).run(script).ok();
    let (user, duration) = (
        output.count("user_time").number("value"),
        output.count("duration_time").number("value"),
    );
    assert!(user > 0.0 && user < duration + 0.15e9, "{output}");
}

#[test]
fn the_intervals_add_up_to_the_whole_run() {
    let output = with_work(Shell::new())
        .run("tdstat -e user_time -I 50 -- ./work busy 0.3")
        .ok();
    let intervals: Vec<_> = output
        .all("count")
        .into_iter()
        .filter(|count| !count["time_s"].is_null())
        .collect();
    let sum: f64 = intervals.iter().map(|count| count.number("value")).sum();
    assert!(
        intervals.len() > 1 && (sum / output.count("user_time").number("value") - 1.0).abs() < 0.1,
        "{output}"
    );
}

#[test]
fn intervals_do_not_add_to_the_whole_run() {
    let output = with_work(Shell::new())
        .run("tdstat --software -I 5 -- ./work faults 0.3")
        .ok();
    let times = &output.first("run")["repeats"][0];
    let seconds = |node| output.node(node).number("amount");
    assert!(
        (seconds("User_Code") + seconds("Kernel_Code")
            - times.number("user_s")
            - times.number("system_s"))
        .abs()
            < 1e-3
    );
    assert!(
        (seconds("Blocked") - times.number("blocked_s")).abs() < 1e-3,
        "{output}"
    );
}

#[test]
fn later_children_of_a_running_process_count_and_earlier_ones_do_not() {
    let parent = "./work busy 0.3; touch old; until [ -e go ]; do sleep 0.01; done";
    let script = format!(
        r#"sh -c "sh -c '{parent}'; ./work busy 0.2; touch done; exec sleep 60" & until [ -e old ]; do sleep 0.01; done
        tdstat --software -p $! -- sh -c 'touch go; until [ -e done ]; do sleep 0.01; done'; kill $!"#
    );
    let output = with_work(Shell::new()).run(&script).ok();
    let cpu_s =
        output.node("User_Code").number("amount") + output.node("Kernel_Code").number("amount");
    assert!((0.15..0.4).contains(&cpu_s), "{output}");
}

#[test]
fn the_busiest_thread_is_not_one_that_waits() {
    let script = "tdstat --software --per-thread --format text -- sh -c './work busy 0.2; sleep 1'";
    let output = with_work(Shell::new()).run(script).ok();
    assert!(
        output.stdout.contains("busiest") && !output.stdout.contains("mostly sleeps"),
        "{output}"
    );
}

#[test]
fn a_note_tells_of_threads_too_short_to_be_seen() {
    let output = Shell::new()
        .run("tdstat --software --per-thread -- sh -c 'seq 300 | xargs -n1 /bin/true'")
        .ok();
    output.note("missed-threads");
}

#[test]
fn it_is_the_default_where_perf_events_are_forbidden() {
    let shell = with_work(Shell::new().unprivileged());
    shell.compile("sandbox", include_str!("../../fixtures/sandbox.c"), &[]);
    for tool in ["tdstat", "tddrill"] {
        let output = shell
            .run(&format!("./sandbox {tool} -- ./work busy 0.2"))
            .ok();
        assert_dominates(&output, "User_Code", &["Kernel_Code", "Blocked"]);
        output.first("note");
    }
}

#[test]
#[ignore = "needs root, to make a cgroup"]
fn a_cgroup_is_found_by_any_path_and_has_its_own_accounts() {
    let script = r#"
        name=tdtools-test-$$; folder=$(findmnt -nfo TARGET -t cgroup2)/$name
        mkdir $folder; trap "rmdir $folder" EXIT
        for path in $name /$name $folder; do
            tdstat --software -G $path,no-such -- sh -c "echo \$\$ >$folder/cgroup.procs; ./work busy 0.2" || exit
        done"#;
    let output = with_work(Shell::new()).run(script).ok();
    output.note("no-such-cgroup");
    let user: Vec<_> = output
        .all("node")
        .into_iter()
        .filter(|node| node["name"] == "User_Code")
        .collect();
    assert!(
        user.len() == 3
            && user
                .iter()
                .all(|node| (0.1..0.3).contains(&node.number("amount"))),
        "{output}"
    );
}
