//! The promises of `Stock`, checked through `Arc<dyn Stock>` on the stocks that need no server.

mod resending;
mod restocking;
mod threads;

use std::sync::Arc;

use tower_weir_stock::{MemoryStock, Stock};
use weir_tests::stock::{Clock, Site};

struct InProcess(fn(u64) -> Arc<dyn Stock>);

impl Site for InProcess {
    async fn open(&self, total: u64) -> Arc<dyn Stock> {
        self.0(total)
    }

    fn clock(&self) -> Clock {
        Clock::Paused
    }

    fn max_total(&self) -> u64 {
        u64::MAX
    }
}

mod memory {
    use super::*;

    weir_tests::stock_scenarios!(
        #[tokio::test(start_paused = true)]
        [InProcess(|total| Arc::new(MemoryStock::new(total)))]
    );
}

mod resent {
    use super::{resending::Resending, *};

    weir_tests::stock_scenarios!(
        #[tokio::test(start_paused = true)]
        [InProcess(|total| Arc::new(Resending::new(total)))]
    );
}
