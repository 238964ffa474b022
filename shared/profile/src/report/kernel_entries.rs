//! Tells why each stack is in the kernel: for a system call, a page fault or an interrupt.
//!
//! The outermost kernel frame with a telling name decides, so a fault during a call is the call's.
//!
//! ```text
//! log_byte > write > do_syscall_64 > __x64_sys_write > vfs_write    write, by its kernel frame
//! log_byte > write > do_syscall_64                                  write, like the stack above
//! make_frame > memset > asm_exc_page_fault > handle_mm_fault        a page fault
//! ```
//!
//! A sample in the code that all calls share has no frame that names its call. It takes the name
//! that other samples show for the same user stack, or else the name of libc's wrapper.

use super::{Report, ownership::Owner};
use crate::collect::{AddressId, Modules, NodeId, Tree};
use rustc_hash::FxHashMap;

/// The beginnings of the names of the kernel's functions for each system call.
#[rustfmt::skip]
const SYSCALL_PREFIXES: &[&str] = &[
    "__x64_sys_", "__ia32_sys_", "__ia32_compat_sys_", "__arm64_sys_", "__arm64_compat_sys_",
    "__riscv_sys_", "__do_sys_", "__se_sys_",
];
/// The beginnings of the names of the kernel's functions that all system calls pass through.
#[rustfmt::skip]
const DISPATCHERS: &[&str] = &[
    "entry_SYSCALL", "entry_SYSRET", "do_syscall_64", "x64_sys_call", "syscall_return_via_sysret",
    "syscall_exit_", "el0_svc", "do_el0_svc", "invoke_syscall",
];
#[rustfmt::skip]
const FAULT_HANDLERS: &[&str] = &[
    "asm_exc_page_fault", "exc_page_fault", "page_fault", "async_page_fault", "do_page_fault",
    "do_user_addr_fault", "el0_da", "el0_ia", "do_mem_abort",
];
#[rustfmt::skip]
const INTERRUPT_HANDLERS: &[&str] = &[
    "asm_sysvec_", "asm_common_interrupt", "el0_interrupt", "el0t_64_irq",
];

/// What libc and other runtimes put around the name of a call, in the names of its wrappers.
const WRAPPER_PREFIXES: &[&str] = &["GI_", "libc_"];
const WRAPPER_SUFFIXES: &[&str] = &[".abi0", "_nocancel"];
/// Parts of the names of the functions that wait or wake with `futex`.
const FUTEX_WRAPPERS: &[&str] = &["futex", "lll_", "pthread_mutex_", "pthread_cond_", "sem_"];
/// The name of a system call that neither the kernel's frames nor a wrapper tell.
const UNKNOWN_CALL: &str = "[unknown]";

/// The reason for which a stack is in the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason<'a> {
    /// A system call, with its name.
    Syscall(&'a str),
    PageFault,
    Interrupt,
    /// A kernel thread, or frames without names.
    Other,
}

/// What a kernel frame tells of the reason. A later variant tells more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clue {
    None,
    Dispatcher,
    Interrupt,
    PageFault,
    /// The address lies in the function of one system call.
    Syscall(AddressId),
}

/// How a stack came into the kernel.
#[derive(Clone, Copy)]
struct Entry {
    /// The part of the stack that is in user mode.
    user_stack: NodeId,
    clue: Clue,
}

/// The entries into the kernel of all stacks.
pub struct KernelEntries {
    /// By `NodeId`. A stack in user mode has none.
    by_stack: Vec<Option<Entry>>,
    /// An address in the function of the system call that each user stack was seen to make.
    call_by_user_stack: FxHashMap<NodeId, AddressId>,
}

