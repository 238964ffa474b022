//! Tells the program's own code from that of its libraries and its runtime. The rules are data.
//!
//! A frame is judged by its module, its function's name and its source file:
//!
//! ```text
//! module       function              file                       owner
//! libc.so.6    _int_malloc           malloc.c                   runtime, by its module
//! app          _int_malloc                                      runtime, by its name
//! app          std::vector::reserve  /usr/include/c++/12/vector runtime, by its file
//! libz.so.1    deflate                                          library, by its folder
//! app          parse_row             /home/ann/app.cpp          program
//! ```
//!
//! A name that a program could choose too, such as `core::run`, counts only without a file.

use crate::symbols::Module;
use std::path::Path;

/// Whose code a frame is. The later of two is the more useful to the program's author.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// The kernel, libc, the loader, an allocator or a language's standard library.
    Runtime,
    /// An installed library, a dependency or an interpreter. It stands in for the program in a
    /// stack that has no frame of the program.
    Library,
    /// The program itself.
    Program,
}

/// The runtime's shared libraries, by their file names up to the first `.` or `-`.
#[rustfmt::skip]
const RUNTIME_MODULES: &[&str] = &[
    "[vdso]", "[vdso32]", "[vsyscall]", "ld", "ld64", "libc", "libm", "libmvec", "libpthread",
    "libdl", "librt", "libresolv", "libgcc_s", "libatomic", "libunwind", "libstdc++", "libc++",
    "libc++abi", "libstd", "libgfortran", "libgomp", "libomp", "libiomp5", "libasan", "libtsan",
    "libjemalloc", "libmimalloc", "libtcmalloc", "libtcmalloc_minimal", "libtbbmalloc",
];

/// Interpreters and virtual machines, by their file names without a version.
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    "python", "libpython", "node", "nodejs", "libnode", "java", "libjvm", "libjli", "libjava",
    "libnio", "libnet", "ruby", "libruby", "libcoreclr",
];

/// A shared library under one of these folders is installed, and not built with the program.
const LIBRARY_FOLDERS: &[&str] = &["/usr/lib", "/usr/lib64", "/lib", "/lib64"];

/// Parts of the paths of the runtime's source files.
#[rustfmt::skip]
const RUNTIME_FILES: &[&str] = &[
    "/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/libstdc++-v3/", "/libgcc/",
    "/sysdeps/", "/rustc/", "/rust/deps/", "/rustlib/src/", "library/std/src/",
    "library/core/src/", "library/alloc/src/", "/usr/local/go/src/", "/usr/lib/go",
    "/usr/share/go-", "/golang.org/toolchain@",
];

/// Parts of the paths of the source files that a package manager fetched.
#[rustfmt::skip]
const LIBRARY_FILES: &[&str] = &[
    "/registry/src/", "/.cargo/git/", "/pkg/mod/", "/usr/local/include/", "/.conan2/",
    "/vcpkg_installed/",
];

/// Functions of libc and of allocators, which static linking puts into the program's file.
#[rustfmt::skip]
const LIBC_FUNCTIONS: &[&str] = &[
    "_start", "_init", "_fini", "_exit", "exit", "start_thread", "clone", "clone3", "thread_start",
    "syscall", "malloc", "calloc", "realloc", "free", "cfree", "memalign", "posix_memalign",
    "aligned_alloc", "sysmalloc", "sysmalloc_mmap", "systrim", "malloc_consolidate",
    "unlink_chunk", "munmap_chunk", "mremap_chunk", "tcache_init", "alloc_perturb", "memcpy",
    "memmove", "memset", "memcmp", "memchr", "strlen", "strcmp", "strncmp", "strcpy", "strchr",
    "strstr", "qsort", "qsort_r", "msort_with_tmp", "printf", "fprintf", "snprintf", "sprintf",
    "vfprintf", "puts", "fputs", "fputc", "putc", "fgets", "getc", "fread", "fwrite", "fflush",
    "fopen", "fclose", "new_do_write", "read", "write", "pread", "pwrite", "pread64", "pwrite64",
    "readv", "writev", "open", "open64", "openat", "close", "lseek", "lseek64", "stat", "fstat",
    "fsync", "fdatasync", "ioctl", "fcntl", "mmap", "mmap64", "munmap", "mremap", "madvise",
    "mprotect", "brk", "sbrk", "poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait",
    "accept", "accept4", "connect", "send", "sendto", "sendmsg", "recv", "recvfrom", "recvmsg",
    "sleep", "usleep", "nanosleep", "clock_nanosleep", "clock_gettime", "sched_yield", "fork",
    "_Fork", "execve", "wait", "wait4", "waitpid", "system", "getpid", "getppid", "flock",
    "sem_wait", "sem_post", "futex_wait", "futex_wake",
];

