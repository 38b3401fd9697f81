//! Each call of the Spark Connect service, and the one for RDDs.

use std::{cell::RefCell, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};

use super::{
    operation::{Operation, Responses, spawn},
    state::{State, Visit},
};
use crate::{
    error::{Error, Result, invalid},
    protocol::{Empty, decode, service::*},
    rdd::{Envelope, Order, SessionName},
    requests,
};

const SERVICE: &str = "/spark.connect.SparkConnectService/";
const RDD_METHOD: &str = "/fatwood.Rdds/Order";
/// The most bytes that the messages of one upload may have.
const MAX_UPLOAD_BYTES: usize = 4 << 30;
/// The most bytes in one message to Python's `RDD` class.
const REPLY_BYTES: usize = 1 << 20;
/// The most bytes of an error's message that it is sent.
const MAX_ERROR_BYTES: usize = 64 << 10;

pub async fn answer(
    state: Arc<State>,
    method: String,
    request: Request<Streaming<Bytes>>,
) -> Result<Response<Responses>, Status> {
    let mut messages = Vec::new();
    let mut total_bytes = 0;
    let mut incoming = request.into_inner();
    while let Some(message) = incoming.try_next().await? {
        total_bytes += message.len();
        if total_bytes > MAX_UPLOAD_BYTES {
            return Err(Status::resource_exhausted(
                "an upload has over 4 GiB; write the data to a file, and read that",
            ));
        }
        messages.push(message);
    }
    if messages.is_empty() {
        return Err(Status::invalid_argument("the call has no message"));
    }

    let (sender, receiver) = oneshot::channel();
    let call = Call {
        state: state.clone(),
        messages,
    };
    spawn(
        move || call.answer(&method),
        move |outcome| drop(sender.send(outcome)),
    )?;
    match receiver
        .await
        .map_err(|_| Status::internal("the call was dropped"))?
    {
        Ok(responses) => responses.map(Response::new),
        Err(error) => Err(state.failures.status(&error)),
    }
}

/// One call, all of whose messages have been read.
struct Call {
    state: Arc<State>,
    messages: Vec<Bytes>,
}

/// The responses of a call, or a status of its own. An error of the engine's stands outside this.
type Answered = Result<Responses, Status>;

fn only(response: impl Message) -> Result<Answered> {
    Ok(Ok(
        stream::iter([Ok(response.encode_to_vec().into())]).boxed()
    ))
}

impl Call {
    fn answer(self, method: &str) -> Result<Answered> {
        if method == RDD_METHOD && self.state.application.is_some() {
            return self.order();
        }
        let Some(method) = method.strip_prefix(SERVICE) else {
            return Ok(Err(Status::unimplemented(format!(
                "there is no method {method}"
            ))));
        };
        let message = &self.messages[0];
        let caller: Caller = decode(message)?;
        let name = (
            caller.user_context.unwrap_or_default().user_id,
            caller.session_id,
        );

        // These calls start no session.
        match method {
            "ReattachExecute" => return self.reattach(&name, decode(message)?),
            "ReleaseExecute" => return self.release(&name, decode(message)?),
            "ReleaseSession" => {
                let ended = self.state.end(&name);
                return only(ReleaseSessionResponse {
                    server_side_session_id: ended
                        .map(|visit| visit.client.server_id.clone())
                        .unwrap_or_default(),
                    session_id: name.1,
                });
            }
            _ => {}
        }

        let seen = match method {
            "ExecutePlan" => {
                decode::<ExecutePlanRequest>(message)?.client_observed_server_side_session_id
            }
            "AnalyzePlan" => {
                decode::<AnalyzePlanRequest>(message)?.client_observed_server_side_session_id
            }
            "Config" => decode::<ConfigRequest>(message)?.client_observed_server_side_session_id,
            _ => None,
        };
        if seen.is_some()
            && seen
                != self
                    .state
                    .find(&name)
                    .map(|visit| visit.client.server_id.clone())
        {
            let why = "the session has expired or been stopped, and its views and settings are gone; start a new one";
            return Ok(Err(self
                .state
                .failures
                .bad_handle("INVALID_HANDLE.SESSION_CHANGED", why)));
        }
        self.in_session(method, &name, self.state.visit(&name)?)
    }

