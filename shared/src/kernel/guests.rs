//! The retry for a host that has lent its PMU to a virtual machine.

use super::{Attr, Refusal, pmu_type};

/// Calls `open`, and again with guests left out if the kernel may want that. While a guest has a
/// mediated PMU, the host refuses every event that would count in guests too.
pub(super) fn open_beside_guests<T>(
    attrs: &[Attr],
    open: impl Fn(&[Attr]) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let refusal = match open(attrs) {
        Err(refusal) if refusal.error.raw_os_error() == Some(libc::EOPNOTSUPP) => refusal,
        other => return other,
    };
    if !attrs.get(refusal.member).is_some_and(may_leave_out_guests) {
        return Err(refusal);
    }

    let mut attrs = attrs.to_vec();
    for attr in &mut attrs {
        attr.exclude.guest |= may_leave_out_guests(attr);
    }
    match open(&attrs) {
        // The guests were not the cause, so the first answer is the one to explain.
        Err(again) if again.member <= refusal.member => Err(refusal),
        other => other,
    }
}

/// Tells whether an event takes a counter, and was not asked to count guests alone.
fn may_leave_out_guests(attr: &Attr) -> bool {
    ![pmu_type::SOFTWARE, pmu_type::TRACEPOINT].contains(&attr.type_id)
        && !attr.exclude.guest
        && !attr.exclude.host
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io;

    fn refused(errno: i32) -> Refusal {
        Refusal {
            member: 0,
            error: io::Error::from_raw_os_error(errno),
        }
    }

    fn mediating_host(attrs: &[Attr]) -> Result<Vec<bool>, Refusal> {
        if !attrs[0].exclude.guest {
            return Err(refused(libc::EOPNOTSUPP));
        }
        Ok(attrs.iter().map(|attr| attr.exclude.guest).collect())
    }

    #[test]
    fn only_hardware_events_leave_out_guests() {
        let attrs = [Attr::default(), Attr::DUMMY, Attr::default()];
        let opened = open_beside_guests(&attrs, mediating_host);
        assert_eq!(opened.unwrap(), [true, false, true]);
    }

    #[test]
    fn an_event_for_guests_alone_stays_refused() {
        let mut attr = Attr::default();
        attr.exclude.host = true;
        assert!(open_beside_guests(&[attr], mediating_host).is_err());
    }

    #[test]
    fn a_retry_that_fails_gives_the_first_answer() {
        let opened = open_beside_guests::<()>(&[Attr::default()], |attrs| {
            mediating_host(attrs).and(Err(refused(libc::EINVAL)))
        });
        let errno = opened.unwrap_err().error.raw_os_error();
        assert_eq!(errno, Some(libc::EOPNOTSUPP));
    }
}
