//! Joins the files under `models/` into one text for `catalog::builtin` to embed, so that a new file needs no code.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=models");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("models.txt"), join(Path::new("models"))?)
}

/// Leaves out comments and the spaces that align columns.
fn join(path: &Path) -> io::Result<String> {
    if path.is_dir() {
        let mut paths = fs::read_dir(path)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        return paths.iter().map(|path| join(path)).collect();
    }
    let text = if path.extension().is_some_and(|end| end == "txt") {
        fs::read_to_string(path)?
    } else {
        String::new()
    };
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(lines
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n")
        .collect())
}
