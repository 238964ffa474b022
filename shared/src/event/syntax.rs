//! Parses perf's event syntax and Intel's modifiers. It needs no machine.
//!
//! ```text
//! {cycles,cpu/event=0x3c,edge,name=x/k}:D,UOPS_ISSUED.ANY:c1
//!
//! item 1, grouped   spec: word cycles; modifier D
//!                   spec: prefix cpu; term event=0x3c; word edge; label x; modifiers k and D
//! item 2            spec: word UOPS_ISSUED.ANY; term cmask=1
//! ```

use crate::{Error, Result, machine::parse_number};

/// The longest event list: eight times what one argument of a command can hold.
const TEXT_LIMIT: usize = 1 << 20;

/// Intel's modifiers that replace a field, and the format term of each.
const FIELD_MODIFIERS: [(&str, &str); 9] = [
    ("c", "cmask"),
    ("e", "edge"),
    ("i", "inv"),
    ("eq", "eq"),
    ("u", "umask"),
    ("ocr_msr_val=", "offcore_rsp"),
    ("filter1=", "filter1"),
    ("opc=", "filter_opc"),
    ("tid=", "filter_tid"),
];

/// perf's terms that set one of its options for a single event, and what to do in their place.
const FOREIGN_TERMS: [(&[&str], &str); 6] = [
    (
        &["cpu"],
        "give the CPUs to -C, or name their PMU, as in cpu_atom/cycles/",
    ),
    (
        &["call-graph", "stack-size", "max-stack"],
        "use tdsample's --call-graph, for all events",
    ),
    (
        &["branch_type"],
        "use tdsample's --branches, for all events",
    ),
    (
        &["no-inherit"],
        "use --per-thread, or choose threads with -t",
    ),
    (
        &["overwrite", "nr"],
        "bound the run with --timeout or --control",
    ),
    (
        &[
            "aux-output",
            "aux-action",
            "aux-sample-size",
            "ratio-to-prev",
        ],
        "leave it out",
    ),
];

/// perf's terms that change nothing here.
const IDLE_TERMS: [&str; 4] = ["metric-id", "inherit", "no-overwrite", "time"];

/// One entry of a list: an event, or a group in braces.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item<'a> {
    /// The events, each with the group's modifiers added to its own.
    pub events: Vec<Spec<'a>>,
    /// Whether the events stood in braces.
    pub grouped: bool,
}

/// One event as it was written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spec<'a> {
    /// The event's whole text.
    pub text: &'a str,
    /// What stands before the slashes: a PMU, or an event that takes terms, as in
    /// `cycles/period=1000/`.
    pub prefix: Option<&'a str>,
    /// An event's name, and flags such as `edge`. Only the PMU can tell them apart.
    pub words: Vec<&'a str>,
    /// The numeric terms, in order. A later one replaces an earlier one.
    pub terms: Vec<(&'a str, u64)>,
    /// The `name=` term.
    pub label: Option<&'a str>,
    /// The modifiers, wherever in the text they stood.
    pub modifiers: Modifiers,
    /// A term that is valid for perf but that these tools cannot honour, and what to do instead.
    pub foreign_term: Option<(&'a str, &'static str)>,
}

/// The modifiers of one event: perf's letters, and Intel's words.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// `u` or `USER`: count in user mode.
    pub user: bool,
    /// `k` or `SUP`: count in the kernel.
    pub kernel: bool,
    /// `h`: count in the hypervisor.
    pub hypervisor: bool,
    /// `G`: count while a guest runs.
    pub guest: bool,
    /// `H`: count while no guest runs.
    pub host: bool,
    /// `I`: do not count the idle task.
    pub non_idle: bool,
    /// The precise level, which is the number of `p`s.
    pub precise: u8,
    /// `P`: as precise as it can be, and no error if that is not at all.
    pub best_effort: bool,
    /// `D`: keep a counter all the time.
    pub pinned: bool,
    /// `S`: only the group's leader samples, and each sample has the counts of all members.
    pub reads_group: bool,
    /// `W`: the group may be split.
    pub weak: bool,
    /// `one_unit`: give the mean of the boxes, not their sum.
    pub one_unit: bool,
    /// `R` or `retire_latency`: the mean retire latency in place of the count.
    pub retire_latency: bool,
}

