//! What the tests and the benchmark share.
//!
//! ```no_run
//! use tests::{Shell, Values};
//!
//! let output = Shell::vpmu("spr", "dram-latency").catalog().run("tdstat -l3 -- spin 1").ok();
//! assert!(output.node("Memory_Bound").number("value") > 50.0);
//! ```

mod binaries;
mod in_process;
mod material;
mod output;
pub mod parsers;
mod regions;
mod shell;
pub mod sim;
pub mod stand_in;
mod tree;
mod workloads;

pub use binaries::{TOOLS, binaries, build_tools, checkout, without_cargo_variables};
pub use in_process::InProcess;
pub use material::{material, peers, truth};
pub use output::{Output, Values};
pub use regions::{compile_two_regions, copy_region_snippets};
pub use shell::Shell;
pub use tree::{MACHINES, STEADY, Scene, TrueNode, plain_name};
pub use workloads::HARD;
