//! The command's environment, in the form that exec takes.

use std::{
    env,
    ffi::{CString, OsString, c_char},
    ptr,
};

/// A list of `NAME=VALUE` strings.
pub struct Environment {
    /// A pointer to each string, and then a null pointer.
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl Environment {
    /// Our own variables, with these added or in place of those of the same name.
    pub fn with(variables: &[(OsString, OsString)]) -> Self {
        let inherited =
            env::vars_os().filter(|(name, _)| variables.iter().all(|(other, _)| other != name));

        let mut strings = Vec::new();
        for (mut text, value) in inherited.chain(variables.iter().cloned()) {
            text.push("=");
            text.push(value);
            strings.extend(CString::new(text.into_encoded_bytes()));
        }

        let pointers = strings.iter().map(|string| string.as_ptr());
        Self {
            pointers: pointers.chain([ptr::null()]).collect(),
            _strings: strings,
        }
    }

    /// The list for exec. It is valid for as long as `self` lives.
    pub fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}
