//! The release archive, unpacked far from the checkout.

use std::process::Command;
use tests::{Output, Shell, TOOLS, Values, checkout, material};

/// A shell with only the archive's tools, in the prefix `local`.
fn installed() -> Shell {
    let mut archive = Command::new(checkout().join("packaging/archive"));
    let built = Output::from(
        tests::without_cargo_variables(&mut archive)
            .args(["--profile", "dev", "--from"])
            .arg(material("vendor"))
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
#[ignore = "needs root, vpmu, the vendors' files, man, zsh, fish and the tools of packaging/archive"]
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

    let newest =
        "objdump -T local/bin/* | grep -o 'GLIBC_2[.][0-9]*' | cut -d. -f2 | sort -n | tail -1";
    let minor: u32 = shell.run(newest).ok().stdout.trim().parse().unwrap();
    assert!(minor <= 28, "it needs glibc 2.{minor}");
    let notices = shell.read("local/share/doc/tdtools/THIRD-PARTY.yml");
    assert!(notices.contains("package_name: perf-event2") && !notices.contains("NOT FOUND"));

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

    let simulated = shell.on("spr", "dram-latency");
    let output = simulated.run("tdstat -l6 -v -- spin 0.3").ok();
    output.node("Local_MEM").number("value");
    assert!(output.all("node").iter().any(|node| node["level"] == 6));
}
