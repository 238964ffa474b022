//! Where the samples fell: functions, and their hottest lines.

use super::page::{ACCENT, BOLD, DIM, PLAIN, Page, bar, clip, pad, paint};
use crate::{
    record::{Hotspot, SourceLine},
    render::{
        View,
        number::percent,
        report::{Report, Sampled},
    },
};

const MAX_FUNCTIONS: usize = 12;
const FUNCTIONS_WITH_LINES: usize = 4;
const MAX_LINES: usize = 4;
/// In percent of the event; what has less is left out, unless it comes first.
const LEAST_SHARE: f64 = 0.5;
const BAR_WIDTH: usize = 8;

pub fn show(page: &mut Page, report: &Report, view: View) {
    for sampled in &report.profiles {
        let profile = &sampled.profile;
        let hybrid = report
            .profiles
            .iter()
            .any(|other| other.profile.event == profile.event && other.profile.pmu != profile.pmu);
        let facts: Vec<_> = hybrid.then(|| profile.pmu.clone()).into_iter().chain(profile.facts()).collect();
        page.gap();
        page.line(format!("{}  {}", paint(BOLD, &profile.event), paint(DIM, facts.join(" · "))));
        functions(page, sampled, view);
    }
}

fn functions(page: &mut Page, sampled: &Sampled, view: View) {
    let hotspots = &sampled.hotspots;
    let notable = hotspots.iter().take(MAX_FUNCTIONS).filter(|hotspot| hotspot.share >= LEAST_SHARE).count().max(1);
    let (shown, rest) = hotspots.split_at(if view.all_nodes { hotspots.len() } else { notable.min(hotspots.len()) });
    let cycles = shown.iter().any(|hotspot| hotspot.cycles_share.is_some());
    if cycles {
        page.line(paint(DIM, " event cycles"));
    }
    for (rank, hotspot) in shown.iter().enumerate() {
        function(page, hotspot, cycles, rank == 0);
        if rank < FUNCTIONS_WITH_LINES || view.all_nodes {
            let lines = hotspot.lines.iter().take(MAX_LINES).filter(|line| line.share >= LEAST_SHARE);
            lines.for_each(|line| source_line(page, line, cycles));
        }
    }
    if !rest.is_empty() {
        let share = shares(Some(rest.iter().map(|hotspot| hotspot.share).sum()), None, false);
        page.line(paint(DIM, format!("{share} in {} more", rest.len())));
    }
}

fn shares(event: Option<f64>, cycles: Option<f64>, with_cycles: bool) -> String {
    let cycles = cycles.map(|share| percent(Some(share))).unwrap_or_default();
    if with_cycles { format!("{:>6} {cycles:>6}", percent(event)) } else { format!("{:>6}", percent(event)) }
}

fn function(page: &mut Page, hotspot: &Hotspot, cycles: bool, hottest: bool) {
    let style = if hottest { BOLD } else { PLAIN };
    let shares = shares(Some(hotspot.share), hotspot.cycles_share, cycles);
    let module = clip(file_name(&hotspot.module), 20);
    let room = page.width.saturating_sub(shares.len() + BAR_WIDTH + module.chars().count() + 4).max(16);
    let bar = pad(&paint(ACCENT, bar(hotspot.share, BAR_WIDTH)), '<', BAR_WIDTH);
    page.line(format!(
        "{} {bar} {}  {}",
        paint(style, shares),
        paint(style, clip(&hotspot.symbol, room)),
        paint(DIM, module)
    ));
}

fn source_line(page: &mut Page, line: &SourceLine, cycles: bool) {
    let shares = shares(Some(line.share), line.cycles_share, cycles);
    let place = format!("{}:{}", file_name(&line.file), line.line);
    let room = page.width.saturating_sub(shares.len() + BAR_WIDTH + place.chars().count() + 6).max(1);
    let text = clip(&line.text.as_deref().unwrap_or_default().trim().replace('\t', " "), room);
    page.line(format!("{} {:BAR_WIDTH$}   {}  {text}", paint(DIM, shares), "", paint(ACCENT, place)));
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
