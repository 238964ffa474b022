//! serde_json.

pub mod import;
pub mod judge;
pub mod listen;

use shared::{Result, tool::Host};

#[derive(Debug, clap::Parser)]
#[command(version, about)]
pub struct Cli {}

pub fn run(_cli: Cli, _host: &mut Host) -> Result<u8> {
    todo!()
}
