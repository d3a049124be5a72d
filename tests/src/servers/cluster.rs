use futures_util::future::join_all;
use tower_weir_redis::Redis;

use super::{PATIENCE, Port, RedisServer, eventually};

const SLOT_RANGES: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];

/// A Redis Cluster of three primaries. It takes a few seconds to form.
#[derive(Debug)]
pub struct RedisCluster {
    nodes: Vec<RedisServer>,
    bus_ports: Vec<Port>,
}

impl RedisCluster {
    /// Starts one, and waits until every node serves its slots.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// The same, with further lines in each node's configuration file.
    pub async fn start_with(settings: &[&str]) -> Self {
        Self::form(&SLOT_RANGES, settings).await
    }

    /// Starts a Cluster of one node, which serves every slot.
    pub async fn start_alone(settings: &[&str]) -> Self {
        Self::form(&[["0", "16383"]], settings).await
    }

    async fn form(ranges: &[[&str; 2]], settings: &[&str]) -> Self {
        let mut cluster = Self { nodes: Vec::new(), bus_ports: Vec::new() };
        for (index, &[first, last]) in ranges.iter().enumerate() {
            let node = cluster.start_node(settings).await;
            node.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
            node.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
            cluster.admit(node).await;
        }
        cluster.formed().await;
        cluster
    }

    /// Adds a replica of the node at `primary`, as the last node, and waits until it is in step.
    pub async fn add_replica(&mut self, primary: usize) {
        let id: String = self.nodes[primary].run(&["CLUSTER", "MYID"]).await;
        let node = self.start_node(&[]).await;
        self.admit(node).await;
        let replica = self.nodes.last().unwrap();
        eventually("the replica knows its primary", || async {
            replica.try_run::<()>(&["CLUSTER", "REPLICATE", &id]).await.ok()
        })
        .await;
        replica.in_step().await;
        self.formed().await;
    }

    async fn start_node(&mut self, settings: &[&str]) -> RedisServer {
        let bus = Port::reserve();
        let bus_setting = format!("cluster-port {}", bus.number());
        self.bus_ports.push(bus);
        let fixed = ["cluster-enabled yes", "cluster-require-full-coverage no", &bus_setting];
        RedisServer::start_with(&[&fixed, settings].concat()).await
    }

    async fn admit(&mut self, node: RedisServer) {
        for (other, bus) in self.nodes.iter().zip(&self.bus_ports) {
            let (port, bus) = (other.port().to_string(), bus.number().to_string());
            node.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).await;
        }
        self.nodes.push(node);
    }

    /// Waits until every node knows all the slots and accepts commands.
    pub async fn formed(&self) {
        eventually("the Cluster forms", || async {
            let views = join_all(self.nodes.iter().map(|node| node.run::<String>(&["CLUSTER", "INFO"]))).await;
            let is_whole = |view: &String| view.contains("cluster_state:ok") && view.contains("cluster_slots_ok:16384");
            views.iter().all(is_whole).then_some(())
        })
        .await;
    }

    /// The nodes, in the order of their slots.
    pub fn nodes(&self) -> &[RedisServer] {
        &self.nodes
    }

    /// The nodes' URLs.
    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(RedisServer::url).collect()
    }

    /// A new connection of ours to it, whose deadline no busy machine reaches.
    pub fn redis(&self) -> Redis {
        Redis::cluster(self.urls()).build().unwrap().with_timeout(PATIENCE)
    }
}
