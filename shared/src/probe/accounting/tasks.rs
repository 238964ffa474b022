//! The accounts of a command or of running tasks: when to look at them, and what the looks add up to.

use super::{
    Detail, Following, Owner, ResourceUsage, at_least_zero, faults,
    processes::Processes,
    room::{CpuRoom, RoomWatch},
    short_processes::ShortProcesses,
    task_list::{self, TaskList},
    threads::{Depth, Threads},
    timeline::Timeline,
};
use crate::{
    kernel::Switch,
    record::Task,
    target::{Subject, Target, Thread, procfs, sys},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

/// Looks come a sixteenth of the run so far apart, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// The pause is shorter where what a task does after its last look is lost: with results by
/// thread, and with children that nobody waits for. So it is where a gate may judge a blocked
/// time that is sampled.
const LONGEST_LOSSY_PAUSE: Duration = Duration::from_millis(10);
/// Only a look shows that the tasks no longer want every CPU.
const LONGEST_CROWDED_PAUSE: Duration = Duration::from_secs(1);
/// However many threads there are, the looks take no more than this fraction of a CPU.
const CPU_FRACTION: u32 = 50;
/// They take less while their time is taken from the tasks: early in the run, later, and least if
/// the tasks never rest.
const EARLY_CPU_FRACTION: u32 = 100;
const RESTING_CPU_FRACTION: u32 = 250;
const CROWDED_CPU_FRACTION: u32 = 4000;
/// A look that is this late after a SIGCONT shows that the tool was stopped.
const LATE: Duration = Duration::from_millis(20);
/// From this ratio of unseen to seen CPU time, processes come and go as fast as a look is taken.
const MUCH_UNSEEN: f64 = 0.1;
/// The name of the `task` record that has the CPU time which no look could attribute.
const UNSEEN: &str = "(unseen)";

/// Set by SIGCONT. Ctrl-Z stops the tool with its command, so no look sees the command stopped.
static WAS_CONTINUED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::default();
    if let Err(error) = signal_hook::flag::register(libc::SIGCONT, Arc::clone(&flag)) {
        log::debug!("time stopped by Ctrl-Z counts as blocked: {error}");
    }
    flag
});

/// The accounts of a tree of processes, or of single threads.
pub struct TaskAccounting {
    /// Whether the time since the last look counts for the `task` records.
    pub observing: Switch,
    room_watch: RoomWatch,
    detail: Detail,
    /// When to look next, from the start, if anything would be lost without it.
    next_look: Option<Duration>,
    /// The CPU time that the latest look took.
    look_cost: Option<Duration>,
    /// The time of the latest result, which stands still once the run has ended.
    settled: Option<Duration>,
    processes: Processes,
    threads: Threads,
    /// The latest totals of the threads of `-t`, which they keep once they have gone.
    lone_threads: BTreeMap<Thread, ResourceUsage>,
    /// The totals of all tasks, at the start and now.
    before: ResourceUsage,
    latest: ResourceUsage,
    huge_faults_before: f64,
    timeline: Timeline,
    short_processes: Option<ShortProcesses>,
    process_list: TaskList,
    thread_list: TaskList,
    most_threads: usize,
    /// The tool's own wait for a CPU, up to its last wake-up, if the end must be exact.
    own_wait: Option<f64>,
    /// How long the tool waited for a CPU before it saw that the command had exited.
    lateness: f64,
}

impl TaskAccounting {
    /// Makes accounts that have read nothing yet.
    pub fn new(observing: Switch) -> Self {
        Self {
            observing,
            room_watch: RoomWatch::default(),
            detail: Detail::default(),
            next_look: None,
            look_cost: None,
            settled: None,
            processes: Processes::default(),
            threads: Threads::default(),
            lone_threads: BTreeMap::new(),
            before: ResourceUsage::default(),
            latest: ResourceUsage::default(),
            huge_faults_before: 0.0,
            timeline: Timeline::default(),
            short_processes: None,
            process_list: TaskList::default(),
            thread_list: TaskList::default(),
            most_threads: 0,
            own_wait: None,
            lateness: 0.0,
        }
    }

