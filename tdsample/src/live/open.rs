//! Requests into open groups, stepping down where the kernel refuses.

use super::places::Places;
use crate::select::{Selection, no_pmu};
use profile::decode::{SampledEvent, field};
use shared::{
    Error, Result,
    catalog::SOFTWARE,
    event::{Event, Resolver},
    kernel::{
        Attr, Exclude, Group, Kernel, Options, PerfTarget, Period, Recording, Refusal, pmu_type,
    },
    machine::Machine,
    machine::explain,
    record::{Note, NoteCode},
    target::Subject,
};
use std::fs;

/// The software event that counts nothing, and so only carries records.
pub const DUMMY: Attr = Attr {
    type_id: pmu_type::SOFTWARE,
    config: [9, 0, 0, 0],
    precise_ip: 0,
    exclude: Exclude {
        user: false,
        kernel: true,
        hypervisor: true,
        idle: false,
        host: false,
        guest: false,
    },
    period: Some(Period::Events(1)),
};

/// One request, open on each of its places.
pub struct Opened {
    /// As they were accepted.
    pub events: Vec<Event>,
    /// With their CPUs.
    pub groups: Vec<(u32, Box<dyn Group>)>,
}

impl Opened {
    pub fn sources(&self, cycles: &[Event]) -> Vec<SampledEvent> {
        let source = |event: &Event| SampledEvent {
            name: event.name.clone(),
            pmu: event.pmu.clone(),
            is_known_as_cycles: cycles
                .iter()
                .any(|cycles| cycles.identity() == event.identity()),
            ..SampledEvent::default()
        };
        let mut sources: Vec<_> = self.events.iter().map(source).collect();
        for (_, group) in &self.groups {
            for (source, member) in sources.iter_mut().zip(group.members()) {
                source.ids.push(member.id);
                source.attr = member.attr;
            }
        }
        sources
    }
}

/// Whether this user may sample the kernel. Only a trial tells, since a capability lifts the setting.
pub fn may_sample_kernel(kernel: &dyn Kernel, machine: &Machine) -> bool {
    let ourselves = PerfTarget::Task {
        tid: 0,
        cpu: None,
        inherit: false,
    };
    let trial = || {
        kernel.open(
            &[Attr {
                exclude: Exclude::default(),
                ..DUMMY
            }],
            ourselves,
            &Options::default(),
        )
    };
    machine.paranoid < 2
        || !trial().is_err_and(|refusal| refusal.error.raw_os_error() == Some(libc::EACCES))
}

pub fn user_only(machine: &Machine) -> Note {
    let message = format!(
        "Only user mode is sampled, since kernel.perf_event_paranoid is {}.",
        machine.paranoid
    );
    Note::new(NoteCode::UserOnly, message).with_fix("sudo sysctl kernel.perf_event_paranoid=1")
}

pub struct Opener<'a> {
    pub kernel: &'a dyn Kernel,
    pub places: Places<'a>,
    pub recording: Recording,
    pub notes: Vec<Note>,
}

