//! Events that the CPU has, but that this machine does not offer.

use super::{
    Event, Purpose, Request, Resolver,
    syntax::{self, Item, Spec, excerpt},
};
use crate::{Error, Result, machine::family_of, record::Note};

impl Resolver<'_> {
    /// Resolves a list like [`Self::list`], but an event that only this machine lacks is no error.
    /// It leaves its group, and has [`Event::absent`] set.
    pub fn list_with_absent(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for item in syntax::parse(text)? {
            let mut events = Vec::new();
            let mut apart = Vec::new();
            for spec in item.events {
                match self.absent(&spec) {
                    Some(event) => apart.push(Request {
                        events: vec![event],
                        grouped: false,
                    }),
                    None => events.push(spec),
                }
            }

            requests.extend(self.requests_for(&Item { events, ..item }, notes)?);
            requests.extend(apart);
        }
        Ok(requests)
    }

    /// Tells why this machine lacks an event, if its CPU has it.
    pub fn why_absent(&self, text: &str) -> Option<String> {
        self.absence_error(&syntax::parse_event(text).ok()?)
            .map(|error| error.message)
    }

    /// Makes the error for an event that the CPU has and this machine lacks, if it is one.
    pub(super) fn absence_error(&self, spec: &Spec) -> Option<Error> {
        let cause = self.absent(spec)?.absent?;
        let error = Error::usage(format!("`{}`: {cause}", excerpt(spec.text)));
        Some(error.with_fix("`pmu-list` shows what this machine can count"))
    }

    /// Returns the event as a typical machine with this CPU has it, if this machine does not.
    fn absent(&self, spec: &Spec) -> Option<Event> {
        if self
            .lookup()
            .bases(spec)
            .is_ok_and(|bases| !bases.is_empty())
        {
            return None;
        }

        let typical = Resolver {
            catalog: self.catalog.typical()?,
            purpose: Purpose::Count,
            ..*self
        };

        // A box number that this machine lacks is a mistake, unless the whole family is missing.
        let prefix = spec.prefix.map(family_of);
        if prefix != spec.prefix
            && prefix.is_some_and(|family| self.lookup().family(family).is_some())
        {
            return None;
        }

        let spec = &Spec {
            prefix,
            modifiers: Default::default(),
            ..spec.clone()
        };
        let base = typical.lookup().bases(spec).ok()?.into_iter().next()?;
        let event = typical.event(spec, base, &mut Vec::new()).ok()?;

        let pmu = &event.pmu;
        let lack = if self.catalog.machine.boxes(pmu).is_empty() {
            "has no PMU"
        } else {
            "does not offer it on the PMU"
        };
        let place = self.this_machine();
        Some(Event {
            absent: Some(format!("the CPU has the event, but {place} {lack} {pmu}")),
            ..event
        })
    }

    /// Names the machine for a message about what it lacks, which a hypervisor often explains.
    pub(super) fn this_machine(&self) -> &'static str {
        if self.catalog.machine.guest {
            "this virtual machine"
        } else {
            "this machine"
        }
    }
}
