//! Node, Java and Python, and the switches that make them name their functions.

use std::{env, path::Path};
use tests::{Output, Shell, Values};

const JS: &str = "#!/usr/bin/env node
function slowSum(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += i % 7;
  return sum;
}
require('fs').writeFileSync('pid', `${process.pid}`);
slowSum(3e8);";

const JAVA: &str = r#"
import java.nio.file.*;
public class App {
    static long slowSum(long n) { long sum = 0; while (n-- > 0) sum += n % 7; return sum; }
    public static void main(String[] arguments) throws Exception {
        slowSum(20_000_000);
        Files.writeString(Path.of("pid"), "" + ProcessHandle.current().pid());
        System.err.println(slowSum(Long.parseLong(arguments[0])));
    }
}"#;

const PYTHON: &str = "import os
def slow_sum(n):
    total = 0
    for i in range(n): total += i % 7
open('pid', 'w').write(str(os.getpid()))
slow_sum(10_000_000)";

#[track_caller]
fn assert_hottest(output: &Output, name: &str) {
    assert!(
        output.first("hotspot").text("symbol").contains(name),
        "{output}"
    );
}

fn map_is_left(shell: &Shell) -> bool {
    Path::new(&format!("/tmp/perf-{}.map", shell.read("pid"))).exists()
}

