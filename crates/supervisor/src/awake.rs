//! Keeps the number of running agents near `max_awake`. An agent that is at work is never stopped.

use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::control::Sleep;

use crate::Supervisor;
use crate::children::STUCK_CHILD_WAIT;

/// An agent may still be saving its turn just after it has answered, and its next prompt may be on its way.
const PAUSE: Duration = Duration::from_secs(1);

impl Supervisor {
    /// Puts the agents that were used longest ago to sleep, whenever there are too many.
    pub async fn run_sleeper(self: Arc<Self>) {
        loop {
            self.has_idle_agent.notified().await;
            let noticed = acpd_transcript::now();
            tokio::time::sleep(PAUSE).await;
            let children = self.live_children().into_iter();
            let mut awake: Vec<_> = children
                .filter_map(|child| Some((child.status().filter(|status| !status.is_asleep)?, child)))
                .collect();
            awake.sort_by_key(|(status, _)| status.summary.updated_at);
            let mut excess = awake.len().saturating_sub(self.config.max_awake);
            for (status, child) in awake {
                if excess > 0 && !status.summary.is_busy() && status.summary.updated_at <= noticed {
                    let answer = tokio::time::timeout(STUCK_CHILD_WAIT, child.call(&Sleep {})).await;
                    excess -= usize::from(matches!(answer, Ok(Ok(slept)) if slept.is_asleep));
                }
            }
        }
    }

    /// Whether an agent that nobody waits for should wait for its first prompt.
    pub(crate) fn is_crowded(&self, newcomer: uuid::Uuid) -> bool {
        let children = self.children.lock();
        let others = children.values().filter(|child| child.id != newcomer);
        let awake = others.filter(|child| child.live_status().is_some_and(|status| !status.is_asleep));
        awake.take(self.config.max_awake).count() == self.config.max_awake
    }
}
