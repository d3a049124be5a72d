//! Which server gets a command. It is sent again only after an answer which proves that it did not run.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use redis::Cmd;

use super::{
    Error,
    cluster::Cluster,
    node::{CallOptions, Node, Reply},
};

pub(super) enum Route {
    Node(Arc<Node>),
    Cluster(Arc<Cluster>),
    /// One address, which is taken for a Cluster's seed from its first redirect on.
    Either {
        node: Arc<Node>,
        cluster: Arc<Cluster>,
        has_redirected: AtomicBool,
    },
}

impl Route {
    pub(super) async fn send(&self, key: &[u8], command: &Cmd, options: CallOptions) -> Result<Reply, Error> {
        match self {
            Self::Node(node) => send_to_primary(node, command, options).await,
            // A Cluster's future is large, and unboxed it would be copied in every call to a single server too.
            Self::Cluster(cluster) => Box::pin(cluster.send(key, command, options)).await,
            Self::Either { node, cluster, has_redirected } => {
                if !has_redirected.load(Relaxed) {
                    match send_to_primary(node, command, options).await {
                        Err(error) if error.is_redirect() => has_redirected.store(true, Relaxed),
                        reply => return reply,
                    }
                }
                Box::pin(cluster.send(key, command, options)).await
            }
        }
    }
}

async fn send_to_primary(node: &Node, command: &Cmd, options: CallOptions) -> Result<Reply, Error> {
    match node.send(command, options).await {
        // Nothing was written, and a new socket asks the sentinels or resolves the name again.
        Err(error) if error.suggests_failover() => node.send(command, options).await,
        reply => reply,
    }
}