impl Modifiers {
    /// Adds one of Intel's words or a run of perf's letters, if `suffix` is either.
    fn with_suffix(self, suffix: &str) -> Option<Self> {
        match suffix.to_ascii_lowercase().as_str() {
            "" => None,
            "sup" => self.with("k"),
            "user" => self.with("u"),
            "retire_latency" => self.with("R"),
            "one_unit" => Some(Self {
                one_unit: true,
                ..self
            }),
            "percore" | "perf_metrics" => Some(self),
            _ => self.with(suffix),
        }
    }

    /// Adds perf's `letters`, if each of them is a modifier.
    fn with(mut self, letters: &str) -> Option<Self> {
        for letter in letters.chars() {
            match letter {
                'u' => self.user = true,
                'k' => self.kernel = true,
                'h' => self.hypervisor = true,
                'G' => self.guest = true,
                'H' => self.host = true,
                'I' => self.non_idle = true,
                'p' => self.precise = self.precise.saturating_add(1),
                'P' => self.best_effort = true,
                'D' => self.pinned = true,
                'W' => self.weak = true,
                // These tell perf how to count, and change no count: not to regroup, to have the
                // PMU alone, and to go through BPF.
                'X' | 'e' | 'b' => {}
                'S' => self.reads_group = true,
                'R' => self.retire_latency = true,
                _ => return None,
            }
        }
        Some(self)
    }
}

/// Parses a list as `perf -e` takes it.
pub fn parse(text: &str) -> Result<Vec<Item<'_>>> {
    if text.len() > TEXT_LIMIT {
        return Err(Error::usage("an event list may be at most 1 MiB long"));
    }
    if text
        .split([',', '{'])
        .any(|part| part.trim().starts_with("mem:"))
    {
        return Err(malformed(
            text,
            "breakpoints (`mem:ADDRESS`) are not supported",
        ));
    }

    split(text)?.into_iter().map(parse_item).collect()
}

/// Splits at the commas that are outside braces, slashes and quotes.
fn split(text: &str) -> Result<Vec<&str>> {
    let mut in_braces = false;
    let mut in_slashes = false;
    let mut in_quotes = false;
    let mut parts = Vec::new();
    let mut start = 0;

    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'\'' => in_quotes = !in_quotes,
            _ if in_quotes => {}
            b'/' => in_slashes = !in_slashes,
            _ if in_slashes => {}
            b'{' if in_braces => return Err(malformed(text, "groups cannot be nested")),
            b'}' if !in_braces => return Err(malformed(text, "a `}` has no `{`")),
            b'{' | b'}' => in_braces = !in_braces,
            b',' if !in_braces => {
                parts.push(text[start..index].trim());
                start = index + 1;
            }
            _ => {}
        }
    }
    let last = text[start..].trim();
    parts.push(last);

    if in_quotes {
        Err(malformed(last, "a quote is not closed"))
    } else if in_slashes {
        Err(malformed(last, "a `/` is not closed"))
    } else if in_braces {
        Err(malformed(last, "a `{` is not closed"))
    } else if parts.contains(&"") {
        Err(malformed(text, "an event is missing"))
    } else {
        Ok(parts)
    }
}

fn parse_item(text: &str) -> Result<Item<'_>> {
    // A group may have a name, which only perf's own reports show.
    let group = text
        .split_once('{')
        .filter(|(name, _)| !name.contains(['/', ':', '\'']));
    let Some((members, tail)) = group.and_then(|(_, rest)| rest.rsplit_once('}')) else {
        return Ok(Item {
            events: vec![parse_event(text)?],
            grouped: false,
        });
    };

    let letters = tail.strip_prefix(':').unwrap_or(tail);
    let mut events = Vec::new();
    for member in split(members)? {
        let mut spec = parse_event(member)?;
        spec.modifiers = spec
            .modifiers
            .with(letters)
            .ok_or_else(|| unknown_modifier(text, letters))?;
        events.push(spec);
    }
    Ok(Item {
        events,
        grouped: true,
    })
}

/// Parses one event, which has no braces.
pub fn parse_event(text: &str) -> Result<Spec<'_>> {
    let mut spec = Spec {
        text,
        ..Spec::default()
    };
    let Some((prefix, rest)) = text.split_once('/') else {
        spec.add_word(text.strip_suffix(':').unwrap_or(text))?;
        return Ok(spec);
    };
    let (body, tail) = rest
        .rsplit_once('/')
        .ok_or_else(|| malformed(text, "a `/` is not closed"))?;
    spec.prefix = Some(prefix);

    for term in split_terms(body) {
        spec.add_term(term)?;
    }
    for suffix in tail.split(':').filter(|suffix| !suffix.is_empty()) {
        if !spec.add_suffix(suffix) {
            return Err(unknown_modifier(text, suffix));
        }
    }
    Ok(spec)
}

