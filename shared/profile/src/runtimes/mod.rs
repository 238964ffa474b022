//! Gets Node, Java and Python to name their own functions.
//!
//! Such a runtime lists its functions in `/tmp/perf-PID.map`, but only if a *switch* tells it to.
//! Each switch is a variable, so it also reaches a runtime that a wrapper starts.
//!
//! ```text
//! tdsample -- npm test         with NODE_OPTIONS=--max-old-space-size=4096
//!
//! before the run   `detect` finds that npm is a script of Node's
//!                  `Switches` puts the switch in front of the user's NODE_OPTIONS, with a note
//! during it        the collector notes each process that maps Node
//! after it         the collector reads their maps, and `Switches` removes them
//! ```
//!
//! All that differs between the runtimes is in the table [`RUNTIMES`]. Nothing is run to find out
//! what a command is, since that could have effects.

mod detect;
mod known;
mod switches;

pub use known::{RUNTIMES, Runtime};
pub use switches::{Purpose, RuntimeArgs, Switches};
