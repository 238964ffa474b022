//! `--describe`: what a node or metric means, and what to do about it.

use crate::Cli;
use shared::{
    Error, Result,
    catalog::{Catalog, SOFTWARE},
    error::Kind,
    render::{Format, View, page},
    tool::Host,
};

/// Writes the definition of `name` in each model of the machine that has it.
pub fn run(name: &str, cli: &Cli, host: &mut Host) -> Result<u8> {
    let catalog = Catalog::open(&host.root, &host.folders, &cli.machine)?;
    let pmus = catalog
        .machine
        .cores()
        .into_iter()
        .map(|core| &*core.name)
        .chain([SOFTWARE]);
    let models: Vec<_> = pmus
        .filter_map(|pmu| Some((pmu, catalog.model(pmu)?)))
        .collect();

    let found: Vec<_> = models
        .iter()
        .filter_map(|(pmu, model)| Some((*pmu, model.metric(name)?)))
        .collect();
    if found.is_empty() {
        let known = models
            .iter()
            .flat_map(|(_, model)| &model.metrics)
            .map(|metric| &*metric.name);
        let mut error = catalog.no_such_metric(name, known);
        if catalog.machine.cores().is_empty() {
            error = error.with_fix("this machine has no counters; name a CPU, as with --model spr");
        }
        return Err(Error {
            kind: Kind::NoMatch,
            ..error
        });
    }

    let mut output = host
        .output(Format::COUNTING, &cli.output, View::default())?
        .sparing(&cli.machine.machine)?;
    if output.format() == Format::Text {
        let pages: Vec<_> = found
            .iter()
            .map(|(pmu, metric)| page::metric(metric, pmu, &catalog))
            .collect();
        output.write_raw(|out| out.write_all(pages.join("\n").as_bytes()))?;
    } else {
        for (pmu, metric) in &found {
            output.write(metric.record(pmu).into())?;
        }
    }

    output.finish()?;
    Ok(0)
}
