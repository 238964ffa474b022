//! Notes, and the list of their codes. `docs/notes.md` is made from this list, by
//! `UPDATE_SCHEMA=1 cargo test -p tests committed`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Something that the reader of a result should know, such as a step down in precision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// The kind of note, such as `no-pmu` or `user-only`. A code keeps its spelling and meaning.
    #[schemars(with = "String")]
    pub code: NoteCode,
    /// What happened and why, for a person.
    pub message: String,
    /// What the user can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Note {
    /// Makes a note that has no fix.
    pub fn new(code: NoteCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            fix: None,
        }
    }

    /// Adds what the user can do about it.
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    /// Makes a note of an error that cost only a part of the result.
    pub fn from_error(code: NoteCode, error: crate::Error) -> Self {
        Self {
            code,
            message: error.message,
            fix: error.fix,
        }
    }
}

macro_rules! note_codes {
    ($(#[doc = $meaning:literal] $name:ident = $code:literal,)*) => {
        /// The kind of a note. Programs rely on the spelling, so a code keeps its one meaning.
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum NoteCode {
            $(#[doc = $meaning] #[serde(rename = $code)] $name,)*
            /// A code that another release or another program wrote.
            #[serde(untagged)]
            Other(String),
        }

        impl NoteCode {
            /// Every code that this release writes, with its meaning.
            pub const MEANINGS: &[(&str, &str)] = &[$(($code, $meaning.trim_ascii())),*];

            /// The code as records spell it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => $code,)*
                    Self::Other(code) => code,
                }
            }
        }
    };
}

impl fmt::Display for NoteCode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

