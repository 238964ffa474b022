//! `--describe`: what a node or metric means, and what to do about it.

use crate::Cli;
use shared::{
    Error, Result,
    catalog::{Catalog, SOFTWARE},
    error::{Kind, nearest},
    render::{Output, View},
    tool::Host,
};

pub fn run(name: &str, cli: &Cli, host: &mut Host) -> Result<u8> {
    todo!()
}