    fn in_session(&self, method: &str, name: &SessionName, visit: Arc<Visit>) -> Result<Answered> {
        let message = &self.messages[0];
        let client = &visit.client;
        let session_id = client.id.clone();
        let server_side_session_id = client.server_id.clone();
        match method {
            "ExecutePlan" => self.execute(&visit, decode(message)?),
            "AnalyzePlan" => only(AnalyzePlanResponse {
                kind: Some(requests::analyze(client, decode(message)?)?),
                session_id,
                server_side_session_id,
            }),
            "Config" => only(requests::configure(client, decode(message)?)?),
            "AddArtifacts" => only(requests::add_artifacts(client, &self.messages)?),
            "ArtifactStatus" => only(requests::artifact_statuses(client, decode(message)?)),
            "Interrupt" => only(InterruptResponse {
                interrupted_ids: interrupt(&visit, decode(message)?),
                session_id,
                server_side_session_id,
            }),
            "FetchErrorDetails" => {
                let request: FetchErrorDetailsRequest = decode(message)?;
                let errors = Vec::from_iter(self.state.failures.take(&request.error_id));
                only(FetchErrorDetailsResponse {
                    root_error_idx: (!errors.is_empty()).then_some(0),
                    errors,
                    session_id,
                    server_side_session_id,
                })
            }
            "CloneSession" => {
                let request: CloneSessionRequest = decode(message)?;
                let id = request
                    .new_session_id
                    .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
                let new_name = (name.0.clone(), id.clone());
                if self.state.find(&new_name).is_some() {
                    return Err(invalid(format!("there is a session {id} already")));
                }
                let clone = self.state.admit(&new_name, client.clone_as(&id));
                only(CloneSessionResponse {
                    session_id,
                    server_side_session_id,
                    new_session_id: id,
                    new_server_side_session_id: clone.client.server_id.clone(),
                })
            }
            _ => Ok(Err(Status::unimplemented(format!(
                "not supported: the call {method}"
            )))),
        }
    }

    fn execute(&self, visit: &Visit, request: ExecutePlanRequest) -> Result<Answered> {
        let client = visit.client.clone();
        let id = request
            .operation_id
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let mut options = request
            .request_options
            .iter()
            .flat_map(|option| &option.reattach_options);
        let is_reattachable = options.any(|option| option.reattachable);
        let operation =
            Operation::new(Some(client.engine.context()), request.tags, is_reattachable);
        {
            let mut operations = visit.operations.lock();
            if visit.abandoned.lock().contains(&id) {
                return Ok(Err(self.abandoned()));
            }
            if operations.contains_key(&id) {
                let why = "the operation has been started already";
                return Ok(Err(self
                    .state
                    .failures
                    .bad_handle("INVALID_HANDLE.OPERATION_ALREADY_EXISTS", why)));
            }
            operations.insert(id.clone(), operation.clone());
        }

        let responses = operation
            .attach(0)
            .expect("no response has been dropped yet");
        let state = self.state.clone();
        let work = move |operation: &Operation| {
            let respond = |response: ExecutePlanResponse| {
                operation.respond(|number| {
                    let addressed = ExecutePlanResponse {
                        session_id: client.id.clone(),
                        server_side_session_id: client.server_id.clone(),
                        operation_id: id.clone(),
                        response_id: number.to_string(),
                        ..response
                    };
                    addressed.encode_to_vec()
                })
            };
            state.sharing_views(&client, || {
                requests::execute(&client, request.plan, &respond)
            })?;
            respond(ExecutePlanResponse {
                kind: Some(ResponseKind::ResultComplete(Empty {})),
                ..Default::default()
            })
        };
        let state = self.state.clone();
        Ok(operation
            .start(work, move |error| state.failures.status(error))
            .map(|()| responses))
    }

