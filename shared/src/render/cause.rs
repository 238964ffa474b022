//! A finding's cause and its evidence, in words.

use crate::record::Finding;

/// The most events that the sentence names. The record has all.
const MOST_EVENTS: usize = 3;

impl Finding {
    /// The sentences about the cause, if the finding has one.
    pub(super) fn cause_in_words(&self) -> Option<String> {
        let cause = self.cause.as_ref()?;
        let mut text = format!("Likely cause, by our estimate: {cause}.");
        let Some(evidence) = &self.evidence else {
            return Some(text);
        };

        if evidence.shares.len() > 1 {
            let shares = evidence.shares.iter();
            let shares = shares.map(|it| format!("{} {:.0}%", it.cause, it.share));
            text += &format!(
                " Shares of the node: {}.",
                Vec::from_iter(shares).join(", ")
            );
        }

        let mut events: Vec<_> = evidence.events.iter().collect();
        events.sort_by(|a, b| b.per_thousand_cycles.total_cmp(&a.per_thousand_cycles));
        let rates = events.iter().take(MOST_EVENTS);
        let rates = rates.map(|it| format!("{:.2} {}", it.per_thousand_cycles, it.event));
        if !events.is_empty() {
            text += &format!(" In 1,000 cycles: {}.", Vec::from_iter(rates).join(", "));
        }
        Some(text)
    }
}
