//! Uploads: large local data, and files for Python functions.

use crate::{
    error::{Result, invalid, unsupported},
    protocol::{Encoded, decode, required, service::*},
    python::{Attachment, Role},
    session::Client,
};

/// What stands before the hash in the name of local data.
const LOCAL_DATA: &str = "cache/";

/// Stores what the `messages` of one upload hold. A long artifact takes several of them.
pub fn add_artifacts(client: &Client, messages: &[Encoded]) -> Result<AddArtifactsResponse> {
    let mut artifacts: Vec<(String, Vec<u8>)> = Vec::new();
    let mut announced_bytes = Vec::new();
    for message in messages {
        match required(decode::<AddArtifactsRequest>(message)?.kind, "an artifact")? {
            ArtifactKind::Batch(batch) => {
                for artifact in batch.artifacts {
                    artifacts.push((artifact.name, checked(*artifact.data.unwrap_or_default())?));
                }
            }
            ArtifactKind::BeginChunk(first) => {
                announced_bytes.push((artifacts.len(), first.total_bytes));
                artifacts.push((
                    first.name,
                    checked(*first.initial_chunk.unwrap_or_default())?,
                ));
            }
            ArtifactKind::Chunk(chunk) => {
                let (_, bytes) = required(artifacts.last_mut(), "the start of an artifact")?;
                bytes.extend(checked(chunk)?);
            }
        }
    }
    if announced_bytes
        .iter()
        .any(|(position, bytes)| artifacts[*position].1.len() as i64 != *bytes)
    {
        return Err(invalid("an upload is incomplete"));
    }

    let mut summaries = Vec::new();
    for (name, bytes) in artifacts {
        store(client, &name, bytes)?;
        summaries.push(ArtifactSummary {
            name,
            is_crc_successful: true,
        });
    }
    Ok(AddArtifactsResponse {
        artifacts: summaries,
        session_id: client.id.clone(),
        server_side_session_id: client.server_id.clone(),
    })
}

fn checked(chunk: Chunk) -> Result<Vec<u8>> {
    if i64::from(crc32fast::hash(&chunk.data)) != chunk.crc {
        return Err(invalid("an upload has been damaged on its way"));
    }
    Ok(chunk.data)
}

fn store(client: &Client, name: &str, bytes: Vec<u8>) -> Result<()> {
    let context = client.engine.context();
    if let Some(hash) = name.strip_prefix(LOCAL_DATA) {
        return client.artifacts.store(context, hash, &bytes);
    }
    let role = match name.split_once('/') {
        Some(("pyfiles", file)) => Role::Module(file.to_owned()),
        Some(("files", file)) => Role::File(file.to_owned()),
        Some(("archives", file)) => Role::Archive(file.to_owned()),
        Some(("jars" | "classes", _)) => {
            return unsupported(format!("JVM classes, such as {name}"));
        }
        _ => return unsupported(format!("the artifact {name}")),
    };
    client
        .python
        .0
        .lock()
        .attach(Attachment::new(context, role, bytes))
}

pub fn artifact_statuses(
    client: &Client,
    request: ArtifactStatusesRequest,
) -> ArtifactStatusesResponse {
    let status = |name: String| {
        let exists = name
            .strip_prefix(LOCAL_DATA)
            .is_some_and(|hash| client.artifacts.has(hash));
        NamedStatus {
            key: name,
            value: Some(Box::new(ArtifactStatus { exists })),
        }
    };
    ArtifactStatusesResponse {
        statuses: request.names.into_iter().map(status).collect(),
        session_id: client.id.clone(),
        server_side_session_id: client.server_id.clone(),
    }
}
