//! The table of the regions: time, calls, bottleneck, and the hottest function or longest wait.

use super::page::{BOLD, DIM, PLAIN, Page, clip, paint};
use crate::{
    record::{Region, RegionTree, Verdict},
    render::{
        View,
        number::{percent, quantity},
        regions::nested,
    },
};

const MOST_ROWS: usize = 16;
const NAME_WIDTH: usize = 28;
/// The time, the name, the calls and the bottleneck.
const LAYOUT: &str = " >  <  <  <";
/// A wait with a smaller share of its region's time is left to `-v`.
const LEAST_WAIT: f64 = 0.1;
/// So is a function with fewer samples, whose share would be chance.
const LEAST_SAMPLES: u64 = 5;

pub fn show(page: &mut Page, regions: &[Region], view: View) {
    if regions.is_empty() {
        return;
    }
    let shown = if view.all_nodes {
        regions.len()
    } else {
        regions.len().min(MOST_ROWS)
    };

    page.gap();
    let subtitle = paint(DIM, "time within each, summed over threads");
    page.line(format!("{}  {subtitle}", paint(BOLD, "Regions")));

    let mut rows = Vec::new();
    let mut details = Vec::new();
    for (depth, region) in nested(&regions[..shown]) {
        let name = "  ".repeat(depth) + &paint(BOLD, clip(&region.name, NAME_WIDTH));
        let time = quantity(region.seconds, "seconds");
        rows.push(vec![time, name, paint(DIM, region.calls_in_words())]);
        details.push(details_of(region, view));
    }

    let room = page
        .room_beside(LAYOUT, &rows)
        .saturating_sub(2)
        .max(NAME_WIDTH);
    let mut table = Vec::new();
    for (mut row, details) in rows.into_iter().zip(details) {
        let mut details = details.iter().map(|text| paint(PLAIN, clip(text, room)));
        row.extend(details.next());
        table.push(row);
        table.extend(details.map(|text| [vec![String::new(); 3], vec![text]].concat()));
    }
    page.table(LAYOUT, &table);

    if shown < regions.len() {
        page.facts(&[format!(
            "{} shorter regions; -v shows all",
            regions.len() - shown
        )]);
    }
}

/// A line for the bottleneck, for each function and for each wait that is shown.
fn details_of(region: &Region, view: View) -> Vec<String> {
    let most = if view.all_nodes { usize::MAX } else { 1 };
    let mut details = Vec::from_iter(region.tree.as_ref().and_then(bottleneck));

    let waits = region.waits.iter().take(most);
    let waits = waits.filter(|it| view.all_nodes || it.seconds >= LEAST_WAIT * region.seconds);
    details.extend(waits.map(|wait| wait.in_words()));

    let hotspots = region.hotspots.iter().take(most);
    let hotspots = hotspots.filter(|it| view.all_nodes || it.samples >= LEAST_SAMPLES);
    details.extend(hotspots.map(|hotspot| hotspot.in_words()));
    details
}

fn bottleneck(RegionTree { tree, .. }: &RegionTree) -> Option<String> {
    let node = tree
        .bottleneck()
        .filter(|_| tree.verdict != Verdict::TooLittleData)?;
    Some(format!("{} {}", tree.gist(), percent(node.value)))
}