note_codes! {
    // What could be measured.
    /// There are no usable hardware counters, so the software model or the CPU clock stands in.
    NoPmu = "no-pmu",
    /// The kernel lets this user observe user mode only.
    UserOnly = "user-only",
    /// An event cannot tell user mode from kernel mode, and counts both.
    AllModes = "all-modes",
    /// The kernel would not open an event, so it and its nodes have no value.
    Refused = "refused",
    /// Other events stand in for some that the machine lacks.
    Substituted = "substituted",
    /// Something else holds counters, so groups are smaller or pinned, or other events stand in.
    CountersInUse = "counters-in-use",
    /// The kernel's times for a cgroup could not be true, so the wall clock stands in for them.
    ImpossibleTimes = "impossible-times",
    /// A hypervisor lets some events open and never count, so they and their nodes have no value.
    Withheld = "withheld",
    /// A counter stands still, so each event is counted on two.
    DeadCounter = "dead-counter",
    /// The kernel does not know this CPU, and so not the rules of its counters.
    OldKernel = "old-kernel",
    /// Some counts were lost during the run.
    CountingFailed = "counting-failed",
    /// The tree has fewer levels, for lack of file descriptors or to keep the program's forks cheap.
    Shallower = "shallower",
    /// New threads and processes took much time to inherit the counters, which counts as theirs.
    DearForks = "dear-forks",
    /// An event is meant for precise sampling, and a plain count of it may be too low.
    NeedsPrecise = "needs-precise",
    /// An event is counted, so its precise level and period do not apply.
    SamplingIgnored = "sampling-ignored",
    /// An event was left out, and the others were used.
    EventSkipped = "event-skipped",
    /// A metric was left out, and the others were used.
    MetricSkipped = "metric-skipped",

    // The target and the run.
    /// A process or thread does not exist, and the others were observed.
    NoSuchTask = "no-such-task",
    /// A cgroup does not exist, and the others were observed.
    NoSuchCgroup = "no-such-cgroup",
    /// A cgroup was removed during the run.
    CgroupRemoved = "cgroup-removed",
    /// A CPU was offline, or went offline or came online during the run.
    CpuOffline = "cpu-offline",
    /// Some threads were found late or not at all.
    MissedThreads = "missed-threads",
    /// Much of the CPU time was not observed.
    MissedTime = "missed-time",
    /// The program was stopped for a time, as by Ctrl-Z, and that time is in no share.
    Stopped = "stopped",
    /// Many processes ended before their first tick, so the split of the CPU time is an estimate.
    ShortProcesses = "short-processes",
    /// Nobody waited for some children, so a part of their CPU time is an estimate.
    UncollectedChildren = "uncollected-children",
    /// The software model leaves out the mode that `--user` or `--kernel` excludes.
    OneMode = "one-mode",
    /// The program was mostly off the CPU, and the hardware's tree describes only the rest.
    MostlyWaiting = "mostly-waiting",
    /// The run was too short for a verdict, or for a deeper one.
    ShortRun = "short-run",
    /// Runs that are combined or compared did unlike work.
    RunsDiffer = "runs-differ",
    /// Each run read on in a pipe from where the last one stopped.
    StdinShared = "stdin-shared",
    /// The command emptied its input pipe, so it was not run again.
    StdinUsedUp = "stdin-used-up",
    /// The reader of the output fell far behind, so some intervals were left out.
    SlowReader = "slow-reader",

    // Regions.
    /// Some marks are not as the protocol has them, and were left out.
    MalformedMarks = "malformed-marks",
    /// Some marks leave no region, or enter one that is never left.
    UnbalancedMarks = "unbalanced-marks",
    /// Some marks are past a limit on names, depth or threads, and were left out.
    MarksOverLimit = "marks-over-limit",
    /// The command got no file for its marks.
    NoMarks = "no-marks",
    /// The program marked no region of the name that `--region` gives.
    NoSuchRegion = "no-such-region",
    /// The counts of `--region` miss a little of the region, and have a little else.
    RegionBlurred = "region-blurred",
    /// Counters could not follow the region of `--region`, so counts and nodes have no value.
    RegionNotCounted = "region-not-counted",

    // Sampling.
    /// No samples were taken: the run before failed, or the kernel forbids sampling.
    NotSampled = "not-sampled",
    /// Some processes gained privileges, so the kernel did not sample them.
    UnsampledProcesses = "unsampled-processes",
    /// Samples may land past the instruction at fault.
    NotPrecise = "not-precise",
    /// The kernel took a lower precise level than was asked for.
    LessPrecise = "less-precise",
    /// The PMU samples loads, stores and all other instructions alike.
    AllOperations = "all-operations",
    /// Functions have no trees of their own, or only from a part of the run.
    NoFunctionTrees = "no-function-trees",
    /// Only the busiest threads were sampled, for lack of file descriptors.
    FewerThreads = "fewer-threads",
    /// This kernel cannot read a group at each sample in new threads, so those were not sampled.
    NotInherited = "not-inherited",
    /// The CPU's branch records lack mispredictions or cycles, so those are null.
    PartialBranches = "partial-branches",
    /// The sampling rate was lowered to the kernel's maximum.
    RateLimited = "rate-limited",
    /// The limit on locked memory allows only small buffers.
    SmallRing = "small-ring",
    /// Sampled events took turns on the PMU, so each has the samples of a part of the run.
    SampledInTurns = "sampled-in-turns",
    /// The kernel dropped samples, because a buffer was full.
    SamplesLost = "samples-lost",
    /// The kernel paused an event that fired too fast.
    Throttled = "throttled",
    /// An event has no samples.
    NoSamples = "no-samples",
    /// An event has so few samples that its shares are rough.
    FewSamples = "few-samples",
    /// The program mostly waits, so samples of CPU time show little of it.
    MostlyBlocked = "mostly-blocked",
    /// The kernel would not tell the calls and stacks of some waits.
    NoWaitStacks = "no-wait-stacks",
    /// No thread was seen to wait, or the target is one whose waits are not looked for.
    NoWaits = "no-waits",
    /// No sample tells of a load or a store.
    NoMemoryData = "no-memory-data",
    /// The recording has no call stacks.
    NoStacks = "no-stacks",
    /// Many stacks have no caller, because the code has no frame pointers.
    NoFramePointers = "no-frame-pointers",
    /// Some stacks were too deep, and lack their first callers.
    StacksCut = "stacks-cut",
    /// The kernel was not sampled, so the times of system calls are estimates.
    SyscallsEstimated = "syscalls-estimated",
    /// No sample is of a process or a thread that `--comm` names.
    NoSuchComm = "no-such-comm",
    /// Only the samples are limited to the names that `--comm` gives, and not the counts.
    CommSamplesOnly = "comm-samples-only",
    /// The format holds one event, so it shows the first.
    FirstEvent = "first-event",

    // Names and source.
    /// A sampled file is not here.
    BinaryMissing = "binary-missing",
    /// A sampled file is not a whole ELF file.
    BinaryDamaged = "binary-damaged",
    /// A file is no longer the one that was sampled.
    BinaryChanged = "binary-changed",
    /// A module's names were stripped, so its functions are given by address.
    NoSymbols = "no-symbols",
    /// A module has no debug information, so its functions have no source lines.
    NoLines = "no-lines",
    /// The kernel hides its addresses, or another kernel was sampled.
    NoKernelSymbols = "no-kernel-symbols",
    /// Code that was made at run time has no names.
    NoJitMap = "no-jit-map",
    /// A JIT map or a jitdump was not used, since it cannot be told to be the process's own.
    JitMapRejected = "jit-map-rejected",
    /// The JIT maps that a runtime's switch caused were left in place for a recording.
    JitMapKept = "jit-map-kept",
    /// A variable was added to the command's environment, so that a runtime names its functions.
    RuntimeSwitch = "runtime-switch",
    /// A runtime's switch was not set, since it might stop the runtime or spoil its output.
    RuntimeSwitchWithheld = "runtime-switch-withheld",
    /// The functions are those of an interpreter, and not those of the program that it runs.
    InterpreterOnly = "interpreter-only",
    /// An interpreter is too old to name the functions of the program that it runs.
    OldInterpreter = "old-interpreter",
    /// A function's machine code cannot be read, so it is not disassembled.
    NoCode = "no-code",
    /// A source file is newer than its binary, so its text may not match.
    SourceChanged = "source-changed",

    // Imported files.
    /// The file is cut off, and only the part that is whole was read.
    CutOff = "cut-off",
    /// Damaged records were left out.
    DamagedRecords = "damaged-records",
    /// The recording holds a hardware trace, which was not decoded.
    TraceSkipped = "trace-skipped",
    /// The file names its CPU, and is read as from that one.
    FileCpu = "file-cpu",
    /// The file does not name its CPU, so one was assumed.
    AssumedCpu = "assumed-cpu",
    /// The CPU's id has no stepping, so one was assumed.
    AssumedStepping = "assumed-stepping",
    /// The file does not say which CPUs share a core or socket, so this machine's layout is used.
    AssumedTopology = "assumed-topology",
    /// Some of the file's events are not known, and feed no formula.
    UnknownEvents = "unknown-events",
    /// The file has counts, but lacks events that the nodes or metrics need.
    CountsOnly = "counts-only",
    /// The nodes are the percentages that perf printed, since the file lacks their counts.
    PrintedPercentages = "printed-percentages",
    /// Several lines of one uncore event were added up as its boxes.
    BoxesMerged = "boxes-merged",
    /// The file holds several runs or workloads.
    SeveralRuns = "several-runs",
    /// The runs are from several kinds of CPU, and each has its own tree.
    SeveralCpus = "several-cpus",
    /// The runs differ in mode or kind of target, and each has its own tree.
    SeveralViews = "several-views",
    /// Ratios do not add up across runs, and were left out.
    NotMerged = "not-merged",
    /// The file's results cannot be grouped as an option asks.
    NotRegrouped = "not-regrouped",
    /// A count is missing from some of the merged runs.
    PartialCounts = "partial-counts",
    /// One host or rank stands out from the others.
    Outlier = "outlier",

    // Comparisons and gates.
    /// A gate's verdict and its reason.
    Gate = "gate",
    /// What accounts for the change from the baseline.
    Explanation = "explanation",
    /// One run shows no noise, so a usual amount was assumed.
    SingleRun = "single-run",
    /// The baseline's file holds several runs, and this is what became of them.
    BaselineRuns = "baseline-runs",
    /// The baseline is from another kind of CPU.
    DifferentCpus = "different-cpus",
    /// The baseline's formulas are from another source or version.
    DifferentModels = "different-models",
    /// The baseline counts another mode or kind of target.
    DifferentViews = "different-views",

    // `pmu-list --check`.
    /// A workload of the check gave the finding that it must.
    CheckPassed = "check-passed",
    /// A workload of the check gave another finding.
    CheckFailed = "check-failed",
    /// A workload of the check cannot be judged on this machine.
    CheckSkipped = "check-skipped",
    /// Who else has perf events open, and whether the watchdog holds a counter.
    PmuUsers = "pmu-users",

    // The catalog and event strings.
    /// The vendors' files are not installed, so only the built-in entries are known.
    NoCatalog = "no-catalog",
    /// A file of the catalog cannot be used.
    BadCatalog = "bad-catalog",
    /// The vendors' files were installed.
    CatalogInstalled = "catalog-installed",
    /// `TDTOOLS_CATALOG` is set, and is used in place of the installed files.
    CatalogOverridden = "catalog-overridden",
    /// There is no model for this CPU, so its tree comes from the events in sysfs.
    UnknownCpu = "unknown-cpu",
    /// The CPU has no top-down events, so its tree is estimated from others.
    EstimatedTree = "estimated-tree",
    /// Why an event string is as it is, for `evgen --explain`.
    Explain = "explain",
    /// Two names mean one event, which perf takes only once.
    SameEvent = "same-event",
    /// No one group holds all the events of a metric.
    Split = "split",
    /// perf needs `-a` to count some of the events.
    NeedsAllCpus = "needs-all-cpus",
}
