//! The real kernel, through perf-event2.

use super::{
    Attr, Group, Kernel, Member, Options, Period, Place, Reading, Recording, Refusal, Ring,
    ring::{self, LinuxRing},
};
use perf_event::{Builder, Clock, Counter, ReadFormat, events::Event};
use perf_event_open_sys::bindings::perf_event_attr;
use std::{io, iter};

pub struct Linux;

impl Kernel for Linux {
    fn open(&self, attrs: &[Attr], place: Place, options: &Options) -> Result<Box<dyn Group>, Refusal> {
        let refusal = |member| move |error| Refusal { member, error };
        let mut builders: Vec<_> = attrs.iter().map(|attr| builder(attr, place, options.recording)).collect();
        let (first, rest) = builders.split_first_mut().ok_or_else(|| refusal(0)(io::ErrorKind::InvalidInput.into()))?;
        if let Some(Recording { side_band: true, build_ids, .. }) = options.recording {
            first.mmap(true).mmap2(true).build_id(build_ids).comm(true).comm_exec(true).task(true);
        }
        let mut leader =
            first.enable_on_exec(options.start_on_exec).pinned(options.pinned).build().map_err(refusal(0))?;
        // Members open enabled: the kernel leaves disabled ones out when it checks that a group fits.
        let followers = (rest.iter_mut().zip(1..))
            .map(|(builder, at)| builder.enabled(true).build_with_group(&mut leader).map_err(refusal(at)))
            .collect::<Result<_, _>>()?;
        let recorded = builders.iter().filter(|_| options.recording.is_some()).map(|builder| *builder.attrs());
        Ok(Box::new(LinuxGroup { leader, followers, recorded: recorded.collect() }))
    }
}

impl Event for Attr {
    fn update_attrs(self, attr: &mut perf_event_attr) {
        attr.type_ = self.type_id;
        [attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2, attr.config3] = self.config;
        attr.set_precise_ip(self.precise_ip.into());
    }
}

fn builder<'a>(attr: &Attr, place: Place<'a>, recording: Option<Recording>) -> Builder<'a> {
    let mut builder = Builder::new(*attr);
    let exclude = attr.exclude;
    builder.read_format(ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    builder.exclude_user(exclude.user).exclude_kernel(exclude.kernel).exclude_hv(exclude.hypervisor);
    builder.exclude_idle(exclude.idle).exclude_host(exclude.host).exclude_guest(exclude.guest);
    match attr.period {
        Some(Period::Events(period)) => builder.sample_period(period),
        Some(Period::Hertz(frequency)) => builder.sample_frequency(frequency),
        None => &mut builder,
    };
    match place {
        Place::Task { tid, cpu: None, inherit } => builder.observe_pid(tid as i32).inherit(inherit),
        Place::Task { tid, cpu: Some(cpu), inherit } => {
            builder.observe_pid(tid as i32).one_cpu(cpu as usize).inherit(inherit)
        }
        Place::Cpu(cpu) => builder.any_pid().one_cpu(cpu as usize),
        Place::Cgroup { folder, cpu } => builder.observe_cgroup(folder).one_cpu(cpu as usize),
    };
    if let Some(recording) = recording {
        // The kernel refuses an unprivileged user's call chains unless their kernel part is excluded too.
        builder.exclude_callchain_kernel(exclude.kernel).exclude_callchain_user(recording.user_stack_bytes > 0);
        builder.sample_id_all(true).clockid(Clock::MONOTONIC);
        let raw = builder.attrs_mut();
        raw.sample_type = recording.sample_type;
        raw.sample_regs_user = recording.user_registers;
        raw.sample_stack_user = recording.user_stack_bytes;
        raw.read_format |= if recording.count_lost { ReadFormat::LOST.bits() } else { 0 };
    }
    builder
}

struct LinuxGroup {
    leader: Counter,
    followers: Vec<Counter>,
    /// The attrs of a group that writes records.
    recorded: Vec<perf_event_attr>,
}

impl LinuxGroup {
    fn counters(&self) -> impl Iterator<Item = &Counter> {
        iter::once(&self.leader).chain(&self.followers)
    }
}

impl Group for LinuxGroup {
    fn enable(&mut self) -> io::Result<()> {
        self.leader.enable()
    }

    fn disable(&mut self) -> io::Result<()> {
        self.leader.disable()
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        let data = self.leader.read_group()?;
        let nanoseconds = |time: Option<std::time::Duration>| time.unwrap_or_default().as_nanos() as u64;
        into.enabled_ns = nanoseconds(data.time_enabled());
        into.running_ns = nanoseconds(data.time_running());
        into.counts.clear();
        into.counts.extend(data.iter().map(|entry| entry.value()));
        Ok(())
    }

    fn members(&self) -> Vec<Member> {
        let member = |(counter, attr): (&Counter, _)| Member { id: counter.id(), attr: ring::bytes_of(attr).into() };
        self.counters().zip(&self.recorded).map(member).collect()
    }

    fn map(&mut self, bytes: usize) -> io::Result<Box<dyn Ring>> {
        Ok(Box::new(LinuxRing::map(&self.leader, bytes)?))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        self.counters().try_for_each(|counter| ring::redirect(counter, ring.fd()))
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        Ok(self.leader.read_group()?.iter().filter_map(|entry| entry.lost()).collect())
    }
}
