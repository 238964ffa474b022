//! Makes the `syscall` records: the CPU time in the kernel, by system call and by caller.
//!
//! Where the kernel is sampled, its frames name the calls. Where it is not, an interrupt that is
//! due while a call returns is taken in user mode, just after the call's instruction. Those samples
//! show which lines make calls, and about how often. The run's system time is shared out by them,
//! which is an estimate: it takes all calls to be equally long, and it includes page faults.

use super::{EventProfile, Report, callers::CallSite, groups::by_weight, kernel_entries::Reason};
use crate::collect::{AddressId, NodeId, SampleWeight};
use object::elf::{EM_AARCH64, EM_X86_64, Machine};
use rustc_hash::FxHashMap;
use shared::record::{Note, NoteCode, Run, Syscall};

/// An estimate needs at least this many samples that follow a call.
const LEAST_SAMPLES: u64 = 3;
/// If the system time is more than this many times that of the samples that follow a call, it has
/// other causes than the calls that were seen.
const MOST_TIME_PER_SAMPLED: f64 = 200.0;
/// An estimate gets a note if the system time is at least this part of the CPU time.
const NOTABLE_FRACTION: f64 = 0.05;

/// The offset of `e_machine` in an ELF file.
const MACHINE_OFFSET: usize = 18;
const X86_SYSCALL: &[u8] = &[0x0f, 0x05];
const ARM_SVC: &[u8] = &[0x01, 0x00, 0x00, 0xd4];

/// The CPU time of a run, by the kernel's accounts.
#[derive(Debug, Clone, Copy)]
pub struct CpuTime {
    user_s: f64,
    system_s: f64,
}

impl CpuTime {
    pub fn of(run: &Run) -> Option<Self> {
        let times = run.repeats.first()?;
        Some(Self {
            user_s: times.user_s?,
            system_s: times.system_s?,
        })
    }

    fn total_s(self) -> f64 {
        self.user_s + self.system_s
    }
}

/// The samples of time that belong to system calls.
#[derive(Default)]
struct Calls<'a> {
    by_name_and_caller: FxHashMap<(&'a str, Option<CallSite<'a>>), SampleWeight>,
    in_calls: SampleWeight,
    /// The weight of all samples, in calls or not.
    whole: SampleWeight,
}

