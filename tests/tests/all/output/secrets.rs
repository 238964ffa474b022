//! Passwords and tokens on the workload's command line.

use super::{STORY, on_terminal};
use serde_json::json;
use tests::Shell;

fn story_with_secrets() -> String {
    let command = json!(["./app", "--password", "hunter2", "pg://app:hunter2@db"]);
    STORY.replace(r#"["./app","two words"]"#, &command.to_string())
}

#[test]
fn no_format_passes_a_secret_on() {
    let shell = Shell::new();
    shell.write("story", story_with_secrets());

    for format in ["json", "text", "csv", "html"] {
        for tool in ["tdstat --import story", "tdsample <story"] {
            let output = shell
                .run(&format!("{tool} --format {format}"))
                .ok()
                .prints("pg://app:***@db");
            assert!(!output.stdout.contains("hunter2"), "{output}");
        }
    }
}

#[test]
fn the_command_on_a_terminal_can_be_run() {
    let shell = Shell::new();
    let file = shell.path("a.txt");

    for arguments in [&[][..], &["-o", file.to_str().unwrap()]] {
        on_terminal(&story_with_secrets(), arguments).prints("-- ./app --password hunter2 ");
    }
    assert!(!shell.read("a.txt").contains("hunter2"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_live_run_keeps_no_secret_and_is_like_its_masked_record() {
    let shell = Shell::new();
    let command = r"-- sh -c 'API_TOKEN=hunter2 true' $'--secret=hunter2\xff'";
    let output = shell
        .run(&format!("tddrill {command} | tdsample {command}"))
        .ok();
    assert!(
        !output.stdout.contains("hunter2") && !output.stdout.contains("another command"),
        "{output}"
    );
    assert_eq!(
        output.first("run")["settings"]["command"][3],
        "--secret=***"
    );

    for format in ["perf", "firefox", "folded"] {
        let output = shell.run(&format!("tdsample --format {format} {command}"));
        assert!(!output.ok().stdout.contains("hunter2"), "{format}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_recordings_stacks_keep_no_secret_argument() {
    let shell = Shell::new().env("PGPASSWORD", "hunter2");
    // The kernel's copy of a stack ends at the first page that was never touched.
    let source = "int main(int count, char **words) {
        for (volatile char *byte = (char *)&count; byte < words[0]; byte++) *byte;
        for (volatile int i = 0; i < 50000000; i++);
    }";
    shell.compile("app", source, &[]);
    shell
        .run("tdsample --call-graph dwarf,65528 -o a.data -- ./app --token hunter2 x://a:hunter2@b")
        .ok();

    let recording = shell.run("cat a.data").stdout;
    for masked in ["--token\0*******\0", "x://a:*", "PGPASSWORD=*******\0"] {
        assert!(recording.contains(masked), "{masked}");
    }
    assert!(!recording.contains("hunter2"));
    shell.run("tdsample --import a.data").ok().prints("main");
}
