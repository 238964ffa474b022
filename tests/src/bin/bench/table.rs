//! Each cell has our median, then that of the fastest peer.

use crate::job::{Job, Measured};

pub const HEAD: &str = "\
| Job | Peer | Wall, ms | CPU, ms | Peak, MB | Opens + reads + ioctls | Ratio | Target |
|---|---|--:|--:|--:|--:|--:|--:|";

pub fn row(job: &Job, results: &[Measured]) -> String {
    let cost = |result: &Measured| {
        if job.by_cpu_time {
            result.timing.cpu_s
        } else {
            result.timing.wall_s
        }
    };
    let (ours, peers) = results.split_first().unwrap();
    let peer = peers.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
    let both = |cell: fn(&Measured) -> String| {
        [ours]
            .into_iter()
            .chain(peer)
            .map(cell)
            .collect::<Vec<_>>()
            .join(" / ")
    };
    let has_calls = results
        .iter()
        .filter_map(|result| result.calls)
        .any(|calls| calls != [0.0; 3]);
    let calls = |result: &Measured| {
        result
            .calls
            .unwrap_or_default()
            .map(|count| count.to_string())
            .join("+")
    };
    let ratio = peer.map(|peer| cost(peer) / cost(ours));
    let cells = [
        job.name.replace('|', "\\|"),
        peer.map(|peer| peer.program.clone()).unwrap_or_default(),
        both(|result| format!("{:.1}", result.timing.wall_s * 1e3)),
        both(|result| format!("{:.1}", result.timing.cpu_s * 1e3)),
        both(|result| format!("{:.0}", result.timing.peak_bytes / 1e6)),
        if has_calls {
            both(calls)
        } else {
            String::new()
        },
        ratio
            .map(|ratio| format!("{ratio:.1}x{}", if job.by_cpu_time { " CPU" } else { "" }))
            .unwrap_or_default(),
        ratio
            .zip(job.target)
            .map(|(ratio, target)| {
                format!("{target}x{}", if ratio < target { " MISSED" } else { "" })
            })
            .unwrap_or_default(),
    ];
    format!("| {} |", cells.join(" | "))
}
