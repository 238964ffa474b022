//! A sample, and the order of its fields, which perf_event_open(2) gives at `PERF_RECORD_SAMPLE`.

use super::{
    Bytes, Layout, Raw, Words, branch::WORDS_PER_BRANCH, branch_filter, field::*,
    layout::read_format, misc,
};

/// A sample has no registers, as that of a kernel thread has none.
const REGS_ABI_NONE: u64 = 0;
/// A sample's registers are those of a 64-bit process.
const REGS_ABI_64: u64 = 2;

/// A decoded sample. The fields that its event did not ask for are 0 or empty.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample<'a> {
    /// The index of the event that took the sample.
    pub event: usize,
    /// The mode of the CPU, such as [`misc::USER`] or [`misc::KERNEL`].
    pub mode: u16,
    /// The address of the sampled instruction.
    pub ip: u64,
    /// Whether the PMU vouches that `ip` is the very instruction that caused the event.
    pub is_exact: bool,
    /// The sampled process.
    pub pid: u32,
    /// The sampled thread.
    pub tid: u32,
    /// The time in nanoseconds.
    pub time: u64,
    /// How many events the sample stands for.
    pub period: u64,
    /// The counts of the group's members, if the event samples for a group.
    pub counts: GroupCounts<'a>,
    /// The kernel's call chain, the innermost address first, with its markers of context.
    pub chain: Words<'a>,
    /// The number of addresses at which the kernel ends a call chain.
    pub max_stack: u16,
    /// The entries of a branch stack that records calls, the innermost first.
    pub calls: Words<'a>,
    /// The entries of any other branch stack, the latest first.
    pub branches: Words<'a>,
    /// The registers of user mode.
    pub registers: Registers<'a>,
    /// The copy of the user stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// Whether the stack filled all the room for its copy, so that it probably had more.
    pub stack_is_cut: bool,
    /// The offsets in the record's body at which the fields of the stack start and end.
    pub(crate) stack_fields: (usize, usize),
    /// The address of the data that was accessed.
    pub data_address: u64,
    /// How long the access took, in cycles.
    pub latency: u64,
    /// For how many cycles the instruction held up retirement, if the event asked for that.
    pub retire_latency: Option<u16>,
    /// The kernel's `perf_mem_data_src`: the kind of access, and what served it.
    pub data_source: u64,
}

impl Sample<'_> {
    /// The addresses of the call instructions in the branch stack, the innermost first.
    pub fn call_addresses(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().step_by(WORDS_PER_BRANCH as usize)
    }
}

/// The counts of a group whose leader samples for all its members.
#[derive(Debug, Clone, Copy, Default)]
pub struct GroupCounts<'a> {
    words: Words<'a>,
    /// Each member has its count, its id and perhaps its losses. This is 0 without a group.
    words_per_member: usize,
}

impl GroupCounts<'_> {
    /// Whether the sample has no counts of a group, and so stands only for its own event.
    pub fn is_empty(self) -> bool {
        self.words_per_member == 0
    }

    /// Each member's id, and its count since it was opened.
    pub fn iter(self) -> impl Iterator<Item = (u64, u64)> {
        (0..)
            .step_by(self.words_per_member.max(1))
            .map_while(move |start| {
                let count = self.words.get(start)?;
                let id = self.words.get(start + 1)?;
                Some((id, count))
            })
    }
}

/// The registers of a 64-bit process at the time of a sample.
#[derive(Debug, Clone, Copy, Default)]
pub struct Registers<'a> {
    /// A bit for each register that `values` has.
    mask: u64,
    values: Words<'a>,
}

impl<'a> Registers<'a> {
    /// The registers whose bits are in `mask`, from their values in the order of those bits.
    pub fn new(mask: u64, values: &'a [u8]) -> Self {
        let values = Bytes(values)
            .words(mask.count_ones().into())
            .unwrap_or_default();
        Self { mask, values }
    }

    /// The value of a register, if it was sampled. `register` is the kernel's number for it, which
    /// is below 64.
    pub fn get(self, register: u32) -> Option<u64> {
        let bit = 1 << register;
        if self.mask & bit == 0 {
            return None;
        }

        let lower_registers = self.mask & (bit - 1);
        self.values.get(lower_registers.count_ones() as usize)
    }
}

