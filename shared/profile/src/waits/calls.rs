//! The system calls that block, and what tells the kind of each one's wait.

use shared::record::WaitKind::{self, Child, Disk, Idle, Lock, Network, Other, Sleep};
use std::borrow::Cow;

/// What tells the kind of a call's wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Clue {
    /// The call itself.
    Always(WaitKind),
    /// The file that its first argument is a descriptor of.
    Descriptor,
    /// The descriptors in the array of `poll`.
    PollArray,
    /// The descriptors in the bit sets of `select`.
    SelectSets,
    /// The descriptors that its epoll instance watches.
    Epoll,
    /// The operation and the value of a futex.
    Futex,
    /// Only the thread's state.
    State,
}

use Clue::{Always, Descriptor, Epoll, Futex, PollArray, SelectSets, State};

/// Each call's name, its numbers on x86-64 and on AArch64, and its clue. AArch64 lacks the older
/// calls.
const CALLS: &[(&str, i64, Option<i64>, Clue)] = &[
    ("read", 0, Some(63), Descriptor),
    ("write", 1, Some(64), Descriptor),
    ("pread64", 17, Some(67), Descriptor),
    ("pwrite64", 18, Some(68), Descriptor),
    ("readv", 19, Some(65), Descriptor),
    ("writev", 20, Some(66), Descriptor),
    ("preadv", 295, Some(69), Descriptor),
    ("pwritev", 296, Some(70), Descriptor),
    ("preadv2", 327, Some(286), Descriptor),
    ("pwritev2", 328, Some(287), Descriptor),
    ("sendfile", 40, Some(71), Descriptor),
    ("splice", 275, Some(76), Descriptor),
    ("tee", 276, Some(77), Descriptor),
    ("vmsplice", 278, Some(75), Descriptor),
    ("close", 3, Some(57), State),
    ("ioctl", 16, Some(29), Always(Other)),
    ("fsync", 74, Some(82), Always(Disk)),
    ("fdatasync", 75, Some(83), Always(Disk)),
    ("sync", 162, Some(81), Always(Disk)),
    ("syncfs", 306, Some(267), Always(Disk)),
    ("msync", 26, Some(227), Always(Disk)),
    ("sync_file_range", 277, Some(84), Always(Disk)),
    ("copy_file_range", 326, Some(285), Always(Disk)),
    ("fallocate", 285, Some(47), Always(Disk)),
    ("ftruncate", 77, Some(46), Always(Disk)),
    ("getdents64", 217, Some(61), Always(Disk)),
    ("io_submit", 209, Some(2), Always(Disk)),
    ("io_getevents", 208, Some(4), Always(Disk)),
    ("io_uring_enter", 426, Some(426), State),
    ("open", 2, None, State),
    ("openat", 257, Some(56), State),
    ("stat", 4, None, Always(Disk)),
    ("newfstatat", 262, Some(79), Always(Disk)),
    ("statx", 332, Some(291), Always(Disk)),
    ("unlink", 87, None, Always(Disk)),
    ("unlinkat", 263, Some(35), Always(Disk)),
    ("rename", 82, None, Always(Disk)),
    ("renameat", 264, Some(38), Always(Disk)),
    ("renameat2", 316, Some(276), Always(Disk)),
    ("mkdir", 83, None, Always(Disk)),
    ("mkdirat", 258, Some(34), Always(Disk)),
    ("execve", 59, Some(221), State),
    ("connect", 42, Some(203), Always(Network)),
    ("sendto", 44, Some(206), Always(Network)),
    ("recvfrom", 45, Some(207), Always(Network)),
    ("sendmsg", 46, Some(211), Always(Network)),
    ("recvmsg", 47, Some(212), Always(Network)),
    ("sendmmsg", 307, Some(269), Always(Network)),
    ("recvmmsg", 299, Some(243), Always(Network)),
    ("accept", 43, Some(202), Always(Network)),
    ("accept4", 288, Some(242), Always(Network)),
    ("poll", 7, None, PollArray),
    ("ppoll", 271, Some(73), PollArray),
    ("select", 23, None, SelectSets),
    ("pselect6", 270, Some(72), SelectSets),
    ("epoll_wait", 232, None, Epoll),
    ("epoll_pwait", 281, Some(22), Epoll),
    ("epoll_pwait2", 441, Some(441), Epoll),
    ("futex", 202, Some(98), Futex),
    ("flock", 73, Some(32), Always(Lock)),
    ("fcntl", 72, Some(25), Always(Lock)),
    ("semop", 65, Some(193), Always(Lock)),
    ("semtimedop", 220, Some(192), Always(Lock)),
    // These wait for the lock of the process's address space.
    ("mmap", 9, Some(222), Always(Other)),
    ("munmap", 11, Some(215), Always(Other)),
    ("mprotect", 10, Some(226), Always(Other)),
    ("madvise", 28, Some(233), Always(Other)),
    ("brk", 12, Some(214), Always(Other)),
    ("nanosleep", 35, Some(101), Always(Sleep)),
    ("clock_nanosleep", 230, Some(115), Always(Sleep)),
    ("restart_syscall", 219, Some(128), State),
    ("wait4", 61, Some(260), Always(Child)),
    ("waitid", 247, Some(95), Always(Child)),
    ("vfork", 58, None, Always(Child)),
    ("clone", 56, Some(220), Always(Child)),
    ("clone3", 435, Some(435), Always(Child)),
    ("pause", 34, None, Always(Idle)),
    ("rt_sigsuspend", 130, Some(133), Always(Idle)),
    ("rt_sigtimedwait", 128, Some(137), Always(Idle)),
    ("msgrcv", 70, Some(188), Always(Idle)),
    ("mq_timedreceive", 243, Some(183), Always(Idle)),
];

/// The name and the clue of the call with this number, on the architecture that we run on.
pub(super) fn describe(number: i64) -> (Cow<'static, str>, Clue) {
    if number < 0 {
        return ("page fault".into(), State);
    }
    for &(name, on_x86_64, on_aarch64, clue) in CALLS {
        let own = match std::env::consts::ARCH {
            "x86_64" => Some(on_x86_64),
            "aarch64" => on_aarch64,
            _ => None,
        };
        if own == Some(number) {
            return (name.into(), clue);
        }
    }
    (format!("system call {number}").into(), State)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_libcs() {
        let known = [
            (libc::SYS_read, "read"),
            (libc::SYS_futex, "futex"),
            (libc::SYS_fdatasync, "fdatasync"),
            (libc::SYS_ppoll, "ppoll"),
            (libc::SYS_epoll_pwait, "epoll_pwait"),
            (libc::SYS_recvfrom, "recvfrom"),
            (libc::SYS_clock_nanosleep, "clock_nanosleep"),
            (libc::SYS_wait4, "wait4"),
        ];
        for (number, name) in known {
            assert_eq!(describe(number).0, name);
        }
    }

    #[test]
    fn no_number_has_two_names() {
        for (index, call) in CALLS.iter().enumerate() {
            for other in &CALLS[..index] {
                assert!(
                    call.1 != other.1 && (call.2.is_none() || call.2 != other.2),
                    "{}",
                    call.0
                );
            }
        }
    }
}
