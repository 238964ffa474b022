//! A kernel that fails at each call in turn, or that is old.

use shared::kernel::{
    Attr, Group, Kernel, Linux, Member, Options, PerfTarget, Reading, Refusal, Ring,
};
use std::{
    io,
    os::fd::BorrowedFd,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicIsize, Ordering},
    },
};
use tests::{InProcess, Output, Values};

/// The real kernel, but for the call at which the countdown is 0.
#[derive(Clone)]
struct Failing {
    countdown: Arc<AtomicIsize>,
    errno: i32,
    /// Nothing is read from the rings until sampling stops.
    is_stalled: Arc<AtomicBool>,
}

struct StalledRing(Failing, Box<dyn Ring>);

impl Ring for StalledRing {
    fn fd(&self) -> BorrowedFd<'_> {
        self.1.fd()
    }

    fn drain(&mut self, into: &mut Vec<u8>) {
        if !self.0.is_stalled.load(Ordering::Relaxed) {
            self.1.drain(into);
        }
    }
}

struct FailingGroup(Failing, Box<dyn Group>);

impl Failing {
    fn at(call: isize, errno: i32) -> Self {
        Self {
            countdown: Arc::new(call.into()),
            errno,
            is_stalled: Arc::default(),
        }
    }

    fn call(&self) -> io::Result<()> {
        let is_due = self.countdown.fetch_sub(1, Ordering::Relaxed) == 0;
        if is_due {
            Err(io::Error::from_raw_os_error(self.errno))
        } else {
            Ok(())
        }
    }
}

impl Kernel for Failing {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        self.call().map_err(|error| Refusal { member: 0, error })?;
        Ok(Box::new(FailingGroup(
            self.clone(),
            Linux.open(attrs, place, options)?,
        )))
    }
}

impl Group for FailingGroup {
    fn enable(&mut self) -> io::Result<()> {
        self.0.call().and_then(|()| self.1.enable())
    }

    fn disable(&mut self) -> io::Result<()> {
        self.0.is_stalled.store(false, Ordering::Relaxed);
        self.0.call().and_then(|()| self.1.disable())
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        self.0.call().and_then(|()| self.1.read(into))
    }

    fn members(&self) -> Vec<Member> {
        self.1.members()
    }

    fn map(&mut self, bytes: usize) -> io::Result<Box<dyn Ring>> {
        self.0.call()?;
        Ok(Box::new(StalledRing(self.0.clone(), self.1.map(bytes)?)))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        self.0.call().and_then(|()| self.1.redirect(ring))
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        self.0.call().and_then(|()| self.1.lost())
    }
}

fn sample_on(kernel: impl Kernel + 'static) -> Output {
    InProcess::new(Arc::new(kernel), "/").run(
        tdsample::run,
        &["-e", "page-faults", "-c", "100000", "--", "true"],
    )
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_failure_at_any_call_gives_a_result_or_its_cause() {
    use libc::{
        E2BIG, EACCES, EBUSY, EINVAL, EMFILE, ENODATA, ENODEV, ENOENT, ENOMEM, ENXIO, EOPNOTSUPP,
        EPERM, ESRCH,
    };
    let errnos = [
        ENOENT, EACCES, EPERM, EINVAL, EOPNOTSUPP, ENODATA, ENXIO, ENODEV, ESRCH, EMFILE, EBUSY,
        E2BIG, ENOMEM,
    ];
    let counter = Failing::at(-1, 0);
    sample_on(counter.clone()).ok();
    let calls = -1 - counter.countdown.load(Ordering::Relaxed);
    // A large machine makes each call once for each of its CPUs.
    let fail_in_turn = |errno| {
        for call in (0..calls).step_by(1 + calls as usize / 20) {
            let output = sample_on(Failing::at(call, errno));
            match output.status {
                0 => assert_eq!(output.first("profile").text("event"), "page-faults"),
                _ => _ = output.exits(125).says("tdsample: "),
            }
        }
    };
    // Most of the time goes into waiting for the kernel.
    std::thread::scope(|scope| {
        errnos
            .into_iter()
            .for_each(|errno| _ = scope.spawn(move || fail_in_turn(errno)))
    });
}

/// Linux 5.4 knows neither build ids in mappings nor counts of lost records.
struct Old<K>(K);

impl<K: Kernel> Kernel for Old<K> {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        if options
            .recording
            .is_some_and(|it| it.count_lost || (it.side_band && it.build_ids))
        {
            return Err(Refusal {
                member: 0,
                error: io::Error::from_raw_os_error(libc::EINVAL),
            });
        }
        self.0.open(attrs, place, options)
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_old_kernel_still_gives_names() {
    let shell = super::with_hot(tests::Shell::new());
    let hot = shell.path("hot");
    let arguments = [
        "-e",
        "cpu-clock",
        "--",
        hot.to_str().unwrap(),
        "plain",
        "0.2",
    ];
    super::assert_heavy_leads(
        &InProcess::new(Arc::new(Old(Linux)), "/")
            .run(tdsample::run, &arguments)
            .ok(),
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_old_kernel_that_cannot_tell_of_the_last_losses_gets_a_note() {
    let faults = "text=a; for i in $(seq 23); do text=$text$text; done";
    for (script, is_lossy) in [(faults, true), ("", false)] {
        let kernel = Old(Failing {
            is_stalled: Arc::new(true.into()),
            ..Failing::at(-1, 0)
        });
        let size = if is_lossy { "dwarf,65528" } else { "dwarf,8" };
        let arguments = [
            "-e",
            "page-faults",
            "-c",
            "1",
            "--call-graph",
            size,
            "--",
            "sh",
            "-c",
            script,
        ];
        let output = InProcess::new(Arc::new(kernel), "/")
            .run(tdsample::run, &arguments)
            .ok();
        assert_eq!(output.has_note("samples-lost"), is_lossy, "{output}");
    }
}
