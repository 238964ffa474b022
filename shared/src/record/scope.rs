//! What the label of a `scope` stands for. In an imported file, the label is all that tells.

/// The `scope` of a result that is not broken down.
pub const ALL: &str = "all";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// `CPU3`
    Cpu,
    /// `S0-D0-C1`
    Core,
    /// Those of a cluster or a cache: `S0-D0-CLS1`, `S0-D0-L2-ID4`.
    Cores,
    /// `S0-D0`, or a memory node: `N1`.
    Die,
    /// `S0`
    Socket,
    /// `comm-tid`
    Thread,
    /// The whole target, or a cgroup.
    Other,
}

impl Span {
    pub fn of(label: &str) -> Self {
        let is_numbered = |part: &str, kind: &str| {
            part.strip_prefix(kind)
                .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_digit()))
        };
        let Some((first, rest)) = label.split_once(['-']) else {
            let kinds = [("CPU", Self::Cpu), ("S", Self::Socket), ("N", Self::Die)];
            return kinds
                .into_iter()
                .find(|(kind, _)| is_numbered(label, kind))
                .map_or(Self::Other, |(_, span)| span);
        };
        // An id that the kernel does not tell is -1.
        let is_level = |part: &str| {
            ["", "C", "CLS", "D", "ID", "L"]
                .contains(&part.trim_end_matches(|sign: char| sign.is_ascii_digit()))
        };
        let in_socket = is_numbered(first, "S")
            && rest.starts_with(char::is_alphabetic)
            && rest.split(['-']).all(is_level);
        let last = rest.rsplit(['-']).next().unwrap_or(rest);
        match last {
            _ if !in_socket && is_numbered(last, "") => Self::Thread,
            _ if !in_socket => Self::Other,
            _ if is_numbered(last, "C") => Self::Core,
            _ if is_numbered(last, "D") => Self::Die,
            _ => Self::Cores,
        }
    }

    /// The same after the name of a cgroup or a workload.
    pub fn of_part(label: &str) -> Self {
        Self::of(label.rsplit([' ', ':']).next().unwrap_or(label))
    }

    /// Several CPUs, which perf sums.
    pub fn is_aggregate(self) -> bool {
        matches!(self, Self::Core | Self::Cores | Self::Die | Self::Socket)
    }

    pub fn is_hardware(self) -> bool {
        self == Self::Cpu || self.is_aggregate()
    }
}

#[cfg(test)]
mod tests {
    use super::Span::{self, *};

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
            hardware.map(Span::of_part),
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
            others.map(Span::of_part),
            [Thread, Thread, Thread, Other, Other, Other]
        );
    }
}
