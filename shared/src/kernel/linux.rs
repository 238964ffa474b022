//! The real kernel, through perf-event2.

use super::{
    Attr, Forks, Group, Kernel, Member, Options, PerfTarget, Period, Reading, Recording, Refusal,
    Ring, calls, guests::open_beside_guests, ring::LinuxRing,
};
use perf_event::{Builder, Clock, Counter, ReadFormat, events::Event};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, perf_event_attr};
use std::{
    fs, io, iter,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

/// A group's reading starts with its size and its two times.
const HEAD_WORDS: usize = 3;
/// Each event then has its count, its id, and perhaps the number of its lost records.
const MOST_WORDS_EACH: usize = 3;

type Word = [u8; 8];

/// The kernel that we run on.
pub struct Linux;

impl Kernel for Linux {
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        open_beside_guests(attrs, |attrs| Self::open_exactly(attrs, target, options))
    }

    fn forks(&self) -> Option<Forks> {
        // The count in /proc/stat comes with a sum over all CPUs and interrupts, which is dear.
        let load = fs::read_to_string("/proc/loadavg").ok()?;
        let newest: u32 = load.split_whitespace().nth(4)?.parse().ok()?;
        Some(Forks {
            total: newest.into(),
            newest,
        })
    }
}

impl Linux {
    fn open_exactly(
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let refusal = |member: usize, error: io::Error| {
            if let Some(attr) = attrs.get(member) {
                log::debug!("refused on {target:?}, as member {member}: {attr}: {error}");
            }
            Refusal { member, error }
        };

        let mut builders: Vec<_> = attrs
            .iter()
            .map(|attr| builder(attr, target, options.recording))
            .collect();
        if let Some(recording) = options.recording.filter(|it| it.side_band)
            && let Some(last) = builders.last_mut()
        {
            last.mmap(true).mmap2(true).build_id(recording.build_ids);
            last.comm(true).comm_exec(true).task(true);
        }

        let Some((first, rest)) = builders.split_first_mut() else {
            return Err(refusal(0, io::ErrorKind::InvalidInput.into()));
        };
        first
            .enable_on_exec(options.start_on_exec)
            .pinned(options.pinned);
        let leader = first.build().map_err(|error| refusal(0, error))?;

        let mut group = LinuxGroup {
            followers: Vec::new(),
            leader,
            members: Vec::new(),
            words: vec![[0; 8]; HEAD_WORDS + attrs.len() * MOST_WORDS_EACH],
        };
        for (builder, member) in rest.iter_mut().zip(1..) {
            // The kernel leaves disabled members out when it checks that a group fits.
            let attr = *builder.enabled(true).attrs();
            let follower =
                join(&group.leader, attr, target).map_err(|error| refusal(member, error))?;
            group.followers.push(follower);
        }

        if options.recording.is_some() {
            let mut members = Vec::new();
            for (event, builder) in group.events().zip(&builders) {
                let id = calls::id_of(event).map_err(|error| refusal(0, error))?;
                members.push(Member {
                    id,
                    attr: calls::bytes_of(builder.attrs()).into(),
                });
            }
            group.members = members;
        }
        Ok(Box::new(group))
    }
}

fn join(leader: &Counter, attr: perf_event_attr, target: PerfTarget) -> io::Result<OwnedFd> {
    let (pid, flags) = match target {
        PerfTarget::Task { tid, .. } => (tid as i32, 0),
        PerfTarget::Cpu(_) => (-1, 0),
        PerfTarget::Cgroup { folder, .. } => (folder.as_raw_fd(), PERF_FLAG_PID_CGROUP),
    };
    let cpu = target.cpu().map_or(-1, |cpu| cpu as i32);
    calls::join(leader, attr, pid, cpu, flags | PERF_FLAG_FD_CLOEXEC)
}

impl Event for Attr {
    fn update_attrs(self, attr: &mut perf_event_attr) {
        attr.type_ = self.type_id;
        attr.config = self.config[0];
        attr.__bindgen_anon_3.config1 = self.config[1];
        attr.__bindgen_anon_4.config2 = self.config[2];
        attr.config3 = self.config[3];
        attr.set_precise_ip(self.precise_ip.into());
    }
}

