//! The runtimes that we know: how to tell each, its switch, and what to say of it.

use std::path::Path;

/// A language's runtime, which can name its functions for a profiler.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Runtime {
    /// Its name in notes. `--runtime` has it in lower case.
    pub name: &'static str,
    /// The file names of its program, without a version.
    pub(super) programs: &'static [&'static str],
    /// The file name of the library that may hold it, without `.so` and a version.
    pub(super) library: &'static str,
    /// The programs that are known to start it.
    pub(super) wrappers: &'static [&'static str],
    /// The variable that holds its switch.
    pub variable: &'static str,
    /// The words to put into that variable.
    pub switch: &'static str,
    /// Further words that make its stacks whole, at a small cost.
    pub(super) switch_for_stacks: Option<&'static str>,
    /// Whether the variable is a list of options, and not a single value.
    pub(super) takes_options: bool,
    /// The texts by which a command or the variable shows that the user has chosen for themselves.
    pub(super) own_switches: &'static [&'static str],
    /// Whether it aborts on a switch that it does not know, or on a map that it cannot write.
    pub(super) is_strict: bool,
    /// The log that some versions leave in the working folder when the switch is on.
    pub(super) log: Option<Log>,
    /// Whether the switch slows the program enough to change a measurement.
    pub(super) slows: bool,
    /// A sentence on what else the switch does.
    pub(super) side_effect: Option<&'static str>,
    /// The beginning of its functions' names, if they are only ever callers of the interpreter.
    pub caller_prefix: Option<&'static str>,
    /// The first version with the switch, if file names tell the version.
    pub since: Option<[u32; 2]>,
    /// How to get names from a process that is running. `PID` stands for its id.
    pub fix_if_running: &'static str,
    /// How to get names from the next run.
    pub fix: &'static str,
}

/// A log file that a switch causes, with a name such as `isolate-0x5f00-PID-v8.log`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Log {
    prefix: &'static str,
    /// The end of the name, which follows the pid.
    suffix: &'static str,
    /// The beginnings of lines that it has only if the user asked for it, as with `node --prof`.
    pub wanted_lines: &'static [&'static str],
    /// Texts in the programs of those versions that stay silent if they cannot write the log. The
    /// others print it among the program's output.
    pub silent_versions: &'static [&'static str],
}

impl Log {
    /// The pid in the name of such a log.
    pub fn pid_in(&self, name: &str) -> Option<u32> {
        let middle = name.strip_prefix(self.prefix)?.strip_suffix(self.suffix)?;
        middle.rsplit('-').next()?.parse().ok()
    }
}

/// All known runtimes.
pub static RUNTIMES: [Runtime; 3] = [
    Runtime {
        name: "Node",
        programs: &["node", "nodejs"],
        library: "libnode",
        wrappers: &["npm", "npx", "yarn", "pnpm"],
        variable: "NODE_OPTIONS",
        // `--interpreted-frames-native-stack` would name more, but is fatal beside `--jitless`.
        switch: "--perf-basic-prof-only-functions",
        switch_for_stacks: None,
        takes_options: true,
        own_switches: &[
            "perf-basic-prof",
            "perf_basic_prof",
            "perf-prof",
            "perf_prof",
        ],
        is_strict: true,
        log: Some(Log {
            prefix: "isolate-",
            suffix: "-v8.log",
            wanted_lines: &["shared-library,", "profiler,", "code-creation,"],
            // Up to Node 22, by the address of the release or by the number of the library.
            silent_versions: &[
                "/release/v1",
                "/release/v20.",
                "/release/v21.",
                "/release/v22.",
                "libnode.so.6",
                "libnode.so.7",
                "libnode.so.8",
                "libnode.so.9",
                "libnode.so.10",
                "libnode.so.11",
                "libnode.so.12",
            ],
        }),
        slows: false,
        side_effect: None,
        caller_prefix: None,
        since: None,
        fix_if_running: "A running Node cannot be told to name it. Start it with \
                         NODE_OPTIONS=--perf-basic-prof-only-functions.",
        fix: "Start Node with NODE_OPTIONS=--perf-basic-prof-only-functions, as --runtime node \
              does.",
    },
    Runtime {
        name: "Java",
        programs: &["java"],
        library: "libjvm",
        wrappers: &["mvn", "mvnw", "ant", "javac", "kotlin", "scala", "groovy"],
        variable: "JAVA_TOOL_OPTIONS",
        // Without the first option, a JDK before 16 would not start.
        switch: "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
                 -XX:+DumpPerfMapAtExit",
        switch_for_stacks: Some("-XX:+PreserveFramePointer"),
        takes_options: true,
        own_switches: &["DumpPerfMapAtExit"],
        is_strict: false,
        log: None,
        slows: false,
        side_effect: Some("Java says so on stderr."),
        caller_prefix: None,
        since: None,
        fix_if_running: "As its user, run `jcmd PID Compiler.perfmap` (JDK 16 or later), then \
                         sample again.",
        fix: "Start Java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, as --runtime \
              java does. That needs JDK 16 or later, and an exit that is not by SIGKILL.",
    },
    Runtime {
        name: "Python",
        programs: &["python"],
        library: "libpython",
        wrappers: &["pytest"],
        variable: "PYTHONPERFSUPPORT",
        switch: "1",
        switch_for_stacks: None,
        takes_options: false,
        own_switches: &[
            "-X perf",
            "-Xperf",
            "PYTHONPERFSUPPORT",
            "PYTHON_PERF_JIT_SUPPORT",
        ],
        is_strict: false,
        log: None,
        slows: true,
        side_effect: Some("That slows each call of a Python function."),
        caller_prefix: Some("py::"),
        since: Some([3, 12]),
        fix_if_running: "Start it with PYTHONPERFSUPPORT=1, or have it call \
                         sys.activate_stack_trampoline(\"perf\"). Then use tdsample --call-graph \
                         dwarf -p PID.",
        fix: "Run it under tdsample --runtime python --call-graph dwarf. With -E or -I, Python \
              needs -X perf too.",
    },
];

impl Runtime {
    /// The runtime whose program or library is at this path.
    pub fn of_module(path: &Path) -> Option<&'static Self> {
        RUNTIMES.iter().find(|runtime| runtime.is_module(path))
    }

    /// Whether the file at this path is the runtime's program or library, by its name.
    pub fn is_module(&self, path: &Path) -> bool {
        split_version(path)
            .is_some_and(|(name, _)| name == self.library || self.programs.contains(&name))
    }

    /// The version in a file's name, such as `3.11`, if it is one from before the switch.
    pub fn too_old(&self, path: &Path) -> Option<String> {
        let (_, version) = split_version(path)?;
        let mut numbers = version.split(|it: char| !it.is_ascii_digit());
        let major = numbers.next()?.parse().ok()?;
        let minor = numbers.next()?.parse().ok()?;
        ([major, minor] < self.since?).then(|| format!("{major}.{minor}"))
    }
}

/// Splits `libpython3.11.so.1` into `libpython` and `3.11`, and `node-20` into `node` and `20`.
fn split_version(path: &Path) -> Option<(&str, &str)> {
    let file = path.file_name()?.to_str()?;
    let stem = file.split_once(".so").map_or(file, |(stem, _)| stem);
    let Some(start) = stem.find(|it: char| it.is_ascii_digit()) else {
        return Some((stem, ""));
    };

    // A letter after the version is a kind of build, and a word is another program.
    let (name, version) = stem.split_at(start);
    let letters = version.matches(char::is_alphabetic).count();
    (letters <= 2).then_some((name.trim_end_matches('-'), version))
}
