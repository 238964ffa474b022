//! What an event's attr says about its records.

use super::{Bytes, Words, misc};
use shared::kernel::{happens_only_in_kernel, pmu_type};

/// The `PERF_SAMPLE_*` bits.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub(super) const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub(super) const ID: u64 = 1 << 6;
    pub(super) const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub(super) const STREAM_ID: u64 = 1 << 9;
    pub(super) const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}
use field::*;

const READ_TIMES: u64 = 0b11;
const READ_ID: u64 = 1 << 2;
const READ_GROUP: u64 = 1 << 3;
const READ_LOST: u64 = 1 << 4;

const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

/// The registers are those of a 64-bit process.
const ABI_64: u64 = 2;
/// Of `kernel.perf_event_max_stack`, which holds where an attr names no depth.
const USUAL_CHAIN_LIMIT: u16 = 127;

#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    type_id: u32,
    pub config: u64,
    pub precise_ip: u8,
    pub leaves_out_user: bool,
    pub leaves_out_kernel: bool,
    pub(super) inherit: bool,
    /// The period of samples that carry none.
    period: u64,
    sample_type: u64,
    read_format: u64,
    branch_type: u64,
    user_registers: u64,
    chain_limit: u16,
    /// Records other than samples end with the sample's task, time and id.
    has_trailer: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Sample<'a> {
    pub event: usize,
    /// `PERF_RECORD_MISC_CPUMODE_*`.
    pub mode: u16,
    pub ip: u64,
    pub is_exact: bool,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub period: u64,
    pub counts: GroupCounts<'a>,
    pub chain: Words<'a>,
    /// The kernel ends a chain at this many addresses.
    pub chain_limit: u16,
    /// From a branch stack that records calls: source, target and flags of each, the innermost first.
    pub calls: Words<'a>,
    pub registers: Registers<'a>,
    pub stack: &'a [u8],
    /// The stack had more than fitted the sample.
    pub stack_is_cut: bool,
    /// How many bytes before the end of the record the fields of the stack start, and end.
    pub stack_from_end: (usize, usize),
    pub data_address: u64,
    pub latency: u64,
    pub data_source: u64,
}

/// The counts of a group whose leader samples for all.
#[derive(Debug, Clone, Copy, Default)]
pub struct GroupCounts<'a> {
    words: Words<'a>,
    /// 0 where there are none.
    stride: usize,
}

impl GroupCounts<'_> {
    pub fn is_empty(self) -> bool {
        self.stride == 0
    }

    /// Each member's id and total.
    pub fn iter(self) -> impl Iterator<Item = (u64, u64)> {
        let member = move |at| Some((self.words.get(at + 1)?, self.words.get(at)?));
        (0..).step_by(self.stride.max(1)).map_while(member)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Registers<'a> {
    mask: u64,
    values: Words<'a>,
}

impl Registers<'_> {
    /// By the kernel's number for it, which is below 64.
    pub fn get(self, register: u32) -> Option<u64> {
        let before = self.mask & ((1 << register) - 1);
        self.values
            .get(before.count_ones() as usize)
            .filter(|_| self.mask >> register & 1 == 1)
    }
}

impl Layout {
    /// Fields that an old, short attr lacks are 0.
    pub fn of(attr: &[u8]) -> Self {
        let word = |offset| Bytes(attr).u64_at(offset).unwrap_or(0);
        let flags = word(40);
        let by_frequency = flags >> 10 & 1 == 1;
        Self {
            type_id: word(0) as u32,
            config: word(8),
            period: if by_frequency { 1 } else { word(16).max(1) },
            sample_type: word(24),
            read_format: word(32),
            precise_ip: (flags >> 15 & 3) as u8,
            leaves_out_user: flags >> 4 & 1 == 1,
            leaves_out_kernel: flags >> 5 & 1 == 1,
            inherit: flags >> 1 & 1 == 1,
            has_trailer: flags >> 18 & 1 == 1,
            branch_type: word(72),
            user_registers: word(80),
            chain_limit: Some((word(104) >> 32) as u16)
                .filter(|&limit| limit > 0)
                .unwrap_or(USUAL_CHAIN_LIMIT),
        }
    }

    /// A generic event names its PMU in the upper half of its config, or else means the first core PMU.
    pub fn pmu_type(&self) -> u32 {
        match (self.type_id, (self.config >> 32) as u32) {
            (pmu_type::HARDWARE | pmu_type::CACHE, 0) => pmu_type::RAW,
            (pmu_type::HARDWARE | pmu_type::CACHE, extended) => extended,
            (type_id, _) => type_id,
        }
    }