impl Layout {
    /// Decodes a sample of the event with the index `event`. Gives `None` if it ends too soon.
    // A sample is large, and its copy out of a call takes as long as to decode it.
    #[inline(always)]
    pub(super) fn sample<'a>(&self, event: usize, raw: Raw<'a>) -> Option<Sample<'a>> {
        let mut body = raw.body;
        let mut sample = Sample {
            event,
            mode: raw.misc & misc::CPUMODE_MASK,
            is_exact: raw.has(misc::EXACT_IP),
            period: self.default_period,
            max_stack: self.max_stack,
            ..Sample::default()
        };

        body.take(self.size_of(IDENTIFIER))?;
        sample.ip = self.word_or_zero(IP, &mut body)?;
        if self.has(TID) {
            sample.pid = body.u32()?;
            sample.tid = body.u32()?;
        }
        sample.time = self.word_or_zero(TIME, &mut body)?;
        sample.data_address = self.word_or_zero(ADDR, &mut body)?;
        body.take(self.size_of(ID | STREAM_ID | CPU))?;
        if self.has(PERIOD) {
            sample.period = body.u64()?;
        }

        if self.has(READ) {
            sample.counts = self.group_counts(&mut body)?;
        }
        if self.has(CALLCHAIN) {
            let length = body.u64()?;
            sample.chain = body.words(length)?;
        }
        if self.has(RAW) {
            let size = body.u32()?;
            body.take(size.into())?;
        }
        if self.records_branches() {
            sample.branches = self.branch_stack(&mut body)?;
        } else if self.has(BRANCH_STACK) {
            sample.calls = self.branch_stack(&mut body)?;
        }
        if self.has(REGS_USER) {
            sample.registers = self.registers(&mut body)?;
        }

        let stack_start = raw.body.0.len() - body.0.len();
        let room = self.word_or_zero(STACK_USER, &mut body)?;
        let stack = body.take(room)?;
        let used = if room == 0 { 0 } else { body.u64()? };
        sample.stack = Bytes(stack).take(used)?;
        sample.stack_is_cut = used == room;
        sample.stack_fields = (stack_start, raw.body.0.len() - body.0.len());

        sample.latency = self.word_or_zero(WEIGHT | WEIGHT_STRUCT, &mut body)?;
        if self.has(WEIGHT_STRUCT) {
            // The struct's upper half holds the latencies of the pipeline, not of the access.
            sample.retire_latency = Some((sample.latency >> 48) as u16);
            sample.latency &= 0xffff_ffff;
        }
        sample.data_source = self.word_or_zero(DATA_SRC, &mut body)?;
        Some(sample)
    }

    /// Takes the word of `field` if samples have it, and gives 0 if they do not.
    fn word_or_zero(&self, field: u64, body: &mut Bytes) -> Option<u64> {
        if self.has(field) { body.u64() } else { Some(0) }
    }

    /// Takes the field `READ`. Only the counts of a group with ids can be given to events.
    fn group_counts<'a>(&self, body: &mut Bytes<'a>) -> Option<GroupCounts<'a>> {
        let words_of = |bits: u64| u64::from((self.read_format & bits).count_ones());
        let is_group = self.read_format & read_format::GROUP != 0;
        let has_ids = self.read_format & read_format::ID != 0;

        let members = if is_group { body.u64()? } else { 1 };
        body.words(words_of(read_format::BOTH_TIMES))?;
        let words_per_member = 1 + words_of(read_format::ID | read_format::LOST);
        let words = body.words(members.checked_mul(words_per_member)?)?;

        if !is_group || !has_ids {
            return Some(GroupCounts::default());
        }
        Some(GroupCounts {
            words,
            words_per_member: words_per_member as usize,
        })
    }

    /// Takes the field `BRANCH_STACK`, and gives its entries.
    fn branch_stack<'a>(&self, body: &mut Bytes<'a>) -> Option<Words<'a>> {
        let branches = body.u64()?;
        if self.branch_sample_type & branch_filter::HW_INDEX != 0 {
            body.u64()?;
        }
        let entries = body.words(branches.checked_mul(WORDS_PER_BRANCH)?)?;
        if self.branch_sample_type & branch_filter::COUNTERS != 0 {
            body.words(branches)?;
        }
        Some(entries)
    }

    /// Takes the field `REGS_USER`. A 32-bit process gets none, since it cannot be unwound.
    fn registers<'a>(&self, body: &mut Bytes<'a>) -> Option<Registers<'a>> {
        let abi = body.u64()?;
        if abi == REGS_ABI_NONE {
            return Some(Registers::default());
        }

        let values = body.words(self.user_registers.count_ones().into())?;
        if abi != REGS_ABI_64 {
            return Some(Registers::default());
        }
        Some(Registers {
            mask: self.user_registers,
            values,
        })
    }
}
