//! `--baseline`, `--fail-if-slower` and `--fail-if`.

use serde_json::{Value, json};
use tests::{Output, Shell, Values};

/// A saved run with so many slots in Backend_Bound and Retiring, whose repeats took these seconds of one CPU.
fn saved(model: &str, slots: [f64; 2], seconds: &[f64]) -> String {
    let node = |(name, amount): (&str, f64)| {
        json!({"type": "node", "v": 1, "name": name, "path": [name], "level": 1, "pmu": "cpu", "scope": "all", "unit": "slots",
            "value": 100.0 * amount / (slots[0] + slots[1]), "amount": amount, "coverage": 1})
    };
    let repeats: Vec<_> = seconds
        .iter()
        .map(|time| json!({"elapsed_s": time, "user_s": time, "system_s": 0}))
        .collect();
    let run = json!({"type": "run", "v": 1, "tool": "tdstat", "model": {"name": model}, "exit_code": 0, "runs": seconds.len(),
        "elapsed_s": seconds.iter().sum::<f64>() / seconds.len() as f64, "repeats": repeats});
    ["Backend_Bound", "Retiring"]
        .into_iter()
        .zip(slots)
        .map(node)
        .chain([run])
        .map(|record| format!("{record}\n"))
        .collect()
}

fn timed(seconds: &[f64]) -> String {
    saved("spr", [6e9, 4e9], seconds)
}

fn around(seconds: f64) -> [f64; 5] {
    [1.0, 1.002, 0.998, 1.001, 0.999].map(|factor| factor * seconds)
}

fn judge(before: &str, after: &str, options: &str) -> Output {
    let shell = Shell::new();
    shell.write("before", before);
    shell.write("after", after);
    shell.run(&format!(
        "tdstat --import after --baseline before {options}"
    ))
}

fn change(output: &Output, name: &str) -> Value {
    output.find("change", &[("name", name)])
}

#[track_caller]
fn assert_note(output: &Output, code: &str, words: &str) {
    assert!(
        output.note(code).text("message").contains(words),
        "expected `{words}` in the note {code}{output}"
    );
}

#[test]
fn the_node_whose_slots_moved_is_named_and_not_one_whose_share_did() {
    let output = judge(
        &timed(&around(1.0)),
        &saved("spr", [12e9, 4e9], &around(1.6)),
        "",
    )
    .ok();
    let (backend, retiring) = (
        change(&output, "Backend_Bound"),
        change(&output, "Retiring"),
    );
    assert_eq!(
        ["before", "after", "amount_after"].map(|field| backend.number(field)),
        [60.0, 75.0, 12e9]
    );
    assert!(backend["significant"] == true && retiring["significant"] == false);
    assert_note(
        &output,
        "explanation",
        "The time rose by 60.0%: Backend_Bound (+100% slots",
    );
}

#[test]
fn the_same_shares_of_half_the_slots_are_a_change() {
    let output = judge(
        &timed(&around(1.0)),
        &saved("spr", [3e9, 2e9], &around(0.5)),
        "",
    )
    .ok();
    assert_eq!(change(&output, "Retiring")["significant"], true);
    assert_note(&output, "explanation", "less of the same work");
}

#[test]
fn another_cpu_is_compared_by_shares_alone() {
    let small_core = saved("adl", [2e9, 4e9], &around(1.0)).replace("\"cpu\"", "\"cpu_atom\"");
    let output = judge(&timed(&around(1.0)), &small_core, "").ok();
    assert!(change(&output, "Backend_Bound")["amount_after"].is_null());
    assert_note(&output, "different-cpus", "spr");
}

#[test]
fn a_gate_fails_only_on_a_significant_slowdown_over_its_limit() {
    let gate = |after: &[f64]| judge(&timed(&around(1.0)), &timed(after), "--fail-if-slower 3");
    assert_note(
        &gate(&around(1.05)).exits(1),
        "gate",
        "Gate failed: elapsed time went from",
    );
    assert_note(&gate(&around(1.02)).ok(), "gate", "within the limit");
    gate(&around(0.5)).ok();
    gate(&[1.0, 1.0, 1.0, 1.001, 3.0]).ok();
    gate(&[0.7, 1.5]).ok().says("Gate undecided: ");
    gate(&[1.1]).exits(1);
}

