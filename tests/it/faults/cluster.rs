//! Three Kafka brokers, each also a controller. Clients reach them only through proxies.

use std::process::Command;

use crate::rig::proxy::Proxy;
use crate::rig::services::{Own, free_port, run};

pub struct Cluster {
    pub nodes: Vec<Own>,
    pub proxies: Vec<Proxy>,
}

impl Cluster {
    pub async fn start() -> Self {
        let ports = [(); 3].map(|()| [(); 3].map(|()| free_port()));
        let voters: Vec<_> =
            (1..).zip(ports).map(|(id, [.., controller])| format!("{id}@127.0.0.1:{controller}")).collect();
        let (mut cluster, voters) = (Self { nodes: Vec::new(), proxies: Vec::new() }, voters.join(","));
        for (id, [clients, peers, controller]) in (1..).zip(ports) {
            let (mut node, proxy) = (Own::new("kafka"), Proxy::to(format!("127.0.0.1:{clients}")).await);
            let settings = format!(
                "node.id={id}
                controller.quorum.voters={voters}
                listeners=CLIENTS://127.0.0.1:{clients},PEERS://127.0.0.1:{peers},CONTROLLER://127.0.0.1:{controller}
                advertised.listeners=CLIENTS://127.0.0.1:{},PEERS://127.0.0.1:{peers}
                inter.broker.listener.name=PEERS
                listener.security.protocol.map=CLIENTS:PLAINTEXT,PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT
                offsets.topic.replication.factor=3
                group.min.session.timeout.ms=1000
                broker.session.timeout.ms=5000
                broker.heartbeat.interval.ms=500",
                proxy.port
            );
            std::fs::write(node.dir.path().join("kafka.extra.properties"), settings).unwrap();
            node.cluster_id = "faults0faults0faults0A".to_owned();
            cluster.nodes.push(node);
            cluster.proxies.push(proxy);
        }
        // None is up before a majority is.
        std::thread::scope(|scope| cluster.nodes.iter().for_each(|node| drop(scope.spawn(|| node.up()))));
        cluster
    }

    pub fn brokers(&self) -> String {
        Vec::from_iter(self.proxies.iter().map(|proxy| format!("127.0.0.1:{}", proxy.port))).join(",")
    }

    pub fn process_id(&self, node: usize) -> String {
        std::fs::read_to_string(self.nodes[node].dir.path().join("kafka.pid")).unwrap().trim().to_owned()
    }

    /// What the brokers' disks say of a topic's identity, for each partition that they still serve.
    pub fn identities(&self, topic: &str) -> Vec<String> {
        let folders =
            self.nodes.iter().flat_map(|node| std::fs::read_dir(node.dir.path().join("kafka")).unwrap().flatten());
        let is_live = |name: &str| name.strip_prefix(&format!("{topic}-")).is_some_and(|it| it.parse::<u16>().is_ok());
        let live = folders.filter(|folder| is_live(&folder.file_name().to_string_lossy()));
        live.filter_map(|folder| std::fs::read_to_string(folder.path().join("partition.metadata")).ok()).collect()
    }
}

/// A quorum that is stopped one by one waits for peers that are gone.
impl Drop for Cluster {
    fn drop(&mut self) {
        let ids = (0..self.nodes.len()).map(|node| self.process_id(node));
        run(Command::new("sh").args(["-c", "kill -9 \"$@\" || :", "sh"]).args(ids));
    }
}
