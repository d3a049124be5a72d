use super::{RedisCluster, RedisServer};

/// A slot on its way to another node, in the steps that `redis-cli --cluster reshard` takes.
#[derive(Debug)]
pub struct Migration<'a> {
    slot: String,
    from: &'a RedisServer,
    to: &'a RedisServer,
}

impl<'a> Migration<'a> {
    /// Marks the slot of `key` as moving from its node to the next.
    pub async fn begin(cluster: &'a RedisCluster, key: &str) -> Self {
        let nodes = cluster.nodes();
        let slot = nodes[0].run::<u16>(&["CLUSTER", "KEYSLOT", key]).await.to_string();
        for (index, from) in nodes.iter().enumerate() {
            if from.try_run::<bool>(&["EXISTS", key]).await.is_ok() {
                let migration = Self { slot, from, to: &nodes[(index + 1) % nodes.len()] };
                migration.set_slot(migration.to, "IMPORTING", from).await;
                migration.set_slot(from, "MIGRATING", migration.to).await;
                return migration;
            }
        }
        panic!("no node serves {key}");
    }

    /// Moves all the slot's keys.
    pub async fn move_keys(&self) {
        let port = self.to.port().to_string();
        for key in self.from.run::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "10000"]).await {
            self.from.run::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "60000"]).await;
        }
    }

    /// Moves the keys that are left, and hands the slot over.
    pub async fn finish(self) {
        self.move_keys().await;
        self.set_slot(self.to, "NODE", self.to).await;
        self.set_slot(self.from, "NODE", self.to).await;
    }

    async fn set_slot(&self, node: &RedisServer, state: &str, other: &RedisServer) {
        let id: String = other.run(&["CLUSTER", "MYID"]).await;
        node.run::<()>(&["CLUSTER", "SETSLOT", &self.slot, state, &id]).await;
    }
}
