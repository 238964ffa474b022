//! The release archive, unpacked far from the checkout.

use std::process::Command;
use tests::{Output, Shell, TOOLS, checkout};

/// A shell with only the archive's tools, in the prefix `local`.
fn installed() -> Shell {
    let mut archive = Command::new(checkout().join("packaging/archive"));
    let built = Output::from(
        tests::without_cargo_variables(&mut archive)
            .arg("dev")
            .output()
            .unwrap(),
    )
    .ok();
    let shell = Shell::with_tools("local/bin".as_ref())
        .env("ARCHIVE", checkout().join(built.stdout.trim()));
    shell
        .run("mkdir local && tar -xf \"$ARCHIVE\" --strip-components=1 -C local")
        .ok();
    shell
}

#[test]
#[ignore = "needs root, man, zsh and fish"]
fn the_archive_works_with_no_checkout_no_home_and_no_network() {
    let shell = installed().env("CHECKOUT", checkout());
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    let alone = "mount -t tmpfs none \"$CHECKOUT\" && tddrill -- ./work busy 0.3 | tdsample -- ./work busy 0.3";
    let output = shell
        .exec(&[
            "unshare", "--mount", "--net", "bash", "-o", "pipefail", "-c", alone,
        ])
        .ok();
    output.first("finding");
    assert_eq!(output.first("hotspot")["symbol"], "busy");

    for tool in TOOLS {
        let manual = shell
            .run(&format!(
                "LC_ALL=C man --warnings -M local/share/man {tool}"
            ))
            .ok()
            .prints("--json");
        assert_eq!(manual.stderr, "");
        let bash = format!(
            ". local/share/bash-completion/completions/{tool}.bash; COMP_WORDS=({tool} --js) COMP_CWORD=1
            $(complete -p {tool} | grep -o '_[a-z_-]*' | head -1) {tool} --js {tool}; echo $COMPREPLY"
        );
        shell.run(&bash).ok().prints("--json");
        let fish = format!(
            "source local/share/fish/vendor_completions.d/{tool}.fish; complete -C '{tool} --js'"
        );
        shell
            .exec(&["fish", "--no-config", "-c", &fish])
            .ok()
            .prints("--json");
        shell
            .run(&format!("zsh -n local/share/zsh/site-functions/_{tool}"))
            .ok();
    }
}