    /// Takes the look that all later ones are measured from.
    pub fn start(&mut self, target: &Target, detail: Detail) {
        let is_command = matches!(target.subject, Subject::Command { .. });
        // A command that only times the observation of running tasks is not what a gate judges.
        self.detail = Detail {
            exact_end: detail.exact_end && is_command,
            ..detail
        };
        if is_command && detail.following == Following::Totals {
            return;
        }

        let ((), cost) = sys::with_cpu_cost(|| {
            let threads = self.read_processes(target, 0.0);
            if detail.following == Following::FewThreads && threads.len() >= procfs::MANY_THREADS {
                log::debug!("{} threads are too many to follow unasked", threads.len());
                self.detail.following = Following::Totals;
            }
            if self.follows_threads() {
                self.threads.update(threads, 0.0, self.depth_of_result());
            }
        });
        self.processes.restart();
        self.threads.restart();
        self.before = self.latest;
        self.huge_faults_before = self.huge_faults();

        if is_command {
            // A held command is about to run.
            self.timeline = Timeline::starting_with(1);
            WAS_CONTINUED.store(false, Ordering::Relaxed);
            if detail.exact_end {
                self.own_wait = own_wait();
            }
        }
        if self.detail.following > Following::Totals {
            self.plan_next_look(Duration::ZERO, cost);
        }
    }

    /// Leaves out a wait for a CPU that was no part of the run.
    pub fn forget_wait(&mut self, wait: Duration) {
        self.threads.forget_wait(wait.as_nanos() as f64);
    }

    /// How long after the start `poll` should next be called.
    pub fn next_look(&self) -> Option<Duration> {
        self.next_look
    }

    /// Whether the tool's work takes its time from the tasks.
    pub fn room(&self) -> CpuRoom {
        self.room_watch.room
    }

    /// Takes a look if one is due.
    pub fn poll(&mut self, target: &Target, elapsed: Duration) {
        self.own_wait = self.own_wait.and_then(|_| own_wait());
        if self.next_look.is_none_or(|due| elapsed < due) {
            return;
        }
        let ((), cost) = sys::with_cpu_cost(|| self.look(target, elapsed, Depth::State));
        let wanted_ns = (self.latest - self.before).cpu() + self.threads.sum().runqueue;
        self.room_watch
            .observe(elapsed, wanted_ns, self.cpus_allowed());
        self.plan_next_look(elapsed, cost);

        // This waits for the first poll, so that the shortest runs do not pay for it.
        if self.short_processes.is_none() && self.follows_threads() {
            self.short_processes = ShortProcesses::start(self.latest - self.before);
        }
    }

    /// Reads what would go with a command that has exited.
    pub fn look_before_collection(&mut self, target: &Target, elapsed: Duration) {
        if let Some(before) = self.own_wait {
            self.lateness = own_wait().map_or(0.0, |now| now - before);
        }

        if self.detail.tasks || self.detail.following == Following::Processes {
            self.look(target, elapsed, Depth::State);
        } else if self.follows_threads() {
            let now = elapsed.as_nanos() as f64;
            self.threads.update([], now, self.depth_of_result());
        }
    }

    /// What all tasks have used since the start.
    pub fn total(&mut self, target: &Target, elapsed: Duration) -> ResourceUsage {
        self.settle(target, elapsed);
        let mut total = self.latest - self.before;
        if !self.follows_threads() {
            return ResourceUsage {
                user: total.user,
                system: total.system,
                ..ResourceUsage::UNKNOWN
            };
        }

        let seen = self.threads.sum();
        self.add_waits(&mut total, &seen);
        total.huge_faults = (self.huge_faults() - self.huge_faults_before).min(total.faults);
        total.voluntary = total.voluntary.max(seen.voluntary);
        total.involuntary = total.involuntary.max(seen.involuntary);

        if let Some(short_processes) = &self.short_processes
            && self.lone_threads.is_empty()
        {
            let unseen = total - self.processes.seen();
            short_processes.correct(&mut total, &unseen);
        }
        total
    }

