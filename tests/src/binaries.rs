//! Fresh binaries of the five tools. `cargo test` builds only their libraries.

use serde_json::Value;
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub const TOOLS: [&str; 5] = ["pmu-list", "evgen", "tdstat", "tddrill", "tdsample"];

/// The top of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder of the tools, built once in each process, in its own profile.
pub fn binaries() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        build_tools(if cfg!(debug_assertions) {
            "dev"
        } else {
            "release"
        })
    });
    &FOLDER
}

/// Builds the tools, and gives their folder.
pub fn build_tools(profile: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // With the whole workspace selected, the dependencies get the features that they have in the tests.
    cargo.args([
        "build",
        "--workspace",
        "--message-format=json-render-diagnostics",
        "--profile",
        profile,
    ]);
    cargo
        .args(TOOLS.map(|tool| format!("--bin={tool}")))
        .current_dir(checkout());
    let built = without_cargo_variables(&mut cargo)
        .output()
        .expect("cargo runs");
    assert!(
        built.status.success(),
        "the tools do not build:\n{}",
        String::from_utf8_lossy(&built.stderr)
    );
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .flatten();
    let binary = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary
        .expect("cargo names the binaries")
        .parent()
        .unwrap()
        .into()
}

/// Some build scripts run again whenever they see another value of what cargo sets for a test.
pub fn without_cargo_variables(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|set| name.to_string_lossy().starts_with(set))
        {
            command.env_remove(name);
        }
    }
    command
}
