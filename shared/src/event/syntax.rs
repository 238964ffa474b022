//! perf's event syntax and Intel's modifiers, into a typed form. It needs no machine.

use crate::{Error, Result, machine::parse_number};

/// Eight times what one argument of a command can hold.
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

/// perf's terms that set something other than the event, its name or its period.
const FOREIGN_TERMS: &str = "cpu call-graph stack-size max-stack branch_type time inherit no-inherit overwrite \
    no-overwrite nr aux-output aux-action aux-sample-size ratio-to-prev";

/// One entry of a list: an event, or a group in braces.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item<'a> {
    /// Each with the group's modifiers added to its own.
    pub events: Vec<Spec<'a>>,
    pub grouped: bool,
}

/// One event as it was written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spec<'a> {
    pub text: &'a str,
    /// What stands before the slashes: a PMU, or an event that takes terms, as in `cycles/period=1000/`.
    pub prefix: Option<&'a str>,
    /// An event's name, and flags such as `edge`. Only the PMU can tell them apart.
    pub words: Vec<&'a str>,
    /// In order; a later one replaces an earlier one.
    pub terms: Vec<(&'a str, u64)>,
    /// The `name=` term.
    pub label: Option<&'a str>,
    pub modifiers: Modifiers,
    /// A term that is valid for perf, but that these tools cannot honour.
    pub foreign_term: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
    pub guest: bool,
    pub host: bool,
    pub non_idle: bool,
    pub precise: u8,
    /// `P`: as precise as it can be, and no error if that is not at all.
    pub best_effort: bool,
    pub pinned: bool,
    /// `W`: the group may be split.
    pub weak: bool,
    pub one_unit: bool,
    /// One that is valid for perf, but that these tools cannot honour.
    pub foreign: Option<&'static str>,
}

impl Modifiers {
    /// These and perf's `letters`; None if one of them is no modifier.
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
                // It asks perf not to regroup, which we never do.
                'X' => {}
                'S' => self.foreign = Some("`S` (reading the group at each sample)"),
                'e' => self.foreign = Some("`e` (exclusive use of the PMU)"),
                'b' => self.foreign = Some("`b` (counting through BPF)"),
                'R' => self.foreign = Some("`R` (a retire latency, which is a mean of samples)"),
                _ => return None,
            }
        }
        Some(self)
    }
}

/// A list as `perf -e` takes it.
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
    let (mut braces, mut slashes, mut quotes) = (false, false, false);
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\'' => quotes = !quotes,
            _ if quotes => {}
            b'/' => slashes = !slashes,
            _ if slashes => {}
            b'{' if braces => return Err(malformed(text, "groups cannot be nested")),
            b'}' if !braces => return Err(malformed(text, "a `}` has no `{`")),
            b'{' | b'}' => braces = !braces,
            b',' if !braces => parts.push(text[std::mem::replace(&mut start, at + 1)..at].trim()),
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    match [(quotes, "quote"), (slashes, "`/`"), (braces, "`{`")]
        .iter()
        .find(|(open, _)| *open)
    {
        Some((_, what)) => Err(malformed(
            text[start..].trim(),
            &format!("a {what} is not closed"),
        )),
        None if parts.contains(&"") => Err(malformed(text, "an event is missing")),
        None => Ok(parts),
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
    let member = |member| {
        let spec = parse_event(member)?;
        let modifiers = spec
            .modifiers
            .with(letters)
            .ok_or_else(|| unknown_modifier(text, letters))?;
        Ok(Spec { modifiers, ..spec })
    };
    Ok(Item {
        events: split(members)?
            .into_iter()
            .map(member)
            .collect::<Result<_>>()?,
        grouped: true,
    })
}

/// One event, with no braces.
pub fn parse_event(text: &str) -> Result<Spec<'_>> {
    let mut spec = Spec {
        text,
        ..Spec::default()
    };
    let Some((prefix, rest)) = text.split_once('/') else {
        spec.add_word(text)?;
        return Ok(spec);
    };
    let (body, tail) = rest
        .rsplit_once('/')
        .ok_or_else(|| malformed(text, "a `/` is not closed"))?;
    spec.prefix = Some(prefix);
    let mut quoted = false;
    let ends_term = |c| {
        quoted ^= c == '\'';
        c == ',' && !quoted
    };
    for term in body
        .split(ends_term)
        .map(str::trim)
        .filter(|term| !term.is_empty())
    {
        spec.add_term(term)?;
    }
    for suffix in tail.split(':').filter(|suffix| !suffix.is_empty()) {
        let field = spec
            .take_suffix(suffix)
            .ok_or_else(|| unknown_modifier(text, suffix))?;
        spec.terms.extend(field);
    }
    Ok(spec)
}

