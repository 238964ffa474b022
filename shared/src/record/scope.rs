//! What the label of a `scope` stands for. In an imported file, the label is all that tells.

/// The `scope` of a result that is not broken down.
pub const ALL: &str = "all";

/// The kind of thing that a scope covers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ScopeKind {
    /// One logical CPU: `CPU3`.
    Cpu,
    /// One core: `S0-D0-C1`.
    Core,
    /// The cores of a cluster or a cache: `S0-D0-CLS1`, `S0-D0-L2-ID4`.
    Cores,
    /// A die, `S0-D0`, or a memory node, `N1`.
    Die,
    /// A socket: `S0`.
    Socket,
    /// A thread: `comm-tid`.
    Thread,
    /// The whole target, or a cgroup.
    #[default]
    Other,
}

impl ScopeKind {
    /// Tells the kind of a scope from its label, as perf spells it.
    pub fn of(label: &str) -> Self {
        let Some((first, rest)) = label.split_once('-') else {
            return Self::of_word(label);
        };
        let last = rest.rsplit('-').next().unwrap_or(rest);
        let is_in_socket = is_numbered(first, "S")
            && rest.starts_with(char::is_alphabetic)
            && rest.split('-').all(is_topology_level);

        if is_in_socket {
            Self::within_socket(last)
        } else if is_numbered(last, "") {
            Self::Thread
        } else {
            Self::Other
        }
    }

    fn of_word(label: &str) -> Self {
        if is_numbered(label, "CPU") {
            Self::Cpu
        } else if is_numbered(label, "S") {
            Self::Socket
        } else if is_numbered(label, "N") {
            Self::Die
        } else {
            Self::Other
        }
    }

    fn within_socket(last_level: &str) -> Self {
        if is_numbered(last_level, "C") {
            Self::Core
        } else if is_numbered(last_level, "D") {
            Self::Die
        } else {
            Self::Cores
        }
    }

    /// Tells the kind of a scope whose label may start with the name of a cgroup or a workload.
    pub fn of_part(label: &str) -> Self {
        Self::of(label.rsplit([' ', ':']).next().unwrap_or(label))
    }

    /// Whether the scope is several CPUs, whose counts perf sums.
    pub fn is_aggregate(self) -> bool {
        matches!(self, Self::Core | Self::Cores | Self::Die | Self::Socket)
    }

    /// Whether the scope is one CPU or several, and not a set of tasks.
    pub fn is_hardware(self) -> bool {
        self == Self::Cpu || self.is_aggregate()
    }
}

/// Whether `word` is `prefix` and then a number.
fn is_numbered(word: &str, prefix: &str) -> bool {
    word.strip_prefix(prefix)
        .is_some_and(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether `word` names a level below the socket, such as `D0`. An id that the kernel does not
/// tell is -1, so a level may lack its number, and a number its level.
fn is_topology_level(word: &str) -> bool {
    let level = word.trim_end_matches(|c: char| c.is_ascii_digit());
    ["", "C", "CLS", "D", "ID", "L"].contains(&level)
}

#[cfg(test)]
mod tests {
    use super::ScopeKind::{self, *};

    #[test]
    fn a_task_or_cgroup_may_be_named_like_hardware() {
        let hardware = [
            "CPU3",
            "S0-D0-C1",
            "S0-C1",
            "S0-D0-L-1-ID-1",
            "S1-D0",
            "N1",
            "S1",
            "/a.slice:CPU3",
        ];
        assert_eq!(
            hardware.map(ScopeKind::of_part),
            [Cpu, Core, Core, Cores, Die, Die, Socket, Cpu]
        );
        let others = [
            "CPU 0/KVM-812",
            "CPU3-77",
            "S3-Copier-12",
            "S3sync",
            "all",
            "",
        ];
        assert_eq!(
            others.map(ScopeKind::of_part),
            [Thread, Thread, Thread, Other, Other, Other]
        );
    }
}
