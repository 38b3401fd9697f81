//! The calls that executors make. The [`DriverEndpoint`] may run the user's code, so it is never called on
//! the network's threads.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use bytes::Bytes;
use fatwood_core::internal::{DriverEndpoint, ExecutorInfo};
use futures::StreamExt;
use serde_bytes::ByteBuf;
use tokio::{sync::mpsc, task::spawn_blocking};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::roster::{Connection, Roster};
use crate::{
    protocol::{ASK, GREET, Hello, JOIN},
    transport::{Call, Handler, Incoming, Messages, cause, encode, just},
};

/// The driver's handler of calls.
pub(super) struct Service {
    pub roster: Arc<Roster>,
    pub endpoint: DriverEndpoint,
    /// The encoded answer to every greeting.
    pub welcome: Bytes,
}

impl Handler for Service {
    async fn handle(self: Arc<Self>, call: Call) -> Result<Messages, String> {
        match &*call.method {
            GREET => {
                call.messages.only::<()>().await?;
                Ok(just(self.welcome.clone()))
            }
            ASK => {
                let question = call.messages.only().await?;
                let answer = spawn_blocking(move || {
                    encode(&self.endpoint.answer(question).map(ByteBuf::from))
                });
                answer.await.map(just).map_err(|error| cause(&error))
            }
            JOIN => self.join(call.from, call.messages).await,
            other => Err(format!("the driver has no method {other}")),
        }
    }

    fn refused(&self, why: String) {
        self.roster.note_refusal(why);
    }
}

impl Service {
    /// Adds the executor that calls from `ip`, and returns the stream of news for it.
    async fn join(self: Arc<Self>, ip: IpAddr, mut messages: Incoming) -> Result<Messages, String> {
        let hello: Hello = messages.next().await?;
        let (outbox, news) = mpsc::unbounded_channel();
        let executor = self.roster.add(Connection {
            address: SocketAddr::new(ip, hello.port),
            process: hello.process,
            outbox,
        });
        let member = ExecutorInfo {
            executor,
            host: hello.host,
            process: hello.process,
            threads: hello.threads,
            memory: hello.memory,
        };
        tokio::spawn(self.follow(member, messages));
        Ok(UnboundedReceiverStream::new(news).boxed())
    }

    /// Tells the scheduler of an executor's joining, of each of its replies, and of its loss.
    async fn follow(self: Arc<Self>, member: ExecutorInfo, mut replies: Incoming) {
        let executor = member.executor;
        let host = member.host.clone();
        let endpoint = self.endpoint.clone();
        let _ = spawn_blocking(move || endpoint.executor_joined(member)).await;
        self.roster.add_to_ready(1);

        let why = loop {
            match replies.next().await {
                Ok(reply) => {
                    let endpoint = self.endpoint.clone();
                    spawn_blocking(move || endpoint.attempt_ended(executor, reply));
                }
                Err(why) => break why,
            }
        };

        self.roster.add_to_ready(-1);
        let is_loss = self.roster.remove(executor);
        if is_loss {
            let why = format!("its connection from {host} ended ({why})");
            spawn_blocking(move || self.endpoint.executor_lost(executor, &why));
        }
    }
}
