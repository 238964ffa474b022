//! `--against`: runs the old command and the new one in turns, and counts both alike.

use crate::{
    Cli,
    judge::{OldSide, PairedTest},
};
use shared::{
    Result,
    probe::{
        RecordSink,
        counting::{CountingOptions, CountingProbe, Survey},
    },
    run::{self, Job, Paired, Side},
    target::TargetArgs,
};

/// Gives the sink the records of the new `job`. Returns its exit status, and the old side.
pub fn run(
    cli: &Cli,
    old_target: &TargetArgs,
    job: &Job,
    options: CountingOptions,
    sink: &mut dyn RecordSink,
) -> Result<(u8, OldSide)> {
    let old_job = Job {
        target: old_target,
        timing: job.timing.clone(),
        ..*job
    };
    let (mut old_survey, mut new_survey) = (Survey, Survey);
    let mut old_counting = CountingProbe::new(job.environment, options.clone(), &mut old_survey);
    let mut new_counting = CountingProbe::new(job.environment, options, &mut new_survey);
    let mut records = Vec::new();

    let test = PairedTest::new(&cli.judge, cli.repeat);
    let Paired {
        mut old,
        mut new,
        pairs,
    } = run::measure_pairs(
        Side {
            job: &old_job,
            probe: &mut old_counting,
            sink: &mut records,
        },
        Side {
            job,
            probe: &mut new_counting,
            sink,
        },
        |pairs| test.review(pairs),
    )?;

    new.run.settings.against = old.run.command.clone();
    old_counting.report(&mut old, &mut records)?;
    old.write(&mut records)?;
    new_counting.report(&mut new, sink)?;
    let status = new.status();
    new.write(sink)?;

    let old_side = OldSide {
        records,
        pairs,
        test,
    };
    Ok((status, old_side))
}
