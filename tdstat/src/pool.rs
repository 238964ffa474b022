//! Adds up the counts and nodes of many scopes or runs.
//!
//! A node is a percentage, and percentages do not add up. So each is turned back into its absolute
//! amount of slots, cycles or seconds, and the amounts are added. A *part* is what has one tree:
//! one scope of one run, on one PMU. Its *size* is what its level 1 is a share of.
//!
//! ```text
//!            size   Backend_Bound   Memory_Bound
//! rank 0     3000   60% = 1800      40% = 1200
//! rank 1     1000   20% =  200      not measured
//! pool       4000   50% = 2000      33% = 1200 / 0.9
//! ```
//!
//! `tddrill` measures a node only where its parent is large, so some parts lack it. They are taken
//! to divide the parent as the others do. Here rank 0 has 1800 of the 2000 slots of Backend_Bound,
//! so 0.9 of the parent was seen, and the amount of Memory_Bound is scaled up by that.

use rustc_hash::FxHashMap;
use shared::record::{Count, Node, Origin, Record};

/// A node has no value if the parts that measured it hold less than this of its parent.
const LEAST_SEEN_SHARE: f64 = 0.5;

/// The sums of counts and nodes, over all the scopes and runs that were added.
#[derive(Default)]
pub struct Pool {
    counts: Vec<Count>,
    /// The index of each count, by PMU, event and unit.
    count_ids: FxHashMap<[String; 3], usize>,
    nodes: Vec<PooledNode>,
    /// The index of each node, by PMU and path.
    node_ids: FxHashMap<(String, Vec<String>), usize>,
    /// The size of all parts, by PMU.
    sizes: FxHashMap<String, f64>,
}

/// One node, over the parts that have it.
#[derive(Default)]
struct PooledNode {
    /// The node of the first part, but with the marks and repeats of all.
    node: Node,
    /// The number of parts that have a value for the node.
    parts: usize,
    /// The size of those parts.
    size: f64,
    /// The node's amount in those parts.
    amount: f64,
    /// The amount of the node's parent in those parts.
    parents_amount: f64,
    /// The sum of the parts' wholes, which are what makes 100% in the node's own unit.
    weight: f64,
    /// The sum of the coverages, each weighted by its whole.
    coverage: f64,
    /// The sum of the squared errors, each weighted by its whole, if all parts have one.
    variance: Option<f64>,
    /// The highest value that was under the node's threshold.
    highest_under: f64,
    /// The lowest value that was over the node's threshold.
    lowest_over: f64,
}

/// The scope and PMU of a part.
type Part<'a> = (&'a str, &'a str);

impl Pool {
    /// The sums over the scopes of one run.
    pub fn of(records: &[Record]) -> Self {
        let mut pool = Self::default();
        pool.add(records);
        pool
    }

    /// Takes the records of one whole run.
    pub fn add(&mut self, records: &[Record]) {
        let mut nodes = Vec::new();
        for record in records {
            match record {
                Record::Node(node) => nodes.push(node),
                Record::Count(count) => self.add_count(&count.unscaled()),
                _ => {}
            }
        }
        self.add_nodes(&nodes);
    }

    fn add_count(&mut self, count: &Count) {
        let key = [&count.origin.pmu, &count.event, &count.unit].map(String::clone);
        let index = *self.count_ids.entry(key).or_insert(self.counts.len());

        match self.counts.get_mut(index) {
            Some(sum) => add_to_sum(sum, count),
            None => self.counts.push(count.clone()),
        }
    }

    fn add_nodes(&mut self, nodes: &[&Node]) {
        let wholes = wholes(nodes);
        let whole_of = |node: &Node| wholes[&(part(node), node.unit.as_str())];

        let mut sizes = FxHashMap::default();
        let mut amounts = FxHashMap::default();
        for node in nodes {
            if node.level == 1 {
                sizes.insert(part(node), whole_of(node));
            }
            amounts.insert((part(node), &node.path[..]), node.amount);
        }
        for ((_, pmu), size) in &sizes {
            *self.sizes.entry(pmu.to_string()).or_default() += size;
        }

        for node in nodes {
            let size = sizes.get(&part(node)).copied().unwrap_or(0.0);
            let parents_amount = node
                .path
                .split_last()
                .and_then(|(_, parent)| *amounts.get(&(part(node), parent))?)
                .unwrap_or(0.0);
            self.pooled_node(node)
                .add(node, whole_of(node), size, parents_amount);
        }
    }

