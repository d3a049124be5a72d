//! A client that runs into each limit in turn, prints what it hears, and checks it.

use tonic::transport::Endpoint;
use tonic::{Code, Request, Status, Streaming};
use tower::BoxError;

use crate::app::{self, Client, USER_ID};
use crate::prices::BROKEN_ITEM;
use crate::proto::{Item, Price};

pub(crate) async fn run(server: Endpoint) -> Result<(), BoxError> {
    let channel =
        server.connect().await.map_err(|error| format!("cannot reach {}: {error}; is it serving?", server.uri()))?;
    let mut client = app::client(channel)?;
    println!("{:<22}{:<19}{:<11}detail", "call", "status", "retry in");

    for call in 1..=6 {
        let expected = if call <= 5 { Code::Ok } else { Code::ResourceExhausted };
        report(&format!("ada: Get {call}"), get(&mut client, request("ada", "tea")?).await, expected)?;
    }
    report("nobody: Get", get(&mut client, Request::new(Item::default())).await, Code::InvalidArgument)?;

    let mut open_streams = Vec::new();
    for (call, expected) in (1..).zip([Code::Ok, Code::Ok, Code::ResourceExhausted]) {
        let first_price = watch(&mut client, request("bo", "coffee")?, &mut open_streams).await;
        report(&format!("bo: Watch {call}"), first_price, expected)?;
    }

    // The last of these never leaves the client.
    for (call, expected) in (1..).zip([Code::Internal, Code::Internal, Code::Internal, Code::Unavailable]) {
        report(&format!("cy: Get broken {call}"), get(&mut client, request("cy", BROKEN_ITEM)?).await, expected)?;
    }
    Ok(())
}

fn request(user: &str, item: &str) -> Result<Request<Item>, BoxError> {
    let mut request = Request::new(Item { name: item.to_owned() });
    // Each run has users of its own, so that it finds their quotas unspent.
    request.metadata_mut().insert(USER_ID, format!("{user}-{}", std::process::id()).parse()?);
    Ok(request)
}

async fn get(client: &mut Client, request: Request<Item>) -> Result<Price, Status> {
    Ok(client.get(request).await?.into_inner())
}

/// Gives the first price, and leaves the stream open.
async fn watch(client: &mut Client, request: Request<Item>, open: &mut Vec<Streaming<Price>>) -> Result<Price, Status> {
    let mut prices = client.watch(request).await?.into_inner();
    let first = prices.message().await?.ok_or_else(|| Status::data_loss("the stream was empty"));
    open.push(prices);
    first
}

fn report(call: &str, answer: Result<Price, Status>, expected: Code) -> Result<(), BoxError> {
    let status = answer.map_or_else(|status| status, |price| Status::ok(format!("{} cents", price.cents)));
    // A negative pushback means that trying again will not help.
    let pushback = status.metadata().get("grpc-retry-pushback-ms");
    let retry_in = pushback.and_then(|millis| millis.to_str().ok()?.parse::<u32>().ok());
    let retry_in = retry_in.map_or_else(|| "-".to_owned(), |millis| format!("{millis} ms"));
    println!("{call:<22}{:<19}{retry_in:<11}{}", format!("{:?}", status.code()), status.message());
    if status.code() == expected { Ok(()) } else { Err(format!("{call} should have ended with {expected:?}").into()) }
}
