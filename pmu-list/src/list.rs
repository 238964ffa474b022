//! The listings of events, metrics and PMUs.

use crate::{
    Cli,
    query::{Item, PlainWord, looks_like_name, select},
    write_notes,
};
use shared::{
    Error, Result,
    catalog::{Catalog, EventDef, Metric, Model, Precision, SOFTWARE, TOOL},
    error::{Kind, nearest},
    event::{generic_events, is_unmapped},
    glob::{Glob, is_glob},
    kernel::Kernel,
    machine::Pmu,
    record::{self, Note, NoteCode},
    render::{Format, Output, page},
};
use std::iter;

/// The name of a PMU, and one of its metrics.
type PmuMetric<'a> = (&'a str, &'a Metric);

/// Writes what the command line asks for, and then the notes about the catalog.
pub fn list(cli: &Cli, catalog: &Catalog, kernel: &dyn Kernel, output: &mut Output) -> Result<()> {
    let listed = families(catalog, &cli.pmu).and_then(|families| {
        Listing {
            cli,
            catalog,
            kernel,
            families,
        }
        .write(output)
    });

    // On a terminal, an error gives the hint itself.
    let wants_hint = !cli.pmus && (listed.is_ok() || output.format() == Format::Json);
    let hint = if wants_hint {
        catalog.fetch_hint()
    } else {
        None
    };

    let mut notes = catalog.all_notes();
    if let Some(hint) = hint {
        let message = "only the kernel's and the built-in entries are known: \
                       the vendors' catalog is not installed";
        notes.push(Note::new(NoteCode::NoCatalog, message).with_fix(hint));
    }
    write_notes(output, notes)?;

    // The notes may say why nothing matched.
    if listed.is_err() {
        output.flush()?;
    }
    listed
}

/// The PMU families that `--pmu` selects, the cores first. On a hybrid CPU, `cpu` is all of those.
fn families<'a>(catalog: &'a Catalog, wanted: &[String]) -> Result<Vec<&'a str>> {
    let machine = &catalog.machine;
    let mut all: Vec<_> = machine
        .cores()
        .into_iter()
        .map(Pmu::family)
        .chain([SOFTWARE, TOOL])
        .collect();
    for family in machine.pmus.iter().map(Pmu::family) {
        if !all.contains(&family) {
            all.push(family);
        }
    }
    if wanted.is_empty() {
        return Ok(all);
    }

    let mut chosen = Vec::new();
    for name in wanted {
        let glob = Glob::new(name)?;
        let is_selected = |pmu: &&Pmu| {
            glob.matches_pmu(&pmu.name) || (pmu.core && name.eq_ignore_ascii_case("cpu"))
        };

        let chosen_before = chosen.len();
        for &family in &all {
            if glob.matches_pmu(family) || machine.boxes(family).iter().any(is_selected) {
                chosen.push(family);
            }
        }
        if chosen.len() == chosen_before {
            let error = Error::new(Kind::NoMatch, format!("no PMU matches `{name}`"));
            return Err(error.with_fix(format!("there are: {}", all.join(", "))));
        }
    }

    all.retain(|family| chosen.contains(family));
    Ok(all)
}

struct Listing<'a> {
    cli: &'a Cli,
    catalog: &'a Catalog,
    kernel: &'a dyn Kernel,
    families: Vec<&'a str>,
}

impl<'a> Listing<'a> {
    fn write(&self, output: &mut Output) -> Result<()> {
        if self.cli.pmus {
            return self.write_pmus(output);
        }
        if self.cli.metrics {
            let metrics = self.metrics()?;
            if metrics.is_empty() {
                return Err(self.no_match());
            }
            return self.write_metrics(metrics, output);
        }

        let events = self.events()?;
        if self.may_name_metric(&events) {
            let metrics = self.metrics()?;
            if !metrics.is_empty() && self.are_asked_by_name(&metrics) {
                return self.write_metrics(metrics, output);
            }
        }
        if events.is_empty() {
            return Err(self.no_match());
        }
        self.write_events(events, output)
    }

