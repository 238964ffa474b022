//! Counts and nodes of many scopes or runs, added up by their absolute amounts.

use rustc_hash::FxHashMap;
use shared::record::{Count, Node, Origin, Record};

/// A node has no value if the parts that measured it hold less than this of its parent.
const LEAST_SEEN: f64 = 0.5;

#[derive(Default)]
pub struct Pool {
    counts: Vec<Count>,
    /// By PMU and event.
    count_ids: FxHashMap<(String, String), usize>,
    nodes: Vec<Share>,
    /// By PMU and path.
    node_ids: FxHashMap<(String, Vec<String>), usize>,
    /// The size of all parts, by PMU. A part's size is what its level 1 is a share of.
    sizes: FxHashMap<String, f64>,
}

/// One node, over the parts that have it.
#[derive(Default)]
struct Share {
    /// As in the first part, but for the marks and repeats, which are those of all.
    node: Node,
    parts: usize,
    /// The size of those parts, and the amounts in them of the node and of its parent.
    size: f64,
    amount: f64,
    parents_amount: f64,
    /// The sum of the parts' wholes; the next two are weighted by them.
    weight: f64,
    coverage: f64,
    variance: Option<f64>,
    /// The values between which the threshold lies, as far as the parts show.
    highest_under: f64,
    lowest_over: f64,
}

impl Pool {
    pub fn of(records: &[Record]) -> Self {
        let mut pool = Self::default();
        pool.add(records);
        pool
    }

    /// Takes the records of one whole run.
    pub fn add(&mut self, records: &[Record]) {
        let nodes = || {
            records.iter().filter_map(|record| {
                if let Record::Node(node) = record {
                    Some(node)
                } else {
                    None
                }
            })
        };
        let mut alike: FxHashMap<_, Vec<&Node>> = FxHashMap::default();
        nodes().for_each(|node| {
            alike
                .entry((part(node), &node.unit))
                .or_default()
                .push(node)
        });
        let wholes: FxHashMap<_, _> = alike
            .into_iter()
            .map(|(key, all)| (key, all[0].whole(all)))
            .collect();
        let whole_of = |node: &Node| wholes[&(part(node), &node.unit)].unwrap_or(0.0);
        let sizes: FxHashMap<_, _> = nodes()
            .filter(|node| node.level == 1)
            .map(|node| (part(node), whole_of(node)))
            .collect();
        let amounts: FxHashMap<_, _> = nodes()
            .map(|node| ((part(node), &node.path[..]), node.amount))
            .collect();
        for ((_, pmu), size) in &sizes {
            *self.sizes.entry(pmu.to_string()).or_default() += size;
        }
        for node in nodes() {
            let at = *self
                .node_ids
                .entry((node.origin.pmu.clone(), node.path.clone()))
                .or_insert_with(|| {
                    self.nodes.push(Share::new(node));
                    self.nodes.len() - 1
                });
            let parents_amount = node
                .path
                .split_last()
                .and_then(|(_, parent)| *amounts.get(&(part(node), parent))?);
            let size = sizes.get(&part(node)).copied().unwrap_or(0.0);
            self.nodes[at].add(node, whole_of(node), size, parents_amount.unwrap_or(0.0));
        }
        for record in records {
            if let Record::Count(count) = record {
                let count = &count.unscaled();
                match self
                    .count_ids
                    .get(&(count.origin.pmu.clone(), count.event.clone()))
                {
                    Some(&at) => add_count(&mut self.counts[at], count),
                    None => {
                        self.count_ids.insert(
                            (count.origin.pmu.clone(), count.event.clone()),
                            self.counts.len(),
                        );
                        self.counts.push(count.clone());
                    }
                }
            }
        }
    }

    pub fn counts(&self, scope: &str) -> Vec<Count> {
        self.counts
            .iter()
            .map(|count| Count {
                origin: origin(&count.origin, scope),
                ..count.clone()
            })
            .collect()
    }

    /// The cycles, instructions or slots of all PMUs, in the widest mode, each by the spelling that was counted longest.
    pub fn role(&self, role: &str) -> Option<Count> {
        self.role_beside(role, self)
    }

    /// The same, less the PMUs on which `other` counted something, but not this.
    pub fn role_beside(&self, role: &str, other: &Self) -> Option<Count> {
        let is_matched = |count: &&Count| {
            let mut there = other
                .counted()
                .filter(|there| there.origin.pmu == count.origin.pmu)
                .peekable();
            there.peek().is_none() || there.any(|there| there.has_role(role))
        };
        let counts = Count::principals(
            self.counts
                .iter()
                .filter(|count| count.has_role(role))
                .filter(is_matched),
        );
        let (&first, rest) = counts.split_first()?;
        let mut sum = first.clone();
        rest.iter().for_each(|count| add_count(&mut sum, count));
        sum.origin.pmu = if rest.is_empty() {
            sum.origin.pmu
        } else {
            String::new()
        };
        Some(sum)
    }

    fn counted(&self) -> impl Iterator<Item = &Count> {
        self.counts.iter().filter(|count| count.value.is_some())
    }

