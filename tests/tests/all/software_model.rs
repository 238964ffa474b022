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
fn what_a_child_used_before_the_run_does_not_count_when_it_is_collected() {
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
        let note = output.note("no-pmu");
        let message = note["message"].as_str().unwrap();
        assert!(
            message.starts_with("The tree shows where the time went"),
            "{output}"
        );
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

fn cpu_s(output: &Output) -> f64 {
    let time = output.first("time");
    time.number("user_s") + time.number("kernel_s")
}

#[test]
fn children_that_nobody_waits_for_are_counted() {
    let shell = with_work(Shell::new());
    for kind in ["ignore", "nowait"] {
        let output = shell
            .run(&format!("tdstat --software -- ./work {kind} 0.8"))
            .ok();
        assert!((0.6..1.05).contains(&cpu_s(&output)), "{output}");
        // A child that waits long for a CPU is seen almost to its end, which leaves nothing to estimate.
        if output.first("time").number("cpu_wait_s") < 0.4 {
            output.note("uncollected-children");
        }
    }
}

#[test]
fn processes_shorter_than_a_tick_are_mostly_kernel_time() {
    let script =
        "tdstat --software -- sh -c 'i=0; while [ $i -lt 2000 ]; do (:); i=$((i+1)); done'";
    let output = Shell::new().run(script).ok();
    assert_dominates(&output, "Kernel_Code", &["User_Code"]);
    output.note("short-processes");
}

#[test]
fn a_pool_on_one_cpu_has_all_of_its_sleeps() {
    let source = "#include <pthread.h>\n#include <time.h>\n#include <unistd.h>
        static pthread_barrier_t barrier;
        static long used_ns(void) {
            struct timespec time;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
            return time.tv_sec * 1000000000 + time.tv_nsec;
        }
        static void *work(void *unused) {
            for (;;) {
                pthread_barrier_wait(&barrier);
                for (long end = used_ns() + 3000000; used_ns() < end;) {}
                pthread_barrier_wait(&barrier);
            }
        }
        int main(void) {
            pthread_barrier_init(&barrier, 0, 9);
            for (pthread_t thread, i = 0; i < 8; i++) pthread_create(&thread, 0, work, 0);
            for (int round = 0; round < 80; round++) {
                pthread_barrier_wait(&barrier);
                pthread_barrier_wait(&barrier);
                usleep(12500);
            }
        }";
    let shell = Shell::new();
    shell.compile("pool", source, &["-pthread"]);

    let output = shell.run("tdstat --software -- taskset -c 0 ./pool").ok();
    let blocked_s = output.first("time").number("blocked_s");
    assert!((0.4..1.8).contains(&blocked_s), "{output}");
}

#[test]
fn a_pool_that_mostly_sleeps_is_blocked() {
    let output = with_work(Shell::new())
        .run("tdstat --software -- ./work pool 1")
        .ok();
    let time = output.first("time");
    assert!(time.number("blocked_s") > 0.4, "{output}");
    assert_eq!(time["threads"], 9);
}

#[test]
fn time_stopped_by_a_signal_is_not_blocked() {
    // As after Ctrl-Z, the tool is stopped too in the second case.
    for whom in ["$(cat pid)", "$! $(cat pid)"] {
        let script = format!(
            "tdstat --software -- sh -c 'echo $$ >pid; exec ./work busy 0.5' &
            until [ -s pid ]; do sleep 0.01; done; sleep 0.1
            kill -STOP {whom}; sleep 1; kill -CONT {whom}; wait $!"
        );
        let output = with_work(Shell::new()).run(&script).ok();
        let time = output.first("time");
        assert!(
            time.number("stopped_s") > 0.8 && time.number("blocked_s") < 0.2,
            "{output}"
        );
        output.note("stopped");
    }
}

#[test]
fn a_process_is_taken_with_its_descendants_however_it_is_listed() {
    let shell = with_work(Shell::new());
    for list in [
        "$!",
        "$(cat pid) $!",
        "\"$! $(cat pid)\"",
        "\"$(echo $!; cat pid)\"",
    ] {
        let script = format!(
            r#"rm -f pid done; mkfifo go
            sh -c "sh -c 'echo \$\$ >pid; read x <go; exec ./work busy 0.2'; touch done; exec sleep 60" &
            until [ -s pid ]; do sleep 0.01; done
            tdstat -p {list} --software sh -c 'echo >go; until [ -e done ]; do sleep 0.01; done'
            kill $!; rm go"#
        );
        let output = shell.run(&script).ok();
        assert!((0.17..0.3).contains(&cpu_s(&output)), "{list}{output}");
    }
}

#[test]
fn the_commands_own_list_of_numbers_is_left_alone() {
    let output = Shell::new().run("tdstat --software echo -p 1 2").ok();
    assert_eq!(
        output.first("run").texts("command"),
        ["echo", "-p", "1", "2"]
    );
}

#[test]
fn tasks_come_largest_first_and_add_up() {
    let script = "tddrill --software --no-sample -- sh -c './work crowd 0.1; sleep 0.2; true'";
    let output = with_work(Shell::new()).run(script).ok();
    let tasks = output.all("task");
    assert!(
        tasks[0]["comm"] == "work" && tasks[0]["tid"].is_null(),
        "{output}"
    );

    let (processes, threads): (Vec<_>, Vec<_>) =
        tasks.iter().partition(|task| task["tid"].is_null());
    let sum: f64 = processes.iter().map(|task| task.number("cpu_s")).sum();
    assert!((sum / cpu_s(&output) - 1.0).abs() < 0.06, "{output}");
    assert_eq!(threads.len(), 5, "{output}");
}

#[test]
fn threads_are_sorted_by_their_cpu_time() {
    let script = "tdstat --software --per-thread -- sh -c './work busy 0.1; ./work busy 0.3; true'";
    let output = with_work(Shell::new()).run(script).ok();
    let times: Vec<_> = output
        .all("value")
        .iter()
        .map(|cpu| cpu.number("value"))
        .collect();
    assert!(
        times.len() == 3 && times.is_sorted_by(|a, b| a >= b) && times[0] > 200.0,
        "{output}"
    );
}

#[test]
fn user_mode_alone_has_no_kernel_node() {
    let output = with_work(Shell::new())
        .run("tdstat --software --user -- ./work calls 0.2")
        .ok();
    let names: Vec<_> = output
        .all("node")
        .iter()
        .map(|node| node["name"].clone())
        .collect();
    assert_eq!(names, ["User_Code", "CPU_Wait", "Blocked"]);
    output.note("one-mode");
}

#[test]
fn the_larger_share_of_own_code_outranks_a_wait() {
    let script = "tdstat --software -- sh -c './work busy 0.4; sleep 0.25'";
    let output = with_work(Shell::new()).run(script).ok();
    let findings = output.all("finding");
    let paths: Vec<_> = findings
        .iter()
        .map(|finding| finding.texts("path"))
        .collect();
    let rank = |name| {
        paths
            .iter()
            .position(|path| *path == [name])
            .unwrap_or(usize::MAX)
    };
    assert!(rank("User_Code") < rank("Blocked"), "{output}");
}

#[test]
#[ignore = "needs root, to make a PID namespace"]
fn a_pid_namespace_that_kept_the_outer_proc_has_its_own_times() {
    let script = "unshare -pf tddrill --software --no-sample -- sh -c './work crowd 0.25; true'";
    let output = with_work(Shell::new()).run(script).ok();
    assert!((0.95..1.3).contains(&cpu_s(&output)), "{output}");
    assert_eq!(output.first("time")["threads"], 6);
    assert_eq!(output.first("task")["comm"], "work");
}

#[test]
#[ignore = "needs root, to make a PID namespace"]
fn a_pid_namespace_that_kept_the_outer_proc_has_its_own_waits() {
    let output = Shell::new().run("unshare -pf tddrill --software -- sleep 0.5");
    assert_eq!(output.ok().first("wait")["kind"], "sleep");
}

#[test]
#[ignore = "needs root, to make a set-uid program, and perf_event_open"]
fn a_set_uid_child_is_named_as_unsampled() {
    let shell = with_work(Shell::new());
    shell
        .run("cp work suid; chown 65534 suid; chmod u+s suid")
        .ok();
    for tool in ["tdsample", "tddrill"] {
        let output = shell
            .run(&format!(
                "{tool} -- sh -c './suid busy 0.4; ./work busy 0.1'"
            ))
            .ok();
        let note = output.note("unsampled-processes");
        let message = note["message"].as_str().unwrap();
        assert!(
            message.starts_with("The profile lacks suid, with "),
            "{output}"
        );
    }
}