impl<'a> Spec<'a> {
    pub(super) fn add_term(&mut self, term: &'a str) -> Result<()> {
        let key = term.split('=').next().unwrap_or(term).trim();
        if FOREIGN_TERMS.split(' ').any(|foreign| foreign == key) {
            self.foreign_term = Some(key);
            return Ok(());
        }
        // A `:` before the `=` makes it a name with modifiers.
        match term
            .split_once('=')
            .filter(|(key, _)| !key.contains(':'))
            .map(|(key, value)| (key.trim(), value.trim()))
        {
            None => self.add_word(term)?,
            Some(("name", label)) => {
                self.label = Some(label.trim_matches('\'')).filter(|label| !label.is_empty())
            }
            Some(("metric-id", _)) => {}
            Some((key, value)) => {
                let not_a_number = || {
                    malformed(
                        self.text,
                        &format!("`{key}` needs a 64-bit number, not `{value}`"),
                    )
                };
                self.terms
                    .push((key, parse_number(value).ok_or_else(not_a_number)?));
            }
        }
        Ok(())
    }

    /// Modifiers are taken from the right, since a name may itself hold `:` and `=`.
    fn add_word(&mut self, mut word: &'a str) -> Result<()> {
        let first = self.terms.len();
        while let Some((name, field)) = word
            .rsplit_once(':')
            .and_then(|(name, suffix)| Some((name, self.take_suffix(suffix)?)))
        {
            self.terms.extend(field);
            word = name;
        }
        self.terms[first..].reverse();
        if word.is_empty() {
            return Err(malformed(self.text, "the event has no name"));
        }
        self.words.push(word);
        Ok(())
    }

    /// None if `suffix` is no modifier; else the field that it replaces, if it does.
    fn take_suffix(&mut self, suffix: &'a str) -> Option<Option<(&'a str, u64)>> {
        let is = |word: &str| suffix.eq_ignore_ascii_case(word);
        if is("sup") || is("user") {
            self.modifiers = self.modifiers.with(if is("sup") { "k" } else { "u" })?;
        } else if is("retire_latency") {
            self.modifiers = self.modifiers.with("R")?;
        } else if is("one_unit") {
            self.modifiers.one_unit = true;
        } else if let Some(modifiers) = self.modifiers.with(suffix).filter(|_| !suffix.is_empty()) {
            self.modifiers = modifiers;
        } else if !is("percore") && !is("perf_metrics") {
            // Where perf falls back to user mode, it appends a bare `u` to a name that has a `:`.
            let Some(rest) = suffix.strip_suffix('u').filter(|rest| !rest.ends_with('u')) else {
                return field(suffix).map(Some);
            };
            let field = self.take_suffix(rest)?;
            self.modifiers.user = true;
            return Some(field);
        }
        Some(None)
    }
}

/// Intel's `c1`, or any format term as `cmask=1`.
fn field(suffix: &str) -> Option<(&str, u64)> {
    let intel = FIELD_MODIFIERS.iter().find_map(|&(prefix, term)| {
        let (head, value) = suffix.split_at_checked(prefix.len())?;
        Some((
            term,
            parse_number(value).filter(|_| head.eq_ignore_ascii_case(prefix))?,
        ))
    });
    intel.or_else(|| {
        suffix
            .split_once('=')
            .and_then(|(key, value)| Some((key, parse_number(value)?)))
    })
}

/// The config of `r1a8` or `r0x1a8`.
pub(super) fn raw_config(word: &str) -> Option<u64> {
    let digits = word.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// As much of a user's text as an error should repeat.
pub(crate) fn excerpt(text: &str) -> String {
    text.char_indices()
        .nth(120)
        .map_or_else(|| text.into(), |(at, _)| format!("{}...", &text[..at]))
}

fn malformed(text: &str, cause: &str) -> Error {
    Error::usage(format!("`{}`: {cause}", excerpt(text)))
}

pub(super) fn unknown_modifier(text: &str, modifier: &str) -> Error {
    malformed(text, &format!("`{}` is not a modifier", excerpt(modifier))).with_fix(
        "perf's are u k h G H I p P D W; Intel's are like :c1 :e1 :i1 :eq1 :u0x80 :SUP :USER",
    )
}
