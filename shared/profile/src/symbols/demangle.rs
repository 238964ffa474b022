//! Makes the symbols of Rust and C++ readable.

use cpp_demangle::{DemangleOptions, Symbol};

/// The name without hashes, parameters and return types, which fill a screen and tell little.
/// A name that is not mangled is returned as it is.
pub fn demangle(name: &str) -> String {
    let unversioned = name.split('@').next().unwrap_or(name);
    if !unversioned.starts_with("_Z") && !unversioned.starts_with("_R") {
        return name.into();
    }

    // Rust's legacy names are valid C++ names too, so Rust is tried first.
    demangle_rust(unversioned)
        .or_else(|| demangle_cpp(unversioned))
        .unwrap_or_else(|| name.into())
}

fn demangle_rust(name: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    Some(format!("{demangled:#}"))
}

fn demangle_cpp(name: &str) -> Option<String> {
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types();
    Symbol::new(name).ok()?.demangle_with_options(&options).ok()
}
