//! Events that the CPU has, but that this machine does not offer.

use super::{
    Event, Purpose, Request, Resolver,
    syntax::{self, Item, Spec, excerpt},
};
use crate::{Error, Result, machine::family_of, record::Note};

impl Resolver<'_> {
    /// As `list`, but an event that only this machine lacks is no error: it leaves its group and is marked `absent`.
    pub fn list_with_absent(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for item in syntax::parse(text)? {
            let (mut events, mut apart) = (Vec::new(), Vec::new());
            for spec in item.events {
                match self.absent(&spec) {
                    Some(event) => apart.push(Request {
                        events: vec![event],
                        grouped: false,
                    }),
                    None => events.push(spec),
                }
            }
            requests.extend(self.item(&Item { events, ..item }, notes)?);
            requests.extend(apart);
        }
        Ok(requests)
    }

    /// Why this machine lacks an event that its CPU has.
    pub fn why_absent(&self, text: &str) -> Option<String> {
        self.absence(&syntax::parse_event(text).ok()?)
            .map(|error| error.message)
    }

    pub(super) fn absence(&self, spec: &Spec) -> Option<Error> {
        let cause = self.absent(spec)?.absent?;
        let error = Error::usage(format!("`{}`: {cause}", excerpt(spec.text)));
        Some(error.with_fix("`pmu-list` shows what this machine can count"))
    }

    /// The event as a typical machine with this CPU has it, if this one does not.
    fn absent(&self, spec: &Spec) -> Option<Event> {
        if self
            .scope()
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
        // A box with a number that this machine lacks is a mistake, unless the whole family is missing.
        let prefix = spec.prefix.map(family_of);
        if prefix != spec.prefix
            && prefix.is_some_and(|family| self.scope().family(family).is_some())
        {
            return None;
        }
        let spec = &Spec {
            prefix,
            modifiers: Default::default(),
            ..spec.clone()
        };
        let base = typical.scope().bases(spec).ok()?.into_iter().next()?;
        let event = typical.event(spec, base, &mut Vec::new()).ok()?;
        let (machine, pmu) = (&self.catalog.machine, &event.pmu);
        let lack = if machine.boxes(pmu).is_empty() {
            "has no PMU"
        } else {
            "does not offer it on the PMU"
        };
        let place = if machine.guest {
            "this virtual machine"
        } else {
            "this machine"
        };
        Some(Event {
            absent: Some(format!("the CPU has the event, but {place} {lack} {pmu}")),
            ..event
        })
    }
}