    /// A metric's name finds it without `--metrics`, unless that would hide the `events` that a
    /// search for a word found.
    fn may_name_metric(&self, events: &[EventDef]) -> bool {
        let patterns = &self.cli.patterns;
        if self.cli.precise || patterns.is_empty() {
            return false;
        }

        patterns.iter().all(|pattern| {
            !is_glob(pattern)
                && (events.is_empty() || looks_like_name(pattern))
                && !events.iter().any(|event| event.is_named(pattern))
        })
    }

    fn all_events(&self) -> impl Iterator<Item = EventDef> {
        self.families.iter().flat_map(|family| {
            generic_events(self.catalog, family)
                .into_iter()
                .chain(self.catalog.events(family))
        })
    }

    fn all_metrics(&self) -> impl Iterator<Item = PmuMetric<'a>> {
        // The software model is of interest where it is the only one.
        let is_wanted =
            |pmu: &&str| *pmu != SOFTWARE || !self.cli.pmu.is_empty() || !self.has_hardware_tree();
        let models = self
            .families
            .iter()
            .copied()
            .filter(is_wanted)
            .filter_map(|pmu| Some((pmu, self.catalog.model(pmu)?)));
        models.flat_map(|(pmu, model)| iter::repeat(pmu).zip(&model.metrics))
    }

    fn has_hardware_tree(&self) -> bool {
        self.catalog
            .machine
            .cores()
            .iter()
            .any(|pmu| self.catalog.model(&pmu.name).is_some_and(Model::has_tree))
    }

    fn events(&self) -> Result<Vec<EventDef>> {
        // A lookup by name is much quicker than a search of every event.
        let mut events = Vec::new();
        if let [name] = &self.cli.patterns[..]
            && looks_like_name(name)
        {
            events.extend(
                self.families
                    .iter()
                    .filter_map(|pmu| self.catalog.event(pmu, name)),
            );
        }
        if events.is_empty() {
            events = select(
                self.all_events().collect(),
                &self.cli.patterns,
                PlainWord::Search,
            )?;
        }

        if self.cli.precise {
            events.retain(|event| event.precision != Precision::Never);
        }
        events.retain(|event| {
            let may_be_generic = event.terms.is_empty();
            !(may_be_generic && is_unmapped(self.kernel, self.catalog, &event.pmu, &event.name))
        });
        Ok(events)
    }

    fn metrics(&self) -> Result<Vec<PmuMetric<'a>>> {
        let patterns = self.cli.patterns.iter();
        let patterns: Vec<_> = patterns.map(|pattern| without_tma(pattern)).collect();
        select(self.all_metrics().collect(), &patterns, PlainWord::Name)
    }

    /// Whether there is one pattern, and all that it found has that name.
    fn are_asked_by_name(&self, items: &[impl Item]) -> bool {
        let [name] = &self.cli.patterns[..] else {
            return false;
        };
        let name = without_tma(name);
        items.iter().all(|item| item.is_named(&name))
    }

    fn is_long(&self, items: &[impl Item], output: &Output) -> bool {
        output.format() == Format::Text && (self.cli.long || self.are_asked_by_name(items))
    }

    fn write_events(&self, events: Vec<EventDef>, output: &mut Output) -> Result<()> {
        if self.is_long(&events, output) {
            return write_long(
                output,
                events.iter().map(|event| page::event(event, self.catalog)),
            );
        }

        for event in events {
            output.write(event_record(event).into())?;
        }
        Ok(())
    }

    fn write_metrics(&self, metrics: Vec<PmuMetric>, output: &mut Output) -> Result<()> {
        if self.is_long(&metrics, output) {
            return write_long(
                output,
                metrics
                    .iter()
                    .map(|(pmu, metric)| page::metric(metric, pmu, self.catalog)),
            );
        }

        for (pmu, metric) in metrics {
            output.write(metric.record(pmu).into())?;
        }
        Ok(())
    }

    fn write_pmus(&self, output: &mut Output) -> Result<()> {
        let machine = &self.catalog.machine;
        let pmus = machine
            .pmus
            .iter()
            .filter(|pmu| self.families.contains(&pmu.family()));
        let pmus = select(pmus.collect(), &self.cli.patterns, PlainWord::Search)?;
        if pmus.is_empty() && !self.cli.patterns.is_empty() {
            return Err(self.no_match());
        }
        if self.cli.long && output.format() == Format::Text {
            return write_long(output, pmus.into_iter().map(page::pmu));
        }

        output.write(machine.record().into())?;

        // A snapshot needs every box, and a reader only one of each family.
        let is_text = output.format() == Format::Text;
        let share_a_line =
            |a: &&Pmu, b: &&Pmu| is_text && a.family() == b.family() && a.cpus() == b.cpus();
        for boxes in pmus.chunk_by(share_a_line) {
            let mut record = boxes[0].record();
            if boxes.len() > 1 {
                record.name = format!("{} ({} boxes)", boxes[0].family(), boxes.len());
            }
            output.write(record.into())?;
        }
        Ok(())
    }

    fn no_match(&self) -> Error {
        let (kind, names) = self.known_names();

        // A name that exists cannot be at fault beside one that does not.
        let is_known =
            |pattern: &String| names.iter().any(|name| name.eq_ignore_ascii_case(pattern));
        let mut patterns = self.cli.patterns.clone();
        if patterns
            .iter()
            .any(|pattern| pattern.contains('.') && !is_known(pattern))
        {
            patterns.retain(|pattern| !is_known(pattern));
        }

        let asked = patterns.join(" ");
        let message = if !asked.is_empty() {
            let hint = nearest(asked.trim_matches('*'), names.iter().map(String::as_str));
            format!("no {kind} matches `{asked}`{hint}")
        } else if self.cli.pmu.is_empty() {
            format!("there is no {kind} on this machine")
        } else {
            format!("there is no {kind} on that PMU")
        };

        let mut error = Error::new(Kind::NoMatch, message);
        if !self.cli.pmus {
            error.fix = self
                .advice_without_pmu()
                .or_else(|| self.catalog.fetch_hint());
        }
        error
    }

    /// Tells why a machine without a core PMU lists none of its CPU's events and metrics.
    fn advice_without_pmu(&self) -> Option<String> {
        let machine = &self.catalog.machine;
        if !machine.cores().is_empty() {
            return None;
        }

        let mut advice = String::from("this machine has no core PMU, and so no hardware events");
        if self.catalog.typical().is_some() {
            advice += &format!("; `--model {}` lists those of its CPU", machine.cpuid);
        }
        Some(advice)
    }

    /// The word for the kind of item that is listed, and the names of all such items.
    fn known_names(&self) -> (&'static str, Vec<String>) {
        if self.cli.pmus {
            let names = self.families.iter().map(|&family| family.into());
            ("PMU", names.collect())
        } else if self.cli.metrics {
            let names = self.all_metrics().map(|(_, metric)| metric.name.clone());
            ("metric", names.collect())
        } else if self.cli.precise {
            let events = self.all_events();
            let precise = events.filter(|event| event.precision != Precision::Never);
            ("precise event", precise.map(|event| event.name).collect())
        } else {
            ("event", self.all_events().map(|event| event.name).collect())
        }
    }
}

