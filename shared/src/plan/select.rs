//! Which metrics are wanted.

use crate::{
    Result,
    catalog::{Catalog, Metric, Model},
    glob::{Glob, is_glob},
};

/// toplev's name for the coverage, which it advises asking for. Every node has one here.
const COVERAGE: &str = "MUX";

/// The options that select metrics.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Selection {
    /// The top-down tree, down to this level
    #[arg(short = 'l', long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=6))]
    pub level: Option<u8>,
    /// Add these nodes, or leave out those after a `-`; `NAME*` takes what is below it too
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    pub nodes: Vec<String>,
    /// These metrics or groups of metrics
    #[arg(short = 'M', long, value_name = "NAMES", value_delimiter = ',')]
    pub metrics: Vec<String>,
}

impl Selection {
    /// Tells whether no option selects a metric.
    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.nodes.is_empty() && self.metrics.is_empty()
    }

    /// Returns the deepest level that is wanted whole, by `-l` or by a group such as perf's
    /// `TopdownL2`. As in toplev, a `!` before the nodes sets `-l` aside.
    pub fn depth(&self) -> u8 {
        let has_only_nodes = self.nodes.first().is_some_and(|it| it.starts_with('!'));
        self.metrics
            .iter()
            .filter_map(|name| level_group(name))
            .chain(self.level.filter(|_| !has_only_nodes))
            .max()
            .unwrap_or(0)
    }

    /// Tells, for each of the model's metrics, whether it is wanted. A node brings its ancestors,
    /// which give it its meaning.
    pub fn wanted(&self, model: &Model) -> Vec<bool> {
        let depth = self.depth();
        let mut wanted: Vec<_> = model
            .metrics
            .iter()
            .map(|metric| (1..=depth).contains(&metric.level))
            .collect();

        for (name, action) in self.names() {
            match action {
                Action::Add => {
                    for index in matching(model, name, Reach::Node) {
                        wanted[index] = true;
                        for ancestor in ancestors(model, index) {
                            wanted[ancestor] = true;
                        }
                    }
                }
                Action::LeaveOut => {
                    for index in matching(model, name, Reach::Subtree) {
                        wanted[index] = false;
                    }
                }
            }
        }
        wanted
    }

    /// Fails on a name that no model of the machine has.
    pub(super) fn check(&self, catalog: &Catalog, models: &[&Model]) -> Result<()> {
        let Some(name) = self.unknown(models).next() else {
            return Ok(());
        };
        let metrics = models.iter().flat_map(|model| &model.metrics);
        let known = metrics.flat_map(|metric| metric.groups.iter().chain([&metric.name]));
        Err(catalog.no_such_metric(name, known.map(String::as_str)))
    }

    /// Returns the names that none of the models has.
    pub fn unknown(&self, models: &[&Model]) -> impl Iterator<Item = &str> {
        self.names().map(|(name, _)| name).filter(|name| {
            *name != COVERAGE
                && models
                    .iter()
                    .all(|model| matching(model, name, Reach::Node).is_empty())
        })
    }

    /// Returns each name, with what is done with it. toplev's `+` and `^` are taken too.
    fn names(&self) -> impl Iterator<Item = (&str, Action)> {
        let names = self
            .metrics
            .iter()
            .filter(|name| level_group(name).is_none())
            .chain(&self.nodes);
        names
            .map(|name| name.trim().trim_start_matches(['+', '!']))
            .filter(|name| !name.is_empty())
            .map(|name| match name.strip_prefix(['-', '^']) {
                Some(name) => (name, Action::LeaveOut),
                None => (name, Action::Add),
            })
    }
}

/// What a name on the command line does to the selection.
enum Action {
    Add,
    LeaveOut,
}

/// How much the name of a node stands for.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Node,
    Subtree,
}

/// Returns the level that a group such as `TopdownL2` or `tma_L2_group` stands for.
fn level_group(name: &str) -> Option<u8> {
    let name = name.trim().to_ascii_lowercase();
    let level = ["topdownl", "pipelinel", "tmal", "tma_l"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))?;
    let level = level.strip_suffix("_group").unwrap_or(level);
    level.parse().ok().filter(|level| (1..=6).contains(level))
}

