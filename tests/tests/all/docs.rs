//! Runs the commands that the manual shows.
//!
//! A page's `sh` blocks run in order in one folder, which has `examples/` and a short program as `./app` and
//! `./bench`, and no network. A block that cannot run so, because it installs or never ends, is fenced as `sh not-run`.

use std::{fs, path::PathBuf, thread};
use tests::{Shell, checkout};

const APP: &str = r#"
#include <time.h>
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        for (volatile int i = 0; i < 200000; i++) {}
}"#;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(checkout().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let top = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| checkout().join(name));
    docs.chain(top)
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect()
}

fn blocks(page: &str) -> Vec<&str> {
    page.split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect()
}

fn failures(page: PathBuf) -> Vec<String> {
    let shell = Shell::vpmu("spr", "dram-latency").catalog().peers();
    for name in ["app", "bench"] {
        shell.compile(name, APP, &[]);
    }
    for file in [
        "Makefile",
        "slow.c",
        "fast.c",
        "locked.c",
        "regions/region.h",
        "regions/requests.c",
    ]
    .map(|name| format!("examples/{name}"))
    {
        shell.write(&file, fs::read(checkout().join(&file)).unwrap());
    }
    let run = |block: &str| {
        let output = shell.exec(&[
            "unshare", "--net", "timeout", "300", "bash", "-e", "-o", "pipefail", "-c", block,
        ]);
        (output.status != 0).then(|| {
            format!(
                "{}:\n{block}status {}\n{:.2000}",
                page.display(),
                output.status,
                output.stderr
            )
        })
    };
    blocks(&fs::read_to_string(&page).unwrap())
        .into_iter()
        .filter_map(run)
        .collect()
}

#[test]
#[ignore = "needs vpmu, the vendors' files, perf, jq and make"]
fn the_commands_in_the_manual_run() {
    assert!(!blocks(&fs::read_to_string(checkout().join("docs/recipes.md")).unwrap()).is_empty());
    let runs: Vec<_> = pages()
        .into_iter()
        .map(|page| thread::spawn(|| failures(page)))
        .collect();
    let failures: Vec<_> = runs
        .into_iter()
        .flat_map(|run| run.join().unwrap())
        .collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn the_links_in_the_manual_lead_to_files() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        let missing =
            links.filter(|link| !link.contains(':') && !page.parent().unwrap().join(link).exists());
        broken.extend(missing.map(|link| format!("{} links to {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
