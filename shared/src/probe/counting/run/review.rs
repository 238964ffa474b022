//! The reviews of a run: a few times a second, the results so far steer the rest of it.

use super::{CHORE_BUDGET, CountingRun, Pmus, SLOW_READ, Shared};
use crate::{
    analyse::Evaluation,
    probe::{
        Context, Flow, Notice,
        accounting::CpuRoom,
        counting::{report::findings_among, tool_events},
    },
};
use std::time::Duration;

const REVIEW_EVERY: Duration = Duration::from_millis(400);
/// A shorter interval needs even turns, to see all of them.
const FAVOURING_INTERVAL: Duration = Duration::from_secs(1);
/// The budget of reviews is larger while the workload keeps every CPU busy.
const CROWDED_BUDGET: u32 = 1000;
/// The budget is smaller where a sampler waits for the suspects.
const SUSPECTS_BUDGET: u32 = 5;

impl CountingRun {
    /// Shows the results so far to the policy, the sampler and the user.
    pub(super) fn review(&mut self, shared: &mut Shared, context: &mut Context) -> Flow {
        let interval = self.opening.interval;
        let may_stop = shared.policy.stops_by_itself() && !context.target.has_command();
        let may_favour =
            self.is_switching() && interval.is_none_or(|length| length >= FAVOURING_INTERVAL);
        let shows_progress = interval.is_none() && context.sink.wants_progress();
        let needs_records = shows_progress || shared.options.beside_sampler;
        if !(may_stop || may_favour || needs_records) {
            return Flow::Continue;
        }

        // While we switch turns, the counts are never more than a slice behind.
        if tool_events::need_accounts(&shared.setup.metric_set) || !self.is_switching() {
            self.advance(shared, context, Pmus::All);
            self.book_time(shared, context);
        }
        let now = shared.now();
        let unbooked = self.on_since.map_or(Duration::ZERO, |since| now - since);
        let counted = Duration::from_secs_f64(shared.whole.duration_s) + unbooked;
        let mut totals = shared.whole.merged_totals(shared.setup);
        totals.duration_s = Some(counted.as_secs_f64());
        let evaluation = Evaluation::new(&shared.setup.metric_set, &totals, 1);

        if may_favour {
            let influence = evaluation.influence(&shared.policy.interest(&evaluation));
            for pmu in &mut self.pmus {
                pmu.favour(&influence);
            }
        }

        if shared.options.beside_sampler {
            let events = &shared.setup.metric_set.events;
            let ids = evaluation.suspect_latencies().into_iter();
            let wanted: Vec<_> = ids.map(|id| (id, &events[id])).collect();
            (context.announce)(&Notice::WantedLatencies(&wanted));
        }

        if needs_records {
            let mut records = Vec::new();
            shared
                .setup
                .analysis(shared.environment.catalog)
                .metrics(&totals, &mut records);
            (context.announce)(&Notice::Suspects(&findings_among(&records)));
            if shows_progress {
                context.sink.progress(now - self.started, &records);
            }
        }

        if may_stop && shared.policy.has_seen_enough(&evaluation, counted) {
            log::debug!("the answer has settled after {counted:?}");
            return Flow::Stop;
        }
        Flow::Continue
    }

    pub(super) fn plan_next_review(&mut self, shared: &Shared, room: CpuRoom, cost: Duration) {
        let now = shared.now();
        let elapsed = now - self.started;

        // The first suspects rest on a slice or two of each turn, and the right event has no
        // samples until a review has named it. So a short run cannot wait for a dear review.
        let pause = if shared.options.beside_sampler {
            (elapsed / 4).max(cost * SUSPECTS_BUDGET)
        } else {
            (elapsed / 2).max(cost * CHORE_BUDGET)
        };
        let pause = match room {
            CpuRoom::Spare => pause.min(REVIEW_EVERY.max(cost * 10)),
            CpuRoom::Crowded if shared.options.beside_sampler => pause.max(elapsed.min(SLOW_READ)),
            CpuRoom::Crowded => SLOW_READ.max(cost * CROWDED_BUDGET),
        };
        self.deadlines.review = Some(now + pause);
    }
}
