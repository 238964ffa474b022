//! Intervals as charts. Neighbouring intervals are merged into buckets as more come, so a day takes
//! no more room than a minute.

use super::tree::key;
use crate::render::{
    number::{human, percent, quantity},
    report::{Results, Scope, Tree},
    words::hue,
};
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

const MAX_BUCKETS: usize = 400;
const MAX_SERIES: usize = 48;
/// The width of a chart in its own coordinates, which CSS stretches.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

#[derive(Default)]
pub struct Timeline {
    series: Vec<Series>,
    buckets: Vec<Bucket>,
    /// A bucket holds two to the power of this many intervals.
    halvings: u32,
}

/// One quantity over time, such as a node or a count.
#[derive(PartialEq)]
struct Series {
    kind: SeriesKind,
    name: String,
    pmu: String,
    unit: String,
}

#[derive(Clone, Copy, PartialEq)]
enum SeriesKind {
    /// A node of level 1. These stack up to 100%.
    Node,
    Count,
    Value,
}

/// One or more neighbouring intervals.
#[derive(Default)]
struct Bucket {
    start: f64,
    end: f64,
    intervals: u64,
    /// The weighted sum of each series over all scopes, and the sum of its weights.
    sums: Vec<(f64, f64)>,
    /// In how many of the intervals each bottleneck led, by its PMU and its name.
    bottlenecks: BTreeMap<(String, String), u64>,
}

impl Bucket {
    fn add(&mut self, series: usize, (sum, weight): (f64, f64)) {
        self.sums
            .resize(self.sums.len().max(series + 1), (0.0, 0.0));
        self.sums[series].0 += sum;
        self.sums[series].1 += weight;
    }

    fn merge(mut self, later: Self) -> Self {
        for (series, sums) in later.sums.into_iter().enumerate() {
            self.add(series, sums);
        }
        for (name, intervals) in later.bottlenecks {
            *self.bottlenecks.entry(name).or_default() += intervals;
        }
        self.end = later.end;
        self.intervals += later.intervals;
        self
    }

    /// The bottleneck that led most often on a PMU.
    fn bottleneck(&self, pmu: &str) -> &str {
        let own = self.bottlenecks.iter().filter(|((own, _), _)| own == pmu);
        let most = own.max_by_key(|(_, count)| **count);
        most.map_or("-", |((_, name), _)| name)
    }
}

/// The bottleneck of each PMU in an interval. That has no findings, so a large node of the tree that
/// did the most work stands in.
fn bottlenecks(results: &Results) -> BTreeMap<(String, String), u64> {
    let mut busiest = BTreeMap::new();
    for (_, tree) in results.trees() {
        let most = busiest.entry(&tree.pmu).or_insert(tree);
        if tree.size() > most.size() {
            *most = tree;
        }
    }

    let leaders = busiest.into_iter().filter_map(|(pmu, tree)| {
        let node = tree.largest_notable(2).or(tree.largest_notable(1))?;
        Some(((pmu.clone(), node.name.clone()), 1))
    });
    leaders.collect()
}

/// The value of one series in one scope of an interval.
struct Point<'a> {
    kind: SeriesKind,
    name: &'a str,
    pmu: &'a str,
    unit: String,
    value: Option<f64>,
    /// How much the scope counts for in the mean over the scopes.
    weight: f64,
}

/// The points of a tree's roots and of its IPC. A busy CPU weighs more than an idle one.
fn tree_points<'a>(scope: &'a Scope, tree: &'a Tree) -> Vec<Point<'a>> {
    let mut points = Vec::new();
    for node in tree.outline().iter().map(|root| root.item) {
        let (kind, unit) = match node.level {
            ..2 => (SeriesKind::Node, String::new()),
            level => (SeriesKind::Value, format!("level {level}, %")),
        };
        points.push(Point {
            kind,
            name: &node.name,
            pmu: &tree.pmu,
            unit,
            value: node.value,
            weight: node.whole(&tree.nodes).unwrap_or(1.0),
        });
    }

    if scope.values.is_empty() {
        points.push(Point {
            kind: SeriesKind::Value,
            name: "IPC",
            pmu: &tree.pmu,
            unit: String::new(),
            value: scope.ipc(&tree.pmu, None),
            weight: tree.size(),
        });
    }
    points
}

