//! What an event's `perf_event_attr` says about its records.

use super::{Bytes, Raw, branch_filter};
use field::*;
use shared::kernel::{happens_only_in_kernel, pmu_type};

/// The fields that a sample can have: the `PERF_SAMPLE_*` bits of `sample_type`.
pub mod field {
    /// The address of the instruction.
    pub const IP: u64 = 1;
    /// The process and the thread.
    pub const TID: u64 = 1 << 1;
    /// The time in nanoseconds.
    pub const TIME: u64 = 1 << 2;
    /// The address of the data.
    pub const ADDR: u64 = 1 << 3;
    /// The counts of the event or of its group.
    pub const READ: u64 = 1 << 4;
    /// The call chain that the kernel walked.
    pub const CALLCHAIN: u64 = 1 << 5;
    /// The event's id, in a place that depends on the other fields.
    pub const ID: u64 = 1 << 6;
    /// The number of the CPU.
    pub const CPU: u64 = 1 << 7;
    /// How many events the sample stands for.
    pub const PERIOD: u64 = 1 << 8;
    /// The id of the event's inherited copy.
    pub const STREAM_ID: u64 = 1 << 9;
    /// The data of a tracepoint or of a PMU.
    pub const RAW: u64 = 1 << 10;
    /// The branches that the CPU recorded.
    pub const BRANCH_STACK: u64 = 1 << 11;
    /// The registers of user mode.
    pub const REGS_USER: u64 = 1 << 12;
    /// A copy of the top of the user stack.
    pub const STACK_USER: u64 = 1 << 13;
    /// The latency of the access.
    pub const WEIGHT: u64 = 1 << 14;
    /// The kind of access, and what served it.
    pub const DATA_SRC: u64 = 1 << 15;
    /// The event's id, as the first word of a sample and the last of any other record.
    pub const IDENTIFIER: u64 = 1 << 16;
    /// The registers of the event itself, in whichever mode it happened.
    pub const REGS_INTR: u64 = 1 << 18;
    /// Several latencies, in the place of [`WEIGHT`].
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// The `PERF_FORMAT_*` bits of `read_format`.
pub(super) mod read_format {
    pub const BOTH_TIMES: u64 = 0b11;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

/// The offsets of the fields of `perf_event_attr`. The bindings' struct does not serve, since a
/// file's attr may be shorter or longer than it.
mod offset {
    pub const TYPE: u64 = 0;
    pub const CONFIG: u64 = 8;
    pub const SAMPLE_PERIOD: u64 = 16;
    pub const SAMPLE_TYPE: u64 = 24;
    pub const READ_FORMAT: u64 = 32;
    pub const FLAGS: u64 = 40;
    pub const BRANCH_SAMPLE_TYPE: u64 = 72;
    pub const SAMPLE_REGS_USER: u64 = 80;
    /// The word whose upper half starts with `sample_max_stack`.
    pub const AUX_WATERMARK: u64 = 104;
}

/// The bit fields of `perf_event_attr`.
mod flag {
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const FREQ: u64 = 1 << 10;
    pub const PRECISE_IP_SHIFT: u32 = 15;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
}

/// The kernel's software events, in the order of their configs.
const SOFTWARE_EVENTS: [&str; 10] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
];

/// The default of `kernel.perf_event_max_stack`, which holds where an attr names no depth.
const DEFAULT_MAX_STACK: u16 = 127;

/// The parts of an event's attr that say what was sampled, and which fields its records have.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    type_id: u32,
    /// The attr's `config`, which selects the event within its PMU.
    pub config: u64,
    /// The precision that was asked for, from 0 to 3.
    pub precise_ip: u8,
    /// Whether user mode is not sampled.
    pub leaves_out_user: bool,
    /// Whether kernel mode is not sampled.
    pub leaves_out_kernel: bool,
    pub(super) inherit: bool,
    /// The period of samples that carry none.
    pub(super) default_period: u64,
    sample_type: u64,
    pub(super) read_format: u64,
    pub(super) branch_sample_type: u64,
    /// A bit for each register that a sample has.
    pub(super) user_registers: u64,
    pub(super) max_stack: u16,
    /// Whether records other than samples end with a task, a time and an id.
    has_trailer: bool,
}

