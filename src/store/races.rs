//! Starting over after another writer came first.

use std::time::Duration;

use super::error::StoreError;
use crate::error::Result;

/// Each lost race means that another run made progress, so this many means a writer that is no run of ours.
const MOST: u32 = 100;

#[derive(Default)]
pub(crate) struct LostRaces(u32);

impl LostRaces {
    /// Counts one, and leaves the winner a moment to go on.
    pub(crate) async fn back_off(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > MOST {
            return Err(StoreError::Contested.into());
        }
        tracing::debug!("another writer came first; starting over");
        tokio::time::sleep(Duration::from_millis(5) * self.0).await;
        Ok(())
    }
}