impl Opener<'_> {
    /// Opens what reports mappings, names, forks and exits, and learns on the way what this kernel can record.
    pub fn side_band(&mut self) -> Result<Opened> {
        let event = Event {
            name: "dummy:u".into(),
            pmu: SOFTWARE.into(),
            attr: DUMMY,
            ..Event::default()
        };
        let places = self.places.of_side_band();
        loop {
            let recording = Recording {
                side_band: true,
                ..self.recording
            };
            let (refusal, place) =
                match self.try_open(std::slice::from_ref(&event), &places, recording) {
                    Ok(opened) => return Ok(opened),
                    Err(failure) => failure,
                };
            match (refusal.error.raw_os_error(), &mut self.recording) {
                (
                    Some(libc::EINVAL),
                    Recording {
                        count_lost: feature @ true,
                        ..
                    },
                )
                | (
                    Some(libc::EINVAL),
                    Recording {
                        build_ids: feature @ true,
                        ..
                    },
                ) => *feature = false,
                _ => return Err(explain(&refusal.error, &DUMMY, place, self.places.machine)),
            }
        }
    }

    /// Fails only if nothing opens.
    pub fn all(&mut self, selection: &Selection, resolver: &Resolver) -> Result<Vec<Opened>> {
        let (mut opened, mut errors) = (Vec::new(), Vec::new());
        for request in &selection.requests {
            match self.request(request.events.clone()) {
                Ok(it) => opened.extend(Some(it).filter(|it| !it.groups.is_empty())),
                Err(error) => errors.push(error),
            }
        }
        if opened.is_empty() {
            let nowhere =
                || Error::unmeasurable("the events' PMU has none of the CPUs or tasks to observe");
            let error = if selection.clock_will_do {
                errors.pop()
            } else {
                errors.drain(..).next()
            }
            .unwrap_or_else(nowhere);
            if !selection.clock_will_do {
                return Err(error);
            }
            self.notes.push(no_pmu(&error.message));
            for request in resolver.list("cpu-clock", &mut self.notes)? {
                opened.push(self.request(request.events)?);
            }
        }
        self.notes.extend(
            errors
                .into_iter()
                .map(|error| Note::from_error(NoteCode::EventSkipped, error)),
        );
        Ok(opened)
    }

    fn request(&mut self, mut events: Vec<Event>) -> Result<Opened> {
        let (asked, places) = (events.clone(), self.places.of(&events[0].pmu));
        let mut notes: Vec<_> = events
            .iter_mut()
            .filter_map(|event| self.limit_rate(event))
            .collect();
        let mut first_error = None;
        loop {
            let (refusal, place) = match self.try_open(&events, &places, self.recording) {
                Ok(opened) => {
                    notes.extend(
                        asked
                            .iter()
                            .zip(&events)
                            .flat_map(|(asked, got)| self.steps(asked, got)),
                    );
                    self.notes.extend(notes);
                    return Ok(opened);
                }
                Err(failure) => failure,
            };
            let event = &mut events[refusal.member];
            let error =
                explain(&refusal.error, &event.attr, place, self.places.machine).at(&event.name);
            let Attr {
                exclude,
                precise_ip,
                ..
            } = &mut event.attr;
            match refusal.error.raw_os_error() {
                Some(libc::EACCES) if !exclude.kernel && !exclude.user => {
                    (exclude.kernel, exclude.hypervisor) = (true, true)
                }
                Some(libc::EOPNOTSUPP | libc::EINVAL | libc::ENOENT | libc::ENXIO)
                    if *precise_ip > self.least_precision() =>
                {
                    *precise_ip -= 1;
                    first_error.get_or_insert(error);
                }
                _ => {
                    return Err(first_error
                        .filter(|_| self.least_precision() > 0)
                        .unwrap_or(error));
                }
            }
        }
    }

    /// Only precise samples tell of their data.
    fn least_precision(&self) -> u8 {
        (self.recording.sample_type & field::DATA_SRC != 0).into()
    }

    fn limit_rate(&self, event: &mut Event) -> Option<Note> {
        let Some(Period::Hertz(asked)) = event.attr.period else {
            return None;
        };
        let setting = self
            .places
            .machine
            .root()?
            .join("proc/sys/kernel/perf_event_max_sample_rate");
        let most = fs::read_to_string(setting)
            .ok()?
            .trim()
            .parse()
            .ok()
            .filter(|&most| most < asked)?;
        event.attr.period = Some(Period::Hertz(most));
        let message = format!(
            "{} is sampled at {most} Hz, not {asked}: that is kernel.perf_event_max_sample_rate.",
            event.name
        );
        Some(Note::new(NoteCode::RateLimited, message).with_fix(format!(
            "sudo sysctl kernel.perf_event_max_sample_rate={asked}"
        )))
    }

    /// What was given up for an event to open.
    fn steps(&self, asked: &Event, got: &Event) -> impl Iterator<Item = Note> + use<> {
        let (name, level) = (&got.name, got.attr.precise_ip);
        let skid =
            "may land past the instruction at fault: the kernel refused to sample it precisely";
        let precision = (level < asked.attr.precise_ip).then(|| match level {
            0 => Note::new(NoteCode::NotPrecise, format!("Samples of {name} {skid}.")),
            _ => Note::new(
                NoteCode::LessPrecise,
                format!("The kernel samples {name} only at precise level {level}."),
            ),
        });
        precision
            .into_iter()
            .chain((got.attr.exclude != asked.attr.exclude).then(|| user_only(self.places.machine)))
    }

    fn try_open<'p>(
        &self,
        events: &[Event],
        places: &[(u32, PerfTarget<'p>)],
        mut recording: Recording,
    ) -> Result<Opened, (Refusal, PerfTarget<'p>)> {
        let attrs: Vec<_> = events.iter().map(|event| event.attr).collect();
        // Asked for the period, the kernel samples every software event, whatever the period is.
        if !attrs
            .iter()
            .any(|attr| matches!(attr.period, Some(Period::Hertz(_))))
        {
            recording.sample_type &= !field::PERIOD;
        }
        let start_on_exec = matches!(self.places.subject, Subject::Command { .. });
        let options = Options {
            start_on_exec,
            pinned: events[0].pinned,
            recording: Some(recording),
        };
        let is_attaching = matches!(self.places.subject, Subject::Tasks);
        let (mut groups, mut gone) = (Vec::new(), None);
        for &(cpu, place) in places {
            match self.kernel.open(&attrs, place, &options) {
                Ok(group) => groups.push((cpu, group)),
                Err(refusal)
                    if is_attaching && refusal.error.raw_os_error() == Some(libc::ESRCH) =>
                {
                    gone = Some((refusal, place))
                }
                Err(refusal) => return Err((refusal, place)),
            }
        }
        gone.filter(|_| groups.is_empty()).map_or(
            Ok(Opened {
                events: events.into(),
                groups,
            }),
            Err,
        )
    }
}
