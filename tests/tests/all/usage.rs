//! What all five command lines have in common.

use tests::{Shell, TOOLS};

#[test]
fn each_tool_gives_its_version_and_refuses_an_unknown_option() {
    let shell = Shell::new();
    for tool in TOOLS {
        shell
            .exec(&[tool, "--version"])
            .ok()
            .prints(&format!("{tool} {}", env!("CARGO_PKG_VERSION")));
        shell
            .exec(&[tool, "--no-such-option"])
            .exits(2)
            .says("--no-such-option");
    }
}