/// Returns the indexes of the metrics that `NAME[^][/LEVEL]` stands for. As in toplev, `^` adds
/// the nodes beside each, and a level leaves out those below it.
fn matching(model: &Model, text: &str, reach: Reach) -> Vec<usize> {
    let limited = text.rsplit_once('/');
    let (text, deepest) = limited
        .and_then(|(text, level)| Some((text, level.parse().ok()?)))
        .unwrap_or((text, u8::MAX));

    let name = text.strip_suffix('^').unwrap_or(text);
    let mut found = named(model, name, reach);
    if name != text {
        let nodes = found
            .iter()
            .filter(|&&index| model.metrics[index].level > 0);
        let parents: Vec<_> = nodes.map(|&index| parent_of(model, index)).collect();
        found.extend((0..model.metrics.len()).filter(|&index| {
            model.metrics[index].level > 0 && parents.contains(&parent_of(model, index))
        }));
    }

    found.retain(|&index| model.metrics[index].level <= deepest);
    found
}

/// Returns the indexes of the metrics that a name stands for: a metric or a path, or else a group,
/// a glob, or the end of a metric's name.
fn named(model: &Model, text: &str, reach: Reach) -> Vec<usize> {
    let (name, own_reach) = match text.strip_suffix('*') {
        Some(name) => (name, Reach::Subtree),
        None => (text, reach),
    };
    let found = position(model, name).or_else(|| position(model, name.rsplit_once('.')?.1));
    if let Some(found) = found.filter(|_| !is_glob(name)) {
        return with_reach(model, vec![found], own_reach);
    }

    let members = group_members(model, name);
    if !members.is_empty() {
        members
    } else if is_glob(text) {
        with_reach(model, glob_matches(model, text), own_reach)
    } else {
        Vec::from_iter(position_without_area(model, name))
    }
}

/// Returns the metrics `found`, and for a subtree all that are below them.
fn with_reach(model: &Model, found: Vec<usize>, reach: Reach) -> Vec<usize> {
    if reach == Reach::Node {
        return found;
    }
    (0..model.metrics.len())
        .filter(|index| {
            found.contains(index) || ancestors(model, *index).any(|above| found.contains(&above))
        })
        .collect()
}

/// Returns the indexes of the metrics of which a glob matches a name or the dotted path.
fn glob_matches(model: &Model, pattern: &str) -> Vec<usize> {
    let Ok(glob) = Glob::new(pattern) else {
        return Vec::new();
    };
    let is_match = |metric: &Metric| {
        let mut names = metric.aliases.iter().chain([&metric.name]);
        names.any(|name| glob.matches(name) || glob.matches(&format!("tma_{name}")))
            || (metric.level > 0 && glob.matches(&model.path(metric).join(".")))
    };
    (0..model.metrics.len())
        .filter(|&index| is_match(&model.metrics[index]))
        .collect()
}

/// Returns the index of the one metric that toplev calls `name`. It leaves out the area, as in
/// `Big_Code` for `Bottleneck_Big_Code`, and writes `PCT` for `%`.
fn position_without_area(model: &Model, name: &str) -> Option<usize> {
    let ending = format!("_{}", name.to_ascii_lowercase()).replace("_pct_", "_%_");
    let has_ending = |own: &String| {
        let own = own.to_ascii_lowercase();
        (own.starts_with("info_") || own.starts_with("bottleneck_")) && own.ends_with(&ending)
    };

    let mut found = (0..model.metrics.len()).filter(|&index| {
        let metric = &model.metrics[index];
        metric.aliases.iter().chain([&metric.name]).any(has_ending)
    });
    found.next().filter(|_| found.next().is_none())
}

/// Returns the indexes of a group's metrics. perf's `NODE_group` holds the children of a node.
fn group_members(model: &Model, name: &str) -> Vec<usize> {
    let parent = name
        .strip_suffix("_group")
        .and_then(|parent| position(model, parent));

    let mut members = Vec::new();
    for (index, metric) in model.metrics.iter().enumerate() {
        let is_listed = metric
            .groups
            .iter()
            .any(|group| group.eq_ignore_ascii_case(name));
        if is_listed || (parent.is_some() && parent_of(model, index) == parent) {
            members.push(index);
        }
    }
    members
}

/// Returns the index of the model's metric of this name.
pub(super) fn position(model: &Model, name: &str) -> Option<usize> {
    let found = model.metric(name)?;
    model
        .metrics
        .iter()
        .position(|metric| std::ptr::eq(metric, found))
}

/// Returns the index of a node's parent.
pub(super) fn parent_of(model: &Model, index: usize) -> Option<usize> {
    let parent = model.metrics[index].parent.as_ref()?;
    model.metrics[..index]
        .iter()
        .rposition(|metric| metric.name == *parent)
}

/// Returns the indexes of a node's ancestors, from its parent upward.
fn ancestors(model: &Model, index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(parent_of(model, index), |&index| parent_of(model, index))
}
