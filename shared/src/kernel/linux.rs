//! The real kernel, through perf-event2.

use super::{Attr, Group, Kernel, Options, Period, Place, Reading, Refusal};
use perf_event::{Builder, Counter, ReadFormat, events::Event};
use perf_event_open_sys::bindings::perf_event_attr;
use std::io;

pub struct Linux;

impl Kernel for Linux {
    fn open(&self, attrs: &[Attr], place: Place, options: &Options) -> Result<Box<dyn Group>, Refusal> {
        let refusal = |member| move |error| Refusal { member, error };
        let (first, rest) = attrs.split_first().ok_or_else(|| refusal(0)(io::ErrorKind::InvalidInput.into()))?;
        let mut leader = builder(first, place)
            .enable_on_exec(options.start_on_exec)
            .pinned(options.pinned)
            .build()
            .map_err(refusal(0))?;
        // Members open enabled: the kernel leaves disabled ones out when it checks that a group fits.
        let members = (rest.iter().zip(1..))
            .map(|(attr, at)| builder(attr, place).enabled(true).build_with_group(&mut leader).map_err(refusal(at)))
            .collect::<Result<_, _>>()?;
        Ok(Box::new(LinuxGroup { leader, members }))
    }
}

impl Event for Attr {
    fn update_attrs(self, attr: &mut perf_event_attr) {
        attr.type_ = self.type_id;
        [attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2, attr.config3] = self.config;
        attr.set_precise_ip(self.precise_ip.into());
    }
}

fn builder<'a>(attr: &Attr, place: Place<'a>) -> Builder<'a> {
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
    builder
}

struct LinuxGroup {
    leader: Counter,
    #[allow(dead_code)]
    members: Vec<Counter>,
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
}
