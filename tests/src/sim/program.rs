//! The binary that the samples point into. It never runs, but has real symbols and lines.

use super::workload::{BUSIEST, Bottleneck};
use crate::Output;
use std::{fs, process::Command, sync::LazyLock};

pub struct Program {
    pub bytes: Vec<u8>,
    /// Each function, with the offset in the file of a place inside it.
    offsets: Vec<(&'static str, u64)>,
}

impl Program {
    /// The program, which is compiled once in each process.
    pub fn get() -> &'static Self {
        static PROGRAM: LazyLock<Program> = LazyLock::new(Program::compile);
        &PROGRAM
    }

    pub fn offset_of(&self, function: &str) -> u64 {
        let found = self.offsets.iter().find(|(name, _)| *name == function);
        found.expect("the program has the function").1
    }

    /// Each function holds a text, by which it is found in the file on any architecture.
    fn compile() -> Self {
        let mut source = String::new();
        for name in functions() {
            source += &format!(r#"void {name}(void) {{ asm(".ascii \"<{name}>\"; .balign 4"); }}"#);
            source += "\n";
        }

        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("app.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-g", "-shared", "-nostdlib", "-o", "app", "app.c"]);
        Output::from(cc.current_dir(&folder).output().expect("cc runs")).ok();
        let bytes = fs::read(folder.path().join("app")).unwrap();

        let mut offsets = Vec::new();
        for name in functions() {
            let text = format!("<{name}>");
            let offset = bytes
                .windows(text.len())
                .position(|it| it == text.as_bytes());
            offsets.push((name, offset.expect("cc keeps the text") as u64));
        }
        Self { bytes, offsets }
    }
}

/// The program's functions, one to a line of `app.c`.
fn functions() -> Vec<&'static str> {
    let mut names = vec![BUSIEST];
    names.extend(Bottleneck::ALL.map(Bottleneck::culprit));
    names
}

/// The line of `app.c` that a function is on.
pub fn line_of(function: &str) -> usize {
    let index = functions().iter().position(|name| *name == function);
    1 + index.expect("the program has the function")
}
