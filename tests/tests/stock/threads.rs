//! What users keep in shared state or return from tasks must cross threads. The compiler is the judge.

use tower_weir_backlog as backlog;
use tower_weir_memcached as memcached;
use tower_weir_redis as redis;
use tower_weir_stock as stock;

const fn handle<T: Send + Sync + std::fmt::Debug + 'static>() {}
const fn error<T: std::error::Error + Send + Sync + 'static>() {}

const _: () = {
    handle::<(std::sync::Arc<dyn stock::Stock>, stock::MemoryStock, stock::Ticket, stock::Taken<'static>)>();
    handle::<(backlog::Backlog<std::rc::Rc<str>>, backlog::BacklogBuilder<()>, backlog::DiskStore, backlog::Failure)>();
    handle::<(redis::Redis, redis::RedisBuilder, redis::RedisLimits, redis::RedisBacklog)>();
    handle::<(redis::RedisStock, redis::RedisStockBuilder, memcached::MemcachedLimits)>();
    error::<stock::StockError>();
    error::<backlog::BacklogError>();
    error::<backlog::ConfigError>();
    error::<backlog::OpenError>();
    error::<memcached::ConfigError>();
    error::<redis::ConfigError>();
    error::<redis::Error>();
    error::<redis::OpenSaleError>();
};
