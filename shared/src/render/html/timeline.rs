//! Intervals as charts. Neighbours are merged as more come, so a day takes no more room than a minute.

use super::tree::key;
use crate::render::{
    number::{human, percent, quantity},
    report::Results,
    words::hue,
};
use maud::{Markup, html};

const MAX_SPANS: usize = 400;
const MAX_SERIES: usize = 48;
/// The charts' own coordinates, which CSS stretches.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

#[derive(Default)]
pub struct Timeline {
    series: Vec<Series>,
    spans: Vec<Span>,
    /// A span holds two to the power of this many intervals.
    halvings: u32,
}

#[derive(PartialEq)]
struct Series {
    kind: Kind,
    name: String,
    pmu: String,
    unit: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Of level 1, so that they stack.
    Node,
    Count,
    Value,
}

#[derive(Default)]
struct Span {
    start: f64,
    end: f64,
    intervals: u64,
    /// For each series, over all scopes: a weighted sum, and the sum of its weights.
    sums: Vec<(f64, f64)>,
}

impl Span {
    fn add(&mut self, series: usize, (sum, weight): (f64, f64)) {
        self.sums
            .resize(self.sums.len().max(series + 1), (0.0, 0.0));
        self.sums[series].0 += sum;
        self.sums[series].1 += weight;
    }

    fn absorb(mut self, later: Self) -> Self {
        later
            .sums
            .into_iter()
            .enumerate()
            .for_each(|(series, sums)| self.add(series, sums));
        Self {
            end: later.end,
            intervals: self.intervals + later.intervals,
            ..self
        }
    }
}

impl Timeline {
    pub fn add(&mut self, results: &Results) {
        let start = self.spans.last().map_or(0.0, |span| span.end);
        let mut span = Span {
            start,
            end: results.time_s.unwrap_or(start).max(start),
            intervals: 1,
            sums: Vec::new(),
        };
        let mut add = |kind, name: &str, pmu: &str, unit: &str, value: Option<f64>, weight: f64| {
            if let Some((value, series)) =
                value.and_then(|value| Some((value, self.position(kind, name, pmu, unit)?)))
            {
                span.add(series, (value * weight, weight));
            }
        };
        for scope in &results.scopes {
            for tree in &scope.trees {
                for node in tree.outline().iter().map(|root| root.item) {
                    // A busy CPU counts for more than an idle one.
                    let weight = node.whole(&tree.nodes).unwrap_or(1.0);
                    match node.level {
                        ..2 => add(Kind::Node, &node.name, &tree.pmu, "", node.value, weight),
                        level => add(
                            Kind::Value,
                            &node.name,
                            &tree.pmu,
                            &format!("level {level}, %"),
                            node.value,
                            weight,
                        ),
                    }
                }
                let ipc = scope
                    .ipc(&tree.pmu, None)
                    .filter(|_| scope.values.is_empty());
                add(Kind::Value, "IPC", &tree.pmu, "", ipc, tree.size());
            }
            scope.asked_counts().for_each(|count| {
                add(
                    Kind::Count,
                    &count.event,
                    &count.origin.pmu,
                    &count.unit,
                    count.value,
                    1.0,
                )
            });
            for value in &scope.values {
                // Some metrics add up and some do not, and nothing tells which.
                let mean = if results.scopes.len() > 1 {
                    "as the mean of the scopes"
                } else {
                    ""
                };
                add(
                    Kind::Value,
                    &value.name,
                    &value.origin.pmu,
                    &format!("{} {mean}", value.unit),
                    value.value,
                    1.0,
                );
            }
        }
        let unfinished = self
            .spans
            .pop_if(|last| last.intervals < 1 << self.halvings);
        self.spans
            .extend(unfinished.into_iter().chain([span]).reduce(Span::absorb));
        if self.spans.len() > MAX_SPANS {
            let mut spans = std::mem::take(&mut self.spans).into_iter();
            self.spans =
                std::iter::from_fn(|| spans.by_ref().take(2).reduce(Span::absorb)).collect();
            self.halvings += 1;
        }
    }

    fn position(&mut self, kind: Kind, name: &str, pmu: &str, unit: &str) -> Option<usize> {
        let known = self
            .series
            .iter()
            .position(|series| series.kind == kind && series.name == name && series.pmu == pmu);
        known.or_else(|| {
            (self.series.len() < MAX_SERIES).then(|| {
                self.series.push(Series {
                    kind,
                    name: name.into(),
                    pmu: pmu.into(),
                    unit: unit.into(),
                });
                self.series.len() - 1
            })
        })
    }

