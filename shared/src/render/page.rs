//! The long form: a page of text for one event, metric or PMU.

use crate::{
    catalog::{Catalog, EventDef, Metric, Precision},
    formula::Expr,
    machine::{Folder, Pmu, format_cpu_list},
    render::printable,
};
use std::collections::BTreeSet;
use textwrap::{Options, WordSplitter};

const WIDTH: usize = 80;
const LABEL_WIDTH: usize = 13;

/// Intel's summaries run to many screens.
const FORMULA_LIMIT: usize = 1600;

pub fn event(event: &EventDef, catalog: &Catalog) -> String {
    let boxes = catalog.machine.boxes(&event.pmu).len();
    let precise = match (event.precision, &*counters(event.precise_counters)) {
        (Precision::Never, _) => "no".into(),
        (Precision::Required, _) => "required: it works only when sampled precisely".into(),
        (Precision::Possible, _) if [0, event.counters].contains(&event.precise_counters) => {
            "yes".into()
        }
        (Precision::Possible, counters) => format!("yes, on counters {counters}"),
    };
    let scale = event
        .scale
        .map(|scale| format!("{scale:e} "))
        .unwrap_or_default();
    let facts = [
        (
            "PMU",
            if boxes > 1 {
                format!("{} ({boxes} boxes)", event.pmu)
            } else {
                event.pmu.clone()
            },
        ),
        ("Encoding", event.terms.clone()),
        ("Counters", counters(event.counters)),
        ("Precise", precise),
        (
            "Period",
            if event.period > 0 {
                event.period.to_string()
            } else {
                String::new()
            },
        ),
        ("One count", scale + &event.unit),
        (
            "Source",
            format!(
                "{}{}",
                event.source,
                if event.deprecated { ", deprecated" } else { "" }
            ),
        ),
    ];
    page(&event.name, &event.description, &facts)
}

pub fn metric(metric: &Metric, pmu: &str, catalog: &Catalog) -> String {
    let model = catalog.model(pmu);
    let all = model.map_or(&[][..], |model| &model.metrics);
    let children = all
        .iter()
        .filter(|other| other.parent.as_ref() == Some(&metric.name))
        .map(|child| child.name.as_str());
    let under = metric
        .parent
        .as_ref()
        .map(|parent| format!(", under {parent}"))
        .unwrap_or_default();
    let is_node = metric.level > 0;
    let formula = match metric.formula.len() {
        0..=FORMULA_LIMIT => ("Formula", metric.formula.clone()),
        _ => (
            "Computed from",
            format!(
                "{} (--json has the whole formula)",
                names_in(&metric.formula)
            ),
        ),
    };
    let facts = [
        ("PMU", pmu.into()),
        (
            "Level",
            if is_node {
                format!("{}{under}", metric.level)
            } else {
                String::new()
            },
        ),
        ("Children", children.collect::<Vec<_>>().join(", ")),
        (
            "Unit",
            format!(
                "{}{}",
                if is_node { "percent of " } else { "" },
                metric.unit
            ),
        ),
        formula,
        ("Threshold", metric.threshold.clone()),
        (
            "Advice",
            if is_node {
                catalog.advice(&model.map(|model| model.path(metric)).unwrap_or_default())
            } else {
                String::new()
            },
        ),
        ("Sample", metric.sample_events.join(", ")),
        ("Groups", metric.groups.join(", ")),
        ("Also called", metric.aliases.join(", ")),
        (
            "Source",
            model
                .map(|model| {
                    format!(
                        "{} {} {}",
                        model.about.source, model.about.name, model.about.version
                    )
                })
                .unwrap_or_default(),
        ),
    ];
    page(&metric.name, &metric.description, &facts)
}

pub fn pmu(pmu: &Pmu) -> String {
    let pairs = |files: &Folder| {
        files
            .read_all()
            .iter()
            .map(|(name, text)| format!("{name}={text}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let events = pmu.event_files().names().filter(|name| !name.contains('.'));
    let facts = [
        ("Type", pmu.type_id().to_string()),
        ("CPUs", format_cpu_list(pmu.cpus())),
        ("Capabilities", pairs(pmu.caps())),
        ("Terms", pairs(pmu.formats())),
        ("Events", events.collect::<Vec<_>>().join(", ")),
    ];
    page(&pmu.name, "", &facts)
}

/// A mask of counters, as a list such as `0-3`.
pub fn counters(mask: u64) -> String {
    format_cpu_list(
        &(0..32)
            .filter(|counter| mask >> counter & 1 == 1)
            .collect::<Vec<_>>(),
    )
}

fn names_in(formula: &str) -> String {
    let (formula, mut names) = (formula.parse::<Expr>(), BTreeSet::new());
    formula
        .iter()
        .for_each(|formula| formula.for_each_name(&mut |name| names.extend([name.as_str()])));
    Vec::from_iter(names).join(", ")
}

/// Facts that are empty are left out.
fn page(name: &str, description: &str, facts: &[(&str, String)]) -> String {
    let fill = |text: &str, first: &str, rest: &str| {
        let options = Options::new(WIDTH)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        textwrap::fill(
            &printable(text),
            options.initial_indent(first).subsequent_indent(rest),
        ) + "\n"
    };
    let mut page = format!("{}\n", printable(name));
    if !description.is_empty() {
        page += &(fill(description, "  ", "  ") + "\n");
    }
    for (label, text) in facts.iter().filter(|(_, text)| !text.is_empty()) {
        page += &fill(
            text,
            &format!("  {label:LABEL_WIDTH$} "),
            &" ".repeat(LABEL_WIDTH + 3),
        );
    }
    page
}
