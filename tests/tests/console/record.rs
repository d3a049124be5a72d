//! The log, and the list of recent changes.

use futures_util::future::join_all;
use serde_json::json;
use tower_weir::ConcurrencyLimitLayer;

use crate::rig::{Operator, TOKEN, per_user};

#[tokio::test]
async fn each_change_is_one_line_in_the_log_without_the_token() {
    let (layer, forged) = (per_user("logged"), "eve\"\n\u{1b}[2J INFO forged");
    let (operator, id) = Operator::of_layer(&layer).await;
    layer.limiter().try_acquire(forged, 1).unwrap();
    operator.change(&id, "quotas", json!({ "quotas": [{ "count": 7 }] })).await;
    operator.change(&id, "reset_key", json!({ "text": forged })).await;
    operator.try_change(&id, "enforcement", "{}").await;

    let log = weir_tests::log::text();
    let changes: Vec<_> = log.lines().filter_map(|line| Some(line.split_once(&format!("layer={id:?} "))?.1)).collect();
    let expected = [
        r#"control="quotas" before="1 in 3600s" after="7 in 3600s""#,
        r#"control="reset_key" before="eve\"\\n\\u{1b}[2J INFO forged" after="reset""#,
    ];
    assert_eq!(changes, expected);
    assert!(!log.contains(TOKEN));
}

#[tokio::test]
async fn latest_50_changes_are_listed_in_order_however_they_race() {
    let (operator, id) = Operator::of_layer(ConcurrencyLimitLayer::builder().limit(100).build().unwrap()).await;
    join_all((0..60).map(|limit| operator.change(&id, "limit", json!({ "limit": limit })))).await;

    let status = operator.status().await;
    let changes = status["changes"].as_array().unwrap();
    assert!(changes.iter().map(|change| change["number"].as_u64().unwrap()).eq((11..=60).rev()));
    assert!(changes.windows(2).all(|pair| pair[0]["before"] == pair[1]["after"]));
    assert_eq!(changes[0]["after"], status["layers"][0]["limit"].to_string());
    assert_eq!((&changes[0]["layer"], &changes[0]["control"]), (&json!(id), &json!("limit")));
    assert!(changes[0]["unix_seconds"].as_f64() >= status["started_unix_seconds"].as_f64());
}