    /// The sums that a node belongs to, which are added if they are new.
    fn pooled_node(&mut self, node: &Node) -> &mut PooledNode {
        let key = (node.origin.pmu.clone(), node.path.clone());
        let index = *self.node_ids.entry(key).or_insert(self.nodes.len());
        if index == self.nodes.len() {
            self.nodes.push(PooledNode::new(node));
        }
        &mut self.nodes[index]
    }

    fn node_id(&self, pmu: &str, path: &[String]) -> Option<usize> {
        self.node_ids.get(&(pmu.to_owned(), path.to_vec())).copied()
    }

    /// The sum of each event on each PMU, labelled as `scope`.
    pub fn counts(&self, scope: &str) -> Vec<Count> {
        self.counts
            .iter()
            .map(|count| Count {
                origin: origin(&count.origin, scope),
                ..count.clone()
            })
            .collect()
    }

    /// The cycles, instructions or slots of all PMUs, in the widest mode, each by the spelling
    /// that was counted longest.
    pub fn role(&self, role: &str) -> Option<Count> {
        self.role_comparable_with(role, self)
    }

    /// The cycles, instructions or slots as `role` gives them, but without the PMUs on which
    /// `other` counted only other events.
    pub fn role_comparable_with(&self, role: &str, other: &Self) -> Option<Count> {
        let comparable = self
            .counts
            .iter()
            .filter(|count| count.has_role(role) && !other.lacks_role(role, &count.origin.pmu));
        let counts = Count::principals(comparable);

        let (&first, rest) = counts.split_first()?;
        let mut sum = first.clone();
        for count in rest {
            add_to_sum(&mut sum, count);
        }
        if !rest.is_empty() {
            sum.origin.pmu.clear();
        }
        Some(sum)
    }

    /// Whether something was counted on a PMU, but nothing with this role.
    fn lacks_role(&self, role: &str, pmu: &str) -> bool {
        let mut counted = self
            .counts
            .iter()
            .filter(|count| count.value.is_some() && count.origin.pmu == pmu)
            .peekable();
        counted.peek().is_some() && !counted.any(|count| count.has_role(role))
    }

    /// The pooled trees, labelled as `scope`: PMU by PMU, and each node before its children.
    pub fn nodes(&self, scope: &str) -> Vec<Node> {
        let mut nodes: Vec<_> = self
            .nodes
            .iter()
            .map(|pooled| Node {
                origin: origin(&pooled.node.origin, scope),
                ..pooled.to_node(self.share_of_size(pooled), self.seen_share(pooled))
            })
            .collect();
        nodes.sort_by_cached_key(|node| self.tree_order(node));
        nodes
    }

    /// A key that sorts nodes by where their PMU, and then each of their ancestors, first came.
    fn tree_order(&self, node: &Node) -> Vec<Option<usize>> {
        let pmu = &node.origin.pmu;
        let first_of_pmu = self
            .nodes
            .iter()
            .position(|pooled| pooled.node.origin.pmu == *pmu);

        let mut key = vec![first_of_pmu];
        key.extend((1..=node.path.len()).map(|level| self.node_id(pmu, &node.path[..level])));
        key
    }

    /// The share of the pool's size that is in parts with this node.
    fn share_of_size(&self, pooled: &PooledNode) -> f64 {
        match self.sizes.get(&pooled.node.origin.pmu) {
            Some(total) if pooled.size > 0.0 => pooled.size / total,
            _ => 1.0,
        }
    }

    /// The share of a node's parent that is in parts with the node.
    fn seen_share(&self, pooled: &PooledNode) -> f64 {
        let Node { origin, path, .. } = &pooled.node;
        let parent_id = path
            .split_last()
            .and_then(|(_, parent)| self.node_id(&origin.pmu, parent));

        match parent_id.map(|id| &self.nodes[id]) {
            Some(parent) if parent.parts == pooled.parts => self.seen_share(parent),
            Some(parent) if parent.amount > 0.0 => {
                self.seen_share(parent) * (pooled.parents_amount / parent.amount).min(1.0)
            }
            _ => self.share_of_size(pooled),
        }
    }
}

fn part(node: &Node) -> Part<'_> {
    (&node.origin.scope, &node.origin.pmu)
}

/// The amount that makes 100%, by part and unit. It is 0 where the nodes do not show it.
fn wholes<'a>(nodes: &[&'a Node]) -> FxHashMap<(Part<'a>, &'a str), f64> {
    let mut groups: FxHashMap<_, Vec<&Node>> = FxHashMap::default();
    for node in nodes {
        groups
            .entry((part(node), node.unit.as_str()))
            .or_default()
            .push(node);
    }

    groups
        .into_iter()
        .map(|(key, group)| (key, group[0].whole(group).unwrap_or(0.0)))
        .collect()
}

