//! The real binary, as a plain tonic client sees it.

#[path = "../../harness.rs"]
mod harness;

#[allow(unreachable_pub, reason = "generated")]
mod proto {
    tonic::include_proto!("prices");
}

use std::time::Duration;

use harness::{Server, assert_fails_naming, assert_succeeds_printing};
use proto::{Item, prices_client::PricesClient};
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

async fn connect(server: &Server) -> PricesClient<Channel> {
    PricesClient::connect(format!("http://{}", server.address)).await.unwrap()
}

fn tea_for(users: &[&str]) -> Request<Item> {
    let mut request = Request::new(Item { name: "tea".to_owned() });
    users.iter().for_each(|user| _ = request.metadata_mut().append("x-user-id", user.parse().unwrap()));
    request
}

fn pushback_millis(status: &Status) -> i32 {
    status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn sixth_call_is_refused_whether_unary_or_streaming() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    for _ in 0..5 {
        assert_eq!(client.get(tea_for(&["ada"])).await.unwrap().into_inner().cents, 300);
    }
    for refusal in
        [client.get(tea_for(&["ada"])).await.unwrap_err(), client.watch(tea_for(&["ada"])).await.unwrap_err()]
    {
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert!((1..=60_000).contains(&pushback_millis(&refusal)));
    }
    assert!(client.get(tea_for(&["bo"])).await.is_ok());
}

#[tokio::test]
async fn third_stream_is_refused_until_one_is_hung_up() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let first = client.watch(tea_for(&["ada"])).await.unwrap();
    let mut second = client.watch(tea_for(&["ada"])).await.unwrap().into_inner();

    let refusal = client.watch(tea_for(&["ada"])).await.unwrap_err();
    assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("in progress"), "{refusal}");
    for cents in 300..303 {
        assert_eq!(second.message().await.unwrap().unwrap().cents, cents);
    }

    // The quota has two calls left in which to see that the server has noticed.
    drop(first);
    tokio::time::sleep(Duration::from_millis(200)).await;
    if client.watch(tea_for(&["ada"])).await.is_err() {
        tokio::time::sleep(Duration::from_secs(10)).await;
        client.watch(tea_for(&["ada"])).await.unwrap();
    }
}

#[tokio::test]
async fn bad_user_id_is_an_invalid_argument_not_to_be_retried() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    for users in [&[][..], &[""], &["ada", "bo"]] {
        for refusal in [client.get(tea_for(users)).await.unwrap_err(), client.watch(tea_for(users)).await.unwrap_err()]
        {
            assert_eq!((refusal.code(), pushback_millis(&refusal)), (Code::InvalidArgument, -1), "{users:?}");
        }
    }
}

#[tokio::test]
async fn open_stream_cannot_hold_up_the_exit() {
    let server = Server::start(&[]);
    let _stream = connect(&server).await.watch(tea_for(&["ada"])).await.unwrap();
    server.assert_stops_on_ctrl_c();
}

#[test]
fn client_can_tour_one_server_twice() {
    let server = Server::start(&[]);
    for _ in 0..2 {
        assert_succeeds_printing(&["client", &format!("http://{}", server.address)], &["ResourceExhausted"]);
    }
}

#[test]
fn bad_url_is_named() {
    assert_fails_naming(&["client", "not a url"], "not a url");
    assert_fails_naming(&["client", "/no-host"], "/no-host");
}

#[test]
fn demo_meets_every_limit_and_compares_the_chains() {
    let printed = ["300 cents", "ResourceExhausted", "InvalidArgument", "Unavailable", "each alone", "cooperating"];
    assert_succeeds_printing(&["demo"], &printed);
}