fn builder<'a>(attr: &Attr, target: PerfTarget<'a>, recording: Option<Recording>) -> Builder<'a> {
    let mut builder = Builder::new(*attr);
    builder.read_format(
        ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING,
    );

    let exclude = attr.exclude;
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

    match target {
        PerfTarget::Task { tid, inherit, .. } => builder.observe_pid(tid as i32).inherit(inherit),
        PerfTarget::Cpu(_) => builder.any_pid(),
        PerfTarget::Cgroup { folder, .. } => builder.observe_cgroup(folder),
    };
    if let Some(cpu) = target.cpu() {
        builder.one_cpu(cpu as usize);
    }

    if let Some(recording) = recording {
        // The kernel refuses an unprivileged user's call chains unless their kernel part is
        // excluded too.
        builder.exclude_callchain_kernel(exclude.kernel);
        builder.exclude_callchain_user(recording.user_stack_bytes > 0 && !recording.user_chain);
        builder.sample_id_all(true).clockid(Clock::MONOTONIC);

        let raw = builder.attrs_mut();
        raw.sample_type = recording.sample_type;
        raw.branch_sample_type = recording.branch_filter;
        raw.sample_regs_user = recording.user_registers;
        raw.sample_regs_intr = recording.event_registers;
        raw.sample_stack_user = recording.user_stack_bytes;
        if recording.count_lost {
            raw.read_format |= ReadFormat::LOST.bits();
        }
    }
    builder
}

struct LinuxGroup {
    /// The members but the leader. They close first: without their leader, the kernel would make
    /// a group of each.
    followers: Vec<OwnedFd>,
    leader: Counter,
    /// The ids and attrs of all members, if the group writes records.
    members: Vec<Member>,
    /// Room for a reading.
    words: Vec<Word>,
}

/// The start of a group's reading.
struct Head {
    size: u64,
    enabled_ns: u64,
    running_ns: u64,
}

impl LinuxGroup {
    fn events(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        iter::once(calls::fd_of(&self.leader)).chain(self.followers.iter().map(AsFd::as_fd))
    }

    /// Reads the group, and gives `each` the words of every event.
    fn read_events(&mut self, mut each: impl FnMut(&[Word])) -> io::Result<Head> {
        let head = read_group(calls::fd_of(&self.leader), &mut self.words, &mut each)?;

        // A CPU that goes offline breaks its groups up, and each member is then a group of one.
        if head.size == 1 {
            for follower in &self.followers {
                read_group(follower.as_fd(), &mut self.words, &mut each)?;
            }
        }
        Ok(head)
    }
}

fn read_group(
    leader: BorrowedFd,
    words: &mut [Word],
    each: &mut impl FnMut(&[Word]),
) -> io::Result<Head> {
    let length = rustix::io::read(leader, words.as_flattened_mut())?;
    let (head, events) = words[..length / 8]
        .split_first_chunk::<HEAD_WORDS>()
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let [size, enabled_ns, running_ns] = head.map(u64::from_ne_bytes);

    let words_each = events.len() / size.max(1) as usize;
    for event in events.chunks(words_each.max(1)) {
        each(event);
    }
    Ok(Head {
        size,
        enabled_ns,
        running_ns,
    })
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
        let head = self.read_events(|words| into.counts.push(u64::from_ne_bytes(words[0])))?;
        into.enabled_ns = head.enabled_ns;
        into.running_ns = head.running_ns;
        Ok(())
    }

    fn members(&self) -> Vec<Member> {
        self.members.clone()
    }

    fn map(&mut self, bytes: usize) -> io::Result<Box<dyn Ring>> {
        Ok(Box::new(LinuxRing::map(calls::fd_of(&self.leader), bytes)?))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        for event in self.events() {
            calls::redirect(event, ring.fd())?;
        }
        Ok(())
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        let mut lost = Vec::new();
        self.read_events(|words| lost.extend(words.get(2).copied().map(u64::from_ne_bytes)))?;
        Ok(lost)
    }
}
