//! The wiring for `--waiting-room`: a line in front of the checkout, which is closed while the stock is sold out.

use std::collections::HashMap;
use std::env;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};
use tower::BoxError;
use tower_weir::Priority;
use tower_weir_redis::Redis;
use tower_weir_stock::{Stock, StockError, Ticket};
use tower_weir_waiting_room::{Notice, WaitingRoomLayer};

use crate::shop::{self, Checkout, NoSale};
use crate::sign_in::{User, user_key};

const SECRET_VARIABLE: &str = "WEIR_ROOM_SECRET";
const STOCK_CHECK: Duration = Duration::from_millis(250);

/// A room that lets `rate` buyers in each second. With Redis, that is for all the instances of the sale together.
pub(crate) fn build(sale: &str, rate: u32, redis: Option<&Redis>) -> Result<WaitingRoomLayer, BoxError> {
    let room = WaitingRoomLayer::builder()
        .name(name_for(sale))
        .key(user_key())
        .rate(rate.into(), Duration::from_secs(1))
        .skip_from(Priority::HIGH);
    let room = match (env::var_os(SECRET_VARIABLE).filter(|secret| !secret.is_empty()), redis) {
        (Some(secret), Some(redis)) => room.secret(secret.as_encoded_bytes()).store(redis.clone()),
        (Some(secret), None) => room.secret(secret.as_encoded_bytes()),
        (None, None) => room, // It makes a random one.
        (None, Some(_)) => Err(format!(
            "--waiting-room with --redis needs a secret in {SECRET_VARIABLE}; make one with `openssl rand -hex 32`, \
             and give the same to every instance"
        ))?,
    };
    Ok(room.build()?)
}

/// A sale's name can be any text, but a room's is short and ASCII.
fn name_for(sale: &str) -> String {
    if sale.len() <= 32 && sale.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return sale.to_owned();
    }
    Sha256::digest(sale)[..12].iter().fold("sale.".to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

/// Puts the room outside the checkout's limits, so that waiting spends none of a buyer's tries.
pub(crate) fn in_front_of(checkout: Checkout, room: WaitingRoomLayer, stock: Arc<dyn Stock>) -> Checkout {
    let sale = Arc::new(Sale { room: room.clone(), stock, winners: Mutex::default() });
    let checkout = checkout.route_layer(room).route_layer(from_fn_with_state(sale.clone(), after_answer));
    tokio::spawn(async move {
        loop {
            sale.follow_stock().await;
            sleep(STOCK_CHECK).await;
        }
    });
    checkout
}

struct Sale {
    room: WaitingRoomLayer,
    stock: Arc<dyn Stock>,
    /// The tickets that were asked for while the room was closed. There are no more of them than items.
    winners: Mutex<HashMap<String, Ticket>>,
}

impl Sale {
    /// No limit applies in front of a closed room, so a winner who keeps asking must not reach Redis each time.
    async fn ticket_of(&self, buyer: &str) -> Result<Option<Ticket>, StockError> {
        let winners = || self.winners.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ticket) = winners().get(buyer) {
            return Ok(Some(*ticket));
        }
        Ok(self.stock.ticket(buyer).await?.inspect(|ticket| _ = winners().insert(buyer.to_owned(), *ticket)))
    }

    /// Every instance does this again and again. So the next check mends a call that failed, a room that was closed
    /// just after a restock, and one that Redis has forgotten.
    async fn follow_stock(&self) {
        // While one server is down, the others may have items. Only a certain "sold out" keeps the room closed.
        let is_sold_out = self.stock.left().await == Ok(0);
        _ = match (is_sold_out, self.room.room_stats().is_closed) {
            (true, false) => self.room.close(Notice::new(StatusCode::GONE, "sold_out", "Everything is sold.")).await,
            (false, true) => self.room.open().await,
            _ => Ok(()),
        };
    }
}

async fn after_answer(
    State(sale): State<Arc<Sale>>,
    Extension(user): Extension<User>,
    request: Request,
    next: Next,
) -> Result<Response, NoSale> {
    let response = next.run(request).await;
    match response.status() {
        // That may have been the last item.
        StatusCode::OK => _ = timeout(STOCK_CHECK, sale.follow_stock()).await,
        // A closed room does not know who has won. The stock does, and answers the losers without asking Redis.
        StatusCode::GONE => {
            if let Some(ticket) = sale.ticket_of(&user.id).await.map_err(NoSale)? {
                return Ok(shop::receipt(ticket).into_response());
            }
        }
        _ => {}
    }
    Ok(response)
}