fn points(results: &Results) -> Vec<Point<'_>> {
    // Some metrics add up over scopes and some do not, and nothing tells which.
    let caveat = if results.scopes.len() > 1 {
        "as the mean of the scopes"
    } else {
        ""
    };

    let mut points = Vec::new();
    for scope in &results.scopes {
        for tree in &scope.trees {
            points.extend(tree_points(scope, tree));
        }
        points.extend(scope.asked_counts().map(|count| Point {
            kind: SeriesKind::Count,
            name: &count.event,
            pmu: &count.origin.pmu,
            unit: count.unit.clone(),
            value: count.value,
            weight: 1.0,
        }));
        points.extend(scope.values.iter().map(|metric| Point {
            kind: SeriesKind::Value,
            name: &metric.name,
            pmu: &metric.origin.pmu,
            unit: format!("{} {caveat}", metric.unit),
            value: metric.value,
            weight: 1.0,
        }));
    }
    points
}

impl Timeline {
    /// Adds the results of the next interval.
    pub fn add(&mut self, results: &Results) {
        let start = self.buckets.last().map_or(0.0, |bucket| bucket.end);
        let mut bucket = Bucket {
            start,
            end: results.time_s.unwrap_or(start).max(start),
            intervals: 1,
            sums: Vec::new(),
            bottlenecks: bottlenecks(results),
        };
        for point in points(results) {
            if let Some(value) = point.value
                && let Some(series) = self.series_of(&point)
            {
                bucket.add(series, (value * point.weight, point.weight));
            }
        }

        let capacity = 1 << self.halvings;
        if let Some(unfinished) = self.buckets.pop_if(|last| last.intervals < capacity) {
            bucket = unfinished.merge(bucket);
        }
        self.buckets.push(bucket);

        if self.buckets.len() > MAX_BUCKETS {
            self.merge_pairs();
        }
    }

    fn merge_pairs(&mut self) {
        let mut buckets = std::mem::take(&mut self.buckets).into_iter();
        while let Some(pair) = buckets.by_ref().take(2).reduce(Bucket::merge) {
            self.buckets.push(pair);
        }
        self.halvings += 1;
    }

    /// The index of a point's series, which is added if there is room.
    fn series_of(&mut self, point: &Point) -> Option<usize> {
        let known = self.series.iter().position(|series| {
            series.kind == point.kind && series.name == point.name && series.pmu == point.pmu
        });
        if known.is_some() || self.series.len() >= MAX_SERIES {
            return known;
        }

        self.series.push(Series {
            kind: point.kind,
            name: point.name.into(),
            pmu: point.pmu.into(),
            unit: point.unit.clone(),
        });
        Some(self.series.len() - 1)
    }

    /// A count's rate in a bucket, or the mean of any other series.
    fn value(&self, series: usize, bucket: &Bucket) -> Option<f64> {
        let (sum, weight) = bucket
            .sums
            .get(series)
            .filter(|(_, weight)| *weight > 0.0)?;
        let value = match self.series[series].kind {
            SeriesKind::Count => sum / (bucket.end - bucket.start),
            SeriesKind::Node | SeriesKind::Value => sum / weight,
        };
        value.is_finite().then_some(value)
    }

    pub fn charts(&self) -> Markup {
        let (mut nodes, others): (Vec<_>, Vec<_>) = (0..self.series.len())
            .partition(|&series| self.series[series].kind == SeriesKind::Node);

        // The nodes of each PMU share a chart, and the PMUs keep the order in which they came.
        let pmu = |series: usize| &self.series[series].pmu;
        nodes.sort_by_key(|&series| self.series.iter().position(|it| it.pmu == *pmu(series)));
        let trees = nodes.chunk_by(|&one, &other| pmu(one) == pmu(other));

        html! {
            @for tree in trees { (self.stacked_chart(tree)) }
            @for &series in &others { (self.single_chart(series)) }
            @if !self.series.is_empty() { (self.numbers()) }
        }
    }

    fn stacked_chart(&self, tree: &[usize]) -> Markup {
        let mut floor = vec![0.0; self.buckets.len()];
        let areas = html! {
            @for (position, &series) in tree.iter().enumerate() {
                @let name = &self.series[series].name;
                @let outline = self.area(series, 100.0, &mut floor);
                path class={ "hue" (hue(name, position)) } d=(outline) { title { (name) } }
            }
        };

        let title = format!("Level 1 on {}", self.series[tree[0]].pmu);
        let names = tree.iter().map(|&series| self.series[series].name.as_str());
        let mut columns = tree.to_vec();
        let pmus = self.pmus_with_bottlenecks();
        if let Some(position) = pmus.iter().position(|pmu| *pmu == self.series[tree[0]].pmu) {
            columns.insert(0, self.series.len() + position);
        }
        html! { (self.chart("tall", &title, "100%", &columns, areas)) (key(names)) }
    }

