//! Samples into functions, lines and stacks.
//!
//! Kernel records come from the live `sampler` or from a `perfdata` file. `decode` reads them and `collect` adds them up by
//! address. Then `symbols` names each address once, and `report` or `export` writes the result.

#![deny(missing_docs)]

pub mod collect;
pub mod decode;
pub mod export;
pub mod files;
pub mod perfdata;
pub mod report;
pub mod runtimes;
pub mod sampler;
pub mod symbols;
pub mod waits;