/// Splits what stands between the slashes at the commas that are outside quotes.
fn split_terms(body: &str) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    body.split(move |character| {
        in_quotes ^= character == '\'';
        character == ',' && !in_quotes
    })
    .map(str::trim)
    .filter(|term| !term.is_empty())
}

impl<'a> Spec<'a> {
    /// Adds one of the terms between the slashes: `key=value`, a flag, or an event's name.
    pub(super) fn add_term(&mut self, term: &'a str) -> Result<()> {
        let key = term.split('=').next().unwrap_or(term).trim();
        if let Some(&(_, fix)) = FOREIGN_TERMS.iter().find(|(keys, _)| keys.contains(&key)) {
            self.foreign_term = Some((key, fix));
            return Ok(());
        }
        if IDLE_TERMS.contains(&key) {
            return Ok(());
        }

        // A `:` before the `=` makes it a name with modifiers.
        let value = match term.split_once('=') {
            Some((_, value)) if !key.contains(':') => value.trim(),
            _ => return self.add_word(term),
        };

        match key {
            "name" => self.label = Some(value.trim_matches('\'')).filter(|label| !label.is_empty()),
            "legacy-hardware-config" | "legacy-cache-config" => self.words.push(term),
            // perf takes an event's name for its number.
            "event" if value.starts_with(char::is_alphabetic) => self.add_word(value)?,
            _ => {
                let Some(number) = parse_number(value) else {
                    let cause = format!("`{key}` needs a 64-bit number, not `{value}`");
                    return Err(malformed(self.text, &cause));
                };
                self.terms.push((key, number));
            }
        }
        Ok(())
    }

    /// Adds a name or flag with its modifiers. Those are taken from the right, since a name may
    /// itself hold `:` and `=`.
    fn add_word(&mut self, mut word: &'a str) -> Result<()> {
        let first_new_term = self.terms.len();
        while let Some((name, suffix)) = word.rsplit_once(':')
            && self.add_suffix(suffix)
        {
            word = name;
        }
        self.terms[first_new_term..].reverse();

        if word.is_empty() {
            return Err(malformed(self.text, "the event has no name"));
        }
        self.words.push(word);
        Ok(())
    }

    /// Applies what follows a `:`, and tells whether it was a modifier or a field. If it was
    /// neither, nothing changes.
    fn add_suffix(&mut self, suffix: &'a str) -> bool {
        if let Some(modifiers) = self.modifiers.with_suffix(suffix) {
            self.modifiers = modifiers;
            return true;
        }

        // Where perf falls back to user mode, it appends a bare `u` to a name that has a `:`.
        if let Some(rest) = suffix.strip_suffix('u')
            && !rest.ends_with('u')
        {
            let is_known = self.add_suffix(rest);
            self.modifiers.user |= is_known;
            return is_known;
        }

        let Some(term) = field(suffix) else {
            return false;
        };
        self.terms.push(term);
        true
    }
}

/// Parses a suffix that replaces a field: Intel's `c1`, or any format term as `cmask=1`.
fn field(suffix: &str) -> Option<(&str, u64)> {
    for (prefix, term) in FIELD_MODIFIERS {
        if let Some((head, value)) = suffix.split_at_checked(prefix.len())
            && head.eq_ignore_ascii_case(prefix)
            && let Some(value) = parse_number(value)
        {
            return Some((term, value));
        }
    }

    let (key, value) = suffix.split_once('=')?;
    Some((key, parse_number(value)?))
}

/// Returns the config of a raw event, such as `r1a8` or `r0x1a8`.
pub(super) fn raw_config(word: &str) -> Option<u64> {
    let digits = word.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// Returns as much of a user's text as an error should repeat.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

fn malformed(text: &str, cause: &str) -> Error {
    Error::usage(format!("`{}`: {cause}", excerpt(text)))
}

/// Makes the error for a `modifier` in `text` that is none.
pub(super) fn unknown_modifier(text: &str, modifier: &str) -> Error {
    malformed(text, &format!("`{}` is not a modifier", excerpt(modifier))).with_fix(
        "perf's are u k h G H I p P D S W; Intel's are like :c1 :e1 :i1 :eq1 :u0x80 :SUP :USER",
    )
}