fn with_java() -> Shell {
    let shell = Shell::new();
    shell.write("App.java", JAVA);
    shell.run("javac App.java").ok();
    shell
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_switch_is_added_to_the_users_variable_unless_it_is_forbidden_or_unsafe() {
    let shell = Shell::new()
        .env("JAVA_TOOL_OPTIONS", "-Xmx1g")
        .env("NODE_OPTIONS", "--a");
    shell.write(
        "java",
        "#!/bin/sh\necho \"$JAVA_TOOL_OPTIONS/$NODE_OPTIONS\" >seen",
    );
    shell.run("chmod +x java; cp java node").ok();

    let java = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
                -XX:+DumpPerfMapAtExit -Xmx1g/--a";
    let node = "-Xmx1g/--perf-basic-prof-only-functions --a";
    let unchanged = "-Xmx1g/--a";
    for (command, expected) in [
        ("tdsample -- ./java", java),
        ("tddrill -- env A=1 ./java", java),
        ("tdsample --runtime node -- ./java", node),
        ("tdsample --runtime none -- ./java", unchanged),
        ("tddrill --no-sample -- ./java", unchanged),
        ("tdstat -- ./java", unchanged),
        ("tdsample -- ./node", unchanged),
    ] {
        let output = shell.run(command).ok();
        assert_eq!(shell.read("seen").trim(), expected, "{command}");
        assert_eq!(
            output.has_note("runtime-switch"),
            expected != unchanged,
            "{command}"
        );
        assert_eq!(
            output.has_note("runtime-switch-withheld"),
            command.ends_with("node")
        );
    }
}

#[test]
#[ignore = "needs perf_event_open and Node"]
fn node_names_its_functions_and_leaves_nothing_behind() {
    let shell = Shell::new();
    shell.write("work/app.js", JS);
    for command in ["tdsample -- node app.js", "tddrill -- ./app.js"] {
        let output = shell
            .run(&format!("cd work; chmod +x app.js; {command}; mv pid .."))
            .ok();
        assert_hottest(&output, "slowSum");
        assert!(!map_is_left(&shell), "{command}");
        assert_eq!(shell.run("ls work").stdout, "app.js\n");
    }
}

#[test]
#[ignore = "needs root and Node"]
fn node_still_starts_where_it_cannot_write_a_map() {
    let script =
        "cd /; unshare -m sh -c 'mount --bind /tmp /tmp && mount -o remount,ro,bind /tmp &&
                                          tdsample -- node -p 6*7'";
    let output = Shell::new().run(script).ok().says("42");
    assert!(output.has_note("runtime-switch-withheld"), "{output}");
}

#[test]
#[ignore = "needs perf_event_open and Node"]
fn a_map_stays_if_the_user_asked_for_it_or_a_recording_needs_it() {
    let shell = Shell::new();
    shell.write("app.js", JS);
    for command in [
        "tdsample -- node --perf-basic-prof app.js",
        "tdsample -o run.data -- node app.js >&2; tdsample --import run.data",
    ] {
        let script = format!("{command}; rm /tmp/perf-$(cat pid).map");
        assert_hottest(&shell.run(&script).ok(), "slowSum");
    }
}

#[test]
#[ignore = "needs perf_event_open and Node"]
fn nodes_jitdump_gives_lines() {
    let shell = Shell::new();
    shell.write("app.js", JS);
    let output = shell.run("tdsample -- node --perf-prof app.js").ok();

    assert_hottest(&output, "slowSum");
    assert_eq!(output.first("hotspot")["lines"][0]["line"], 4, "{output}");
}

#[test]
#[ignore = "needs perf_event_open and JDK 17"]
fn java_names_its_functions_and_leaves_nothing_behind() {
    let shell = with_java();
    for tool in ["tdsample -g", "tddrill"] {
        assert_hottest(
            &shell.run(&format!("{tool} -- java App 400000000")).ok(),
            "App.slowSum",
        );
        assert!(!map_is_left(&shell), "{tool}");
    }
}

#[test]
#[ignore = "needs perf_event_open and JDK 17"]
fn the_step_for_a_running_java_works() {
    let script = r#"java App 99999999999 & trap 'kill $!; rm -f /tmp/perf-$!.map' EXIT
        until [ -s pid ]; do sleep 0.05; done
        step=$(tdsample -p $! --timeout 500 | grep -o 'jcmd [0-9]* Compiler.perfmap')
        $step >&2 && tdsample -p $! --timeout 500"#;
    assert_hottest(&with_java().run(script).ok(), "App.slowSum");
}

#[test]
#[ignore = "needs perf_event_open, and Python 3.12 or later in TDTOOLS_PYTHON"]
fn tddrill_names_the_command_that_gives_pythons_functions() {
    let python = env::var("TDTOOLS_PYTHON").expect("TDTOOLS_PYTHON is set");
    let shell = Shell::new();
    shell.write("my app.py", PYTHON);

    let drilled = shell
        .run(&format!("tddrill --timeout 60000 -- {python} 'my app.py'"))
        .ok();
    assert!(!drilled.has_note("runtime-switch"), "{drilled}");
    let note = drilled.note("interpreter-only");
    let (_, command) = note.text("fix").split_once(": ").unwrap();

    assert!(
        command.starts_with("tdsample --timeout 60000 -- "),
        "{command}"
    );

    let sampled = shell.run(command).ok();
    assert_hottest(&sampled, "py::slow_sum:");
    assert_hottest(&sampled, "my app.py");
    assert!(!sampled.has_note("interpreter-only"), "{sampled}");
    assert!(!map_is_left(&shell));
}

#[test]
#[ignore = "needs Python 3.12 or later in TDTOOLS_PYTHON"]
fn a_wait_has_pythons_own_function_if_the_switch_is_on() {
    let python = env::var("TDTOOLS_PYTHON").expect("TDTOOLS_PYTHON is set");
    let shell = Shell::new();
    let program = "import os, time\ndef nap(): time.sleep(0.05)\nfor _ in range(10): nap()\n\
                   open('pid', 'w').write(str(os.getpid()))";
    shell.write("app.py", program);

    let script =
        format!("tdsample --waits -- {python} -X perf app.py; rm /tmp/perf-$(cat pid).map");
    let output = shell.run(&script).ok();
    let caller = &output.first("wait")["caller"];
    assert!(caller.text("symbol").starts_with("py::nap:"), "{output}");
}

#[test]
#[ignore = "needs perf_event_open and JDK 17"]
fn javas_sleep_is_a_sleep() {
    let shell = Shell::new();
    let program = "public class Nap { public static void main(String[] arguments) \
                   throws Exception { Thread.sleep(1500); } }";
    shell.write("Nap.java", program);

    let output = shell.run("javac Nap.java && tddrill -- java Nap").ok();
    assert_eq!(output.first("finding").texts("path"), ["Blocked", "Sleep"]);
}