impl Report<'_> {
    /// Why a stack is in the kernel, if it is.
    pub(super) fn kernel_reason(&self, stack: NodeId) -> Option<Reason<'_>> {
        let entries = self.kernel_entries.get_or_init(|| self.find_entries());
        let entry = (*entries.by_stack.get(stack as usize)?)?;
        let name_at = |address| syscall_name(&self.symbols.function_at(address).name);

        Some(match entry.clue {
            Clue::None => Reason::Other,
            Clue::Interrupt => Reason::Interrupt,
            Clue::PageFault => Reason::PageFault,
            Clue::Syscall(address) => Reason::Syscall(name_at(address)?),
            Clue::Dispatcher => match entries.call_by_user_stack.get(&entry.user_stack) {
                Some(&address) => Reason::Syscall(name_at(address)?),
                None => Reason::Syscall(self.wrapped_call(entry.user_stack)),
            },
        })
    }

    /// The name of the system call that a stack in user mode makes, by the name of its wrapper.
    pub(super) fn wrapped_call(&self, user_stack: NodeId) -> &str {
        for address in self.samples.tree.frames(user_stack) {
            if self.callers().of_address(address).owner == Owner::Program {
                break;
            }

            let function = self.symbols.function_at(address);
            let name = plain_name(&function.name);
            let name = name.rsplit(['.', ':']).next().unwrap_or(name);
            if FUTEX_WRAPPERS.iter().any(|part| name.contains(part)) {
                return "futex";
            }
            // Many wrappers share one function that holds the instruction.
            if function.is_named && !name.contains("syscall") && !name.contains("Syscall") {
                return name;
            }
        }
        UNKNOWN_CALL
    }

    fn find_entries(&self) -> KernelEntries {
        let clues: Vec<_> = self.symbols.addresses().map(|it| self.clue(it)).collect();
        let Tree { nodes, .. } = &self.samples.tree;
        let mut by_stack: Vec<Option<Entry>> = Vec::with_capacity(nodes.len());
        let mut call_by_user_stack = FxHashMap::default();

        for &(parent, address) in nodes {
            let Some(clue) = clues[address as usize] else {
                by_stack.push(None);
                continue;
            };

            let outer = by_stack.get(parent as usize).copied().flatten();
            let mut entry = outer.unwrap_or(Entry {
                user_stack: parent,
                clue,
            });
            match (entry.clue, clue) {
                (Clue::None, _) | (Clue::Dispatcher, Clue::Syscall(_)) => entry.clue = clue,
                _ => {}
            }

            // Stacks without user frames may be of any call.
            if let Clue::Syscall(call) = entry.clue
                && entry.user_stack != Tree::ROOT
            {
                call_by_user_stack.entry(entry.user_stack).or_insert(call);
            }
            by_stack.push(Some(entry));
        }

        KernelEntries {
            by_stack,
            call_by_user_stack,
        }
    }

    /// What an address tells, if it is in the kernel.
    fn clue(&self, address: AddressId) -> Option<Clue> {
        if self.symbols.function_id(address).module != Modules::KERNEL {
            return None;
        }

        let name = self.symbols.function_at(address).name.as_str();
        let is_among = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        Some(if is_among(SYSCALL_PREFIXES) {
            Clue::Syscall(address)
        } else if is_among(DISPATCHERS) {
            Clue::Dispatcher
        } else if FAULT_HANDLERS.contains(&name) {
            Clue::PageFault
        } else if is_among(INTERRUPT_HANDLERS) {
            Clue::Interrupt
        } else {
            Clue::None
        })
    }
}

/// The system call that a function of the kernel implements: `write` for `__x64_sys_write`.
fn syscall_name(function: &str) -> Option<&str> {
    let mut prefixes = SYSCALL_PREFIXES.iter();
    let name = prefixes.find_map(|prefix| function.strip_prefix(prefix))?;
    name.split('.').next()
}

/// The name by which a program calls a function of libc: `write` for `__GI___libc_write`, and
/// `memset` for `__memset_avx2_unaligned_erms`.
pub fn plain_name(function: &str) -> &str {
    let mut name = function.split('@').next().unwrap_or(function);
    for suffix in WRAPPER_SUFFIXES {
        name = name.strip_suffix(suffix).unwrap_or(name);
    }
    if !name.starts_with("__") || name.contains("::") {
        return name;
    }

    name = name.trim_start_matches('_');
    for prefix in WRAPPER_PREFIXES {
        name = name.strip_prefix(prefix).unwrap_or(name);
        name = name.trim_start_matches('_');
    }
    if name.starts_with("mem") || name.starts_with("str") {
        name = name.split('_').next().unwrap_or(name);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_named_alike_by_the_kernel_and_by_libc() {
        for function in [
            "__x64_sys_write",
            "__arm64_sys_write",
            "__do_sys_write.cold",
        ] {
            assert_eq!(syscall_name(function), Some("write"));
        }
        assert_eq!(syscall_name("ksys_write"), None);

        for function in ["__GI___libc_write", "__write_nocancel", "write@plt"] {
            assert_eq!(plain_name(function), "write");
        }
        assert_eq!(plain_name("__memset_avx2_unaligned_erms"), "memset");
        assert_eq!(plain_name("__gnu_cxx::f"), "__gnu_cxx::f");
    }
}
