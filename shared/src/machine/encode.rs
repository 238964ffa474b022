//! Format terms into config words.

use super::{CONFIG_WORDS, Format, Pmu};
use crate::{Error, Result};

/// What a term is called on the boxes that lack it under its usual name. An Arm core's `threshold` is something else.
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

/// Decimal, or hex after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim_ascii();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The terms of a catalog's `event=0xc5,edge`. None stands for a value that the user must give.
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
    let synonyms = SYNONYMS
        .iter()
        .filter(|(usual, _)| *usual == term && !pmu.core)
        .map(|(_, other)| *other);
    let own = [term]
        .into_iter()
        .chain(synonyms)
        .find_map(|name| Some((name, pmu.format(name)?)));
    let word = || {
        CONFIG_WORDS
            .iter()
            .position(|word| *word == term)
            .map(|word| Format {
                word,
                mask: u64::MAX,
            })
    };
    own.or_else(|| {
        word()
            .or((term == "filter1" && !pmu.core).then_some(FILTER1))
            .map(|format| (term, format))
    })
}

/// Replaces a field, and gives the name that the PMU has for it.
pub(crate) fn set<'a>(
    pmu: &Pmu,
    config: &mut [u64; 4],
    term: &'a str,
    value: u64,
) -> Result<&'a str> {
    let Some((name, format)) = field(pmu, term) else {
        let own: Vec<_> = pmu.formats().names().collect();
        let error = Error::usage(format!("the PMU {} has no term `{term}`", pmu.family()));
        return Err(if own.is_empty() {
            error
        } else {
            error.with_fix(format!("its terms are {}", own.join(", ")))
        });
    };
    format.set(config, value).map(|()| name).ok_or_else(|| {
        let bits = format.mask.count_ones();
        Error::usage(format!(
            "{value:#x} is too wide for `{name}`, which has {bits} bits on {}",
            pmu.family()
        ))
    })
}

/// The config of a catalog's terms.
pub(crate) fn config_of(pmu: &Pmu, text: &str) -> Option<[u64; 4]> {
    let mut config = [0; 4];
    for (term, value) in terms(text).filter(|&(term, value)| term != "period" && value != Some(0)) {
        field(pmu, term)?.1.set(&mut config, value?)?;
    }
    Some(config)
}

/// The kernel drops the bits that no field of a core PMU covers, and then counts another event.
pub(crate) fn check_bits(pmu: &Pmu, config: u64) -> Result<()> {
    let fields = pmu
        .formats()
        .names()
        .filter_map(|term| pmu.format(term))
        .filter(|format| format.word == 0);
    let known = fields.fold(0, |known, format| known | format.mask);
    match config & !known {
        stray if stray != 0 && known != 0 => Err(Error::usage(format!(
            "no field of the PMU {} has the config bits {stray:#x}",
            pmu.name
        ))),
        _ => Ok(()),
    }
}