    /// Adds the times that were not spent on a CPU. `seen` is the sum of the known threads.
    fn add_waits(&self, total: &mut ResourceUsage, seen: &ResourceUsage) {
        let timeline = &self.timeline;
        let cpu_wait = timeline.cpu_wait(total.cpu(), seen);
        let busy = total.cpu() + cpu_wait;
        let blocked = timeline.blocked(busy);
        let cpus = self.cpus_allowed().map_or(f64::INFINITY, f64::from);
        let parallelism = timeline.parallelism(busy, blocked).min(cpus);

        // On a busy machine a run seems to last until the tool gets a CPU, which is not sleep.
        let lateness = self.lateness.min(timeline.last_idle()).min(blocked);
        total.runqueue = cpu_wait + lateness;
        total.blocked = blocked - lateness;
        total.stopped = timeline.stopped();
        total.wanted = parallelism * (timeline.end() - total.stopped - total.blocked);
    }

    /// What each thread has used since the start.
    pub fn by_thread(&mut self, target: &Target, elapsed: Duration) -> Vec<(Owner, ResourceUsage)> {
        self.settle(target, elapsed);
        self.threads.each()
    }

    /// The `task` records, whose processes add up to `cpu_s`.
    pub fn records(&self, cpu_s: f64) -> Vec<Task> {
        let mut records = self.process_list.records();
        let seen_s: f64 = records.iter().map(|process| process.cpu_s).sum();
        if self.lone_threads.is_empty() && cpu_s - seen_s > 0.01 * cpu_s {
            records.push(Task {
                comm: UNSEEN.into(),
                cpu_s: cpu_s - seen_s,
                ..Task::default()
            });
        }

        // A thread that no poll has reached has no name yet.
        for mut thread in self.thread_list.records() {
            if let (true, Some(tid)) = (thread.comm.is_empty(), thread.tid) {
                thread.comm = Thread {
                    pid: thread.pid,
                    tid,
                }
                .name()
                .unwrap_or_default();
            }
            records.push(thread);
        }
        task_list::sort(&mut records);
        records
    }

    /// How often the threads that were looked at got a CPU, and their CPU time in nanoseconds.
    pub fn switches(&self) -> (u64, f64) {
        self.threads.switches
    }

    /// The number of CPUs that the threads were allowed to use.
    pub fn cpus_allowed(&self) -> Option<u32> {
        self.threads.cpus_allowed()
    }

    /// The most threads that one look has found.
    pub fn most_threads(&self) -> Option<u32> {
        (self.most_threads > 0).then_some(self.most_threads as u32)
    }

    /// The share of the CPU time that is an estimate for children that nobody waited for.
    pub fn share_extrapolated(&self) -> f64 {
        self.processes.extrapolated() / (self.latest - self.before).cpu().max(1.0)
    }

    /// The names of the processes that have lost their perf events, and their observed CPU time.
    pub fn unsampled(&self) -> (&BTreeSet<String>, f64) {
        self.processes.unsampled()
    }

    fn follows_threads(&self) -> bool {
        self.detail.following >= Following::FewThreads
    }

    /// What a result needs of each thread. The tool's user waits for it, unlike for a poll.
    fn depth_of_result(&self) -> Depth {
        if self.detail.switches {
            Depth::Switches
        } else if self.detail.by_thread {
            Depth::State
        } else {
            Depth::Times
        }
    }

    fn huge_faults(&self) -> f64 {
        if self.detail.faults {
            faults::machine_wide().huge_faults
        } else {
            0.0
        }
    }

    fn plan_next_look(&mut self, elapsed: Duration, cost: Duration) {
        let is_lossy = self.detail.by_thread
            || self.processes.extrapolated() > 0.0
            || (self.detail.exact_end && self.timeline.is_sampled());
        let longest = if is_lossy {
            LONGEST_LOSSY_PAUSE
        } else {
            LONGEST_PAUSE
        };
        let pause = (elapsed / 16).clamp(SHORTEST_PAUSE, longest);

        // The looks are samples, and must keep step with no loop of the program. Nor may a pause
        // depend on the look before it: one that finds all threads asleep costs less, and would
        // stand for less time.
        let earlier_cost = self.look_cost.replace(cost).unwrap_or(cost);
        let mut pause = pause.max(earlier_cost * CPU_FRACTION);
        if self.room() == CpuRoom::Crowded && !is_lossy {
            pause = pause.max(self.crowded_pause(elapsed, earlier_cost));
        }
        self.next_look = Some(elapsed + pause.mul_f64(0.75 + 0.5 * fastrand::f64()));
    }

