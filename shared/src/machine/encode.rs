//! Format terms into config words.

use super::{CONFIG_WORDS, Format, Pmu};
use crate::{Error, Result};

/// What a term is called on the boxes that lack it under its usual name. These do not hold for
/// cores: an Arm core's `threshold` is something else.
const SYNONYMS: [(&str, &str); 3] = [
    ("cmask", "thresh"),
    ("cmask", "threshold"),
    ("filter_opc", "filter_opc0"),
];

/// Intel's `:filter1=` is the upper half of `config1`.
const FILTER1: Format = Format {
    word: 1,
    mask: u64::MAX << 32,
};

/// The bits of an x86 counter's control register that the kernel sets itself: USR, OS, INT and EN.
const CONTROL_BITS: u64 = 0x53_0000;

/// Reads a decimal number, or a hex one after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim_ascii();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The terms and values of a catalog's `event=0xc5,edge`. A value that the user must give is
/// `None`.
pub(crate) fn terms(text: &str) -> impl Iterator<Item = (&str, Option<u64>)> {
    let terms = text
        .split([','])
        .map(str::trim)
        .filter(|term| !term.is_empty());
    terms.map(|term| {
        term.split_once(['='])
            .map_or((term, Some(1)), |(key, value)| (key, parse_number(value)))
    })
}

/// The name that `pmu` has for a term, and where its bits go.
pub(crate) fn field<'a>(pmu: &Pmu, term: &'a str) -> Option<(&'a str, Format)> {
    if let Some(format) = pmu.format(term) {
        return Some((term, format));
    }

    if !pmu.core {
        for (usual, synonym) in SYNONYMS {
            if usual == term
                && let Some(format) = pmu.format(synonym)
            {
                return Some((synonym, format));
            }
        }
        if term == "filter1" {
            return Some((term, FILTER1));
        }
    }

    let word = CONFIG_WORDS.iter().position(|word| *word == term)?;
    Some((
        term,
        Format {
            word,
            mask: u64::MAX,
        },
    ))
}

/// Replaces a field, and gives the name that the PMU has for it.
pub(crate) fn set<'a>(
    pmu: &Pmu,
    config: &mut [u64; 4],
    term: &'a str,
    value: u64,
) -> Result<&'a str> {
    let (name, format) = field(pmu, term).ok_or_else(|| no_such_term(pmu, term))?;
    if format.set(config, value).is_none() {
        let bits = format.mask.count_ones();
        return Err(Error::usage(format!(
            "{value:#x} is too wide for `{name}`, which has {bits} bits on {}",
            pmu.family()
        )));
    }
    Ok(name)
}

fn no_such_term(pmu: &Pmu, term: &str) -> Error {
    let error = Error::usage(format!("the PMU {} has no term `{term}`", pmu.family()));
    let known: Vec<_> = pmu.formats().names().collect();
    if known.is_empty() {
        error
    } else {
        error.with_fix(format!("its terms are {}", known.join(", ")))
    }
}

/// The config words for a catalog's terms, if the PMU can encode them all.
pub(crate) fn config_of(pmu: &Pmu, text: &str) -> Option<[u64; 4]> {
    let mut config = [0; 4];
    for (term, value) in terms(text).filter(|&(term, value)| term != "period" && value != Some(0)) {
        field(pmu, term)?.1.set(&mut config, value?)?;
    }
    Some(config)
}

/// Clears the control bits that libpfm4 and the vendors' manuals give as part of a raw code, as in
/// `r53019c`. Of the core PMUs, only those of x86 have a `umask`.
pub(crate) fn without_control_bits(pmu: &Pmu, config: u64) -> u64 {
    match pmu.format("umask") {
        Some(_) => config & !CONTROL_BITS,
        None => config,
    }
}

/// Refuses bits that no field of a core PMU covers. The kernel would drop them, and count another
/// event.
pub(crate) fn check_bits(pmu: &Pmu, config: u64) -> Result<()> {
    let fields = pmu
        .formats()
        .names()
        .filter_map(|term| pmu.format(term))
        .filter(|format| format.word == 0);
    let known = fields.fold(0, |known, format| known | format.mask);

    let stray = config & !known;
    if stray != 0 && known != 0 {
        return Err(Error::usage(format!(
            "no field of the PMU {} has the config bits {stray:#x}",
            pmu.name
        )));
    }
    Ok(())
}
