//! The trees that toplev and perf give, and the columns that set ours beside them.

use crate::mean;
use std::collections::HashMap;
use tests::{TrueNode, Values, plain_name};

/// The nodes for which the peers have other formulas or constants.
const OTHER_FORMULAS: [(&str, &str); 3] = [
    (
        "spr",
        "mem_bandwidth mem_latency lock_latency l2_hit_latency l3_hit_latency contested_accesses data_sharing",
    ),
    ("icx", "ports_utilized_0 ports_utilization data_sharing"),
    ("", "false_sharing"),
];

pub const PEERS: [Peer; 2] = [Peer::Toplev, Peer::Perf];
/// The end of the header of a table whose rows end with [`Score::cells`].
pub const COLUMNS: &str = "toplev | perf | Intervals that hold | Mean half-width |";

#[derive(Clone, Copy)]
pub enum Peer {
    Toplev,
    Perf,
}

impl Peer {
    /// The command that measures all levels of a workload into a file.
    pub fn command(self, machine: &str, file: &str, workload: &str) -> String {
        let groups = if machine.starts_with("zen") {
            "PipelineL1,PipelineL2"
        } else {
            "TopdownL1,TopdownL2,TopdownL3,TopdownL4,TopdownL5,TopdownL6"
        };
        match self {
            Self::Toplev => {
                format!("toplev -l6 -S --no-uncore -v --no-desc -x, -o {file} {workload}")
            }
            Self::Perf => format!("perf stat -j -D 1 -M {groups} -o {file} {workload}"),
        }
    }

    /// The name and the percent of the node in a line of that file.
    fn node(self, line: &str) -> Option<(String, f64)> {
        match self {
            Self::Toplev => {
                let mut cells = line.split(',');
                let name = plain_name(cells.next()?.rsplit('.').next()?);
                Some((name, cells.next()?.parse().ok()?))
            }
            Self::Perf => {
                let record: serde_json::Value = serde_json::from_str(line).ok()?;
                let name = plain_name(record["metric-unit"].as_str()?.rsplit(' ').next()?);
                Some((name, record["metric-value"].as_str()?.parse().ok()?))
            }
        }
    }
}

/// Whether the peers compute a node as we do.
pub fn is_comparable(machine: &str, node: &TrueNode) -> bool {
    !OTHER_FORMULAS.iter().any(|(family, names)| {
        machine.starts_with(family) && names.split(' ').any(|name| name == node.name)
    })
}

/// The distances from the truth over many nodes and runs, in points.
#[derive(Default)]
pub struct Score {
    /// Each of ours, with the half-width of its interval.
    ours: Vec<(f64, f64)>,
    peers: [Vec<f64>; 2],
}

impl Score {
    pub fn add_ours(&mut self, records: &[serde_json::Value], truth: &[TrueNode]) {
        for node in truth {
            let record = node.among(records).expect("every node has a record");
            let error = (record.number("value") - node.value).abs();
            self.ours.push((error, record.number("error")));
        }
    }

    /// A node that a peer leaves out does not count against it.
    pub fn add_peer(&mut self, peer: Peer, file: &str, truth: &[TrueNode]) {
        let values: HashMap<_, _> = file.lines().filter_map(|line| peer.node(line)).collect();
        let error = |node: &TrueNode| Some((values.get(&node.name)? - node.value).abs());
        let errors = truth.iter().filter_map(error);
        self.peers[peer as usize].extend(errors.filter(|error| error.is_finite()));
    }

    /// Our mean error, and then the [`COLUMNS`].
    pub fn cells(&self) -> String {
        let [toplev, perf] = self.peers.each_ref().map(|errors| match errors[..] {
            [] => "–".into(),
            _ => format!("{:.2}", mean(errors.iter().copied())),
        });
        let ours = || self.ours.iter();
        let error = mean(ours().map(|(error, _)| *error));
        let held = 100.0 * mean(ours().map(|(error, width)| f64::from(error <= width)));
        let width = mean(ours().map(|(_, width)| *width));
        format!("{error:.2} | {toplev} | {perf} | {held:.0}% | {width:.2}")
    }
}
