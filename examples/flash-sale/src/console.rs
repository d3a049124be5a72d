//! The flags for watching the shop: its console, and a crowd to look at.

use std::env;
use std::net::SocketAddr;

use tokio::net::TcpListener;
use tower::BoxError;
use tower_weir_console::ConsoleBuilder;

const TOKEN_VARIABLE: &str = "WEIR_CONSOLE_TOKEN";

#[derive(clap::Args)]
pub(crate) struct Watching {
    /// Serve the console here. Its token is $WEIR_CONSOLE_TOKEN, or else a random one that is printed
    #[arg(long, value_name = "ADDR")]
    console: Option<SocketAddr>,
    /// Keep a made-up crowd coming until Ctrl-C. The shop must listen on loopback
    #[arg(long)]
    crowd: bool,
}

impl Watching {
    /// To call before the shop opens.
    pub(crate) fn check(&self, shop: SocketAddr) -> Result<(), BoxError> {
        if self.crowd && !shop.ip().is_loopback() {
            return Err(format!("--crowd goes only to loopback, not {shop}; give --listen 127.0.0.1:PORT").into());
        }
        Ok(())
    }

    pub(crate) async fn start<F: Future<Output = ()> + Send + 'static>(
        self,
        console: ConsoleBuilder,
        shop: SocketAddr,
        crowd: impl FnOnce(SocketAddr) -> F,
    ) -> Result<(), BoxError> {
        if let Some(address) = self.console {
            serve(console, address).await?;
        }
        if self.crowd {
            let crowd = crowd(shop);
            tokio::spawn(async {
                tokio::select! {
                    () = crowd => {}
                    _ = tokio::signal::ctrl_c() => {}
                }
            });
        }
        Ok(())
    }
}

/// On a port of its own, so that customers cannot reach it and no limit stands in front of it.
async fn serve(console: ConsoleBuilder, address: SocketAddr) -> Result<(), BoxError> {
    let (token, hint) = match env::var_os(TOKEN_VARIABLE) {
        Some(token) => (token.to_string_lossy().into_owned(), format!("in ${TOKEN_VARIABLE}")),
        None => {
            let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
            (token.clone(), token)
        }
    };
    let console = console.token(token).build().map_err(|error| format!("{TOKEN_VARIABLE}: {error}"))?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}; choose another address with --console"))?;
    eprintln!("console on http://{} with the token {hint}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, console.router()).into_future());
    Ok(())
}
