//! The handlers. They know nothing of the layers in front of them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tower_weir_stock::{Stock, StockError, Ticket};

use crate::sign_in::User;

/// Stands in for the work of taking an order.
const ORDER_TIME: Duration = Duration::from_millis(10);

/// [`buy`], with the layers that are in front of it so far.
pub(crate) type Checkout = MethodRouter<Arc<dyn Stock>>;
type Answer = Result<Json<Value>, NoSale>;

pub(crate) async fn buy(State(stock): State<Arc<dyn Stock>>, Extension(user): Extension<User>) -> Answer {
    tokio::time::sleep(ORDER_TIME).await;
    stock.claim(&user.id, 1).await.map(receipt).map_err(NoSale)
}

pub(crate) fn receipt(ticket: Ticket) -> Json<Value> {
    Json(json!({ "ticket": ticket.number() }))
}

pub(crate) async fn stock(State(stock): State<Arc<dyn Stock>>) -> Answer {
    // Asked first, since it also brings the total up to date after a restock.
    let left = stock.left().await.map_err(NoSale)?;
    Ok(Json(json!({ "total": stock.total(), "left": left })))
}

pub(crate) async fn page() -> Html<&'static str> {
    Html(include_str!("shop.html"))
}

pub(crate) struct NoSale(pub(crate) StockError);

impl IntoResponse for NoSale {
    fn into_response(self) -> Response {
        let (status, reason, retry_after) = match self.0 {
            StockError::SoldOut { .. } => (StatusCode::GONE, "sold_out", None),
            StockError::Unavailable { .. } => {
                (StatusCode::SERVICE_UNAVAILABLE, "stock_unavailable", Some([(RETRY_AFTER, "1")]))
            }
            _ => (StatusCode::BAD_REQUEST, "bad_order", None),
        };
        let problem = Json(json!({ "reason": reason }));
        (status, retry_after, [(CONTENT_TYPE, "application/problem+json")], problem).into_response()
    }
}
