//! Writes the Firefox profiler's format, which shows each thread's samples over time.

use crate::{
    collect::{Moment, NodeId, Samples},
    report::{NamedStacks, Report},
};
use fxprof_processed_profile::{
    CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, ProcessHandle, Profile,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use rustc_hash::FxHashMap;
use std::{
    io::{self, BufWriter, Write},
    time::SystemTime,
};

/// The weight of a sample that has the mean period. The format takes only whole weights.
const MEAN_WEIGHT: f64 = 100.0;

/// The interval of a profile in which no thread has two samples.
const DEFAULT_INTERVAL_NS: u64 = 1_000_000;

/// Writes the samples of the first event that has any.
pub fn write(report: &Report, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let samples = report.samples;
    let shown_events = report.main_profile_indexes();
    let timeline: Vec<_> = samples
        .timeline
        .iter()
        .filter(|sample| shown_events.contains(&sample.event))
        .collect();

    let (start, _) = samples.span.unwrap_or_default();
    let interval = interval_ns(timeline.iter().map(|sample| (sample.tid, sample.time)));
    let mut builder = ProfileBuilder {
        profile: Profile::new(
            &format!("tdsample: {event}"),
            SystemTime::now().into(),
            SamplingInterval::from_nanos(interval),
        ),
        samples,
        stacks: NamedStacks::new(samples, &report.symbols),
        process_handles: FxHashMap::default(),
        thread_handles: FxHashMap::default(),
        stack_handles: FxHashMap::default(),
    };

    let has_one_period = timeline.windows(2).all(|it| it[0].period == it[1].period);
    let total_period: f64 = timeline.iter().map(|sample| sample.period as f64).sum();
    for sample in &timeline {
        let weight = if has_one_period {
            1.0
        } else {
            MEAN_WEIGHT * sample.period as f64 * timeline.len() as f64 / total_period
        };
        let time = Timestamp::from_nanos_since_reference(sample.time.saturating_sub(start));
        builder.add_sample(sample, time, weight.round() as i32);
    }

    builder.profile.set_symbolicated(true);
    // The JSON comes a few bytes at a time, which is slow through a `dyn Write`.
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, &builder.profile)?;
    out.flush()
}

/// The usual time between two samples of one thread, from each sample's thread and time. It is the
/// median, which a thread's sleeps do not lengthen.
fn interval_ns(samples: impl Iterator<Item = (u32, u64)>) -> u64 {
    let mut last_times = FxHashMap::default();
    let mut gaps = Vec::new();
    for (tid, time) in samples {
        if let Some(last) = last_times.insert(tid, time) {
            gaps.push(time.saturating_sub(last));
        }
    }
    if gaps.is_empty() {
        return DEFAULT_INTERVAL_NS;
    }

    let middle = gaps.len() / 2;
    let (_, &mut median, _) = gaps.select_nth_unstable(middle);
    median.max(1)
}

/// A profile in the making, with the handles of what it already has.
struct ProfileBuilder<'a> {
    profile: Profile,
    samples: &'a Samples,
    stacks: NamedStacks<'a>,
    process_handles: FxHashMap<u32, ProcessHandle>,
    /// By process id and thread id.
    thread_handles: FxHashMap<(u32, u32), ThreadHandle>,
    stack_handles: FxHashMap<(ThreadHandle, NodeId), Option<StackHandle>>,
}

impl ProfileBuilder<'_> {
    fn add_sample(&mut self, sample: &Moment, time: Timestamp, weight: i32) {
        let thread = self.thread(sample.pid, sample.tid, time);
        let stack = self.stack(thread, self.stacks.named(sample.stack));
        self.profile
            .add_sample(thread, time, stack, CpuDelta::ZERO, weight);
    }

    /// The handle of a thread. A new thread or process starts at `time`.
    fn thread(&mut self, pid: u32, tid: u32, time: Timestamp) -> ThreadHandle {
        let process = *self.process_handles.entry(pid).or_insert_with(|| {
            let name = thread_name(self.samples, pid);
            self.profile.add_process(&name, pid, time)
        });

        *self.thread_handles.entry((pid, tid)).or_insert_with(|| {
            let is_main = tid == pid;
            let thread = self.profile.add_thread(process, tid, time, is_main);
            let name = thread_name(self.samples, tid);
            self.profile.set_thread_name(thread, &name);
            thread
        })
    }

    fn stack(&mut self, thread: ThreadHandle, stack: NodeId) -> Option<StackHandle> {
        let known = self.stack_handles.entry((thread, stack));
        *known.or_insert_with(|| {
            let mut frames = Vec::new();
            for name in self.stacks.frames(stack) {
                frames.push(FrameInfo {
                    frame: Frame::Label(self.profile.intern_string(self.stacks.names[name])),
                    category_pair: CategoryHandle::OTHER.into(),
                    flags: FrameFlags::empty(),
                });
            }
            self.profile.intern_stack_frames(thread, frames.into_iter())
        })
    }
}

fn thread_name(samples: &Samples, tid: u32) -> String {
    match samples.thread_names.get(&tid) {
        Some(name) => name.clone(),
        None => tid.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::interval_ns;

    #[test]
    fn the_interval_is_that_of_one_running_thread() {
        let times = [0, 250, 500, 750, 90_000].into_iter();
        let samples = times.flat_map(|time| (0..4).map(move |tid| (tid, time + u64::from(tid))));
        assert_eq!(interval_ns(samples), 250);
    }
}
