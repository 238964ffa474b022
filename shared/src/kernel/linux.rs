//! The real kernel, through perf-event2.

use super::{
    Attr, Group, Kernel, Member, Options, PerfTarget, Period, Reading, Recording, Refusal, Ring,
    calls, ring::LinuxRing,
};
use perf_event::{Builder, Clock, Counter, ReadFormat, events::Event};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, perf_event_attr};
use std::{
    io, iter,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

/// A group's reading starts with its size and its two times. Each event then has its count, its id, and perhaps the
/// number of its lost records.
const HEAD_WORDS: usize = 3;
const MOST_WORDS_EACH: usize = 3;

pub struct Linux;

impl Kernel for Linux {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let refusal = |member| move |error| Refusal { member, error };
        let mut builders: Vec<_> = attrs
            .iter()
            .map(|attr| builder(attr, place, options.recording))
            .collect();
        let (first, rest) = builders
            .split_first_mut()
            .ok_or_else(|| refusal(0)(io::ErrorKind::InvalidInput.into()))?;
        if let Some(Recording {
            side_band: true,
            build_ids,
            ..
        }) = options.recording
        {
            first
                .mmap(true)
                .mmap2(true)
                .build_id(build_ids)
                .comm(true)
                .comm_exec(true)
                .task(true);
        }
        let leader = first
            .enable_on_exec(options.start_on_exec)
            .pinned(options.pinned)
            .build()
            .map_err(refusal(0))?;
        // Members open enabled: the kernel leaves disabled ones out when it checks that a group fits.
        let followers = (rest.iter_mut().zip(1..))
            .map(|(builder, at)| {
                join(&leader, *builder.enabled(true).attrs(), place).map_err(refusal(at))
            })
            .collect::<Result<_, _>>()?;
        let words = vec![[0; 8]; HEAD_WORDS + attrs.len() * MOST_WORDS_EACH];
        let mut group = LinuxGroup {
            followers,
            leader,
            members: Vec::new(),
            words,
        };
        if options.recording.is_some() {
            let member = |(event, builder): (_, &Builder)| {
                Ok(Member {
                    id: calls::id_of(event)?,
                    attr: calls::bytes_of(builder.attrs()).into(),
                })
            };
            group.members = group
                .events()
                .zip(&builders)
                .map(member)
                .collect::<Result<_, _>>()
                .map_err(refusal(0))?;
        }
        Ok(Box::new(group))
    }
}

fn join(leader: &Counter, attr: perf_event_attr, place: PerfTarget) -> io::Result<OwnedFd> {
    let (pid, cpu, flags) = match place {
        PerfTarget::Task { tid, cpu, .. } => (tid as i32, cpu, 0),
        PerfTarget::Cpu(cpu) => (-1, Some(cpu), 0),
        PerfTarget::Cgroup { folder, cpu } => (folder.as_raw_fd(), Some(cpu), PERF_FLAG_PID_CGROUP),
    };
    calls::join(
        leader,
        attr,
        pid,
        cpu.map_or(-1, |cpu| cpu as i32),
        flags | PERF_FLAG_FD_CLOEXEC,
    )
}

impl Event for Attr {
    fn update_attrs(self, attr: &mut perf_event_attr) {
        attr.type_ = self.type_id;
        [
            attr.config,
            attr.__bindgen_anon_3.config1,
            attr.__bindgen_anon_4.config2,
            attr.config3,
        ] = self.config;
        attr.set_precise_ip(self.precise_ip.into());
    }
}

