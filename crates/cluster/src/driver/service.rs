//! The calls that executors make. The [`Desk`] may run the user's code, so it is never called on
//! the network's threads.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use fatwood_core::internal::{Desk, Member};
use futures::StreamExt;
use serde_bytes::ByteBuf;
use tokio::{sync::mpsc, task::spawn_blocking};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::roster::{Roster, Seat};
use crate::{
    protocol::{ASK, GREET, Hello, JOIN},
    transport::{Call, Handler, Incoming, Messages, cause, encode, just},
};

pub(super) struct Service {
    pub roster: Arc<Roster>,
    pub desk: Desk,
    pub welcome: Bytes,
}

impl Handler for Service {
    async fn handle(
        self: Arc<Self>,
        Call {
            method,
            from,
            mut messages,
            ..
        }: Call,
    ) -> Result<Messages, String> {
        match &*method {
            GREET => messages.only().await.map(|()| just(self.welcome.clone())),
            ASK => {
                let question = messages.only().await?;
                let answer =
                    spawn_blocking(move || encode(&self.desk.answer(question).map(ByteBuf::from)));
                answer.await.map(just).map_err(|error| cause(&error))
            }
            JOIN => {
                let Hello {
                    port,
                    host,
                    process,
                    threads,
                    memory,
                } = messages.next().await?;
                let (outbox, news) = mpsc::unbounded_channel();
                let executor = self.roster.seat(Seat {
                    address: SocketAddr::new(from, port),
                    process,
                    outbox,
                });
                tokio::spawn(self.attend(
                    Member {
                        executor,
                        host,
                        process,
                        threads,
                        memory,
                    },
                    messages,
                ));
                Ok(UnboundedReceiverStream::new(news).boxed())
            }
            other => Err(format!("the driver has no method {other}")),
        }
    }

    fn refused(&self, why: String) {
        self.roster.note_refusal(why);
    }
}

impl Service {
    /// Follows one executor, from its joining to its end.
    async fn attend(self: Arc<Self>, member: Member, mut replies: Incoming) {
        let executor = member.executor;
        let host = member.host.clone();
        let desk = self.desk.clone();
        let _ = spawn_blocking(move || desk.joined(member)).await;
        self.roster.count_ready(1);
        let why = loop {
            match (replies.next().await, self.desk.clone()) {
                (Ok(reply), desk) => spawn_blocking(move || desk.hear(executor, reply)),
                (Err(why), _) => break why,
            };
        };
        self.roster.count_ready(-1);
        if self.roster.unseat(executor) {
            spawn_blocking(move || {
                self.desk.lost(
                    executor,
                    &format!("its connection from {host} ended ({why})"),
                )
            });
        }
    }
}