    fn reattach(&self, name: &SessionName, request: ReattachExecuteRequest) -> Result<Answered> {
        let refuse = |condition, why| Ok(Err(self.state.failures.bad_handle(condition, why)));
        let Some(visit) = self.state.find(name) else {
            return refuse(
                "INVALID_HANDLE.SESSION_NOT_FOUND",
                "there is no such session",
            );
        };
        let Some(operation) = visit.operations.lock().get(&request.operation_id).cloned() else {
            if visit.abandoned.lock().contains(&request.operation_id) {
                return Ok(Err(self.abandoned()));
            }
            return refuse(
                "INVALID_HANDLE.OPERATION_NOT_FOUND",
                "there is no such operation",
            );
        };
        let next = match request.last_response_id {
            Some(last) => last
                .parse::<u64>()
                .ok()
                .and_then(|last| last.checked_add(1)),
            None => Some(0),
        };
        match next.and_then(|next| operation.attach(next)) {
            Some(responses) => Ok(Ok(responses)),
            None => refuse(
                "INVALID_CURSOR.POSITION_NOT_AVAILABLE",
                "the responses after that one are gone",
            ),
        }
    }

    fn abandoned(&self) -> Status {
        let why = "the client was away for too long, and the operation's result is gone; it may have taken effect";
        self.state
            .failures
            .bad_handle("INVALID_HANDLE.OPERATION_ABANDONED", why)
    }

    fn release(&self, name: &SessionName, request: ReleaseExecuteRequest) -> Result<Answered> {
        let visit = self.state.find(name);
        if let Some(visit) = &visit {
            let mut operations = visit.operations.lock();
            if let Some(until) = request.release_until {
                if let (Some(operation), Ok(last)) = (
                    operations.get(&request.operation_id),
                    until.response_id.parse(),
                ) {
                    operation.release_until(last);
                }
            } else if let Some(operation) = operations.remove(&request.operation_id) {
                operation.cancel();
            }
        }
        only(ReleaseExecuteResponse {
            session_id: name.1.clone(),
            operation_id: Some(request.operation_id),
            server_side_session_id: visit
                .map(|visit| visit.client.server_id.clone())
                .unwrap_or_default(),
        })
    }

    /// Carries out an order about RDDs. The replies are one stream of bytes, which is cut into messages.
    fn order(&self) -> Result<Answered> {
        let envelope: Envelope = serde_json::from_slice(&self.messages[0]).map_err(invalid)?;
        let data = self.messages[1..].concat();
        let state = self.state.clone();
        let operation = Operation::new(state.running_context().as_ref(), Vec::new(), false);
        let responses = operation
            .attach(0)
            .expect("no response has been dropped yet");
        let work = move |operation: &Operation| {
            let send = |bytes: &[u8]| {
                bytes
                    .chunks(REPLY_BYTES)
                    .try_for_each(|part| operation.respond(|_| part.to_vec()))
            };
            let waiting = RefCell::new(Vec::new());
            let is_streamed = matches!(envelope.order, Order::Iterate { .. });
            let reply = |bytes: Vec<u8>| {
                let mut waiting = waiting.borrow_mut();
                waiting.extend(bytes);
                if is_streamed || waiting.len() >= REPLY_BYTES {
                    send(&std::mem::take(&mut *waiting))?;
                }
                Ok(())
            };
            let application = state
                .application
                .as_ref()
                .expect("only a private server takes orders");
            application.obey(envelope, data, &*state, &reply)?;
            send(&waiting.borrow())
        };
        // This client takes long trailers.
        let describe = |error: &Error| {
            let message = error.to_string();
            Status::aborted(&message[..message.floor_char_boundary(MAX_ERROR_BYTES)])
        };
        Ok(operation.start(work, describe).map(|()| responses))
    }
}

/// Cancels the session's operations that have the tag or the id of `request`, or else all.
fn interrupt(visit: &Visit, request: InterruptRequest) -> Vec<String> {
    let mut interrupted = Vec::new();
    for (id, operation) in &*visit.operations.lock() {
        let has_tag = request
            .operation_tag
            .as_ref()
            .is_none_or(|tag| operation.tags.contains(tag));
        let has_id = request
            .operation_id
            .as_ref()
            .is_none_or(|wanted| wanted == id);
        if has_tag && has_id && operation.cancel() {
            interrupted.push(id.clone());
        }
    }
    interrupted
}
