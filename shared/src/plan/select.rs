//! Which metrics are wanted.

use crate::{
    Result,
    catalog::{Catalog, Metric, Model},
};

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
    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.nodes.is_empty() && self.metrics.is_empty()
    }

    /// The deepest level that is wanted whole, by `-l` or by a group such as perf's `TopdownL2`.
    pub fn depth(&self) -> u8 {
        self.metrics
            .iter()
            .filter_map(|name| level_group(name))
            .chain(self.level)
            .max()
            .unwrap_or(0)
    }

    /// Whether each of the model's metrics is wanted. A node brings its ancestors, which give it its meaning.
    pub fn wanted(&self, model: &Model) -> Vec<bool> {
        let depth = self.depth();
        let mut wanted: Vec<_> = model
            .metrics
            .iter()
            .map(|metric| (1..=depth).contains(&metric.level))
            .collect();
        for (name, add) in self.names() {
            for at in matching(model, name, !add) {
                wanted[at] = add;
                if add {
                    ancestors(model, at).for_each(|ancestor| wanted[ancestor] = true);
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

    /// The names that none of the models has.
    pub fn unknown(&self, models: &[&Model]) -> impl Iterator<Item = &str> {
        self.names().map(|(name, _)| name).filter(|name| {
            models
                .iter()
                .all(|model| matching(model, name, false).is_empty())
        })
    }

    /// Each name, and whether it is added or left out. toplev's `+` and `!` are taken too.
    fn names(&self) -> impl Iterator<Item = (&str, bool)> {
        let names = self
            .metrics
            .iter()
            .filter(|name| level_group(name).is_none())
            .chain(&self.nodes);
        names
            .map(|name| name.trim().trim_start_matches(['+', '!']))
            .filter(|name| !name.is_empty())
            .map(|name| {
                name.strip_prefix(['-', '^'])
                    .map_or((name, true), |name| (name, false))
            })
    }
}

fn level_group(name: &str) -> Option<u8> {
    let name = name.trim().to_ascii_lowercase();
    let level = ["topdownl", "pipelinel", "tmal"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))?;
    level.parse().ok().filter(|level| (1..=6).contains(level))
}

/// The metric of this name or path, or the members of this group, or the children for perf's `NODE_group`.
fn matching(model: &Model, name: &str, with_subtree: bool) -> Vec<usize> {
    let (name, with_subtree) = name
        .strip_suffix('*')
        .map_or((name, with_subtree), |name| (name, true));
    let all = || 0..model.metrics.len();
    if let Some(found) = position(model, name).or_else(|| position(model, name.rsplit_once('.')?.1))
    {
        let is_below =
            |at: usize| with_subtree && ancestors(model, at).any(|ancestor| ancestor == found);
        return all().filter(|&at| at == found || is_below(at)).collect();
    }
    let parent = name
        .strip_suffix("_group")
        .and_then(|parent| position(model, parent));
    let in_group = |metric: &Metric| {
        metric
            .groups
            .iter()
            .any(|group| group.eq_ignore_ascii_case(name))
    };
    all()
        .filter(|&at| {
            in_group(&model.metrics[at]) || (parent.is_some() && parent_of(model, at) == parent)
        })
        .collect()
}

pub(super) fn position(model: &Model, name: &str) -> Option<usize> {
    let found = model.metric(name)?;
    model
        .metrics
        .iter()
        .position(|metric| std::ptr::eq(metric, found))
}

pub(super) fn parent_of(model: &Model, at: usize) -> Option<usize> {
    let parent = model.metrics[at].parent.as_ref()?;
    model.metrics[..at]
        .iter()
        .rposition(|metric| metric.name == *parent)
}

/// From the parent upward.
fn ancestors(model: &Model, at: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(parent_of(model, at), |&at| parent_of(model, at))
}
