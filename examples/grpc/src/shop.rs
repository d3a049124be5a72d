//! The handlers of the front and of offers. Each works a little and calls the next, and knows nothing of the chain.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use axum::{body::Body, extract::State, http};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use tonic::{Request, Response, Status, transport::Channel};
use tower::ServiceExt;
use tower_weir::{HttpClient, chain::Outbound};

use crate::proto::{Item, Price, offers_client::OffersClient, offers_server::Offers};

pub(crate) const STEP: Duration = Duration::from_millis(5);

type ToOffers = OffersClient<Outbound<Channel, HttpClient>>;
type ToStock = Outbound<Client<HttpConnector, Body>, HttpClient>;

/// How many requests each handler has worked on.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) front: AtomicU32,
    pub(crate) offers: AtomicU32,
}

async fn work(count: &AtomicU32) {
    count.fetch_add(1, Relaxed);
    tokio::time::sleep(STEP).await;
}

pub(crate) async fn offer(State((mut offers, done)): State<(ToOffers, Arc<Work>)>) -> Result<String, http::StatusCode> {
    work(&done.front).await;
    let price = offers.quote(Item { name: "tea".to_owned() }).await.map_err(|_| http::StatusCode::BAD_GATEWAY)?;
    Ok(format!("{} cents", price.into_inner().cents))
}

pub(crate) struct Quoter {
    pub(crate) stock: ToStock,
    pub(crate) stock_url: http::Uri,
    pub(crate) work: Arc<Work>,
}

#[tonic::async_trait]
impl Offers for Quoter {
    async fn quote(&self, _: Request<Item>) -> Result<Response<Price>, Status> {
        work(&self.work.offers).await;
        let mut question = http::Request::new(Body::empty());
        *question.uri_mut() = self.stock_url.clone();
        match self.stock.clone().oneshot(question).await {
            Ok(answer) if answer.status().is_success() => Ok(Response::new(Price { cents: 300 })),
            _ => Err(Status::unavailable("the stock is not known")),
        }
    }
}
