//! Named regions for tdtools, in Rust: `let _region = Region::enter("parse");` lasts to the end of
//! its scope.

use std::{env, ffi::c_long, fs::File, io::Write, marker::PhantomData};
use std::{os::unix::fs::MetadataExt, sync::LazyLock};

const CLOCK_MONOTONIC: i32 = 1;

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: &mut [c_long; 2]) -> i32;
    fn gettid() -> i32;
}

static MARKS: LazyLock<Option<(File, [u64; 2])>> = LazyLock::new(|| {
    let file = File::options().append(true).open(env::var_os("TDTOOLS_MARKS")?).ok()?;
    let opened = identity(&file)?;
    Some((file, opened))
});

/// A region must be left by the thread that entered it, so it cannot be sent to another.
pub struct Region(PhantomData<*const ()>);

impl Region {
    pub fn enter(name: &str) -> Self {
        mark('+', name);
        Self(PhantomData)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        mark('-', "");
    }
}

fn identity(file: &File) -> Option<[u64; 2]> {
    file.metadata().ok().map(|about| [about.dev(), about.ino()])
}

fn mark(sign: char, name: &str) {
    let Some((file, opened)) = MARKS.as_ref() else { return };
    // A daemon closes all descriptors, and one of its own files may then have this number.
    if identity(file) != Some(*opened) {
        return;
    }

    let mut time = [0; 2];
    // SAFETY: `time` has the layout of a `timespec`, and `gettid` cannot fail.
    let (tid, _) = unsafe { (gettid(), clock_gettime(CLOCK_MONOTONIC, &mut time)) };
    let line = format!("{}{:09} {tid} {sign}{name}\n", time[0], time[1]);
    let _ = (&*file).write(line.as_bytes());
}