impl Report<'_> {
    /// The `syscall` records, the largest first.
    pub fn syscalls(&self) -> Vec<Syscall> {
        let profiles = self.time_profiles();
        let Some(first) = profiles.first() else {
            return Vec::new();
        };
        if first.layout().leaves_out_kernel {
            return self.estimated_syscalls(&profiles).unwrap_or_default();
        }

        let calls = self.calls(&profiles, |stack| match self.kernel_reason(stack)? {
            Reason::Syscall(name) => Some(name),
            _ => None,
        });
        let whole_s = self.sampled_seconds(first, calls.whole);

        let mut records = Vec::new();
        for ((name, site), weight) in by_weight(calls.by_name_and_caller) {
            let share = weight.percent_of(calls.whole);
            records.push(Syscall {
                name: name.into(),
                seconds: whole_s.map(|whole_s| whole_s * share / 100.0),
                share,
                samples: weight.samples,
                caller: site.map(|site| self.place(site)),
                estimated: false,
            });
        }
        records
    }

    /// The note that the times of system calls are estimates, or that there are none.
    pub(super) fn syscall_note(&self) -> Option<Note> {
        let profiles = self.time_profiles();
        let time = self.cpu_time?;
        let is_notable = time.system_s > NOTABLE_FRACTION * time.total_s();
        if !profiles.first()?.layout().leaves_out_kernel || !is_notable {
            return None;
        }

        self.estimated_syscalls(&profiles)?;
        let message = "The times of system calls are estimates: the kernel was not sampled, so all \
                       system time, with that of page faults, is shared out by how often each \
                       call was seen.";
        let fix = "To measure them, sample the kernel too: as root, or with \
                   kernel.perf_event_paranoid=1.";
        Some(Note::new(NoteCode::SyscallsEstimated, message).with_fix(fix))
    }

    fn estimated_syscalls(&self, profiles: &[&EventProfile]) -> Option<Vec<Syscall>> {
        let time = self.cpu_time?;
        let calls = self.calls(profiles, |stack| {
            let sampled = self.samples.tree.frames(stack).next()?;
            self.follows_a_call(sampled)
                .then(|| self.wrapped_call(stack))
        });

        let sampled_s = time.user_s * calls.in_calls.percent_of(calls.whole) / 100.0;
        if calls.in_calls.samples < LEAST_SAMPLES
            || time.system_s <= 0.0
            || time.system_s > MOST_TIME_PER_SAMPLED * sampled_s
        {
            log::debug!(
                "{} samples follow a system call, which does not explain {} s of system time",
                calls.in_calls.samples,
                time.system_s
            );
            return None;
        }

        let mut records = Vec::new();
        for ((name, site), weight) in by_weight(calls.by_name_and_caller) {
            let seconds = time.system_s * weight.percent_of(calls.in_calls) / 100.0;
            records.push(Syscall {
                name: name.into(),
                seconds: Some(seconds),
                share: 100.0 * seconds / time.total_s(),
                samples: weight.samples,
                caller: site.map(|site| self.place(site)),
                estimated: true,
            });
        }
        Some(records)
    }

    /// Adds up the stacks for which `call_of` names a system call.
    fn calls<'a>(
        &'a self,
        profiles: &[&EventProfile],
        call_of: impl Fn(NodeId) -> Option<&'a str>,
    ) -> Calls<'a> {
        let mut calls = Calls::default();
        for (&stack, &weight) in profiles.iter().flat_map(|it| &it.samples.by_stack) {
            calls.whole.add(weight);
            if let Some(name) = call_of(stack) {
                let key = (name, self.call_site(stack));
                calls.by_name_and_caller.entry(key).or_default().add(weight);
                calls.in_calls.add(weight);
            }
        }
        calls
    }

    /// The first event that measures time and has stacks, on each PMU of a hybrid CPU.
    pub(super) fn time_profiles(&self) -> Vec<&EventProfile<'_>> {
        let mut profiles: Vec<_> = self.profiles.iter().collect();
        profiles.retain(|profile| profile.is_cycles && self.has_stacks(profile));

        let name = profiles.first().map(|first| first.name_without_pmu());
        profiles.retain(|profile| Some(profile.name_without_pmu()) == name);
        profiles
    }

    /// The CPU time that all samples stand for. A clock's periods are nanoseconds.
    fn sampled_seconds(&self, profile: &EventProfile, whole: SampleWeight) -> Option<f64> {
        let layout = profile.layout();
        if matches!(
            layout.generic_name().as_deref(),
            Some("cpu-clock" | "task-clock")
        ) {
            return Some(whole.period as f64 / 1e9 / profile.event.coverage.unwrap_or(1.0));
        }

        let time = self.cpu_time?;
        Some(if layout.leaves_out_user {
            time.system_s
        } else {
            time.total_s()
        })
    }

    /// Whether the instruction before an address makes a system call.
    fn follows_a_call(&self, address: AddressId) -> bool {
        let code = self.samples.spaces.sites[address as usize];
        let binary = self.symbols.module(code.module).binary();
        let Some(image) = binary.and_then(|binary| binary.image().ok()) else {
            return false;
        };

        let machine = image.get(MACHINE_OFFSET..).and_then(<[u8]>::first_chunk);
        let instruction = match machine.map(|&bytes| Machine(u16::from_le_bytes(bytes))) {
            Some(EM_X86_64) => X86_SYSCALL,
            Some(EM_AARCH64) => ARM_SVC,
            _ => return false,
        };
        let before = image.get(..code.offset as usize);
        before.is_some_and(|before| before.ends_with(instruction))
    }
}
