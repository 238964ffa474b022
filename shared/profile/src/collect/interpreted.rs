//! Charges the samples of an interpreter to the functions that it interprets.
//!
//! Python runs all functions in the same machine code. With its switch on, it enters each through
//! a small piece of generated code that bears the function's name. That name is thus a caller:
//!
//! ```text
//! stack, the innermost first                                     charged to
//! long_richcompare, _PyEval_EvalFrameDefault, py::lookup:app.py  py::lookup:app.py
//! memcpy, list_extend, py::load:app.py                           py::load:app.py
//! dgemm_kernel (libopenblas.so), ..., py::solve:app.py           dgemm_kernel
//! ```
//!
//! The kernel and native extensions keep their own samples. Stacks are left as they are.

use super::{AddressId, AddressSpaces, EventSamples, Samples, Tree};
use crate::{runtimes::RUNTIMES, symbols::Module};
use std::path::Path;

/// The beginnings of the names of the libraries that do an interpreter's own work.
const SYSTEM_LIBRARIES: [&str; 6] = ["libc.", "libc-", "libm.", "libm-", "libpthread", "ld-"];
/// The folder of those parts of Python that are libraries of their own.
const STANDARD_EXTENSIONS: &str = "lib-dynload";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Generated code that stands for an interpreted function.
    Interpreted,
    /// The interpreter, or a library that works for it.
    Interpreter,
    Other,
}

/// Moves each sample in an interpreter to the innermost interpreted function of its stack.
pub(super) fn charge_to_interpreted(samples: &mut Samples) {
    let spaces = &samples.spaces;
    if spaces.modules.runtime_processes().is_empty() {
        return;
    }
    let roles = roles(spaces);
    if !roles.contains(&Role::Interpreted) {
        return;
    }

    for event in &mut samples.events {
        // The latency of an access belongs to its instruction.
        if event.accesses.by_site.is_empty() {
            charge_event(event, &samples.tree, &roles);
        }
    }
}

fn charge_event(event: &mut EventSamples, tree: &Tree, roles: &[Role]) {
    let has_role = |address: AddressId, role| roles[address as usize] == role;
    // A sample in the interpreter stays where it is if no interpreted function led there.
    let charged_address = |stack| {
        let mut frames = tree.frames(stack);
        let leaf = frames
            .next()
            .filter(|&leaf| has_role(leaf, Role::Interpreter))?;
        let function = frames.find(|&frame| has_role(frame, Role::Interpreted));
        Some(function.unwrap_or(leaf))
    };

    for (mut site, weight) in std::mem::take(&mut event.by_nest) {
        if let Some(address) = site.stack.and_then(charged_address) {
            site.address = address;
        }
        event.by_nest.entry(site).or_default().add(weight);
    }

    // The interpreter's sums are made anew from the stacks. Where rare stacks were merged, those of
    // one address do not add up to its sum.
    if event.by_stack.is_empty() {
        return;
    }
    event
        .by_site
        .retain(|&address, _| !has_role(address, Role::Interpreter));
    for (&stack, &weight) in &event.by_stack {
        if let Some(address) = charged_address(stack) {
            event.by_site.entry(address).or_default().add(weight);
        }
    }
}

/// The role of each address, by its id.
fn roles(spaces: &AddressSpaces) -> Vec<Role> {
    let modules = &spaces.modules.all;
    let is_interpreter: Vec<_> = modules
        .iter()
        .map(|module| module.binary().is_some_and(|it| is_interpreter(&it.path)))
        .collect();

    let mut roles = Vec::new();
    for address in &spaces.sites {
        let module = address.module as usize;
        roles.push(match &modules[module] {
            Module::Jit(jit) if jit.name_at(address.offset).is_some_and(is_interpreted) => {
                Role::Interpreted
            }
            _ if is_interpreter[module] => Role::Interpreter,
            _ => Role::Other,
        });
    }
    roles
}

fn is_interpreted(name: &str) -> bool {
    let mut prefixes = RUNTIMES.iter().filter_map(|it| it.caller_prefix);
    prefixes.any(|prefix| name.starts_with(prefix))
}

fn is_interpreter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut interpreters = RUNTIMES.iter().filter(|it| it.caller_prefix.is_some());

    interpreters.any(|runtime| runtime.is_module(path))
        || SYSTEM_LIBRARIES.iter().any(|it| name.starts_with(it))
        || path.iter().any(|folder| folder == STANDARD_EXTENSIONS)
}