fn builder<'a>(attr: &Attr, place: PerfTarget<'a>, recording: Option<Recording>) -> Builder<'a> {
    let mut builder = Builder::new(*attr);
    let exclude = attr.exclude;
    builder.read_format(
        ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING,
    );
    builder
        .exclude_user(exclude.user)
        .exclude_kernel(exclude.kernel)
        .exclude_hv(exclude.hypervisor);
    builder
        .exclude_idle(exclude.idle)
        .exclude_host(exclude.host)
        .exclude_guest(exclude.guest);
    match attr.period {
        Some(Period::Events(period)) => builder.sample_period(period),
        Some(Period::Hertz(frequency)) => builder.sample_frequency(frequency),
        None => &mut builder,
    };
    match place {
        PerfTarget::Task {
            tid,
            cpu: None,
            inherit,
        } => builder.observe_pid(tid as i32).inherit(inherit),
        PerfTarget::Task {
            tid,
            cpu: Some(cpu),
            inherit,
        } => builder
            .observe_pid(tid as i32)
            .one_cpu(cpu as usize)
            .inherit(inherit),
        PerfTarget::Cpu(cpu) => builder.any_pid().one_cpu(cpu as usize),
        PerfTarget::Cgroup { folder, cpu } => builder.observe_cgroup(folder).one_cpu(cpu as usize),
    };
    if let Some(recording) = recording {
        // The kernel refuses an unprivileged user's call chains unless their kernel part is excluded too.
        builder
            .exclude_callchain_kernel(exclude.kernel)
            .exclude_callchain_user(recording.user_stack_bytes > 0);
        builder.sample_id_all(true).clockid(Clock::MONOTONIC);
        let raw = builder.attrs_mut();
        raw.sample_type = recording.sample_type;
        raw.sample_regs_user = recording.user_registers;
        raw.sample_stack_user = recording.user_stack_bytes;
        raw.read_format |= if recording.count_lost {
            ReadFormat::LOST.bits()
        } else {
            0
        };
    }
    builder
}

struct LinuxGroup {
    /// They close first: without their leader, the kernel would make a group of each.
    followers: Vec<OwnedFd>,
    leader: Counter,
    /// Of a group that writes records.
    members: Vec<Member>,
    /// Room for a reading.
    words: Vec<[u8; 8]>,
}

impl LinuxGroup {
    fn events(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        iter::once(calls::fd_of(&self.leader)).chain(self.followers.iter().map(AsFd::as_fd))
    }

    /// Gives `each` the words of every event, and returns the enabled and running times.
    fn read_events(&mut self, mut each: impl FnMut(&[[u8; 8]])) -> io::Result<[u64; 2]> {
        let mut read = |event: BorrowedFd| -> io::Result<[u64; HEAD_WORDS]> {
            let length = rustix::io::read(event, self.words.as_flattened_mut())?;
            let (head, events) = self.words[..length / 8]
                .split_first_chunk()
                .ok_or(io::ErrorKind::UnexpectedEof)?;
            let head: [_; HEAD_WORDS] = head.map(u64::from_ne_bytes);
            events
                .chunks((events.len() / head[0].max(1) as usize).max(1))
                .for_each(&mut each);
            Ok(head)
        };
        let [size, enabled, running] = read(calls::fd_of(&self.leader))?;
        // A CPU that goes offline breaks its groups up.
        for follower in self.followers.iter().filter(|_| size == 1) {
            read(follower.as_fd())?;
        }
        Ok([enabled, running])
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
        into.counts.clear();
        [into.enabled_ns, into.running_ns] =
            self.read_events(|words| into.counts.push(u64::from_ne_bytes(words[0])))?;
        Ok(())
    }

    fn abandon(self: Box<Self>) {
        std::mem::forget(self);
    }

    fn members(&self) -> Vec<Member> {
        self.members.clone()
    }

    fn map(&mut self, bytes: usize) -> io::Result<Box<dyn Ring>> {
        Ok(Box::new(LinuxRing::map(calls::fd_of(&self.leader), bytes)?))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        self.events()
            .try_for_each(|event| calls::redirect(event, ring.fd()))
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        let mut lost = Vec::new();
        self.read_events(|words| lost.extend(words.get(2).copied().map(u64::from_ne_bytes)))?;
        Ok(lost)
    }
}
