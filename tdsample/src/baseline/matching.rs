//! Finds each function of the baseline in the new build, where addresses and paths are others.
//!
//! ```text
//! baseline                          this run                    matched by
//! parse      old/libx.so            parse   new/libx.so         the name and the module's file name
//! sort.isra.0   ./old               sort    ./new               the name, among those left over
//! gzip+0x4a30   gzip                gzip+0x4b10   gzip          all unnamed code of a module is one
//! ```

use std::{collections::BTreeMap, ops::AddAssign};

/// The name of all the code of a module that has no symbol.
const UNNAMED: &str = "[unnamed]";
/// What compilers add to the name of a function's copy or part, and a rebuild may change.
const CLONE_MARKS: [&str; 8] = [
    " [clone ",
    ".cold",
    ".constprop.",
    ".isra.",
    ".llvm.",
    ".localalias",
    ".lto_priv.",
    ".part.",
];
/// Node names a function once for each tier of its compiler.
const NODE_TIERS: [&str; 4] = ["JS:~", "JS:^", "JS:+", "JS:*"];

/// A function, or a place of waiting.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code {
    /// What it is matched by, and called.
    pub name: String,
    /// The function, unless a wait has none.
    pub symbol: Option<String>,
    pub module: Option<String>,
}

/// An amount of time or of events, and the number of samples that it rests on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Amount {
    pub value: f64,
    pub samples: f64,
}

/// The amounts of one side.
pub type Amounts = BTreeMap<Code, Amount>;

/// Some code with its amount on both sides. It has 0 on a side that lacks it.
#[derive(Debug, Clone)]
pub struct Matched {
    pub code: Code,
    pub old: Amount,
    pub new: Amount,
}

impl Code {
    /// The function of this symbol.
    pub fn function(symbol: &str, module: Option<String>) -> Self {
        let name = stable_name(symbol);
        Self {
            symbol: Some(name.clone()),
            name,
            module,
        }
    }

    fn file_name(&self) -> Option<&str> {
        self.module.as_deref()?.rsplit('/').next()
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.samples += other.samples;
    }
}

/// A symbol without the parts that differ from build to build, or from run to run.
pub fn stable_name(symbol: &str) -> String {
    let is_address = |(_, offset): (&str, &str)| offset.bytes().all(|it| it.is_ascii_hexdigit());
    if symbol.rsplit_once("+0x").is_some_and(is_address) {
        return UNNAMED.into();
    }
    if let Some(name) = NODE_TIERS.iter().find_map(|tier| symbol.strip_prefix(tier)) {
        return format!("JS:{name}");
    }

    let marks = CLONE_MARKS.iter().filter_map(|mark| {
        let (name, rest) = symbol.split_once(mark)?;
        let is_suffix = mark.starts_with(' ') || !rest.starts_with(char::is_alphabetic);
        (is_suffix && !name.is_empty()).then_some(name.len())
    });
    symbol[..marks.min().unwrap_or(symbol.len())].into()
}

/// Pairs the amounts of two sides.
pub fn pair(old: &Amounts, new: &Amounts) -> Vec<Matched> {
    let mut by_file = BTreeMap::<_, ([Option<Amount>; 2], &Code)>::new();
    for (side, amounts) in [old, new].into_iter().enumerate() {
        for (code, &amount) in amounts {
            let key = (&code.name, code.file_name());
            let (sums, named) = by_file.entry(key).or_insert(([None; 2], code));
            *sums[side].get_or_insert_default() += amount;
            *named = code;
        }
    }

    // What has no partner in a file of the same name may have one in a file of another.
    let mut by_name = BTreeMap::<_, Matched>::new();
    for (key, ([old, new], code)) in by_file {
        let has_partner = old.is_some() && new.is_some();
        let entry = by_name.entry((key.0, has_partner.then_some(key.1)));
        let matched = entry.or_insert_with(|| Matched {
            code: code.clone(),
            old: Amount::default(),
            new: Amount::default(),
        });
        matched.old += old.unwrap_or_default();
        matched.new += new.unwrap_or_default();
        if new.is_some() {
            matched.code = code.clone();
        }
    }
    by_name.into_values().collect()
}
