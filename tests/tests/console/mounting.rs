//! Where the router can stand.

use axum::Router;
use axum::routing::get;
use http::Request;

use crate::rig::{Operator, console, json_post, per_user, signed};

fn router() -> Router {
    console().layer("shop", per_user("buyer")).build().unwrap().router()
}

async fn assert_serves(app: Router, pages: &[&str]) {
    let operator = Operator(app);
    for page in pages {
        assert!(operator.send(Request::get(*page), ()).await.text.starts_with("<!doctype html>"), "{page}");
        let api = format!("{}/api/v1", page.trim_end_matches('/'));
        let change = signed(json_post(&format!("{api}/layers/shop.rate_limit.buyer/enforcement")));
        assert_eq!(operator.send(change, r#"{"enforcement": "shadow"}"#).await.status, 200, "{page}");
        let status = operator.send(signed(Request::get(format!("{api}/status"))), ()).await.json();
        assert_eq!(status["layers"][0]["enforcement"], "shadow");
    }
}

#[tokio::test]
async fn console_works_under_any_prefix() {
    assert_serves(router(), &["/"]).await;
    assert_serves(Router::new().nest_service("/ops/weir", router()), &["/ops/weir", "/ops/weir/"]).await;
    assert_serves(Router::new().nest_service("/ops/", router()), &["/ops/"]).await;
    assert_serves(Router::new().nest("/ops", router()), &["/ops"]).await;
    assert_serves(Router::new().nest("/ops/", router()), &["/ops/"]).await;
    assert_serves(Router::new().nest("/{id}/ops", router()), &["/acme/ops"]).await;
}

#[tokio::test]
async fn merged_console_leaves_the_other_routes_alone() {
    let app = Router::new().route("/api/orders", get(async || "orders")).fallback(async || "lost").merge(router());
    assert_serves(app.clone(), &["/"]).await;
    for (path, text) in [("/api/orders", "orders"), ("/api/other", "lost"), ("/elsewhere", "lost")] {
        let reply = Operator(app.clone()).send(Request::get(path), ()).await;
        assert_eq!((reply.text.as_str(), reply.headers.get("x-frame-options")), (text, None));
    }
}