    /// A count's rate, or any other series' mean.
    fn value(&self, series: usize, span: &Span) -> Option<f64> {
        let (sum, weight) = span.sums.get(series).filter(|(_, weight)| *weight > 0.0)?;
        Some(
            sum / if self.series[series].kind == Kind::Count {
                span.end - span.start
            } else {
                *weight
            },
        )
        .filter(|value| value.is_finite())
    }

    pub fn charts(&self) -> Markup {
        let (mut nodes, others): (Vec<_>, Vec<_>) =
            (0..self.series.len()).partition(|&series| self.series[series].kind == Kind::Node);
        nodes.sort_by_key(|&series| {
            self.series
                .iter()
                .position(|first| first.pmu == self.series[series].pmu)
        });
        html! {
            @for tree in nodes.chunk_by(|&one, &other| self.series[one].pmu == self.series[other].pmu) { (self.shares(tree)) }
            @for &series in &others { (self.single(series)) }
            @if !self.series.is_empty() { (self.numbers()) }
        }
    }

    fn shares(&self, tree: &[usize]) -> Markup {
        let mut floor = vec![0.0; self.spans.len()];
        let areas = html! {
            @for (position, &series) in tree.iter().enumerate() {
                @let name = &self.series[series].name;
                path class={ "hue" (hue(name, position)) } d=(self.area(series, 100.0, &mut floor)) { title { (name) } }
            }
        };
        let title = format!("Level 1 on {}", self.series[tree[0]].pmu);
        html! { (self.chart("tall", &title, "100%", areas)) (key(tree.iter().map(|&series| self.series[series].name.as_str()))) }
    }

    fn single(&self, series: usize) -> Markup {
        let top = self
            .spans
            .iter()
            .filter_map(|span| self.value(series, span))
            .fold(0.0, f64::max);
        let area = self.area(
            series,
            top.max(f64::MIN_POSITIVE),
            &mut vec![0.0; self.spans.len()],
        );
        self.chart(
            "low",
            &self.series[series].title(),
            &human(top),
            html! { path d=(area) {} },
        )
    }

    /// The outline of a series that stands on `floor`, which it raises.
    fn area(&self, series: usize, top: f64, floor: &mut [f64]) -> String {
        let x = |time: f64| time / self.duration() * WIDTH;
        let (mut upper, mut lower) = (Vec::new(), Vec::new());
        for (span, floor) in self.spans.iter().zip(floor) {
            lower.push(format!("V{:.1}H{:.1}", HEIGHT - *floor, x(span.start)));
            *floor = (*floor + self.value(series, span).unwrap_or(0.0).max(0.0) / top * HEIGHT)
                .min(HEIGHT);
            upper.push(format!("V{:.1}H{:.1}", HEIGHT - *floor, x(span.end)));
        }
        lower.reverse();
        format!("M0 {HEIGHT}{}{}Z", upper.concat(), lower.concat())
    }

    fn duration(&self) -> f64 {
        self.spans
            .last()
            .map_or(0.0, |span| span.end)
            .max(f64::MIN_POSITIVE)
    }

    fn chart(&self, class: &str, title: &str, top: &str, areas: Markup) -> Markup {
        html! {
            figure class=(class) {
                figcaption { (title) }
                div.scale { span { (top) } span { "0" } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(title) { (areas) }
                div.times { @for quarter in 0..=4 { span { (quantity(self.duration() * f64::from(quarter) / 4.0, "seconds")) } } }
            }
        }
    }

    fn numbers(&self) -> Markup {
        html! {
            details.numbers {
                summary { "The numbers" @if self.halvings > 0 { ", as means of " (1u64 << self.halvings) " intervals" } }
                table {
                    thead { tr { th.number { "until (s)" } @for series in &self.series { th.number { (series.title()) } } } }
                    @for span in &self.spans {
                        tr.number {
                            td { (format!("{:.3}", span.end)) }
                            @for (index, series) in self.series.iter().enumerate() {
                                @let value = self.value(index, span);
                                td { @if series.kind == Kind::Node { (percent(value)) } @else { (value.map_or("-".into(), human)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

impl Series {
    fn title(&self) -> String {
        let rate = if self.kind == Kind::Count {
            "per second"
        } else {
            ""
        };
        let details =
            [self.pmu.as_str(), format!("{} {rate}", self.unit).trim()].map(str::to_owned);
        let details: Vec<_> = details
            .into_iter()
            .filter(|detail| !detail.is_empty())
            .collect();
        if details.is_empty() {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, details.join(", "))
        }
    }
}
