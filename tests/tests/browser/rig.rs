//! A console on loopback, and an operator in front of it.

use std::ops::{Deref, DerefMut};

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt};
use tower_weir::{AnyLayer, WeirLayer};
use tower_weir_console::{Console, ConsoleBuilder};
use weir_tests::chromium::Chromium;
use weir_tests::servers::Port;
use weir_tests::{Backend, get};

pub(crate) const TOKEN: &str = "correct-horse-battery";

pub(crate) fn console() -> ConsoleBuilder {
    Console::builder().token(TOKEN).most_refused_keys(3)
}

/// It has its own runtime, so that dropping it closes every connection, as the end of a process would.
pub(crate) struct Server(Option<Runtime>);

impl Server {
    /// The console is at `/ops/weir`.
    pub(crate) fn start(port: &Port, console: ConsoleBuilder) -> Self {
        let app = Router::new().nest_service("/ops/weir", console.build().unwrap().router());
        let listener = std::net::TcpListener::bind(("127.0.0.1", port.number())).unwrap();
        listener.set_nonblocking(true).unwrap();
        let server = Self(Some(Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()));
        server.spawn(async { axum::serve(TcpListener::from_std(listener).unwrap(), app).await.unwrap() });
        server
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.as_ref().unwrap().spawn(task);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A runtime cannot be waited for on the thread of another.
        let runtime = self.0.take();
        _ = std::thread::spawn(|| drop(runtime)).join();
    }
}

pub(crate) struct Operator(Chromium);

impl Operator {
    pub(crate) async fn at(port: &Port) -> Self {
        let mut operator = Self(Chromium::open(&format!("http://127.0.0.1:{}/ops/weir", port.number())).await);
        operator.enter("#token", TOKEN).await;
        operator.until("!!$('.layer')").await;
        operator
    }

    pub(crate) async fn enter(&mut self, field: &str, text: &str) {
        self.type_into(field, text).await;
        self.press_enter().await;
    }

    /// Waits until the element shows each of the phrases.
    pub(crate) async fn sees(&mut self, selector: &str, phrases: &[&str]) {
        let element = format!("$({selector:?})");
        self.until(&format!(
            "{element}.checkVisibility() && {phrases:?}.every((it) => {element}.innerText.includes(it))"
        ))
        .await;
    }

    pub(crate) async fn no_longer_sees(&mut self, selector: &str, phrase: &str) {
        self.until(&format!("!$({selector:?}).innerText.includes({phrase:?})")).await;
    }
}

impl Deref for Operator {
    type Target = Chromium;

    fn deref(&self) -> &Chromium {
        &self.0
    }
}

impl DerefMut for Operator {
    fn deref_mut(&mut self) -> &mut Chromium {
        &mut self.0
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.faults.is_empty(), "{:?}", self.faults);
    }
}

/// A selector for something in a layer's row.
pub(crate) fn part(layer: &str, selector: &str) -> String {
    format!("[data-layer='{layer}'] {selector}")
}

/// Sends `count` requests in turn, and gives the last one's status.
pub(crate) async fn send(layer: impl Into<AnyLayer>, count: usize, headers: &[(&str, &str)]) -> u16 {
    let (service, mut status) = (WeirLayer::new().with(layer).layer(Backend::default()), 0);
    for _ in 0..count {
        status = service.clone().oneshot(get(headers)).await.unwrap().status().as_u16();
    }
    status
}