impl Layout {
    /// Reads the bytes of a `perf_event_attr`. The fields that an old, short attr lacks are 0.
    pub fn of(attr: &[u8]) -> Self {
        let word = |offset| Bytes(attr).u64_at(offset).unwrap_or(0);
        let flags = word(offset::FLAGS);

        let default_period = if flags & flag::FREQ != 0 {
            1
        } else {
            word(offset::SAMPLE_PERIOD).max(1)
        };
        let max_stack = match (word(offset::AUX_WATERMARK) >> 32) as u16 {
            0 => DEFAULT_MAX_STACK,
            depth => depth,
        };

        Self {
            type_id: word(offset::TYPE) as u32,
            config: word(offset::CONFIG),
            precise_ip: (flags >> flag::PRECISE_IP_SHIFT & 0b11) as u8,
            leaves_out_user: flags & flag::EXCLUDE_USER != 0,
            leaves_out_kernel: flags & flag::EXCLUDE_KERNEL != 0,
            inherit: flags & flag::INHERIT != 0,
            default_period,
            sample_type: word(offset::SAMPLE_TYPE),
            read_format: word(offset::READ_FORMAT),
            branch_sample_type: word(offset::BRANCH_SAMPLE_TYPE),
            user_registers: word(offset::SAMPLE_REGS_USER),
            max_stack,
            has_trailer: flags & flag::SAMPLE_ID_ALL != 0,
        }
    }

    /// The type number of the event's PMU. A generic event names its PMU in the upper half of its
    /// config, or else means the first core PMU.
    pub fn pmu_type(&self) -> u32 {
        match (self.type_id, (self.config >> 32) as u32) {
            (pmu_type::HARDWARE | pmu_type::CACHE, 0) => pmu_type::RAW,
            (pmu_type::HARDWARE | pmu_type::CACHE, extended) => extended,
            (type_id, _) => type_id,
        }
    }

    /// The event's name, if it is one of the events that are the same on every machine.
    pub fn generic_name(&self) -> Option<String> {
        let config = self.config as u32;
        match self.type_id {
            pmu_type::SOFTWARE => SOFTWARE_EVENTS.get(config as usize).map(|&it| it.into()),
            type_id => shared::event::generic_name(type_id, config.into()),
        }
    }

    /// The modifiers that perf writes after the name of such an event, as in `cycles:upp`.
    pub fn modifiers(&self) -> String {
        let mode = match (self.leaves_out_user, self.leaves_out_kernel) {
            (true, false) => "k",
            (false, true) => "u",
            _ => "",
        };
        mode.to_owned() + &"p".repeat(self.precise_ip.into())
    }

    /// Whether the event never happens in user mode, as a context switch does not.
    pub fn happens_only_in_kernel(&self) -> bool {
        happens_only_in_kernel(self.type_id, self.config)
    }

    /// Whether the kernel counts this event's own lost records. A recorder writes that count down
    /// at the end.
    pub fn counts_lost(&self) -> bool {
        self.read_format & read_format::LOST != 0
    }

    /// Whether the event's samples have any of these bits of [`field`].
    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// Whether the event's samples have the last taken branches, and not a stack of calls.
    pub fn records_branches(&self) -> bool {
        self.has(BRANCH_STACK) && self.branch_sample_type & branch_filter::CALL_STACK == 0
    }

    /// Whether those are all the taken branches, and not those of one kind.
    pub fn records_every_branch(&self) -> bool {
        self.records_branches() && self.branch_sample_type & branch_filter::ANY != 0
    }

    /// The bytes that a record spends on `fields`, each of which is one word if it is there.
    pub(super) fn size_of(&self, fields: u64) -> u64 {
        8 * u64::from((self.sample_type & fields).count_ones())
    }

    /// The event id in a record, if it has one.
    pub(super) fn id(&self, raw: Raw) -> Option<u64> {
        if self.has(IDENTIFIER) {
            self.find_word(raw, 0, IDENTIFIER)
        } else if self.has(ID) {
            self.find_word(raw, IP | TID | TIME | ADDR, ID | STREAM_ID | CPU)
        } else {
            None
        }
    }

    /// The time in a record, if it has one.
    pub(super) fn time(&self, raw: Raw) -> Option<u64> {
        if !self.has(TIME) {
            return None;
        }
        let to_end_of_trailer = TIME | ID | STREAM_ID | CPU | IDENTIFIER;
        self.find_word(raw, IDENTIFIER | IP | TID, to_end_of_trailer)
    }

    /// Reads one field without decoding the record. In a sample it follows the fields
    /// `before_in_sample`. In any other record it is the first of the fields `to_end_of_trailer`.
    fn find_word(&self, raw: Raw, before_in_sample: u64, to_end_of_trailer: u64) -> Option<u64> {
        let offset = if raw.is_sample() {
            self.size_of(before_in_sample)
        } else if self.has_trailer {
            (raw.body.0.len() as u64).checked_sub(self.size_of(to_end_of_trailer))?
        } else {
            return None;
        };
        raw.body.u64_at(offset)
    }
}
