//! Masks secrets in a perf.data's copies of stacks. The kernel puts a program's arguments and
//! environment at the top of its stack, and a sample for DWARF unwinding often reaches them.

use memchr::memmem;
use shared::record::{SecretArgument, secret_arguments};
use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::FileExt},
};

const CHUNK_BYTES: usize = 1 << 20;

/// Writes stars over the secrets of `command` and of our environment, wherever `file` has them.
pub fn mask(file: &File, command: &[OsString]) -> io::Result<()> {
    let secrets = secrets_of(command);
    let Some(longest) = secrets.iter().map(|secret| secret.bytes.len()).max() else {
        return Ok(());
    };

    let length = file.metadata()?.len();
    let mut chunk = Vec::new();
    for start in (0..length).step_by(CHUNK_BYTES) {
        // The chunks overlap, so that each secret is whole in one of them.
        chunk.resize(
            (length - start).min((CHUNK_BYTES + longest) as u64) as usize,
            0,
        );
        file.read_exact_at(&mut chunk, start)?;

        for secret in &secrets {
            let stars = vec![b'*'; secret.bytes.len() - secret.harmless_length];
            for offset in memmem::find_iter(&chunk, &secret.bytes) {
                file.write_all_at(&stars, start + (offset + secret.harmless_length) as u64)?;
            }
        }
    }
    Ok(())
}

fn secrets_of(command: &[OsString]) -> Vec<SecretArgument> {
    let words: Vec<_> = command
        .iter()
        .map(|word| word.as_bytes().to_vec())
        .collect();
    let variables: Vec<_> = env::vars_os()
        .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat())
        .collect();

    let mut secrets = secret_arguments(&words);
    secrets.extend(secret_arguments(&variables));
    secrets
}
