//! Joins the files under `models/` into one text for `catalog::builtin` to embed, so that a new
//! file needs no code. Also hashes the sources, which gives `cache` its version.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=models");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("models.txt"), join_models(Path::new("models"))?)?;

    println!("cargo::rerun-if-changed=src");
    let hash = hash_files(Path::new("src"))?;
    println!("cargo::rustc-env=SOURCE_HASH={hash:016x}");
    Ok(())
}

/// Joins the text files under a folder, without comments and the spaces that align columns.
fn join_models(folder: &Path) -> io::Result<String> {
    let mut joined = String::new();
    for path in files_under(folder)? {
        if path.extension().is_none_or(|extension| extension != "txt") {
            continue;
        }
        for line in fs::read_to_string(path)?.lines().map(str::trim) {
            if !line.is_empty() && !line.starts_with('#') {
                joined += &line.split_whitespace().collect::<Vec<_>>().join(" ");
                joined.push('\n');
            }
        }
    }
    Ok(joined)
}

fn hash_files(folder: &Path) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for path in files_under(folder)? {
        fs::read(path)?.hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// Every file under a folder, at any depth, sorted by path.
fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else if path.is_file() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
