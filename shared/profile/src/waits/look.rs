//! One look at a thread, through /proc.

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use shared::target::{
    Thread,
    procfs::{age, thread_path, thread_stat, ticks_to_ns},
};
use std::time::Duration;

/// No file that a look reads is longer than this.
const LONGEST_FILE: usize = 512;

/// The scheduler's account of a thread. It is exact while the thread is off the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Account {
    pub ran_ns: i64,
    ready_ns: i64,
    /// How often it has got a CPU. While that stays the same, a blocked thread is in the same wait.
    turns: i64,
}

/// The system call that a thread is blocked in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Call {
    /// Its number, or -1 for a thread that is blocked outside of any, as in a page fault.
    pub number: i64,
    pub arguments: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

/// A wait that a look has met for the first time.
pub(super) struct Blocked {
    /// The kernel tells the call only to those who may trace the thread.
    pub call: Option<Call>,
    /// The thread's account just before the call was read.
    pub account: Option<Account>,
}

pub(super) enum Look {
    Gone,
    /// It runs, or waits for a CPU.
    Running,
    /// It has not run since the last look.
    StillBlocked,
    Blocked(Blocked),
}

/// Looks at a thread. `blocked_at` is its account, if the last look found it blocked.
pub(super) fn look(thread: Thread, blocked_at: Option<Account>) -> Look {
    let mut account = blocked_at.and_then(|_| Account::read(thread));
    if account.is_some() && account == blocked_at {
        return Look::StillBlocked;
    }

    let mut buffer = [0; LONGEST_FILE];
    let call = match read(thread, "syscall", &mut buffer) {
        Ok(text) if text.starts_with("running") => return Look::Running,
        Ok(text) => Call::parse(text),
        Err(_) => None,
    };
    // A zombie has a call with no stack, and a thread that we may not trace has none at all.
    let call = call.filter(|call| call.sp != 0);
    if call.is_none() {
        match state(thread) {
            Some('S' | 'D') => {}
            None | Some('Z' | 'X') => return Look::Gone,
            Some(_) => return Look::Running,
        }
    }

    account = account.or_else(|| Account::read(thread));
    Look::Blocked(Blocked { call, account })
}

impl Account {
    /// A kernel that keeps no such accounts has no file, or gives zeroes.
    pub fn read(thread: Thread) -> Option<Self> {
        let mut buffer = [0; LONGEST_FILE];
        let mut numbers = read(thread, "schedstat", &mut buffer)
            .ok()?
            .split_ascii_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        let account = Self {
            ran_ns: next()?,
            ready_ns: next()?,
            turns: next()?,
        };
        (account.turns > 0).then_some(account)
    }

    /// The time for which it ran or was ready to, and so was not blocked.
    pub fn busy_ns(self) -> i64 {
        self.ran_ns + self.ready_ns
    }
}

impl Call {
    /// The text is the number, six arguments unless that is -1, and then the two registers.
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();

        let mut arguments = [0; 6];
        if number >= 0 {
            for argument in &mut arguments {
                *argument = next()?;
            }
        }
        Some(Self {
            number,
            arguments,
            sp: next()?,
            pc: next()?,
        })
    }
}

/// The letter of a thread's state, such as `S` for asleep and `D` for waiting on a device.
pub(super) fn state(thread: Thread) -> Option<char> {
    Some(thread_stat(thread)?.state)
}

/// A time for which a thread has certainly lived.
pub(super) fn least_age(thread: Thread) -> Option<Duration> {
    let tick = Duration::from_nanos(ticks_to_ns(1.0) as u64);
    Some(age(&thread_stat(thread)?)?.saturating_sub(tick))
}

/// The kernel's function in which a thread sleeps. It is empty where the kernel hides it.
pub(super) fn kernel_function(thread: Thread) -> String {
    read(thread, "wchan", &mut [0; LONGEST_FILE])
        .unwrap_or_default()
        .into()
}

/// Reads a file of a thread with a single call, as a look is taken a thousand times a second.
fn read<'a>(thread: Thread, name: &str, buffer: &'a mut [u8]) -> Result<&'a str, Errno> {
    let path = thread_path(thread, name).ok_or(Errno::NOENT)?;
    let file = rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty())?;
    let length = rustix::io::read(file, &mut *buffer)?;
    str::from_utf8(&buffer[..length]).map_err(|_| Errno::INVAL)
}

#[cfg(test)]
mod tests {
    use super::Call;

    #[test]
    fn a_call_has_six_arguments_and_a_page_fault_has_none() {
        let call = Call::parse("7 0x1 0x2 0x384 0x0 0x0 0xff 0x7ffc10 0x7f20\n").unwrap();
        assert_eq!(
            (call.number, call.arguments[2], call.sp, call.pc),
            (7, 900, 0x7ffc10, 0x7f20)
        );

        let fault = Call::parse("-1 0x7ffc10 0x401000\n").unwrap();
        assert_eq!((fault.number, fault.sp, fault.pc), (-1, 0x7ffc10, 0x401000));
        assert_eq!(Call::parse("7 0x1 0x2"), None);
    }
}