/// A pattern in lower case, without the prefix that perf gives to the nodes of the tree.
fn without_tma(pattern: &str) -> String {
    pattern
        .to_ascii_lowercase()
        .trim_start_matches("tma_")
        .into()
}

fn write_long(output: &mut Output, pages: impl Iterator<Item = String>) -> Result<()> {
    output.write_raw(|out| out.write_all(pages.collect::<Vec<_>>().join("\n").as_bytes()))
}

fn event_record(event: EventDef) -> record::Event {
    record::Event {
        precise: event.precision != Precision::Never,
        counters: page::counters(event.counters),
        name: event.name,
        pmu: event.pmu,
        description: event.description,
        source: event.source,
        encoding: event.terms,
        deprecated: event.deprecated,
    }
}

impl Item for EventDef {
    fn names(&self) -> impl Iterator<Item = &str> {
        iter::once(self.name.as_str())
    }

    fn description(&self) -> &str {
        &self.description
    }
}

/// As with `-M`, a group's name selects its metrics.
impl Item for PmuMetric<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        iter::once(&self.1.name)
            .chain(&self.1.aliases)
            .map(String::as_str)
    }

    fn description(&self) -> &str {
        &self.1.description
    }

    fn groups(&self) -> &[String] {
        &self.1.groups
    }
}

impl Item for &Pmu {
    fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name, self.family()].into_iter()
    }

    fn description(&self) -> &str {
        ""
    }
}