    /// PMU by PMU, each node before its children.
    pub fn nodes(&self, scope: &str) -> Vec<Node> {
        let pooled = |share: &Share| Node {
            origin: origin(&share.node.origin, scope),
            ..share.pooled(self.reach(share), self.seen(share))
        };
        let mut nodes: Vec<_> = self.nodes.iter().map(pooled).collect();
        nodes.sort_by_cached_key(|node| {
            let first_of_pmu = self
                .nodes
                .iter()
                .position(|share| share.node.origin.pmu == node.origin.pmu);
            let place = |level| {
                self.node_ids
                    .get(&(node.origin.pmu.clone(), node.path[..level].to_vec()))
                    .copied()
            };
            (
                first_of_pmu,
                (1..=node.path.len()).map(place).collect::<Vec<_>>(),
            )
        });
        nodes
    }

    /// The share of the pool's size that is in parts with this node.
    fn reach(&self, share: &Share) -> f64 {
        self.sizes
            .get(&share.node.origin.pmu)
            .filter(|_| share.size > 0.0)
            .map_or(1.0, |all| share.size / all)
    }

    /// The share of its parent that is in parts with this node. `tddrill` leaves a node out where its parent is small.
    fn seen(&self, share: &Share) -> f64 {
        let Node { origin, path, .. } = &share.node;
        let parent = path
            .split_last()
            .and_then(|(_, parent)| self.node_ids.get(&(origin.pmu.clone(), parent.to_vec())));
        match parent.map(|&at| &self.nodes[at]) {
            Some(parent) if parent.parts == share.parts => self.seen(parent),
            Some(parent) if parent.amount > 0.0 => {
                self.seen(parent) * (share.parents_amount / parent.amount).min(1.0)
            }
            _ => self.reach(share),
        }
    }
}

/// The scope and PMU of a node.
fn part(node: &Node) -> (&str, &str) {
    (&node.origin.scope, &node.origin.pmu)
}

fn origin(origin: &Origin, scope: &str) -> Origin {
    Origin {
        pmu: origin.pmu.clone(),
        scope: scope.into(),
        time_s: None,
    }
}

fn add_count(sum: &mut Count, count: &Count) {
    let Some(value) = count.value else { return };
    let Some(earlier) = sum.value else {
        return sum.clone_from(count);
    };
    if earlier + value > 0.0 {
        sum.coverage = (sum.coverage * earlier + count.coverage * value) / (earlier + value);
    }
    sum.value = Some(earlier + value);
    sum.error = sum
        .error
        .or(count.error)
        .map(|_| sum.error.unwrap_or(0.0).hypot(count.error.unwrap_or(0.0)));
    sum.supporting &= count.supporting;
    add_repeats(&mut sum.repeats, &count.repeats);
}

fn add_repeats(sums: &mut Vec<f64>, repeats: &[f64]) {
    if sums.len() != repeats.len() {
        sums.clear();
    }
    sums.iter_mut()
        .zip(repeats)
        .for_each(|(sum, repeat)| *sum += repeat);
}

impl Share {
    fn new(node: &Node) -> Self {
        let (highest_under, lowest_over) = (f64::NEG_INFINITY, f64::INFINITY);
        Self {
            node: node.clone(),
            variance: Some(0.0),
            highest_under,
            lowest_over,
            ..Self::default()
        }
    }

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
        self.weight += whole;
        self.size += if whole > 0.0 { size } else { 0.0 };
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

    /// The parts that lack the node are taken to divide its parent as the others do, and lower its coverage.
    fn pooled(&self, reach: f64, seen: f64) -> Node {
        let unknown = |reason: &str| {
            let (value, error, amount, over_threshold, repeats) = Default::default();
            Node {
                value,
                error,
                amount,
                over_threshold,
                repeats,
                reason: Some(reason.into()),
                ..self.node.clone()
            }
        };
        if self.weight <= 0.0 {
            let is_known =
                self.parts <= 1 || (self.highest_under == 0.0 && self.lowest_over.is_infinite());
            return if is_known {
                self.node.clone()
            } else {
                unknown("its parts have no absolute amounts to weigh them by")
            };
        }
        if seen < LEAST_SEEN {
            return unknown("too few of the runs measured it");
        }
        let whole = self.weight / reach;
        let value = 100.0 * self.amount / seen / whole;
        // Equal parts must give their own answer, whatever the rounding.
        let over_threshold = match (
            value + 1e-9 >= self.lowest_over,
            value - 1e-9 <= self.highest_under,
        ) {
            (true, false) => true,
            (false, true) => false,
            _ => self
                .node
                .threshold
                .is_some_and(|threshold| value > threshold),
        };
        Node {
            value: Some(value),
            error: self.variance.map(|variance| variance.sqrt() / seen / whole),
            coverage: self.coverage / whole,
            over_threshold,
            amount: Some(self.amount / seen),
            repeats: self
                .node
                .repeats
                .iter()
                .map(|amount| amount / seen)
                .collect(),
            ..self.node.clone()
        }
    }
}
