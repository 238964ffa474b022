//! The fuzzers' seeds, among them the smallest input of each failure that they have found.

use std::fs;
use tests::{checkout, parsers};

#[test]
fn no_seed_makes_a_parser_panic() {
    for folder in fs::read_dir(checkout().join("fuzz/seeds"))
        .unwrap()
        .map(Result::unwrap)
    {
        let (_, parse) = parsers::ALL
            .into_iter()
            .find(|(name, _)| folder.file_name() == *name)
            .unwrap();
        for seed in fs::read_dir(folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            println!("{}", seed.display());
            parse(&fs::read(seed).unwrap());
        }
    }
}
