//! Numbers for people, the same in every locale.

const UNSURE: &str = "unsure";

/// Gives a number three digits and a prefix: `18.6 G`.
pub(super) fn human(value: f64) -> String {
    let prefixes = [
        (1e15, " P"),
        (1e12, " T"),
        (1e9, " G"),
        (1e6, " M"),
        (1e3, " k"),
    ];
    let (scale, prefix) = prefixes
        .into_iter()
        .find(|(scale, _)| value.abs() >= scale * 0.9995)
        .unwrap_or((1.0, ""));

    if prefix.is_empty() && value.fract() == 0.0 {
        format!("{value}")
    } else {
        with_digits(value / scale, 3) + prefix
    }
}

/// Gives a number three digits, and its unit if that is a time: `1.25 ms`, `18.6 G`.
pub(super) fn quantity(value: f64, unit: &str) -> String {
    match (unit, value.abs()) {
        ("seconds" | "s", ..0.0009995) if value != 0.0 => {
            format!("{} µs", with_digits(value * 1e6, 3))
        }
        ("seconds" | "s", ..0.9995) if value != 0.0 => {
            format!("{} ms", with_digits(value * 1e3, 3))
        }
        ("seconds" | "s", _) => format!("{} s", with_digits(value, 3)),
        _ => human(value),
    }
}

/// Gives a number in full, as perf prints a count: `1,234,567` or `12.35`.
pub(super) fn grouped(value: f64) -> String {
    let text = match value.abs() {
        size if size.fract() == 0.0 => format!("{size}"),
        size @ ..1.0 => with_digits(size, 3),
        size => format!("{size:.2}"),
    };

    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let groups: Vec<_> = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    let sign = if value < 0.0 { "-" } else { "" };
    format!("{sign}{}{fraction}", groups.join(","))
}

/// Gives a percent one decimal. A `-` stands for what was not measured.
pub(super) fn percent(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        // A tiny negative value would show as -0.0%.
        Some(value) if value.abs() < 0.05 => "0.0%".into(),
        Some(value) => format!("{value:.1}%"),
    }
}

/// Gives a percent one decimal, and nothing for one that is missing.
pub(super) fn percent_or_blank(value: Option<f64>) -> String {
    if value.is_some() {
        percent(value)
    } else {
        String::new()
    }
}

/// Gives an error as `±1.2`, or nothing if it is too small to show beside one decimal.
/// An interval that is wider than the whole scale has no digits worth reading.
pub(super) fn plus_minus(error: Option<f64>) -> String {
    match error {
        Some(50.0..) => UNSURE.into(),
        Some(error @ 0.05..) => format!("±{error:.1}"),
        _ => String::new(),
    }
}

/// Gives a count's or a metric's error in percent of its value: `±2.0%`.
pub(super) fn relative_error(value: Option<f64>, error: Option<f64>) -> String {
    let relative = value
        .zip(error)
        .map(|(value, error)| error / value.abs() * 100.0)
        .filter(|share| share.is_finite());

    let text = plus_minus(relative);
    if text.starts_with('±') {
        text + "%"
    } else {
        text
    }
}

fn with_digits(value: f64, count: u8) -> String {
    let whole_digits = if value == 0.0 {
        count.into()
    } else {
        (value.abs() * 1.0005).log10().floor() + 1.0
    };
    let decimals = (f64::from(count) - whole_digits).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}
