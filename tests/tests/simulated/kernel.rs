//! The simulated kernel itself: a plan that passes it means something only if it refuses what Linux refuses.

use libc::{EACCES, EINVAL, ENODATA, ENOENT, EOPNOTSUPP};
use shared::kernel::{Attr, Group, Kernel, Options, PerfTarget, Period, Reading, Recording};
use std::io::ErrorKind;
use tests::sim::{ALDER_LAKE, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, ZEN};

fn raw(configs: &[u64]) -> Vec<Attr> {
    configs
        .iter()
        .map(|&config| Attr {
            type_id: 4,
            config: [config, 0, 0, 0],
            ..Attr::default()
        })
        .collect()
}

fn started(sim: &Sim, configs: &[u64], pinned: bool) -> Box<dyn Group> {
    let options = Options {
        pinned,
        ..Options::default()
    };
    let mut group = sim
        .open(&raw(configs), PerfTarget::THIS_THREAD, &options)
        .unwrap();
    group.enable().unwrap();
    group
}

fn share(group: &mut dyn Group) -> f64 {
    let [mut before, mut after] = [Reading::default(), Reading::default()];
    group.read(&mut before).unwrap();
    group.read(&mut after).unwrap();
    (after.running_ns - before.running_ns) as f64 / (after.enabled_ns - before.enabled_ns) as f64
}

#[test]
fn it_refuses_what_linux_refuses() {
    let (big, hybrid, zen) = (
        Sim::new(&SAPPHIRE_RAPIDS),
        Sim::new(&ALDER_LAKE),
        Sim::new(&ZEN),
    );
    let wary = Sim::with(
        &SAPPHIRE_RAPIDS,
        Settings {
            paranoid: 2,
            ..Settings::default()
        },
    );
    let [cycles, loads, offcore] = raw(&[0x3c, 0x1cd, 0x12a])[..] else {
        unreachable!()
    };
    let sampled = |attr, precise_ip| Attr {
        precise_ip,
        period: Some(Period::Events(1000)),
        ..attr
    };
    let recording = Some(Recording {
        sample_type: 1 << 15,
        ..Recording::default()
    });
    for (sim, attrs, errno, member) in [
        (&big, raw(&[0x8000]), EINVAL, 0),
        (&big, raw(&[0x3c, 0x400, 0x8000]), EINVAL, 2),
        (&big, raw(&[0x400, 0x8000, 0x8000]), EINVAL, 2),
        (&big, raw(&[0x400, 0x100_8000]), EINVAL, 1),
        (&big, raw(&[0x1d1, 0x2d1, 0x4d1, 0x8d1, 0x10d1]), EINVAL, 4),
        (
            &big,
            [1, 2, 1, 3]
                .map(|value| Attr {
                    config: [0x12a, value, 0, 0],
                    ..offcore
                })
                .into(),
            EINVAL,
            3,
        ),
        (
            &big,
            vec![Attr {
                precise_ip: 2,
                ..cycles
            }],
            EINVAL,
            0,
        ),
        (&big, vec![sampled(loads, 2)], ENODATA, 0),
        (
            &big,
            vec![Attr {
                type_id: 20,
                ..cycles
            }],
            EINVAL,
            0,
        ),
        (
            &big,
            vec![Attr {
                type_id: 3,
                config: [2, 0, 0, 0],
                ..cycles
            }],
            ENOENT,
            0,
        ),
        (
            &hybrid,
            vec![
                cycles,
                Attr {
                    type_id: 10,
                    ..cycles
                },
            ],
            EINVAL,
            1,
        ),
        (&zen, raw(&[0x103, 0x203, 0x403, 0xc0]), EINVAL, 3),
        (&zen, vec![sampled(cycles, 1)], EOPNOTSUPP, 0),
        (&wary, vec![cycles], EACCES, 0),
    ] {
        let refusal = sim
            .open(
                &attrs,
                PerfTarget::THIS_THREAD,
                &Options {
                    recording,
                    ..Options::default()
                },
            )
            .err();
        let refusal = refusal.map(|refusal| (refusal.error.raw_os_error(), refusal.member));
        assert_eq!(refusal, Some((Some(errno), member)), "{attrs:x?}");
    }
}

#[test]
fn a_group_that_needs_the_watchdogs_counter_opens_and_never_runs() {
    let (sim, full) = (Sim::new(&SKYLAKE), [0x3c, 0x1d1, 0x2d1, 0x4d1, 0x8d1]);
    assert_eq!(share(&mut *started(&sim, &full, false)), 0.0);
    let error = started(&sim, &full, true)
        .read(&mut Reading::default())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    let quiet = Sim::with(
        &SKYLAKE,
        Settings {
            watchdog: false,
            ..Settings::default()
        },
    );
    assert_eq!(share(&mut *started(&quiet, &full, false)), 1.0);
}

#[test]
fn a_task_runs_on_each_kind_of_core_for_a_part_of_its_time() {
    assert!((share(&mut *started(&Sim::new(&ALDER_LAKE), &[0x3c], true)) - 0.7).abs() < 0.01);
}

#[test]
fn a_tasks_group_on_one_cpu_competes_with_its_groups_for_any() {
    let sim = Sim::new(&SKYLAKE);
    let mut full = started(&sim, &[0x1d1, 0x2d1, 0x4d1, 0x8d1], false);
    let on_one_cpu = PerfTarget::Task {
        tid: 0,
        cpu: Some(1),
        inherit: false,
    };
    let mut bound = sim
        .open(&raw(&[0x20d1]), on_one_cpu, &Options::default())
        .unwrap();
    assert_eq!(share(&mut *full), 1.0);

    // The task is there for a quarter of its time, and the two take turns.
    bound.enable().unwrap();
    assert_eq!(share(&mut *full), 0.875);
    assert_eq!(share(&mut *bound), 0.125);
}