#[test]
fn an_interval_that_spans_the_limit_is_undecided_on_either_side_of_it() {
    for seconds in [1.0, 1.06] {
        let noisy = [0.9, 0.95, 1.0, 1.05, 1.1].map(|factor| factor * seconds);
        judge(&timed(&around(1.0)), &timed(&noisy), "--fail-if-slower 3")
            .ok()
            .says("Gate undecided: ")
            .says("--against");
    }
}

#[test]
fn single_runs_decide_only_a_large_change() {
    let gate = |seconds| judge(&timed(&[1.0]), &timed(&[seconds]), "--fail-if-slower 3");
    gate(1.15).ok().says("Gate undecided: ");
    gate(1.0).ok().says("Gate undecided: ");
    gate(0.7).ok().says("Gate passed: ");
    gate(1.3).exits(1).says("Gate failed: ");
}

#[test]
fn repeats_that_did_unlike_work_or_were_not_counted_decide_nothing() {
    let good = timed(&around(1.0));
    for (seconds, cause) in [
        ([3.0, 0.001, 0.001], "unlike work"),
        ([0.0; 3], "before counting began"),
    ] {
        for gate in ["--fail-if-slower 3", "--fail-if 'time > 2'"] {
            judge(&good, &timed(&seconds), gate).exits(125).says(cause);
        }
        judge(&timed(&seconds), &good, "--fail-if-slower 3")
            .exits(125)
            .says("the baseline");
    }
}

/// A saved run of five repeats, each with about this elapsed, CPU and blocked time, and parallelism.
fn threaded([elapsed, cpu, blocked, parallelism]: [f64; 4]) -> String {
    let repeats = around(1.0).map(|factor| {
        json!({"elapsed_s": elapsed * factor, "user_s": cpu * factor, "system_s": 0,
            "blocked_s": blocked * factor, "parallelism": parallelism})
    });
    let count = json!({"type": "count", "event": "cycles", "value": 1});
    let run = json!({"type": "run", "tool": "tdstat", "runs": 5, "repeats": repeats});
    format!("{count}\n{run}\n")
}

#[test]
fn sleep_and_lost_parallelism_count_and_a_neighbour_does_not() {
    let alone = threaded([1.0, 2.0, 0.0, 2.0]);
    for (case, times, verdict) in [
        ("neighbours", [2.0, 2.0, 0.0, 2.0], "passed"),
        ("a neighbour on one CPU", [2.0, 2.0, 0.0, 1.5], "undecided"),
        ("more work beside them", [2.2, 2.2, 0.0, 2.0], "failed"),
        ("sleep beside them", [2.1, 2.0, 0.1, 2.0], "failed"),
        ("a serial part", [1.25, 2.0, 0.0, 1.6], "failed"),
        ("a lock beside neighbours", [4.0, 2.0, 0.0, 1.0], "failed"),
        ("more work on more threads", [0.6, 2.4, 0.0, 4.0], "passed"),
    ] {
        let output = judge(&alone, &threaded(times), "--fail-if-slower 3");
        let said = format!("Gate {verdict}: ");
        assert!(output.stderr.contains(&said), "{case}{output}");
    }
}

#[test]
fn lost_parallelism_is_sent_to_the_waits_and_more_work_is_not() {
    let alone = threaded([1.0, 2.0, 0.0, 2.0]);
    let gate = |times| judge(&alone, &threaded(times), "--fail-if-slower 3").exits(1);
    gate([2.0, 2.0, 0.0, 1.0]).says("which wait got longer");
    gate([1.2, 2.4, 0.0, 2.0]).says("which function got slower");
}

#[test]
fn the_last_of_several_runs_is_the_baseline_unless_they_are_ranks() {
    let runs = [3.0, 0.5].map(|seconds| timed(&around(seconds)));
    let gate = |baseline: String| judge(&baseline, &timed(&around(1.5)), "--fail-if-slower 3");
    assert_note(&gate(runs.concat()).exits(1), "baseline-runs", "2 runs");

    let ranks = runs.map(|run| run.replace("\"tool\"", "\"rank\":1,\"tool\""));
    assert_note(&gate(ranks.concat()).ok(), "baseline-runs", "merged");
}

#[test]
fn the_verdict_is_on_stderr_once_in_every_format() {
    for options in ["", "-o new.jsonl", "-x,", "--format text", "-o new.md"] {
        let options = format!("--fail-if-slower 3 {options}");
        let output = judge(&timed(&around(1.0)), &timed(&around(2.0)), &options).exits(1);
        let said = "Gate failed: elapsed time went from 0.9990 s to 1.9980 s";
        assert_eq!(output.stderr.matches(said).count(), 1, "{output}");
    }
}