    /// The pause that spares tasks which want every CPU, as far as the results can bear it.
    fn crowded_pause(&self, elapsed: Duration, cost: Duration) -> Duration {
        // Unless some thread is busy all the time, only the looks tell when all of them rest.
        let fraction = if self.timeline.may_have_rested() {
            RESTING_CPU_FRACTION
        } else {
            CROWDED_CPU_FRACTION
        };
        // A thread's record lacks what it did after its last look.
        let by_age = if self.detail.tasks {
            elapsed / 8
        } else {
            elapsed
        };
        let pause = by_age.clamp(cost * EARLY_CPU_FRACTION, cost * fraction);
        pause.min(LONGEST_CROWDED_PAUSE)
    }

    /// Brings the accounts up to a time for which a result is wanted.
    fn settle(&mut self, target: &Target, elapsed: Duration) {
        if self.settled.replace(elapsed) != Some(elapsed) {
            self.look(target, elapsed, self.depth_of_result());
        }
    }

    fn look(&mut self, target: &Target, elapsed: Duration, depth: Depth) {
        let is_command = matches!(target.subject, Subject::Command { .. });
        let mut now = elapsed.as_nanos() as f64;
        let threads = self.read_processes(target, now);
        if !self.follows_threads() {
            return;
        }

        // What a task that is not our child did after the last look is lost, so that time is not
        // called blocked.
        if threads.is_empty() && !is_command {
            now = self.timeline.end();
        }
        let mut activity = self.threads.update(threads, now, depth);
        let is_late = self.next_look.is_some_and(|due| elapsed > due + LATE);
        let was_stopped = is_command && WAS_CONTINUED.swap(false, Ordering::Relaxed) && is_late;
        activity.was_stopped |= was_stopped;

        let seen = self.threads.sum();
        let unseen_cpu = at_least_zero((self.latest - self.before).cpu() - seen.cpu());

        // A look takes time. Between the listing and the reading of the states, a parent may start
        // a child and wait for it. All known threads then sleep, though the target never did.
        if activity.runnable == Some(0) && unseen_cpu > MUCH_UNSEEN * seen.cpu() {
            let listing = target.processes();
            let threads = listing.into_iter().flat_map(|(_, threads)| threads);
            activity.runnable = Some(self.threads.have_moved(threads).into());
        }

        let stopped = self.timeline.advance(now, &activity, unseen_cpu, &seen);
        self.threads.forget_stop(stopped);
        self.processes.add_waits(&activity.waits, stopped);

        if self.detail.tasks {
            self.process_list
                .update(self.processes.readings(), self.observing);
            let mut readings = self.threads.readings();
            for thread in &mut readings {
                thread.is_listed |= !self.lone_threads.is_empty();
            }
            self.thread_list
                .update(readings.into_iter(), self.observing);
        }
    }

    /// Updates the totals, and gives all the threads that there are.
    fn read_processes(&mut self, target: &Target, now: f64) -> Vec<Thread> {
        let mut listing = target.processes();
        self.processes.add_orphans(&mut listing);

        let seen = self.threads.sum();
        let running_share = (seen.cpu() + 1.0) / (seen.cpu() + seen.runqueue + 1.0);
        let pids = listing.iter().map(|(pid, _)| *pid);
        self.processes
            .update(pids, now, running_share, self.observing);

        let mut total = self.processes.total();
        if let (Subject::Command { .. }, Some(child)) = (&target.subject, &target.child) {
            total = total + child.collected;
        }

        let mut threads = Vec::new();
        for thread in target.lone_threads(&listing) {
            let latest = self.lone_threads.entry(thread).or_default();
            if let Some(usage) = super::threads::usage(thread) {
                *latest = usage.at_least(*latest);
                threads.push(thread);
            }
            total = total + *latest;
        }
        self.latest = total.at_least(self.latest);

        threads.extend(listing.into_iter().flat_map(|(_, threads)| threads));
        self.most_threads = self.most_threads.max(threads.len());
        threads
    }
}

/// How long this thread has waited for a CPU in its life, in nanoseconds.
fn own_wait() -> Option<f64> {
    Some(procfs::schedstat(Thread::current())?.run_delay as f64)
}