    /// The name of the common events that are the same everywhere.
    pub fn generic_name(&self) -> Option<&'static str> {
        match (self.type_id, self.config as u32) {
            (pmu_type::HARDWARE, 0) => Some("cycles"),
            (pmu_type::HARDWARE, 1) => Some("instructions"),
            (pmu_type::SOFTWARE, 0) => Some("cpu-clock"),
            (pmu_type::SOFTWARE, 1) => Some("task-clock"),
            (pmu_type::SOFTWARE, 2) => Some("page-faults"),
            (pmu_type::SOFTWARE, 9) => Some("dummy"),
            _ => None,
        }
    }

    pub fn happens_only_in_kernel(&self) -> bool {
        happens_only_in_kernel(self.type_id, self.config)
    }

    /// The kernel keeps this event's own count of lost records, which the recorder writes down at the end.
    pub fn counts_lost(&self) -> bool {
        self.read_format & READ_LOST != 0
    }

    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    fn bytes_of(&self, fields: u64) -> u64 {
        8 * u64::from((self.sample_type & fields).count_ones())
    }

    pub(super) fn id(&self, body: Bytes, is_sample: bool) -> Option<u64> {
        match (is_sample, self.has(IDENTIFIER), self.has(ID)) {
            (true, true, _) => body.u64_at(0),
            (true, false, true) => body.u64_at(self.bytes_of(IP | TID | TIME | ADDR)),
            (false, true, _) => self.in_trailer(body, IDENTIFIER),
            (false, false, true) => self.in_trailer(body, ID | STREAM_ID | CPU),
            (_, false, false) => None,
        }
    }

    pub(super) fn time(&self, body: Bytes, is_sample: bool) -> Option<u64> {
        match (self.has(TIME), is_sample) {
            (false, _) => None,
            (true, true) => body.u64_at(self.bytes_of(IDENTIFIER | IP | TID)),
            (true, false) => self.in_trailer(body, TIME | ID | STREAM_ID | CPU | IDENTIFIER),
        }
    }

    /// The first of `fields`, which are the last of the record.
    fn in_trailer(&self, body: Bytes, fields: u64) -> Option<u64> {
        body.u64_at((body.0.len() as u64).checked_sub(self.bytes_of(fields))?)
            .filter(|_| self.has_trailer)
    }

    pub(super) fn sample<'a>(
        &self,
        event: usize,
        flags: u16,
        mut body: Bytes<'a>,
    ) -> Option<Sample<'a>> {
        let (mode, is_exact) = (flags & misc::MODE, flags & misc::EXACT != 0);
        let mut sample = Sample {
            event,
            mode,
            is_exact,
            chain_limit: self.chain_limit,
            ..Sample::default()
        };
        body.take(self.bytes_of(IDENTIFIER))?;
        sample.ip = body.u64_if(self.has(IP))?;
        let task = body.u64_if(self.has(TID))?;
        (sample.pid, sample.tid) = (task as u32, (task >> 32) as u32);
        sample.time = body.u64_if(self.has(TIME))?;
        sample.data_address = body.u64_if(self.has(ADDR))?;
        body.take(self.bytes_of(ID | STREAM_ID | CPU))?;
        sample.period = if self.has(PERIOD) {
            body.u64()?
        } else {
            self.period
        };
        if self.has(READ) {
            sample.counts = self.counts(&mut body)?;
        }
        let depth = body.u64_if(self.has(CALLCHAIN))?;
        sample.chain = body.words(depth)?;
        if self.has(RAW) {
            let size = body.u32()?;
            body.take(size.into())?;
        }
        if self.has(BRANCH_STACK) {
            sample.calls = self.calls(&mut body)?;
        }
        let abi = body.u64_if(self.has(REGS_USER))?;
        if abi != 0 {
            let values = body.words(self.user_registers.count_ones().into())?;
            sample.registers = Registers {
                mask: if abi == ABI_64 {
                    self.user_registers
                } else {
                    0
                },
                values,
            };
        }
        let stack_start = body.0.len();
        let room = body.u64_if(self.has(STACK_USER))?;
        let (stack, used) = (body.take(room)?, body.u64_if(room != 0)?);
        (sample.stack, sample.stack_is_cut) = (Bytes(stack).take(used)?, used == room);
        sample.stack_from_end = (stack_start, body.0.len());
        let weight = body.u64_if(self.has(WEIGHT | WEIGHT_STRUCT))?;
        // The struct's upper half holds the latencies of the pipeline, not of the access.
        sample.latency = if self.has(WEIGHT_STRUCT) {
            weight & 0xffff_ffff
        } else {
            weight
        };
        sample.data_source = body.u64_if(self.has(DATA_SRC))?;
        Some(sample)
    }

    fn counts<'a>(&self, body: &mut Bytes<'a>) -> Option<GroupCounts<'a>> {
        let words = |bits: u64| u64::from((self.read_format & bits).count_ones());
        let grouped = self.read_format & READ_GROUP != 0;
        let members = if grouped { body.u64()? } else { 1 };
        body.words(words(READ_TIMES))?;
        let stride = 1 + words(READ_ID | READ_LOST);
        let counts = GroupCounts {
            words: body.words(members.checked_mul(stride)?)?,
            stride: stride as usize,
        };
        Some(if grouped && self.read_format & READ_ID != 0 {
            counts
        } else {
            GroupCounts::default()
        })
    }

    fn calls<'a>(&self, body: &mut Bytes<'a>) -> Option<Words<'a>> {
        let branches = body.u64()?;
        body.u64_if(self.branch_type & BRANCH_INDEX != 0)?;
        let entries = body.words(branches.checked_mul(3)?)?;
        body.words(if self.branch_type & BRANCH_COUNTERS != 0 {
            branches
        } else {
            0
        })?;
        Some(if self.branch_type & BRANCH_CALL_STACK != 0 {
            entries
        } else {
            Words::default()
        })
    }
}