/// The beginnings of the names of further functions of libc, the C++ runtime and allocators.
#[rustfmt::skip]
const LIBC_PREFIXES: &[&str] = &[
    "__libc_", "__GI_", "_IO_", "_int_", "_dl_", "__mem", "__str", "__lll_", "__futex_",
    "__pthread_", "___pthread_", "pthread_", "__syscall", "__internal_syscall", "__clone",
    "__printf_", "__vfprintf", "__cxa_", "_Unwind_", "operator new", "operator delete", "__rust_",
    "__rdl_", "__rustc::", "je_", "_rjem_", "mi_malloc", "mi_free", "_mi_", "tc_malloc", "tc_free",
    "tcmalloc::",
];

/// The beginnings of the names in Go's standard library, whose folder may be anywhere.
#[rustfmt::skip]
const GO_PREFIXES: &[&str] = &[
    "runtime.", "runtime/", "internal/", "syscall.", "sync.", "sync/", "os.", "os/", "io.",
    "bufio.", "net.", "net/", "time.", "fmt.", "log.", "bytes.", "strings.", "strconv.", "sort.",
    "slices.", "reflect.", "math.", "math/", "encoding/", "crypto/", "compress/", "database/sql",
];

/// The namespaces of the standard libraries of C++ and Rust.
#[rustfmt::skip]
const RUNTIME_NAMESPACES: &[&str] = &[
    "std::", "__gnu_cxx::", "__cxxabiv1::", "core::", "alloc::", "hashbrown::",
];

/// Parts of the names that virtual machines give to generated code that is not the program's.
#[rustfmt::skip]
const GENERATED_LIBRARY_CODE: &[&str] = &[
    "[jit]", "Builtin:", "BytecodeHandler:", "Stub:", " node:", "/node_modules/", " java.",
    " jdk.", " sun.", "Ljava/", "Ljdk/", "Lsun/", "Interpreter", "StubRoutines", "<frozen ",
    "/lib/python",
];

impl Owner {
    /// The owner of a module. Some frames in it may still belong to a library or the runtime.
    pub fn of_module(module: &Module) -> Self {
        match module {
            Module::Binary(binary) => Self::of_path(&binary.path),
            Module::Jit(_) => Self::Program,
            Module::Kernel(_) | Module::Unknown => Self::Runtime,
        }
    }

    /// The owner of the program or the library at `path`.
    pub fn of_path(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split(['.', '-']).next().unwrap_or_default();
        let is_shared = name.contains(".so");
        if RUNTIME_MODULES.contains(&stem) && (is_shared || name.starts_with('[')) {
            return Self::Runtime;
        }

        let is_interpreter = INTERPRETERS.contains(&stem.trim_end_matches(char::is_numeric));
        let is_installed = is_shared && LIBRARY_FOLDERS.iter().any(|it| path.starts_with(it));
        if is_interpreter || is_installed {
            Self::Library
        } else {
            Self::Program
        }
    }

