//! `-o FILE`.

use super::{STORY, on_terminal, render};
use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    thread,
};
use tests::{Output, Shell};

fn save(shell: &Shell, records: &str, name: &str) -> Output {
    render(records, &["-o", shell.path(name).to_str().unwrap()])
}

#[test]
fn the_extension_chooses_the_format() {
    let shell = Shell::new();
    for (name, start) in [
        ("a.jsonl", "{"),
        ("a", "{"),
        ("a.CSV", "type,"),
        ("a.txt", "./app"),
        ("a.html", "<!"),
        ("a.prom", "#"),
    ] {
        assert_eq!(save(&shell, STORY, name).ok().stdout, "");
        assert!(shell.read(name).starts_with(start), "{name}");
    }
    save(&shell, STORY, "a.svg")
        .exits(2)
        .says("does not write the format");
    render(STORY, &["--format", "folded"])
        .exits(2)
        .says("invalid value");
}

#[test]
fn a_file_is_replaced_through_its_link_and_keeps_its_mode() {
    let shell = Shell::new();
    fs::set_permissions(
        shell.write("real/old.jsonl", "old"),
        Permissions::from_mode(0o640),
    )
    .unwrap();
    symlink("real/old.jsonl", shell.path("link")).unwrap();
    symlink("real/new.jsonl", shell.path("dangling")).unwrap();
    save(&shell, STORY, "link").ok();
    save(&shell, STORY, "dangling").ok();
    assert_eq!(
        [shell.read("real/old.jsonl"), shell.read("real/new.jsonl")],
        [STORY; 2]
    );
    assert_eq!(
        fs::metadata(shell.path("link"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[test]
fn an_error_leaves_the_old_file_and_nothing_else() {
    let shell = Shell::new();
    shell.write("out/old.jsonl", "old");
    save(&shell, &format!("{}bad", STORY.repeat(50)), "out/old.jsonl").exits(2);
    assert_eq!(shell.read("out/old.jsonl"), "old");
    assert_eq!(fs::read_dir(shell.path("out")).unwrap().count(), 1);
}

#[test]
fn a_failed_or_interrupted_workload_is_set_aside() {
    let interrupted = STORY.replace(r#""exit_code":0"#, r#""exit_code":0,"interrupted":true"#);
    for records in [
        &STORY.replace(r#""exit_code":0"#, r#""exit_code":3"#),
        &interrupted,
    ] {
        let shell = Shell::new();
        shell.write("old.jsonl", "old");
        save(&shell, records, "old.jsonl").says("old.jsonl.failed");
        save(&shell, records, "new.jsonl").says("new.jsonl.failed");
        assert_eq!(
            [&shell.read("old.jsonl"), &shell.read("old.jsonl.failed")],
            ["old", records]
        );
        assert!(!shell.path("new.jsonl").exists());
    }
    let (shell, watched) = (
        Shell::new(),
        interrupted.replace(r#"["./app","two words"]"#, "[]"),
    );
    save(&shell, &watched, "watched.jsonl").ok();
    assert_eq!(
        shell.read("watched.jsonl"),
        watched,
        "an interrupt is how watching a live target ends"
    );
}

#[test]
fn a_place_that_cannot_be_written_is_an_error() {
    let shell = Shell::new();
    for name in ["missing/a.jsonl", "home", "missing/"] {
        save(&shell, "bad input that is never read", name)
            .exits(2)
            .says("cannot write");
    }
    render(STORY, &["-o", "/dev/full"])
        .exits(125)
        .says("No space left");
}

#[test]
fn streams_are_written_directly() {
    assert_eq!(render(STORY, &["-o", "-"]).ok().stdout, STORY);
    let shell = Shell::new();
    shell.run("mkfifo fifo").ok();
    thread::scope(|scope| {
        scope.spawn(|| save(&shell, STORY, "fifo").ok());
        assert_eq!(shell.read("fifo"), STORY);
    });
}

#[test]
fn the_name_may_hold_the_host() {
    let shell = Shell::new();
    save(&shell, STORY, "%h-100%%-5%.jsonl").ok();
    assert_eq!(
        shell.read(&format!(
            "{}-100%-5%.jsonl",
            shared::machine::fleet::hostname()
        )),
        STORY
    );
}

#[test]
fn a_terminal_still_gets_the_summary() {
    let shell = Shell::new();
    on_terminal(STORY, &["-o", shell.path("a.jsonl").to_str().unwrap()])
        .ok()
        .prints("Bottleneck:")
        .says("Wrote ");
    assert_eq!(shell.read("a.jsonl"), STORY);
}

#[test]
#[ignore = "needs root, to hide /proc"]
fn a_file_that_cannot_be_named_afterwards_is_copied_into_place() {
    let shell = Shell::new();
    fs::set_permissions(
        shell.write("out/a.jsonl", "old"),
        Permissions::from_mode(0o640),
    )
    .unwrap();
    let list = "pmu-list --model spr --metrics";
    shell
        .run(&format!(
            "unshare --mount sh -c 'mount -t tmpfs none /proc && {list} -o out/a.jsonl'"
        ))
        .ok();
    assert_eq!(
        shell
            .run(&format!(
                "{list} | cmp - out/a.jsonl && stat -c %a out/* && ls -A out"
            ))
            .stdout,
        "640\na.jsonl\n"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn no_output_takes_the_place_of_an_input() {
    let shell = Shell::new();
    shell.run("tdstat -o run.jsonl -- true && tdsample -o run.data -- true && pmu-list --pmus -o machine").ok();
    shell.run("ln -s run.data soft && ln run.data hard && cp run.jsonl old.failed && cp /bin/true app").ok();
    shell.run("tdsample -o app.data -- ./app").ok();
    let contents = || {
        shell
            .run("find . -maxdepth 1 -type f | sort | xargs cksum")
            .ok()
            .stdout
    };
    let before = contents();
    for command in [
        "tdsample --import run.data --json -o run.data",
        "tdsample --import run.data -o soft",
        "tdsample --import soft -o hard",
        "tdsample --import - -o soft <run.data",
        "tdsample -o app -- ./app",
        "tdsample --import app.data -o app",
        "tdstat --import old.failed run.jsonl -o ./run.jsonl",
        "tdstat --baseline run.jsonl --format text -o run.jsonl -- true",
        "tdstat --baseline old.failed -o old -- false",
        "tdstat --stdin machine -o machine -- cat",
        "tdstat --machine machine --import run.jsonl -o machine",
        "PATH=$PATH:. tddrill -o app -- app",
        "evgen --machine machine -o machine cpu-clock",
        "pmu-list --machine machine -o machine",
    ] {
        shell
            .run(command)
            .exits(2)
            .says("would overwrite the input");
        assert_eq!(contents(), before, "{command}");
    }
    shell.run("tdstat --stdin /dev/null -o /dev/null -- true && tdstat --baseline run.jsonl -o run.jsonl -- true").ok();
    assert_ne!(contents(), before);
}

#[test]
fn no_output_takes_the_place_of_a_file_that_the_command_names() {
    let shell = Shell::new();
    shell.write("home/my data", "kept");
    shell
        .run("ln -s 'home/my data' soft && ln 'home/my data' hard")
        .ok();

    for command in [
        "wc 'home/my data'",
        "wc soft",
        "app --input=./hard",
        "app -fsoft",
        "app sqlite:///soft",
        "app '--db=sqlite://hard?mode=rw'",
        "app --inputs=a,hard",
        "dd 'if=home/my data'",
        "sh -c 'true;wc<soft|cat'",
        r#"sh -c 'wc <"home/my data"; true'"#,
        r"sh -c 'wc ~/my\ data'",
        r#"python3 -c "open('home/my data')""#,
    ] {
        for tool in ["tdstat", "tddrill", "tdsample"] {
            shell
                .run(&format!("{tool} -o 'home/my data' -- {command}"))
                .exits(2)
                .says("would overwrite");
        }
    }
    assert_eq!(shell.read("home/my data"), "kept");

    shell
        .run("tdstat -o new -- sh -c 'echo >./new'")
        .exits(2)
        .says("would overwrite");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_command_is_run_again_over_its_old_result() {
    Shell::new()
        .run("for time in 1 2; do tdstat -o true -- true . true.c '*' || exit; done")
        .ok();
}

#[test]
fn a_result_that_is_cut_short_spares_a_whole_one() {
    let shell = Shell::new();
    let timed_out = STORY.replace(r#""exit_code":0"#, r#""exit_code":0,"timed_out":true"#);

    shell.write("whole.jsonl", STORY);
    save(&shell, &timed_out, "whole.jsonl")
        .ok()
        .says("whole.jsonl.failed");
    assert_eq!(shell.read("whole.jsonl"), STORY);
    assert_eq!(shell.read("whole.jsonl.failed"), timed_out);

    // A server is measured with --timeout every time.
    let later = timed_out.replace("box", "later");
    save(&shell, &timed_out, "server.jsonl").ok();
    save(&shell, &later, "server.jsonl").ok();
    assert_eq!(shell.read("server.jsonl"), later);

    shell.write("cut", &STORY[..STORY.len() - 20]);
    shell.write(
        "failed",
        STORY.replace(r#""exit_code":0"#, r#""exit_code":3"#),
    );
    for input in ["cut", "failed"] {
        shell
            .run(&format!("tdstat --import {input} -o whole.jsonl"))
            .says("whole.jsonl.failed");
        assert_eq!(shell.read("whole.jsonl"), STORY);
        shell
            .run(&format!(
                "tdstat --import {input} -o {input}.txt && test -s {input}.txt"
            ))
            .ok();
    }

    let watched = timed_out.replace(r#"["./app","two words"]"#, "[]");
    save(&shell, &watched, "whole.jsonl").ok();
    assert_eq!(shell.read("whole.jsonl"), watched);

    let before_its_time = r#""interrupted":true,"settings":{"timeout_ms":9000}"#;
    save(
        &shell,
        &watched.replace(r#""timed_out":true"#, before_its_time),
        "whole.jsonl",
    )
    .ok();
    assert_eq!(shell.read("whole.jsonl"), watched);
}

/// The content of the file in which an error says that the result is.
pub fn rescued(shell: &Shell, output: Output) -> String {
    let output = output.exits(125).says("The result is in ");
    let (_, path) = output.stderr.split_once("The result is in ").unwrap();
    shell.read(path.trim_end())
}

#[test]
fn a_result_whose_folder_has_gone_is_kept_elsewhere() {
    let shell = Shell::new();
    shell.write("story", STORY);
    // The tool opens the FIFO after its output, so the folder goes between the two ends of that.
    let output = shell.run(
        "mkdir out; mkfifo in; (exec >in; rmdir out; cat story) &
        TMPDIR=$PWD tdstat --import in -o out/a.jsonl",
    );
    assert_eq!(
        rescued(&shell, output),
        shell.run("tdstat --import story").stdout
    );
}

#[test]
#[ignore = "needs root, to mount"]
fn a_result_that_fills_the_disk_is_kept_elsewhere() {
    let shell = Shell::new();
    let output = shell.run(
        "mkdir out; TMPDIR=$PWD unshare --mount sh -c 'mount -t tmpfs -o size=4k none out &&
        pmu-list --model spr --metrics -o out/a.jsonl'",
    );
    assert_eq!(
        rescued(&shell, output),
        shell.run("pmu-list --model spr --metrics").stdout
    );
}

#[test]
#[ignore = "needs root, to mount"]
fn a_bind_mounted_file_is_written_in_place() {
    let shell = Shell::new();
    shell.write("story", STORY);
    shell.write("host", "old ".repeat(10_000));
    shell.write("inside", "");
    shell
        .run("unshare --mount sh -c 'mount --bind host inside && tdstat --import story -o inside'")
        .ok();
    assert_eq!(
        shell.read("host"),
        shell.run("tdstat --import story").stdout
    );
}

#[test]
#[ignore = "needs root and perf_event_open"]
fn root_leaves_nothing_of_its_own_in_a_users_home() {
    let shell = Shell::new();
    shell.run("chown 65534 home").ok();
    shell
        .run("tdsample -o home/a.data -- dd if=/dev/urandom of=/dev/null bs=1M count=50")
        .ok();
    shell
        .run("pmu-list --fetch --from ./nowhere")
        .exits(2)
        .says("without sudo");
    assert_eq!(
        shell.run("find home -mindepth 1 -printf '%p %U'").stdout,
        "home/a.data 65534"
    );
}

#[test]
#[ignore = "needs root"]
fn root_reads_no_cache_that_a_user_could_have_written() {
    use shared::cache::{Builder, Cache};

    let shell = Shell::new();
    for (change, is_read) in [("true", true), ("chown 65534", false), ("chmod o+w", false)] {
        Builder::new(b"key").finish().save(&shell.path("cache"));
        shell.run(&format!("{change} cache")).ok();
        assert_eq!(
            Cache::open(&shell.path("cache"), b"key").is_some(),
            is_read,
            "{change}"
        );
    }
}
