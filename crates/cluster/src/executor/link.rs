//! How an executor's tasks reach the driver and the other executors.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use bytes::Bytes;
use fatwood_core::{
    Error, Result,
    internal::{BlockRequest, ExecutorId, Link, Piece, Question, Reply},
};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use tokio::{
    runtime::Handle,
    sync::{mpsc::UnboundedSender, watch},
};

use crate::{
    protocol::{ASK, FETCH},
    transport::{Client, Credentials, cause, encode},
};

const PEER_GONE: &str = "the driver has lost that executor";

/// An executor's connections, which its tasks use from their own threads.
pub(super) struct Links {
    runtime: Handle,
    driver: Client,
    /// The messages for the driver, which travel on the call by which the executor joined.
    replies: UnboundedSender<Bytes>,
    peers: Arc<Peers>,
}

/// The job's other executors, as far as the driver has told of them.
pub(super) struct Peers {
    driver: IpAddr,
    credentials: Credentials,
    timeout: Duration,
    known: Mutex<HashMap<ExecutorId, Peer>>,
}

/// Another executor.
struct Peer {
    address: SocketAddr,
    /// `None` until the first fetch from this peer.
    client: Option<Client>,
    /// Dropping this sender ends the fetches that are waiting for the peer.
    presence: watch::Sender<()>,
}

impl Links {
    pub fn new(driver: Client, replies: UnboundedSender<Bytes>, peers: Arc<Peers>) -> Self {
        Self {
            runtime: Handle::current(),
            driver,
            replies,
            peers,
        }
    }

    /// Runs `call` on the network's threads. A task may be inside a runtime of its own, so it waits
    /// for the result on a plain channel.
    fn start<T: Send + 'static>(
        &self,
        call: impl Future<Output = T> + Send + 'static,
    ) -> mpsc::Receiver<T> {
        let (sender, receiver) = mpsc::channel();
        self.runtime.spawn(async move {
            let _ = sender.send(call.await);
        });
        receiver
    }
}

impl Link for Links {
    fn reply(&self, reply: Reply) {
        // Without a driver, this process is about to end.
        let _ = self.replies.send(encode(&reply));
    }

    fn ask(&self, question: Question) -> Result<Vec<u8>> {
        let call = self
            .driver
            .clone()
            .call::<Result<ByteBuf>>(ASK, encode(&question));
        match self.start(call).recv() {
            Ok(Ok(answer)) => answer.map(ByteBuf::into_vec),
            Ok(Err(why)) => Err(Error::ExecutorLost(format!(
                "the driver did not answer its executor ({why})"
            ))),
            // The runtime dropped the call before it ended.
            Err(mpsc::RecvError) => Err(Error::Cancelled),
        }
    }

    fn fetch(
        &self,
        holder: ExecutorId,
        request: BlockRequest,
    ) -> mpsc::Receiver<Result<Vec<Piece>, String>> {
        self.start(self.peers.clone().fetch(holder, encode(&request)))
    }
}

impl Peers {
    pub fn new(driver: IpAddr, credentials: Credentials, timeout: Duration) -> Self {
        Self {
            driver,
            credentials,
            timeout,
            known: Mutex::default(),
        }
    }

    pub fn add(&self, id: ExecutorId, mut address: SocketAddr) {
        // What the driver sees on loopback is on the driver's machine.
        if address.ip().is_loopback() && !self.driver.is_loopback() {
            address.set_ip(self.driver);
        }
        let peer = Peer {
            address,
            client: None,
            presence: watch::Sender::new(()),
        };
        self.known.lock().insert(id, peer);
    }

    pub fn remove(&self, id: ExecutorId) {
        self.known.lock().remove(&id);
    }

    /// Fetches blocks from `holder`. It gives up as soon as the driver says that the holder has
    /// left.
    async fn fetch(
        self: Arc<Self>,
        holder: ExecutorId,
        request: Bytes,
    ) -> Result<Vec<Piece>, String> {
        let (client, mut presence) = self.client(holder)?;
        let started = Instant::now();
        let call = || client.clone().call(FETCH, request.clone());
        // Giving up loses all that the peer holds, so a connection that has merely broken is made
        // once more.
        let fetch = async {
            match call().await {
                Err(_) if started.elapsed() < self.timeout / 2 => call().await,
                outcome => outcome,
            }
        };
        tokio::select! {
            pieces = fetch => pieces,
            _ = presence.changed() => Err(PEER_GONE.into()),
        }
    }

    /// The client for a peer, and a receiver that wakes when the peer is removed.
    fn client(&self, id: ExecutorId) -> Result<(Client, watch::Receiver<()>), String> {
        let mut known = self.known.lock();
        let peer = known.get_mut(&id).ok_or(PEER_GONE)?;
        let client = match &mut peer.client {
            Some(client) => client,
            None => {
                let client = Client::new(peer.address, &self.credentials, self.timeout)
                    .map_err(|error| cause(&error))?;
                peer.client.insert(client)
            }
        };
        Ok((client.clone(), peer.presence.subscribe()))
    }
}
