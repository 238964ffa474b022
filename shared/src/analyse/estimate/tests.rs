//! Tests of the estimator, on slices whose true totals are known.

use super::*;
use crate::{
    analyse::{Total, statistics::half_width},
    measure::Gap,
};

const GROUPS: usize = 20;
const SEEDS: u32 = 100;

/// Adds a slice of 1 ms, in which a group counted its one event, of the group's number.
fn observe(estimator: &mut Estimator, group: usize, count: f64, work: f64, phase_count: f64) {
    let delta = GroupDelta {
        group,
        events: vec![group],
        enabled_ns: 1e6,
        running_ns: 1e6,
        starved_share: 0.0,
        counts: vec![count],
    };
    estimator.observe(&Slice {
        elapsed_ns: 1e6,
        present_ns: 1e6,
        lost_ns: 0.0,
        gap: Gap::default(),
        work,
        phase_counts: &[phase_count],
        is_rotated: false,
        parts: &[&delta],
        weights: &[],
    });
}

/// Simulates 2000 slices with 10% noise, in bursts of two phases whose reference counts differ
/// by `contrast`. Returns the true total of event 0, which is counted in one slice of each
/// round, and its estimate.
fn simulate(seed: u64, contrast: f64) -> (f64, Total) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut estimator = Estimator::new(seed);
    let mut round = Vec::from_iter(0..GROUPS);
    let mut is_high = false;
    let mut truth = 0.0;

    for slice in 0..2000 {
        if slice % GROUPS == 0 {
            random.shuffle(&mut round);
        }
        is_high ^= random.f64() < 0.02;
        let rate = if is_high { 5e5 } else { 1e5 };
        let phase_count = if is_high { 1e6 * (1.0 + contrast) } else { 1e6 };
        let noise = 1.0 + 0.35 * (random.f64() - 0.5);

        observe(
            &mut estimator,
            round[slice % GROUPS],
            rate * noise,
            3e6,
            phase_count,
        );
        truth += rate;
    }
    (truth, estimator.estimates().total(0))
}

/// Returns the mean relative error, and the share of intervals that hold the truth.
fn over_seeds(contrast: f64) -> (f64, f64) {
    let mut errors = 0.0;
    let mut held = 0.0;
    for seed in 0..SEEDS {
        let (truth, total) = simulate(seed.into(), contrast);
        let error = (total.value.unwrap() - truth).abs();
        errors += error / truth;
        held += f64::from(error <= half_width(total.deviations.into_iter(), None).unwrap());
    }
    (errors / f64::from(SEEDS), held / f64::from(SEEDS))
}

#[test]
fn phases_that_show_are_taken_out_and_hidden_ones_widen_the_interval() {
    let (shown_error, shown_held) = over_seeds(2.0);
    let (hidden_error, hidden_held) = over_seeds(0.0);
    assert!(
        shown_error < 0.012 && hidden_error > 1.5 * shown_error,
        "{shown_error} {hidden_error}"
    );
    assert!(
        shown_held >= 0.9 && hidden_held >= 0.9,
        "{shown_held} {hidden_held}"
    );
}

#[test]
fn slices_that_are_mixtures_are_corrected_by_the_reference_rates() {
    let mut errors = 0.0;
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut estimator = Estimator::new(seed);
        let mut truth = 0.0;
        for slice in 0..12 * GROUPS {
            let mixture = random.f64();
            let delta = |group, count| GroupDelta {
                group,
                events: vec![group],
                running_ns: 1e6,
                counts: vec![count],
                ..GroupDelta::default()
            };
            estimator.observe(&Slice {
                elapsed_ns: 1e6,
                present_ns: 1e6,
                lost_ns: 0.0,
                gap: Gap::default(),
                work: 1e6,
                phase_counts: &[1e6 * (1.0 + mixture)],
                is_rotated: false,
                parts: &[&delta(GROUPS, 1e6), &delta(slice % GROUPS, 1e4 * mixture)],
                weights: &[],
            });
            truth += 1e4 * mixture;
        }
        errors += (estimator.estimates().total(0).value.unwrap() / truth - 1.0).abs();
    }

    assert!(errors / 20.0 < 0.005, "{}", errors / 20.0);
}

#[test]
fn the_worked_example_gives_260() {
    let mut estimator = Estimator::new(1);
    observe(&mut estimator, 0, 20.0, 100.0, 100.0);
    observe(&mut estimator, 1, 0.0, 800.0, 800.0);
    observe(&mut estimator, 0, 80.0, 100.0, 10.0);
    assert_eq!(estimator.estimates().total(0).value, Some(260.0));
}

/// Returns the relative error that event 0 is given, and its true one. All events have the same
/// counts, and the slice of turn 7 in the first of 20 rounds has this many more.
fn beside_a_burst(burst: f64) -> (f64, f64) {
    let mut estimator = Estimator::new(1);
    for slice in 0..20 * GROUPS {
        let count = if slice == 7 { 100.0 + burst } else { 100.0 };
        observe(&mut estimator, slice % GROUPS, count, 1e6, 1e6);
    }
    let total = estimator.estimates().total(0);
    let value = total.value.unwrap();
    let error = half_width(total.deviations.into_iter(), None).unwrap();
    (error / value, burst / value)
}

#[test]
fn a_burst_that_one_turn_saw_widens_the_others() {
    let (given, missed) = beside_a_burst(10_000.0);
    assert!(missed == 0.25 && given > missed, "{given} {missed}");
    assert!(beside_a_burst(0.0).0 < 0.005);
}

#[test]
fn a_phase_that_a_turn_never_met_is_as_doubtful_as_it_was_different_for_the_others() {
    for factor in [1.0, 20.0] {
        let mut estimator = Estimator::new(1);
        for slice in 0..10 * GROUPS {
            observe(&mut estimator, slice % GROUPS, 100.0, 1e6, 1e6);
        }
        for group in 1..GROUPS {
            observe(&mut estimator, group, 100.0 * factor, 1e6, 5e6);
        }

        let total = estimator.estimates().total(0);
        let missed = 1900.0 * (factor - 1.0);
        let error = half_width(total.deviations.into_iter(), None).unwrap();
        assert_eq!(total.value.map(f64::round), Some(21_900.0));
        assert!(error > missed && error < 4.0 * missed + 2500.0, "{error}");
    }
}

#[test]
fn a_burst_before_the_kernel_took_over_is_not_drowned_by_the_rest() {
    let mut estimator = Estimator::new(1);
    for slice in 0..2 * GROUPS {
        observe(&mut estimator, slice % GROUPS, 500.0, 1e6, 1e6);
    }
    // The kernel finds room for the event all the time, and it has become rare.
    let delta = GroupDelta {
        events: vec![0],
        running_ns: 1e8,
        counts: vec![100.0],
        ..GroupDelta::default()
    };
    estimator.observe(&Slice {
        elapsed_ns: 1e8,
        present_ns: 1e8,
        lost_ns: 0.0,
        gap: Gap::default(),
        work: 1e8,
        phase_counts: &[1e8],
        is_rotated: true,
        parts: &[&delta],
        weights: &[],
    });
    assert_eq!(
        estimator.estimates().total(0).value.map(f64::round),
        Some(20_100.0)
    );
}

#[test]
fn memory_stays_bounded_when_no_two_slices_are_alike() {
    let mut estimator = Estimator::new(1);
    for slice in 0..5000 {
        observe(&mut estimator, 0, 7.0, 1e6, 1.5f64.powi(slice % 50));
    }
    assert_eq!(estimator.phases.len(), MOST_PHASES);
    assert_eq!(estimator.estimates().total(0).value, Some(35_000.0));
}
