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
