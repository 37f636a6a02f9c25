//! For how long a consumer's gate has given the same answer.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::readers::gate::GateStatus;

/// Every look at the gate counts: also one before a roll, or while a pod is still getting ready.
#[derive(Default)]
pub(super) struct Steadiness(RefCell<Option<Answer>>);

struct Answer {
    status: GateStatus,
    first_seen: Instant,
    last_seen: Instant,
}

impl Steadiness {
    /// Tells since when the gate has given this answer.
    pub(super) fn note(&self, status: &GateStatus, now: Instant) -> Instant {
        let first_seen = match self.0.take() {
            Some(earlier) if earlier.status.agrees_with(status) => earlier.first_seen,
            _ => now,
        };
        self.0.replace(Some(Answer {
            status: status.clone(),
            first_seen,
            last_seen: now,
        }));
        first_seen
    }

    /// Call this on disturbing what the gate watches.
    pub(super) fn forget(&self) {
        self.0.take();
    }

    /// Anything may have happened while nobody looked.
    pub(super) fn forget_if_unseen_for(&self, gap: Duration, now: Instant) {
        self.0
            .borrow_mut()
            .take_if(|answer| now - answer.last_seen > gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::SECOND;

    #[test]
    fn another_answer_a_disturbance_or_a_gap_starts_the_count_again() {
        let steadiness = Steadiness::default();
        let start = Instant::now();
        let at = |seconds: u32| start + SECOND * seconds;
        let led_by = |leader: &str| GateStatus {
            leader: Some(leader.to_owned()),
            ..GateStatus::default()
        };
        assert_eq!(steadiness.note(&led_by("a"), at(0)), at(0));
        assert_eq!(steadiness.note(&led_by("a"), at(1)), at(0));
        assert_eq!(steadiness.note(&led_by("b"), at(2)), at(2));
        steadiness.forget_if_unseen_for(SECOND, at(3));
        assert_eq!(steadiness.note(&led_by("b"), at(3)), at(2));
        steadiness.forget_if_unseen_for(SECOND, at(5));
        assert_eq!(steadiness.note(&led_by("b"), at(5)), at(5));
        steadiness.forget();
        assert_eq!(steadiness.note(&led_by("b"), at(6)), at(6));
    }
}