fn origin(origin: &Origin, scope: &str) -> Origin {
    Origin {
        pmu: origin.pmu.clone(),
        scope: scope.into(),
        time_s: None,
    }
}

fn add_to_sum(sum: &mut Count, count: &Count) {
    let Some(value) = count.value else { return };
    let Some(earlier) = sum.value else {
        sum.clone_from(count);
        return;
    };

    if earlier + value > 0.0 {
        sum.coverage = (sum.coverage * earlier + count.coverage * value) / (earlier + value);
    }
    if sum.error.is_some() || count.error.is_some() {
        sum.error = Some(sum.error.unwrap_or(0.0).hypot(count.error.unwrap_or(0.0)));
    }
    sum.value = Some(earlier + value);
    sum.supporting &= count.supporting;
    add_repeats(&mut sum.repeats, &count.repeats);
}

/// Adds repeat to repeat. Parts that differ in their number of repeats leave none.
fn add_repeats(sums: &mut Vec<f64>, repeats: &[f64]) {
    if sums.len() != repeats.len() {
        sums.clear();
    }
    for (sum, repeat) in sums.iter_mut().zip(repeats) {
        *sum += repeat;
    }
}

impl PooledNode {
    fn new(node: &Node) -> Self {
        Self {
            node: node.clone(),
            variance: Some(0.0),
            highest_under: f64::NEG_INFINITY,
            lowest_over: f64::INFINITY,
            ..Self::default()
        }
    }

    /// Adds the node of one part. `whole` makes 100% in the node's unit, and `size` is the part's.
    fn add(&mut self, node: &Node, whole: f64, size: f64, parents_amount: f64) {
        let Some(value) = node.value else { return };

        self.parts += 1;
        if self.parts == 1 {
            self.node.clone_from(node);
        } else {
            add_repeats(&mut self.node.repeats, &node.repeats);
            self.node.marks.extend(&node.marks);
            self.node.marks.sort_unstable();
            self.node.marks.dedup();
        }

        if whole > 0.0 {
            self.size += size;
        }
        self.weight += whole;
        self.amount += whole * value / 100.0;
        self.parents_amount += parents_amount;
        self.coverage += whole * node.coverage;
        self.variance = self
            .variance
            .zip(node.error)
            .map(|(variance, error)| variance + (whole * error).powi(2));

        if node.over_threshold {
            self.lowest_over = self.lowest_over.min(value);
        } else {
            self.highest_under = self.highest_under.max(value);
        }
    }

    /// The node of the whole pool. The parts that lack it lower its coverage.
    fn to_node(&self, share_of_size: f64, seen_share: f64) -> Node {
        if self.weight <= 0.0 {
            let is_always_zero = self.highest_under == 0.0 && self.lowest_over.is_infinite();
            return if self.parts <= 1 || is_always_zero {
                self.node.clone()
            } else {
                self.without_value("its parts have no absolute amounts to weigh them by")
            };
        }
        if seen_share < LEAST_SEEN_SHARE {
            return self.without_value("too few of the runs measured it");
        }

        let whole = self.weight / share_of_size;
        let value = 100.0 * self.amount / seen_share / whole;
        Node {
            value: Some(value),
            error: self
                .variance
                .map(|variance| variance.sqrt() / seen_share / whole),
            coverage: self.coverage / whole,
            over_threshold: self.is_over_threshold(value),
            amount: Some(self.amount / seen_share),
            repeats: self
                .node
                .repeats
                .iter()
                .map(|amount| amount / seen_share)
                .collect(),
            ..self.node.clone()
        }
    }

    fn without_value(&self, reason: &str) -> Node {
        Node {
            value: None,
            error: None,
            amount: None,
            over_threshold: false,
            repeats: Vec::new(),
            reason: Some(reason.into()),
            ..self.node.clone()
        }
    }

    /// Whether a pooled value is over the threshold, as the parts show it or else by its number.
    fn is_over_threshold(&self, value: f64) -> bool {
        // Equal parts must give their own answer, whatever the rounding.
        let is_like_those_over = value + 1e-9 >= self.lowest_over;
        let is_like_those_under = value - 1e-9 <= self.highest_under;

        if is_like_those_over != is_like_those_under {
            is_like_those_over
        } else {
            self.node
                .threshold
                .is_some_and(|threshold| value > threshold)
        }
    }
}
