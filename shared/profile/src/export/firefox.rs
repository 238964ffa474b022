//! The Firefox profiler's format: each thread's samples over time.

use crate::{
    collect::NodeId,
    report::{Report, Stacks},
};
use fxprof_processed_profile::{
    CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, SamplingInterval, StackHandle,
    ThreadHandle, Timestamp,
};
use rustc_hash::FxHashMap;
use std::{
    io::{self, Write},
    time::SystemTime,
};

/// The weight of a sample of the mean period, where periods differ. The format takes only whole weights.
const MEAN_WEIGHT: f64 = 100.0;

pub fn write(report: &Report, stacks: &Stacks, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let (samples, leading) = (report.samples, report.leading());
    let moments = || {
        samples
            .timeline
            .iter()
            .filter(|moment| leading.iter().any(|&(event, _)| event == moment.event))
    };
    let (count, periods) = moments().fold((0u64, 0.0), |(count, sum), moment| {
        (count + 1, sum + moment.period as f64)
    });
    let is_even = moments()
        .zip(moments().skip(1))
        .all(|(a, b)| a.period == b.period);
    let (first, last) = samples.span.unwrap_or_default();
    let interval = SamplingInterval::from_nanos((last.saturating_sub(first) / count.max(1)).max(1));
    let profile = Profile::new(
        &format!("tdsample: {event}"),
        SystemTime::now().into(),
        interval,
    );
    let mut builder = Builder {
        profile,
        stacks,
        known: FxHashMap::default(),
    };
    let (mut processes, mut threads) = (FxHashMap::default(), FxHashMap::default());
    let name = |tid: u32| {
        samples
            .thread_names
            .get(&tid)
            .cloned()
            .unwrap_or_else(|| tid.to_string())
    };
    for moment in moments() {
        let (profile, time) = (
            &mut builder.profile,
            Timestamp::from_nanos_since_reference(moment.time.saturating_sub(first)),
        );
        let process = *processes
            .entry(moment.pid)
            .or_insert_with(|| profile.add_process(&name(moment.pid), moment.pid, time));
        let thread = *threads.entry((moment.pid, moment.tid)).or_insert_with(|| {
            let thread = profile.add_thread(process, moment.tid, time, moment.tid == moment.pid);
            profile.set_thread_name(thread, &name(moment.tid));
            thread
        });
        let weight = if is_even {
            1.0
        } else {
            MEAN_WEIGHT * moment.period as f64 * count as f64 / periods
        };
        let stack = builder.stack(thread, stacks.of_sites(moment.stack));
        builder
            .profile
            .add_sample(thread, time, stack, CpuDelta::ZERO, weight.round() as i32);
    }
    builder.profile.set_symbolicated(true);
    Ok(serde_json::to_writer(out, &builder.profile)?)
}

struct Builder<'a> {
    profile: Profile,
    stacks: &'a Stacks<'a>,
    known: FxHashMap<(ThreadHandle, NodeId), Option<StackHandle>>,
}

impl Builder<'_> {
    fn stack(&mut self, thread: ThreadHandle, stack: NodeId) -> Option<StackHandle> {
        *self.known.entry((thread, stack)).or_insert_with(|| {
            let frame = |name: usize| FrameInfo {
                frame: Frame::Label(self.profile.intern_string(self.stacks.names[name])),
                category_pair: CategoryHandle::OTHER.into(),
                flags: FrameFlags::empty(),
            };
            let frames: Vec<_> = self.stacks.frames(stack).map(frame).collect();
            self.profile.intern_stack_frames(thread, frames.into_iter())
        })
    }
}
