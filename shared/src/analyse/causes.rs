//! The cause behind a node at which the vendor's tree ends.
//!
//! The model gives each cause a cost in percent of cycles. Misses overlap, so the costs may add up
//! to more than the node, and are then scaled down to it. For a node of 75%:
//!
//! ```text
//!             cost   share of the node
//! dram        105%   90%
//! data-tlb      6%    5%
//! cache         6%    5%
//! ```
//!
//! A cause is a *suspect* if it has the share that its rule asks for. The largest suspect is the
//! cause, unless the next one is within their errors.

use super::Evaluation;
use crate::{
    plan::{causes::BoundCause, metric_set::Term},
    record::{CauseShare, EventRate, Evidence},
};

/// A cause with its share of the node and that share's error, in percent.
struct Weighed<'a> {
    cause: &'a BoundCause,
    share: f64,
    error: f64,
}

/// Returns the cause behind a node, if all that could be were counted and one stands out.
pub(super) fn cause_of<'a>(
    evaluation: &Evaluation<'a>,
    node: usize,
) -> Option<(&'a BoundCause, Evidence)> {
    let weighed = weigh(evaluation, node)?;
    let mut suspects = weighed
        .iter()
        .filter(|it| it.share >= it.cause.rule.least_share);
    let leader = suspects.next()?;
    let least_of_leader = leader.share - leader.error;
    let most_of_next = suspects.next().map_or(0.0, |next| next.share + next.error);
    if least_of_leader <= most_of_next {
        return None;
    }

    let shares = weighed.iter().map(|it| CauseShare {
        cause: it.cause.rule.name.clone(),
        share: it.share,
    });
    let evidence = Evidence {
        estimate: true,
        shares: shares.collect(),
        events: rates(evaluation, leader.cause)?,
    };
    Some((leader.cause, evidence))
}

/// Returns the names of the events that locate a cause, with the one that costs most first.
pub(super) fn events_to_sample(evaluation: &Evaluation, cause: &BoundCause) -> Vec<String> {
    let cost_without = |name: &String| {
        let left_out = cause.events.iter().find(|(known, _)| known == name);
        let left_out = left_out.map(|&(_, id)| Term::Event(id));
        let formula = evaluation.metric_set.rows[cause.cost].formula.as_ref();
        formula.map_or(f64::NAN, |formula| {
            formula.evaluate(&|&term| match left_out {
                Some(left_out) if left_out == term => 0.0,
                _ => evaluation.totals.term(term),
            })
        })
    };

    let mut names = cause.rule.sample_events.clone();
    names.sort_by(|a, b| cost_without(a).total_cmp(&cost_without(b)));
    names
}

/// Returns the causes behind a node, the largest first, unless one of them has no value.
fn weigh<'a>(evaluation: &Evaluation<'a>, node: usize) -> Option<Vec<Weighed<'a>>> {
    let causes = evaluation.metric_set.causes.iter();
    let mut weighed = Vec::new();
    for cause in causes.filter(|cause| cause.node == node) {
        if evaluation.uncounted(cause.cost).is_some() {
            return None;
        }
        let cost = evaluation.rows[cause.cost];
        weighed.push(Weighed {
            cause,
            share: cost.value?,
            error: cost.error.unwrap_or(0.0),
        });
    }

    let costs: f64 = weighed.iter().map(|it| it.share).sum();
    let whole = costs.max(evaluation.rows[node].value?);
    for it in &mut weighed {
        it.share *= 100.0 / whole;
        it.error *= 100.0 / whole;
    }
    weighed.sort_by(|a, b| b.share.total_cmp(&a.share));
    Some(weighed)
}

/// Returns how often each event of a cause occurred.
fn rates(evaluation: &Evaluation, cause: &BoundCause) -> Option<Vec<EventRate>> {
    let pmu = &evaluation.metric_set.rows[cause.node].pmu;
    let cycles = evaluation.whole(pmu, "cycles")?;

    let mut rates = Vec::new();
    for (name, id) in &cause.events {
        rates.push(EventRate {
            event: name.clone(),
            per_thousand_cycles: 1000.0 * evaluation.totals.event(*id)?.value? / cycles,
        });
    }
    Some(rates)
}
