//! What the ignored tests need from outside the checkout.

use serde_json::Value;
use std::{env, fs, path::PathBuf, process::Command};

/// A path under `TDTOOLS_MATERIAL`, the folder with `vendor/`, `vpmu/`, `silicon/` and `recordings/`.
pub fn material(path: &str) -> PathBuf {
    let path = folder_from("TDTOOLS_MATERIAL").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// `TDTOOLS_PEERS`, the folder with `perf` and `toplev`.
pub fn peers() -> PathBuf {
    folder_from("TDTOOLS_PEERS")
}

fn folder_from(variable: &str) -> PathBuf {
    let folder = env::var_os(variable).unwrap_or_else(|| panic!("this needs {variable}"));
    fs::canonicalize(&folder)
        .unwrap_or_else(|error| panic!("{variable}={}: {error}", folder.display()))
}

/// What a perfect tool reports under vpmu: `truth[pmu][node]["value"]` and `truth["bottleneck"][pmu]`.
pub fn truth(machine: &str, workload: &str, options: &[&str]) -> Value {
    let mut command = Command::new(material("vpmu/truth"));
    let output = command
        .args(["--machine", machine, "--workload", workload])
        .args(options)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "truth failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}
