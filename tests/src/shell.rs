//! Runs the real binaries in a scratch folder, with an empty home.

use crate::{Output, TOOLS, binaries, material, peers};
use serde_json::Value;
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

const NOBODY: u32 = 65_534;
const UNSET: [&str; 7] = [
    "TDTOOLS_FORMAT",
    "TDTOOLS_CATALOG",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
    "NO_COLOR",
    "DEBUGINFOD_URLS",
];

/// Files last from one run to the next, until it is dropped.
pub struct Shell {
    scratch: TempDir,
    search_path: Vec<PathBuf>,
    variables: Vec<(String, OsString)>,
    /// What each command runs under, such as vpmu or silicon, with its options.
    wrapper: Vec<OsString>,
    user: Option<u32>,
}

impl Default for Shell {
    fn default() -> Self {
        Self::new()
    }
}

impl Shell {
    /// On this machine.
    pub fn new() -> Self {
        Self::with_tools(binaries())
    }

    /// For other programs than ours, which spares their build.
    pub fn without_tools() -> Self {
        Self::with_tools(Path::new("/nonexistent"))
    }

    pub fn with_tools(folder: &Path) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("home")).unwrap();
        Self {
            scratch,
            search_path: vec![folder.into()],
            variables: Vec::new(),
            wrapper: Vec::new(),
            user: None,
        }
    }

    /// On a simulated machine, where `spin SECONDS [THREADS]` is on `PATH`.
    pub fn vpmu(machine: &str, workload: &str) -> Self {
        Self::new().on(machine, workload)
    }

    /// On an emulated CPU under the kernel's own drivers, where `mix` is on `PATH`. Each run boots
    /// it anew, and the watchdog is on, as most distributions have it.
    pub fn silicon(machine: &str) -> Self {
        Self::new().on_silicon(machine)
    }

    /// Moves to an emulated CPU.
    pub fn on_silicon(mut self, machine: &str) -> Self {
        self.wrapper = vec![material("silicon/silicon").into()];
        self.options(&["--machine", machine, "--watchdog", "1"])
    }

    /// Moves to a simulated machine.
    pub fn on(mut self, machine: &str, workload: &str) -> Self {
        self.wrapper = vec![material("vpmu/vpmu").into()];
        self.options(&["--machine", machine, "--workload", workload])
    }

    /// Hides the system's separate debug files, which takes root.
    pub fn without_debug_files(mut self) -> Self {
        let script = r#"mount -t tmpfs none /usr/lib/debug; exec "$@""#;
        self.wrapper = Vec::from(["unshare", "--mount", "sh", "-c", script].map(Into::into));
        self
    }

    /// More options for vpmu or silicon, such as `["--watchdog", "1"]`.
    pub fn options(mut self, options: &[&str]) -> Self {
        self.wrapper.extend(options.iter().map(Into::into));
        self
    }

    /// Has vpmu keep the `log`.
    pub fn logged(self) -> Self {
        self.options(&["--log", "vpmu.log"])
    }

    /// Uses the vendors' files.
    pub fn catalog(self) -> Self {
        self.env("TDTOOLS_CATALOG", material("vendor"))
    }

    /// Puts perf and toplev on `PATH`.
    pub fn peers(mut self) -> Self {
        self.search_path.push(peers());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Runs as `nobody` if we are root. vpmu needs root, and has `--paranoid` instead.
    pub fn unprivileged(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            // The checkout may be closed to other users.
            let copies = self.path("bin");
            fs::create_dir(&copies).unwrap();
            let originals = TOOLS.map(|tool| self.search_path[0].join(tool));
            // A file that this process wrote could be open in another test's child, and so fail to execute.
            assert!(
                Command::new("cp")
                    .args(originals)
                    .arg(&copies)
                    .status()
                    .unwrap()
                    .success()
            );
            self.search_path[0] = copies;
            for folder in ["", "home"] {
                chown(self.path(folder), Some(NOBODY), Some(NOBODY)).unwrap();
            }
            self.user = Some(NOBODY);
        }
        self
    }

    /// A path in the scratch folder, which is the commands' working directory. `HOME` is `home` there.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Makes `./NAME` from C source, saved as `NAME.c`, with `-O1 -g -pthread` and then the flags.
    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let file = format!("{name}.c");
        self.write(&file, source);
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-g", "-pthread", "-o", name, &file])
            .args(flags)
            .current_dir(self.path(""));
        Output::from(cc.output().expect("cc runs")).ok();
        self.path(name)
    }

    /// Runs a bash script with `pipefail`, the tools on `PATH`, and /dev/null for input.
    pub fn run(&self, script: &str) -> Output {
        self.exec(&["bash", "-o", "pipefail", "-c", script])
    }

    /// Runs a program without a shell.
    pub fn exec(&self, arguments: &[impl AsRef<OsStr>]) -> Output {
        self.command(arguments)
            .output()
            .expect("the program starts")
            .into()
    }

    /// For a test that spawns and signals. Its output is piped, and vpmu replaces itself, so the pid is the program's.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let wrapper = self
            .wrapper
            .iter()
            .map(OsString::as_os_str)
            .chain(self.wrapper.first().map(|_| "--".as_ref()));
        let words = wrapper.chain(arguments.iter().map(AsRef::as_ref));
        // The tests may run as a script's background job, which ignores these signals.
        let mut command = Command::new("/usr/bin/env");
        command.arg("--default-signal=INT,QUIT,HUP");
        command.args(words).current_dir(self.path(""));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in UNSET {
            command.env_remove(name);
        }
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(
            self.search_path
                .iter()
                .cloned()
                .chain(env::split_paths(&inherited)),
        )
        .unwrap();
        command
            .env("PATH", path)
            .env("HOME", self.path("home"))
            .envs(self.variables.iter().cloned());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// The entries of one kind (`open`, `group` or `totals`) in vpmu's log of the last run; see `logged`.
    pub fn log(&self, call: &str) -> Vec<Value> {
        let text = self.read("vpmu.log");
        let entries = text
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["call"] == call).collect()
    }
}
