//! The promises of `Stock`, on one server and spread over three.

use std::sync::Arc;

use tower_weir_redis::RedisStock;
use tower_weir_stock::Stock;
use weir_tests::servers::{PATIENCE, RedisCluster, RedisServer};
use weir_tests::stock::{Clock, Site};

use crate::rig::{sell_the_rest, servers};

struct OnRedis(Vec<RedisServer>);

impl Site for OnRedis {
    async fn open(&self, total: u64) -> Arc<dyn Stock> {
        let sale = RedisStock::builder(format!("sale of {total}"), total).timeout(PATIENCE);
        Arc::new(sale.servers(self.0.iter().map(RedisServer::redis)).open().await.unwrap())
    }

    fn clock(&self) -> Clock {
        Clock::Real
    }

    fn max_total(&self) -> u64 {
        RedisStock::MAX_TOTAL
    }
}

weir_tests::stock_scenarios!(
    #[tokio::test]
    [OnRedis(servers(1).await), OnRedis(servers(3).await)]
);

#[tokio::test]
async fn sales_with_braces_in_their_names_stay_apart_on_a_cluster() {
    let cluster = RedisCluster::start().await;
    for name in ["}", "%7D", "{}", "a}b{c\r\n"] {
        let sale = RedisStock::builder(name, 3).servers([cluster.redis()]).timeout(PATIENCE);
        assert_eq!(sell_the_rest(&sale.open().await.unwrap()).await, 3);
    }
}