#[test]
fn a_failed_gate_tells_how_to_find_the_function() {
    let of = |program: &str, seconds| {
        let command = format!(r#""command":["{program}","a b"],"tool""#);
        timed(&around(seconds)).replace("\"tool\"", &command)
    };
    let gate = |before: String| judge(&before, &of("./new", 2.0), "--fail-if-slower 3").exits(1);

    gate(of("./old", 1.0)).says(
        "tdsample -g -o old.profile.jsonl -- ./old 'a b' && \
         tdsample -g --baseline old.profile.jsonl -- ./new 'a b'",
    );
    gate(of("./new", 1.0)).says("on the old build");

    let hotspot = json!({"type": "hotspot", "event": "cycles", "pmu": "cpu", "symbol": "f", "module": "m", "samples": 1, "share": 100});
    gate(format!("{hotspot}\n") + &of("./new", 1.0)).says(": tdsample --baseline before -- ./new");
}

#[test]
fn markdown_has_the_verdict_and_the_changes_and_no_markup_of_the_user() {
    let command = r#""command":["a|<b>*c*@d"],"tool""#;
    let slower = saved("spr", [12e9, 4e9], &around(1.6)).replace("\"tool\"", command);
    judge(
        &timed(&around(1.0)),
        &slower,
        "--fail-if-slower 3 --format markdown",
    )
    .exits(1)
    .prints(r"### 'a\|\<b\>\*c\*\@d'")
    .prints("\n**Gate failed: ")
    .prints("\n| time | 1.00 s | 1.60 s | +60.0% ±0.3 ▲ |\n")
    .prints("\n| Backend_Bound | 6.00 G | 12.0 G | +100.0% ");
}

#[test]
fn a_condition_takes_counts_and_times() {
    let count = |event, pmu, value: f64, role: Option<&str>| {
        let count = json!({"type": "count", "event": event, "pmu": pmu, "scope": "all", "value": value, "role": role});
        format!("{count}\n")
    };
    let run = count(
        "cpu_core/instructions/",
        "cpu_core",
        6e7,
        Some("instructions"),
    ) + &count(
        "cpu_atom/instructions/",
        "cpu_atom",
        6e7,
        Some("instructions"),
    ) + &count("page-faults:u", "software", 500.0, None)
        + &timed(&around(2.0));
    let gate = |condition| judge(&run, &run, &format!("--fail-if '{condition}'"));

    gate("instructions > 1e8")
        .exits(1)
        .says("instructions is 120000000");
    gate("instructions / time > 1e8").ok();
    gate("page-faults > 400 & Backend_Bound-Retiring > 10").exits(1);
    gate("cpu_time > 1.5").exits(1);
    gate("time > 2.001").exits(125).says("may or may not hold");
    gate("time > 2.001 & Retiring > 90").ok();
    gate("branches > 1").exits(125).says("has no branches");
}

#[test]
#[ignore = "needs vpmu"]
fn a_live_run_counts_the_events_that_a_condition_names() {
    let shell = Shell::vpmu("spr", "dram-latency");
    let gate = |condition| shell.run(&format!("tdstat --fail-if '{condition}' -- spin 0.2"));
    gate("instructions > 1e3").exits(1).node("Memory_Bound");
    gate("branch-misses > 1e15 | time > 1e3").ok();
}

#[test]
fn perfs_files_are_gated_by_what_they_have() {
    let gate = |before: &str, after: &str| judge(before, after, "--model spr --fail-if-slower 3");
    let clock = gate(
        "1000.00,msec,task-clock,1,100.00,,\n",
        "1200000000,,task-clock,1,100.00,,\n",
    )
    .exits(1);
    assert_note(
        &clock,
        "gate",
        "CPU time (there is no elapsed time) went from 1.0000 s to 1.2000 s",
    );
    assert_note(
        &gate("1000,,cycles,1,100.00,,\n", "2000,,cycles,1,100.00,,\n").exits(1),
        "gate",
        "cycles",
    );
    gate("1000,,branches,1,100.00,,\n", "1000,,branches,1,100.00,,\n")
        .exits(125)
        .says("no time or cycles");
}

#[test]
fn a_run_that_failed_or_is_cut_off_never_passes() {
    let good = timed(&around(1.0));
    let failed = good.replace("\"exit_code\":0", "\"exit_code\":3");
    judge(&good, &failed, "--fail-if-slower 3")
        .exits(125)
        .says("failed with status 3");
    judge(&failed, &good, "--fail-if-slower 3")
        .exits(125)
        .says("the baseline failed");
    judge(&good, &good[..good.len() - 9], "--fail-if-slower 3")
        .exits(125)
        .says("cut off");
    judge(&good, &failed, "--fail-if 'time > 10'")
        .exits(125)
        .says("failed with status 3");
}

#[test]
fn a_bad_baseline_is_an_error_before_the_workload_starts() {
    let (shell, good) = (Shell::new(), timed(&[1.0]));
    let run = |file: &str| {
        shell
            .run(&format!("tdstat --baseline {file} -- touch started"))
            .exits(2)
    };
    run("missing").says("baseline: missing: No such file");
    let without_run = &good[..=good.find('\n').unwrap()];
    let newer = good.replace("\"v\":1", "\"v\":2");
    for (content, cause) in [
        ("", "no counts"),
        (&good[..good.len() - 9], "cut off"),
        (without_run, "cut off"),
        (&newer, "newer"),
    ] {
        shell.write("file", content);
        run("file").says(cause);
    }
    assert!(!shell.path("started").exists());
}

#[test]
fn a_condition_holds_does_not_or_lacks_its_numbers() {
    let shell = Shell::new();
    shell.write("run", timed(&[1.0]));
    let gate = |condition: &str| shell.run(&format!("tdstat --import run --fail-if '{condition}'"));
    assert_note(
        &gate("tma_backend_bound>30").exits(1),
        "gate",
        "Backend_Bound is 60.00",
    );
    gate("Backend_Bound > 70%").ok();
    gate("Backend_Bound > 70 | Retiring < 50").exits(1);
    gate("Backend_Bound > 50 & Retiring > 50").ok();
    gate("Memory_Bound > 30")
        .exits(125)
        .says("this run has no Memory_Bound");
    gate("Memory_Bound > 30 | Retiring > 90").exits(125);
    gate("Retiring").exits(2).says("does not compare");
}

#[test]
fn a_new_comparison_replaces_a_saved_one() {
    let (old, new) = (timed(&around(1.0)), timed(&around(2.0)));
    let compared = judge(&old, &new, "--fail-if-slower 3").exits(1).stdout;
    assert_eq!(
        judge(&new, &compared, "--fail-if-slower 3").ok().stdout,
        judge(&new, &new, "--fail-if-slower 3").stdout
    );
}

#[test]
fn a_baseline_is_replaced_only_by_a_run_that_passes() {
    let shell = Shell::new();
    let old = timed(&around(1.0));
    shell.write("main.jsonl", &old);
    let gate = |seconds| {
        shell.write("run", timed(&around(seconds)));
        shell.run("tdstat --import run --baseline main.jsonl --fail-if-slower 3 -o ./main.jsonl")
    };
    gate(2.0).exits(1).says("main.jsonl.failed");
    gate(1.03).ok().says("Gate undecided");
    assert_eq!(shell.read("main.jsonl"), old);
    gate(0.5).ok();
    gate(1.0).exits(1);
}

#[test]
fn both_gates_work_on_the_software_model() {
    let shell = Shell::new();
    shell.write("instant", timed(&around(1e-3)));
    let run = |gate: &str| shell.run(&format!("tdstat --software {gate} -- sleep 0.1"));
    run("--baseline instant --fail-if-slower 3").exits(1);
    run("--fail-if 'User_Code < 99'").exits(1);
    run("--fail-if 'User_Code > 99'").ok();
    run("--fail-if 'Memory_Bound > 30'").exits(125);
}

#[test]
#[ignore = "needs vpmu"]
fn two_workloads_differ_in_the_nodes_that_moved() {
    let baseline = Shell::vpmu("spr", "mispredict")
        .run("tdstat -r3 -- spin 0.2")
        .ok()
        .stdout;
    let shell = Shell::vpmu("spr", "dram-latency");
    shell.write("main.jsonl", baseline);
    let output = shell
        .run("tdstat -r3 --baseline main.jsonl --fail-if 'L3_Miss_Bound>30' -- spin 0.2")
        .exits(1);
    assert_note(
        &output,
        "explanation",
        "Bad_Speculation > Branch_Mispredicts",
    );
    assert_note(&output, "explanation", "Backend_Bound > Memory_Bound");
    assert_eq!(change(&output, "Memory_Bound")["significant"], true);
}

#[test]
fn perfs_scaled_counts_of_a_hybrid_cpu_are_not_counted_twice() {
    let file = |big: u32| {
        format!(
            "1000,,cpu_core/cycles/,{big},{big}.00,,\n500,,cpu_atom/cycles/,{0},{0}.00,,\n",
            100 - big
        )
    };
    for model in ["adl", "spr"] {
        let cycles = change(
            &judge(&file(70), &file(20), &format!("--model {model}")).ok(),
            "cycles",
        );
        assert_eq!(
            (cycles.number("before"), cycles.number("after")),
            (850.0, 600.0),
            "{model}"
        );
    }
}

#[test]
fn a_drift_as_large_as_the_spread_of_the_repeats_fails_no_gate() {
    let noisy = |seconds: f64| timed(&[0.98, 0.99, 1.0, 1.01, 1.02].map(|factor| factor * seconds));
    assert_note(
        &judge(&noisy(1.0), &noisy(1.04), "--fail-if-slower 3").ok(),
        "gate",
        "Gate undecided",
    );
    judge(&noisy(1.0), &noisy(1.1), "--fail-if-slower 3").exits(1);
    judge(
        &timed(&around(1.0)),
        &timed(&around(1.04)),
        "--fail-if-slower 3",
    )
    .exits(1);
}

#[test]
#[ignore = "needs the vendor files"]
fn an_import_computes_the_metric_that_a_gate_names() {
    let shell = Shell::new();
    shell.write(
        "file",
        "1000,,cycles,1,100.00,,\n500,,instructions,1,100.00,,\n",
    );
    let gate = |limit: &str| {
        shell.run(&format!(
            "TDTOOLS_CATALOG=$TDTOOLS_MATERIAL/vendor tdstat --import file --model spr --fail-if '{limit}'"
        ))
    };
    gate("IPC<1").exits(1);
    gate("IPC>1").ok();
}

#[test]
fn a_program_that_hangs_until_its_timeout_passes_no_gate() {
    let shell = Shell::new();
    shell.write("slow", timed(&around(1000.0)));
    let gate = |rest: &str| {
        shell.run(&format!(
            "tdstat --software --baseline slow --fail-if-slower 3 {rest}"
        ))
    };
    gate("--timeout 50 -- sleep 100")
        .exits(125)
        .says("before it had finished");
    gate("--timeout 50 -p $$; exit")
        .exits(125)
        .says("before it had finished");
    gate("--timeout 100000 -- true").ok();
}

#[test]
fn a_single_run_of_counters_is_gated_without_its_waits_for_a_cpu() {
    let measure = "tdstat -e duration_time";
    for saving in [
        "-o main.jsonl -- sleep 0.01",
        "-- sleep 0.01 >main.jsonl",
        "-- sleep 0.01 | cat >main.jsonl",
    ] {
        let script = format!(
            "{measure} {saving}; {measure} --baseline main.jsonl --fail-if-slower 1e9 -- sleep 0.01"
        );
        assert_note(
            &Shell::new().run(&script).ok(),
            "gate",
            "less waits for a CPU",
        );
    }
}

#[test]
#[ignore = "needs vpmu"]
fn a_drilled_baseline_is_gated_without_its_waits_for_a_cpu() {
    let script = "tddrill -- spin 0.05 | cat >main; tdstat --baseline main --fail-if-slower 1e9 -- spin 0.05";
    assert_note(
        &Shell::vpmu("spr", "mispredict").run(script).ok(),
        "gate",
        "less waits for a CPU",
    );
}

#[test]
fn the_cpu_time_of_a_command_is_not_held_against_that_of_a_machine() {
    let of = |kind: &str| {
        timed(&[1.0]).replace("\"tool\"", &format!("\"target_kind\":\"{kind}\",\"tool\""))
    };
    let command = of("command").replace("\"user_s\":1.0", "\"user_s\":0.5,\"blocked_s\":0");
    let machine = of("cpus").replace("\"user_s\":1.0", "\"user_s\":8,\"blocked_s\":0");
    let output = judge(&command, &machine, "--fail-if-slower 3").ok();
    assert!(
        !output.column("change", "name").contains(&"cpu_time".into()),
        "{output}"
    );
}

#[test]
fn a_condition_passes_over_an_idle_thread() {
    let ipc = |scope, value| {
        format!(
            "{}\n",
            json!({"type": "value", "name": "IPC", "scope": scope, "value": value})
        )
    };
    let gate = |records: String| judge(&timed(&[1.0]), &records, "--fail-if 'IPC < 1'");
    gate(ipc("busy-1", Some(2.0)) + &ipc("idle-2", None)).ok();
    gate(ipc("idle-2", None)).exits(125).says("IPC is unknown");
    let cycles = json!({"type": "count", "event": "cycles", "scope": "busy-2", "value": 1e9});
    gate(format!("{cycles}\n") + &ipc("busy-1", Some(2.0)) + &ipc("busy-2", None))
        .exits(125)
        .says("busy-2");
}

#[test]
fn no_node_is_blamed_for_time_that_its_work_does_not_match() {
    let explained = |slots, elapsed: f64, cpu: f64| {
        let after = saved("spr", slots, &[elapsed; 3]);
        let after = after.replace(
            &format!("\"user_s\":{elapsed:?}"),
            &format!("\"user_s\":{cpu}"),
        );
        let message = judge(&timed(&around(1.0)), &after, "")
            .ok()
            .note("explanation")
            .text("message")
            .to_owned();
        assert!(!message.contains("Backend_Bound"), "{message}");
        message
    };
    assert!(explained([1e9, 4e9], 2.2, 0.5).contains("off the CPU or into lost parallelism"));
    assert!(explained([6.7e9, 4e9], 2.9, 1.07).contains("off the CPU or into lost parallelism"));
    assert!(explained([7e9, 4e9], 0.5, 1.1).contains("more parallel"));
    assert!(explained([6e9, 4e9], 1.5, 1.5).contains("clock speed"));
}

#[test]
fn a_total_that_one_side_lacks_on_a_core_type_is_compared_without_it() {
    let line = |pmu: &str, event: &str| format!("1000,,{pmu}/{event}/,50,50.00,,\n");
    let some = line("cpu_core", "cycles")
        + &line("cpu_core", "instructions")
        + &line("cpu_atom", "cycles");
    let all = some.clone() + &line("cpu_atom", "instructions");
    let instructions = change(&judge(&all, &some, "--model adl").ok(), "instructions");
    assert_eq!(
        (instructions.number("before"), instructions.number("after")),
        (500.0, 500.0)
    );
}

#[test]
fn other_modes_and_targets_are_compared_by_times_and_shares_alone() {
    let with = |field: &str| timed(&around(1.0)).replace("\"tool\"", &format!("{field},\"tool\""));
    for (field, old, new, words) in [
        ("mode", "all", "user", "user mode"),
        ("target_kind", "command", "cpus", "CPUs"),
    ] {
        let [old, new] = [old, new].map(|value| with(&format!("\"{field}\":\"{value}\"")));
        let output = judge(&old, &new, "").ok();
        assert_note(&output, "different-views", words);
        assert!(change(&output, "Backend_Bound")["amount_after"].is_null());
        assert!(
            !judge(&timed(&around(1.0)), &new, "")
                .ok()
                .has_note("different-views"),
            "an older run does not say"
        );
    }
    let (root, user) = ("2000,,cycles,1,100.00,,\n", "1000,,cycles:u,1,100.00,,\n");
    assert!(judge(root, user, "").ok().all("change").is_empty());
    judge(root, user, "--fail-if-slower 3").exits(125);
}

#[test]
#[ignore = "needs vpmu"]
fn a_live_run_tells_its_mode_and_target() {
    let shell = Shell::vpmu("spr", "dram-latency");
    shell.run("tdstat -l1 -o main.jsonl -- spin 0.05").ok();
    for (option, words) in [
        ("--kernel", "a command in kernel mode"),
        ("-a", "whole CPUs in all modes"),
    ] {
        let output = shell
            .run(&format!(
                "tdstat -l1 {option} --baseline main.jsonl -- spin 0.05"
            ))
            .ok();
        assert_note(&output, "different-views", words);
    }
    assert!(
        shell
            .run("tdstat -e cycles:u,instructions:u --format text -- spin 0.05")
            .ok()
            .stdout
            .contains("IPC")
    );
}
