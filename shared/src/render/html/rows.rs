//! The rows that CPUs, threads, phases, regions and functions share: a name, an amount, a bar and a
//! verdict, which unfold to the details.

use super::sort_button;
use maud::{Markup, html};

/// One part of a run, summed up.
pub struct Row {
    pub name: Markup,
    /// How far the name is indented.
    pub depth: usize,
    /// The part's size, as it is shown.
    pub amount: String,
    /// The same as a number, to sort by.
    pub size: f64,
    pub bar: Markup,
    pub gist: Markup,
}

impl Row {
    pub fn unfolding_to(self, details: Markup) -> Markup {
        html! {
            details.scope {
                summary.part style={ "--depth:" (self.depth) } {
                    span.name { (self.name) }
                    span.number data-key=(self.size) { (self.amount) }
                    (self.bar)
                    span.gist { (self.gist) }
                }
                (details)
            }
        }
    }
}

/// Rows under headings by which the reader can sort them. Their bars are of level 1.
pub fn sortable(name: &str, amount: &str, rows: Markup) -> Markup {
    let cells = [
        sort_button(name),
        sort_button(amount),
        html! { "Level 1" },
        sort_button("Bottleneck"),
    ];
    html! { div.sortable.scroll { (heading(cells)) (rows) } }
}

/// Rows whose order has a meaning.
pub fn ordered(headings: [&str; 4], rows: Markup) -> Markup {
    html! { div.scroll { (heading(headings.map(|text| html! { (text) }))) (rows) } }
}

fn heading([name, amount, bar, gist]: [Markup; 4]) -> Markup {
    html! {
        div.part.heading {
            span.name { (name) } span.number { (amount) } span.over-bar { (bar) } span.gist { (gist) }
        }
    }
}
