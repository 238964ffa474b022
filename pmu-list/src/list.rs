//! The listings of events, metrics and PMUs.

use crate::{
    Cli,
    query::{Item, looks_like_name, select},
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

/// A metric, and the PMU whose it is.
type PmuMetric<'a> = (&'a str, &'a Metric);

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
    let hint = wants_hint.then(|| catalog.fetch_hint()).flatten();
    let message = "only the kernel's and the built-in entries are known: the vendors' catalog is not installed";
    let missing = hint.map(|hint| Note::new(NoteCode::NoCatalog, message).with_fix(hint));
    write_notes(output, catalog.all_notes().into_iter().chain(missing))?;
    // The notes may say why nothing matched.
    listed.or_else(|error| output.flush().and(Err(error)))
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
    let mut chosen = Vec::new();
    for name in wanted {
        let glob = Glob::new(name)?;
        let is_box = |pmu: &&Pmu| {
            glob.matches_pmu(&pmu.name) || (pmu.core && name.eq_ignore_ascii_case("cpu"))
        };
        let before = chosen.len();
        chosen.extend(
            all.iter()
                .filter(|family| {
                    glob.matches_pmu(family) || machine.boxes(family).iter().any(is_box)
                })
                .copied(),
        );
        if chosen.len() == before {
            let error = Error::new(Kind::NoMatch, format!("no PMU matches `{name}`"));
            return Err(error.with_fix(format!("there are: {}", all.join(", "))));
        }
    }
    all.retain(|family| wanted.is_empty() || chosen.contains(family));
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
        let patterns = &self.cli.patterns;
        let events = if self.cli.metrics {
            Vec::new()
        } else {
            self.events()?
        };
        // A node's name finds it without `--metrics`, unless that hides what a search for a word found.
        let may_be_node = |pattern: &String| {
            !is_glob(pattern)
                && (events.is_empty() || looks_like_name(pattern))
                && !events.iter().any(|event| event.is_named(pattern))
        };
        if self.cli.metrics
            || (!self.cli.precise && !patterns.is_empty() && patterns.iter().all(may_be_node))
        {
            let metrics = self.metrics()?;
            if !metrics.is_empty() && (self.cli.metrics || self.are_asked_by_name(&metrics)) {
                return self.write_metrics(metrics, output);
            }
        }
        if events.is_empty() {
            Err(self.no_match())
        } else {
            self.write_events(events, output)
        }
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
        let look_up = |name: &String| {
            self.families
                .iter()
                .filter_map(|pmu| self.catalog.event(pmu, name))
                .collect()
        };
        let found: Vec<_> = match &self.cli.patterns[..] {
            [name] if looks_like_name(name) => look_up(name),
            _ => Vec::new(),
        };
        let mut events = if found.is_empty() {
            select(self.all_events().collect(), &self.cli.patterns, false)?
        } else {
            found
        };
        events.retain(|event| !self.cli.precise || event.precision != Precision::Never);
        events.retain(|event| !is_unmapped(self.kernel, self.catalog, event));
        Ok(events)
    }

    fn metrics(&self) -> Result<Vec<PmuMetric<'a>>> {
        let bare = |pattern: &String| {
            pattern
                .to_ascii_lowercase()
                .trim_start_matches("tma_")
                .to_owned()
        };
        select(
            self.all_metrics().collect(),
            &self.cli.patterns.iter().map(bare).collect::<Vec<_>>(),
            true,
        )
    }

    /// Whether there is one pattern, and all that it found has that name.
    fn are_asked_by_name(&self, items: &[impl Item]) -> bool {
        let [name] = &self.cli.patterns[..] else {
            return false;
        };
        items
            .iter()
            .all(|item| item.is_named(name.to_ascii_lowercase().trim_start_matches("tma_")))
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
        events
            .into_iter()
            .try_for_each(|event| output.write(event_record(event).into()))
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
        metrics
            .into_iter()
            .try_for_each(|(pmu, metric)| output.write(metric.record(pmu).into()))
    }

    fn write_pmus(&self, output: &mut Output) -> Result<()> {
        let machine = &self.catalog.machine;
        let pmus = machine
            .pmus
            .iter()
            .filter(|pmu| self.families.contains(&pmu.family()));
        let pmus = select(pmus.collect(), &self.cli.patterns, false)?;
        if pmus.is_empty() && !self.cli.patterns.is_empty() {
            return Err(self.no_match());
        }
        if self.cli.long && output.format() == Format::Text {
            return write_long(output, pmus.into_iter().map(page::pmu));
        }
        output.write(machine.record().into())?;
        // A snapshot needs every box, and a reader only one of each family.
        let is_text = output.format() == Format::Text;
        pmus.chunk_by(|a, b| is_text && a.family() == b.family() && a.cpus() == b.cpus())
            .try_for_each(|boxes| {
                let name = match boxes {
                    [only] => only.name.clone(),
                    _ => format!("{} ({} boxes)", boxes[0].family(), boxes.len()),
                };
                output.write(
                    record::Pmu {
                        name,
                        ..boxes[0].record()
                    }
                    .into(),
                )
            })
    }

    fn no_match(&self) -> Error {
        let (kind, names): (_, Vec<String>) = match self.cli {
            Cli { pmus: true, .. } => (
                "PMU",
                self.families.iter().map(|&family| family.into()).collect(),
            ),
            Cli { metrics: true, .. } => (
                "metric",
                self.all_metrics()
                    .map(|(_, metric)| metric.name.clone())
                    .collect(),
            ),
            Cli { precise: true, .. } => (
                "precise event",
                self.all_events()
                    .filter(|event| event.precision != Precision::Never)
                    .map(|event| event.name)
                    .collect(),
            ),
            _ => ("event", self.all_events().map(|event| event.name).collect()),
        };
        // A name that there is cannot be at fault beside one that there is not.
        let mut patterns = self.cli.patterns.clone();
        let is_known =
            |pattern: &String| names.iter().any(|name| name.eq_ignore_ascii_case(pattern));
        if patterns
            .iter()
            .any(|pattern| pattern.contains('.') && !is_known(pattern))
        {
            patterns.retain(|pattern| !is_known(pattern));
        }
        let message = match &*patterns.join(" ") {
            "" => {
                format!(
                    "there is no {kind} on {}",
                    if self.cli.pmu.is_empty() {
                        "this machine"
                    } else {
                        "that PMU"
                    }
                )
            }
            asked => format!(
                "no {kind} matches `{asked}`{}",
                nearest(asked.trim_matches('*'), names.iter().map(String::as_str))
            ),
        };
        Error {
            fix: self.catalog.fetch_hint().filter(|_| !self.cli.pmus),
            ..Error::new(Kind::NoMatch, message)
        }
    }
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
