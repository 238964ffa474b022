//! Writes the Firefox Profiler's format, which shows each thread's samples over time.

use super::firefox_tables::{self as tables, Profile, SampleTable, StackTable, Task, Thread};
use crate::{
    collect::{Moment, NodeId, Tree},
    report::{NamedStacks, Report},
};
use rustc_hash::FxHashMap;
use std::io::{self, BufWriter, Write};

/// The weight of a sample that has the mean period. The format takes only whole weights.
const MEAN_WEIGHT: f64 = 100.0;

/// The interval of a profile in which no thread has two samples.
const DEFAULT_INTERVAL_NS: u64 = 1_000_000;
/// So many gaps between each thread's samples are enough to tell the interval.
const GAPS_PER_THREAD: usize = 1000;

const BUFFER_BYTES: usize = 128 << 10;

/// The samples of one thread, in the order of time. There is at least one.
struct Track<'a> {
    pid: u32,
    tid: u32,
    moments: Vec<&'a Moment>,
}

/// Writes the samples of the first event that has any.
pub fn write(report: &Report, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let samples = report.samples;
    let (start, _) = samples.span.unwrap_or_default();
    let task = |id, time: u64| Task {
        id,
        name: samples.timeline.name_of(id),
        start_ms: milliseconds(time.saturating_sub(start)),
    };

    let mut tracks = tracks(report);
    let mut process_starts = FxHashMap::default();
    for track in &tracks {
        process_starts.entry(track.pid).or_insert(track.start());
    }
    // The viewer expects each process's threads together, after its main thread.
    tracks.sort_by_key(|track| {
        (
            process_starts[&track.pid],
            track.pid,
            track.tid != track.pid,
        )
    });

    let stacks = NamedStacks::new(samples, &report.symbols);
    let mean_period = mean_of_unequal_periods(&tracks);
    let mut threads = Vec::new();
    for track in &tracks {
        let mut own_stacks = ThreadStacks::default();
        let moments = track.moments.iter();
        let stack = moments.map(|it| own_stacks.index_of(it.stack, &stacks));

        threads.push(Thread {
            samples: SampleTable {
                length: track.moments.len(),
                stack: stack.collect(),
                time_deltas: track.time_deltas(start),
                weight: mean_period.map(|mean| track.weights(mean)),
                weight_type: "samples",
            },
            stack_table: own_stacks.table(),
            identity: tables::identity(
                &task(track.pid, process_starts[&track.pid]),
                &task(track.tid, track.start()),
            ),
            functions: tables::functions(&own_stacks.names),
        });
    }

    let interval_ms = milliseconds(interval_ns(&tracks));
    let header = tables::header(&format!("tdsample: {event}"), interval_ms);
    // The JSON comes a few bytes at a time, which is slow through a `dyn Write`.
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    serde_json::to_writer(&mut out, &Profile { threads, header })?;
    out.flush()
}

/// The threads that have samples of the events that are shown, the earliest first.
fn tracks<'a>(report: &Report<'a>) -> Vec<Track<'a>> {
    let shown_events = report.main_profile_indexes();
    let is_shown = |moment: &&Moment| shown_events.contains(&(moment.event as usize));

    let mut tracks = Vec::new();
    for (&(pid, tid), moments) in &report.samples.timeline.threads {
        let mut moments: Vec<_> = moments.iter().filter(is_shown).collect();
        // A sample that waited for its stack was added late.
        moments.sort_by_key(|moment| moment.time);
        if !moments.is_empty() {
            tracks.push(Track { pid, tid, moments });
        }
    }
    tracks.sort_by_key(|track| (track.start(), track.tid));
    tracks
}

impl Track<'_> {
    fn start(&self) -> u64 {
        self.moments[0].time
    }

    fn time_deltas(&self, start_of_profile: u64) -> Vec<f64> {
        let mut deltas = Vec::with_capacity(self.moments.len());
        let mut last_time = start_of_profile;
        for moment in &self.moments {
            deltas.push(milliseconds(moment.time.saturating_sub(last_time)));
            last_time = moment.time;
        }
        deltas
    }

    fn weights(&self, mean_period: f64) -> Vec<u32> {
        let weight = |period: u64| (MEAN_WEIGHT * period as f64 / mean_period).round() as u32;
        self.moments.iter().map(|it| weight(it.period)).collect()
    }
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

/// The mean period of the samples, unless all have the same and so need no weights.
fn mean_of_unequal_periods(tracks: &[Track]) -> Option<f64> {
    let periods = || tracks.iter().flat_map(|it| &it.moments).map(|it| it.period);
    let first = periods().next()?;
    if periods().all(|period| period == first) {
        return None;
    }
    Some(periods().map(|period| period as f64).sum::<f64>() / periods().count() as f64)
}

/// The usual time between two samples of one thread. It is the median, which a thread's sleeps do not
/// lengthen.
fn interval_ns(tracks: &[Track]) -> u64 {
    let mut gaps = Vec::new();
    for track in tracks {
        let stride = track.moments.len().div_ceil(GAPS_PER_THREAD);
        for pair in track.moments.windows(2).step_by(stride) {
            gaps.push(pair[1].time - pair[0].time);
        }
    }
    if gaps.is_empty() {
        return DEFAULT_INTERVAL_NS;
    }

    let middle = gaps.len() / 2;
    let (_, &mut median, _) = gaps.select_nth_unstable(middle);
    median.max(1)
}

/// The stacks of one thread. The format has each thread number its own stacks and functions.
#[derive(Default)]
struct ThreadStacks<'a> {
    /// The stacks, whose frames are indexes into `names`.
    tree: Tree,
    names: Vec<&'a str>,
    /// The node of `tree` for each stack of addresses.
    by_address_stack: FxHashMap<NodeId, NodeId>,
    /// The index into `names` for each of the whole profile's names.
    by_profile_name: FxHashMap<usize, u32>,
}

impl<'a> ThreadStacks<'a> {
    fn index_of(&mut self, address_stack: NodeId, all: &NamedStacks<'a>) -> NodeId {
        let known = self.by_address_stack.entry(address_stack);
        *known.or_insert_with(|| {
            let frames = all.frames(all.named(address_stack)).map(|name| {
                *self.by_profile_name.entry(name).or_insert_with(|| {
                    self.names.push(all.names[name]);
                    self.names.len() as u32 - 1
                })
            });
            self.tree.extend(Tree::ROOT, frames)
        })
    }

    fn table(&self) -> StackTable {
        let nodes = &self.tree.nodes;
        let prefix = |parent| (parent != Tree::ROOT).then_some(parent);
        StackTable {
            length: nodes.len(),
            prefix: nodes.iter().map(|&(parent, _)| prefix(parent)).collect(),
            frame: nodes.iter().map(|&(_, frame)| frame).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_one_running_thread() {
        let moments = [0, 250, 500, 750, 90_000].map(|time| Moment {
            time,
            period: 1,
            event: 0,
            stack: 0,
        });
        let tracks = [1, 2, 3, 4].map(|tid| Track {
            pid: 1,
            tid,
            moments: moments.iter().collect(),
        });
        assert_eq!(interval_ns(&tracks), 250);
    }
}