    fn single_chart(&self, series: usize) -> Markup {
        let top = self
            .buckets
            .iter()
            .filter_map(|bucket| self.value(series, bucket))
            .fold(0.0, f64::max);
        let mut floor = vec![0.0; self.buckets.len()];
        let outline = self.area(series, top.max(f64::MIN_POSITIVE), &mut floor);

        let title = self.series[series].title();
        self.chart(
            "low",
            &title,
            &human(top),
            &[series],
            html! { path d=(outline) {} },
        )
    }

    /// The outline of a series that stands on `floor`, which it raises.
    fn area(&self, series: usize, top: f64, floor: &mut [f64]) -> String {
        let x = |time: f64| time / self.duration() * WIDTH;
        let mut upper = Vec::new();
        let mut lower = Vec::new();
        for (bucket, floor) in self.buckets.iter().zip(floor) {
            lower.push(format!("V{:.1}H{:.1}", HEIGHT - *floor, x(bucket.start)));
            let value = self.value(series, bucket).unwrap_or(0.0).max(0.0);
            *floor = (*floor + value / top * HEIGHT).min(HEIGHT);
            upper.push(format!("V{:.1}H{:.1}", HEIGHT - *floor, x(bucket.end)));
        }

        lower.reverse();
        format!("M0 {HEIGHT}{}{}Z", upper.concat(), lower.concat())
    }

    fn duration(&self) -> f64 {
        self.buckets
            .last()
            .map_or(0.0, |bucket| bucket.end)
            .max(f64::MIN_POSITIVE)
    }

    fn pmus_with_bottlenecks(&self) -> BTreeSet<&str> {
        let all = self.buckets.iter().flat_map(|it| it.bottlenecks.keys());
        all.map(|(pmu, _)| pmu.as_str()).collect()
    }

    /// Frames a chart. The script shows its `columns` of the table, which count from the first
    /// series, for the point that the reader picks.
    fn chart(
        &self,
        class: &str,
        title: &str,
        top: &str,
        columns: &[usize],
        areas: Markup,
    ) -> Markup {
        let columns: Vec<_> = columns.iter().map(|it| (it + 1).to_string()).collect();
        html! {
            figure class=(class) data-columns=(columns.join(" ")) {
                figcaption { (title) }
                div.scale { span { (top) } span { "0" } }
                div.plot {
                    svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none"
                        role="img" aria-label=(title) { (areas) }
                }
                div.times {
                    @for quarter in 0..=4 {
                        span { (quantity(self.duration() * f64::from(quarter) / 4.0, "seconds")) }
                    }
                }
                output {}
            }
        }
    }

    /// The charts' values as a table, for those who cannot see the charts or want to copy them.
    fn numbers(&self) -> Markup {
        let pmus = self.pmus_with_bottlenecks();
        html! {
            details.numbers {
                summary {
                    "The numbers"
                    @if self.halvings > 0 { ", as means of " (1u64 << self.halvings) " intervals" }
                }
                div.scroll { table {
                    thead { tr {
                        th.number { "until (s)" }
                        @for series in &self.series {
                            th.number { (series.name) small { (series.details()) } }
                        }
                        @for pmu in &pmus { th.number { "Bottleneck" small { (pmu) } } }
                    } }
                    @for bucket in &self.buckets {
                        tr.number {
                            td { (format!("{:.3}", bucket.end)) }
                            @for series in 0..self.series.len() {
                                td { (self.figure(series, bucket)) }
                            }
                            @for pmu in &pmus { td { (bucket.bottleneck(pmu)) } }
                        }
                    }
                } }
            }
        }
    }

    fn figure(&self, series: usize, bucket: &Bucket) -> String {
        let value = self.value(series, bucket);
        if self.series[series].kind == SeriesKind::Node {
            percent(value)
        } else {
            value.map_or("-".into(), human)
        }
    }
}

impl Series {
    fn title(&self) -> String {
        match self.details() {
            details if details.is_empty() => self.name.clone(),
            details => format!("{} ({details})", self.name),
        }
    }

    /// The PMU and the unit.
    fn details(&self) -> String {
        let rate = if self.kind == SeriesKind::Count {
            "per second"
        } else {
            ""
        };
        let unit = format!("{} {rate}", self.unit);

        let mut details = vec![self.pmu.as_str(), unit.trim()];
        details.retain(|detail| !detail.is_empty());
        details.join(", ")
    }
}
