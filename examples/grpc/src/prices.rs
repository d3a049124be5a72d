//! A stand-in service with made-up prices. It knows nothing of the layers in front of it.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};

use crate::proto::{Item, Price, prices_server::Prices};

/// Asking for this item fails, to give the client's breaker something to see.
pub(crate) const BROKEN_ITEM: &str = "broken";
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct PriceList;

#[tonic::async_trait]
impl Prices for PriceList {
    type WatchStream = BoxStream<'static, Result<Price, Status>>;

    async fn get(&self, request: Request<Item>) -> Result<Response<Price>, Status> {
        Ok(Response::new(Price { cents: cents_for(request.get_ref())? }))
    }

    async fn watch(&self, request: Request<Item>) -> Result<Response<Self::WatchStream>, Status> {
        let rising = stream::iter(cents_for(request.get_ref())?..).then(|cents| async move {
            tokio::time::sleep(TICK).await;
            Ok(Price { cents })
        });
        Ok(Response::new(rising.boxed()))
    }
}

fn cents_for(item: &Item) -> Result<u64, Status> {
    match item.name.as_str() {
        BROKEN_ITEM => Err(Status::internal("the price could not be worked out")),
        name => Ok(100 * name.len() as u64),
    }
}
