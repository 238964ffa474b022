mod against_vendor;
mod data;
mod lookup;

use super::{builtin::Cpu, *};
use crate::{
    event::{Event, Privilege, Purpose, Resolver},
    formula::Expr,
    record,
};

fn open(model: &str, folders: &Folders) -> Result<Catalog> {
    Catalog::open(
        Path::new("/"),
        folders,
        &MachineArgs {
            model: Some(model.into()),
            machine: None,
        },
    )
}

fn named(model: &str) -> Catalog {
    open(model, &Folders::default()).unwrap()
}

fn cpu_names() -> Vec<&'static str> {
    Cpu::all(&builtin::library())
        .filter(|cpu| !cpu.is_fallback())
        .map(|cpu| cpu.source.name())
        .collect()
}

/// A named machine with changes, read back from a snapshot.
fn altered(
    model: &str,
    change: impl FnOnce(&mut record::Machine, &mut Vec<record::Pmu>),
) -> Catalog {
    let machine = named(model).machine;
    let (mut about, mut pmus) = (
        machine.record(),
        machine.pmus.iter().map(Pmu::record).collect(),
    );
    change(&mut about, &mut pmus);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for record in pmus
        .into_iter()
        .map(record::Record::Pmu)
        .chain([record::Record::Machine(about)])
    {
        record::write_line(&mut file, &record).unwrap();
    }
    let args = MachineArgs {
        model: None,
        machine: Some(file.path().into()),
    };
    Catalog::open(Path::new("/"), &Folders::default(), &args).unwrap()
}

fn resolve(catalog: &Catalog, pmu: &str, name: &str) -> Event {
    let resolver = Resolver {
        catalog,
        purpose: Purpose::Count,
        privilege: Privilege::default(),
    };
    let event = resolver.one(pmu, name, &mut Vec::new());
    event.unwrap_or_else(|error| panic!("{} {pmu}: {name}: {error}", catalog.machine.cpu_name))
}

/// A formula of a model, with `value_of` for its events and constants.
fn evaluate(model: &Model, formula: &str, value_of: &dyn Fn(&str) -> f64) -> f64 {
    let value = |name: &String| match model.metrics.iter().find(|metric| metric.name == *name) {
        Some(metric) => evaluate(model, &metric.formula, value_of),
        None => value_of(name),
    };
    formula.parse::<Expr>().unwrap().evaluate(&value)
}

fn node_names(catalog: &Catalog, pmu: &str) -> Vec<String> {
    catalog
        .model(pmu)
        .unwrap()
        .metrics
        .iter()
        .filter(|metric| metric.level > 0)
        .map(|metric| metric.name.clone())
        .collect()
}
