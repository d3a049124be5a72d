//! The `restock` command: adds items to a sale on Redis, while it runs.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use tower::BoxError;
use tower_weir_redis::{Redis, RedisRestocker};
use tower_weir_stock::StockError;

const RETRIES: u32 = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Restock {
    /// The sale's first Redis server. The others may follow, as for `serve`, but are not needed
    #[arg(long, value_name = "URL", required = true)]
    redis: Vec<String>,
    /// What the sale is called
    #[arg(long, value_name = "NAME", default_value = "flash-sale", value_parser = NonEmptyStringValueParser::new())]
    sale: String,
    /// A name for this restock. Running it again with the same name adds nothing [default: a random one]
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// How many items to add
    #[arg(value_name = "N", allow_negative_numbers = true)]
    items: u64,
}

impl Restock {
    pub(crate) async fn run(self) -> Result<(), BoxError> {
        let Self { redis, sale, id, items } = self;
        let first_server = Redis::open(&redis[0]).map_err(|error| format!("--redis: {error}"))?;
        let restocker = RedisRestocker::new(first_server, &sale);
        let random_id = format!("{:016x}", getrandom::u64()?);
        let id = id.unwrap_or(random_id);

        // A call without an answer may have worked. With the same id, trying again cannot add the items twice.
        let mut retries = 0;
        let restocked = loop {
            match restocker.restock(&id, items).await {
                Err(StockError::Unavailable { .. }) if retries < RETRIES => retries += 1,
                Err(error @ StockError::Unavailable { .. }) => {
                    return Err(format!("{error} with --id {id:?}, so that the items are not added twice").into());
                }
                answer => break answer?,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        let (verb, total) = (if restocked.is_repeat() { "had already added" } else { "added" }, restocked.total());
        println!("restock {id:?} {verb} {items} to the sale {sale:?}, which now has a total of {total}");
        Ok(())
    }
}