    /// The owner of a function that has a symbol, with all that is inlined into it.
    pub fn of_symbol(name: &str) -> Self {
        // A compiler names its copies of a function `f.part.0`, and a version follows an `@`.
        let original = name.split(['.', '@']).next().unwrap_or(name);
        let is_libc = LIBC_FUNCTIONS.contains(&original) || starts_with_any(name, LIBC_PREFIXES);
        if is_libc || name.ends_with("@plt") {
            Self::Runtime
        } else {
            Self::Program
        }
    }

    /// The owner of a function that a virtual machine generated.
    pub fn of_generated(name: &str) -> Self {
        if contains_any(name, GENERATED_LIBRARY_CODE) {
            Self::Library
        } else {
            Self::Program
        }
    }

    /// The owner of a frame whose source file is known.
    pub fn of_source(name: &str, file: &str) -> Self {
        let is_go = file.ends_with(".go") || file.ends_with(".s");
        if contains_any(file, RUNTIME_FILES) || (is_go && starts_with_any(name, GO_PREFIXES)) {
            Self::Runtime
        } else if contains_any(file, LIBRARY_FILES) {
            Self::Library
        } else {
            Self::Program
        }
    }

    /// The owner of a frame of which only the name is known.
    pub fn of_name(name: &str) -> Self {
        // Rust writes a method of a trait as `<Type as Trait>::method`.
        let path = name.trim_start_matches(['<', '&']);
        if starts_with_any(path, RUNTIME_NAMESPACES) || starts_with_any(name, GO_PREFIXES) {
            Self::Runtime
        } else if name.starts_with("__") && !name.contains("_MOD_") {
            // C reserves such names, but gfortran gives them to the procedures of a module.
            Self::Library
        } else {
            Self::Program
        }
    }
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

#[cfg(test)]
mod tests {
    use super::{Owner::*, *};

    #[test]
    fn modules_are_told_by_name_and_folder() {
        for (path, owner) in [
            ("/usr/lib/x86_64-linux-gnu/libc.so.6", Runtime),
            ("/lib/ld-musl-aarch64.so.1", Runtime),
            ("/opt/gcc/lib64/libstdc++.so.6.0.33", Runtime),
            ("[vdso]", Runtime),
            ("/usr/lib64/libz.so.1", Library),
            ("/opt/conda/bin/python3.12", Library),
            ("/usr/bin/ld.bfd", Program),
            ("/usr/lib/postgresql/17/bin/postgres", Program),
            ("/home/ann/build/libcodec.so", Program),
        ] {
            assert_eq!(Owner::of_path(Path::new(path)), owner, "{path}");
        }
    }

    #[test]
    fn a_static_libc_is_told_by_its_symbols() {
        for name in ["_int_malloc", "unlink_chunk.isra.0", "write", "puts@plt"] {
            assert_eq!(Owner::of_symbol(name), Runtime, "{name}");
        }
        for name in ["write_row", "Log::write", "main.read"] {
            assert_eq!(Owner::of_symbol(name), Program, "{name}");
        }
    }

    #[test]
    fn a_file_outweighs_a_namespace() {
        assert_eq!(
            Owner::of_name("<alloc::vec::Vec<T> as Drop>::drop"),
            Runtime
        );
        assert_eq!(
            Owner::of_name("<app::Row as core::fmt::Debug>::fmt"),
            Program
        );
        assert_eq!(Owner::of_name("__solver_MOD_step"), Program);

        for (name, file, owner) in [
            ("core::run", "/home/ann/core.cpp", Program),
            ("push", "/rustc/1a2b/library/alloc/src/vec/mod.rs", Runtime),
            ("memset", "/usr/include/bits/string_fortified.h", Runtime),
            ("runtime.mallocgc", "runtime/malloc.go", Runtime),
            ("main.parse", "/home/ann/go/src/app/main.go", Program),
            ("parse", "/home/ann/.cargo/registry/src/x/lib.rs", Library),
        ] {
            assert_eq!(Owner::of_source(name, file), owner, "{name}");
        }
    }
}
