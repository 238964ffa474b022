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

/// The longest formula that is shown, in bytes. Intel's summaries run to many screens.
const FORMULA_LIMIT: usize = 1600;

/// Describes an event: its encoding, its counters and its source.
pub fn event(event: &EventDef, catalog: &Catalog) -> String {
    let mut facts = Vec::new();

    let boxes = catalog.machine.boxes(&event.pmu).len();
    if boxes > 1 {
        facts.push(("PMU", format!("{} ({boxes} boxes)", event.pmu)));
    } else {
        facts.push(("PMU", event.pmu.clone()));
    }

    facts.push(("Encoding", event.terms.clone()));
    facts.push(("Counters", counters(event.counters)));
    facts.push(("Precise", precision(event)));
    if event.period > 0 {
        facts.push(("Period", event.period.to_string()));
    }

    let scale = event.scale.map(|scale| format!("{scale:e} "));
    facts.push(("One count", scale.unwrap_or_default() + &event.unit));
    let deprecated = if event.deprecated { ", deprecated" } else { "" };
    facts.push(("Source", format!("{}{deprecated}", event.source)));

    page(&event.name, &event.description, &facts)
}

fn precision(event: &EventDef) -> String {
    let on_any_counter = [0, event.counters].contains(&event.precise_counters);
    match event.precision {
        Precision::Never => "no".into(),
        Precision::Required => "required: it works only when sampled precisely".into(),
        Precision::Possible if on_any_counter => "yes".into(),
        Precision::Possible => format!("yes, on counters {}", counters(event.precise_counters)),
    }
}

/// Describes a node or a metric of the model of `pmu`: its place, its formula and its advice.
pub fn metric(metric: &Metric, pmu: &str, catalog: &Catalog) -> String {
    let model = catalog.model(pmu);
    let is_node = metric.level > 0;
    let mut facts = vec![("PMU", pmu.to_owned())];

    if is_node {
        let under = metric
            .parent
            .as_ref()
            .map(|parent| format!(", under {parent}"));
        facts.push((
            "Level",
            metric.level.to_string() + &under.unwrap_or_default(),
        ));
    }
    if let Some(model) = model {
        let children: Vec<_> = model
            .metrics
            .iter()
            .filter(|other| other.parent.as_ref() == Some(&metric.name))
            .map(|child| child.name.as_str())
            .collect();
        facts.push(("Children", children.join(", ")));
    }

    let share = if is_node { "percent of " } else { "" };
    facts.push(("Unit", format!("{share}{}", metric.unit)));
    facts.push(formula(metric));
    facts.push(("Threshold", metric.threshold.clone()));
    if is_node {
        let path = model.map(|model| model.path(metric)).unwrap_or_default();
        facts.push(("Advice", catalog.advice(&path)));
    }

    facts.push(("Sample", metric.sample_events.join(", ")));
    facts.push(("Groups", metric.groups.join(", ")));
    facts.push(("Also called", metric.aliases.join(", ")));
    if let Some(model) = model {
        let about = &model.about;
        let mut words = vec![&*about.source, &about.name, &about.version];
        words.dedup();
        facts.push(("Source", words.join(" ")));
    }

    page(&metric.name, &metric.description, &facts)
}

/// The formula as a fact or, if it is too long to read, the names in it.
fn formula(metric: &Metric) -> (&'static str, String) {
    if metric.formula.len() <= FORMULA_LIMIT {
        return ("Formula", metric.formula.clone());
    }
    let names = names_in(&metric.formula);
    (
        "Computed from",
        format!("{names} (--json has the whole formula)"),
    )
}

fn pairs(folder: &Folder) -> String {
    let files = folder.read_all();
    let pairs: Vec<_> = files
        .iter()
        .map(|(name, text)| format!("{name}={text}"))
        .collect();
    pairs.join(" ")
}

/// Describes a PMU as sysfs does.
pub fn pmu(pmu: &Pmu) -> String {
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

/// Spells a mask of counters as a list, such as `0-3`.
pub fn counters(mask: u64) -> String {
    let counters: Vec<_> = (0..32).filter(|counter| mask >> counter & 1 == 1).collect();
    format_cpu_list(&counters)
}

fn names_in(formula: &str) -> String {
    let Ok(formula) = formula.parse::<Expr>() else {
        return String::new();
    };

    let mut names = BTreeSet::new();
    formula.for_each_name(&mut |name| names.extend([name.as_str()]));
    Vec::from_iter(names).join(", ")
}

/// Lays out a page, without the facts that are empty.
fn page(name: &str, description: &str, facts: &[(&str, String)]) -> String {
    let mut page = format!("{}\n", printable(name));
    if !description.is_empty() {
        page += &(paragraph(description, "  ", "  ") + "\n");
    }

    let indent = " ".repeat(LABEL_WIDTH + 3);
    for (label, text) in facts {
        if !text.is_empty() {
            page += &paragraph(text, &format!("  {label:LABEL_WIDTH$} "), &indent);
        }
    }
    page
}

fn paragraph(text: &str, lead: &str, indent: &str) -> String {
    let options = Options::new(WIDTH)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false)
        .initial_indent(lead)
        .subsequent_indent(indent);
    textwrap::fill(&printable(text), options) + "\n"
}
