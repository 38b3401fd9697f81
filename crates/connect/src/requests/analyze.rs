//! Questions about a plan, which run no action.

use fatwood_sql::DataFrame;

use crate::{
    data::{
        json_types,
        tree::tree_string,
        types::{columns_of, wire_struct},
    },
    error::{Result, invalid, unsupported},
    plan::Translator,
    protocol::{
        Empty, Encoded, decode,
        relations::{Relation, RelationKind},
        required,
        service::*,
        types::StorageLevel,
    },
    session::{Cached, Client},
};

/// The version of Spark whose answers fatwood follows.
const SPARK_VERSION: &str = "4.3.0";

pub fn analyze(client: &Client, request: AnalyzePlanRequest) -> Result<Answer> {
    let mut translator = Translator::new(client);
    let mut rows_of =
        |plan: Option<Box<Plan>>| -> Result<DataFrame> { translator.relation(&relation_in(plan)?) };

    Ok(match required(request.kind, "a question")? {
        Question::Schema(of) => {
            let rows = rows_of(of.plan)?;
            let schema = Some(Box::new(wire_struct(translator.fields_of(&rows)?)));
            Answer::Schema(SchemaAnswer { schema })
        }
        Question::TreeString(of) => {
            let rows = rows_of(of.plan)?;
            let levels = of
                .level
                .filter(|level| *level > 0)
                .map_or(usize::MAX, |level| level as usize);
            let tree_string = tree_string(&translator.fields_of(&rows)?, levels)?;
            Answer::TreeString(TreeAnswer { tree_string })
        }
        Question::Explain(of) => Answer::Explain(ExplainAnswer {
            explain_string: rows_of(of.plan)?.explain()?,
        }),
        Question::InputFiles(of) => {
            let as_url = |path: String| match std::path::absolute(&path) {
                Ok(absolute) if !path.contains("://") => format!("file://{}", absolute.display()),
                _ => path,
            };
            let files = rows_of(of.plan)?
                .input_files()?
                .into_iter()
                .map(as_url)
                .collect();
            Answer::InputFiles(FilesAnswer { files })
        }
        Question::IsStreaming(of) => {
            rows_of(of.plan).map(drop)?;
            Answer::IsStreaming(Empty {})
        }
        Question::IsLocal(of) => {
            let relation = relation_in(of.plan)?;
            translator.relation(&relation).map(drop)?;
            let is_local = match decode::<Relation>(&relation)?.kind {
                Some(RelationKind::CachedRemoteRelation(kept)) => {
                    client.frames.lock().remote.contains_key(&kept.relation_id)
                }
                kind => matches!(kind, Some(RelationKind::LocalRelation(_))),
            };
            Answer::IsLocal(LocalAnswer { is_local })
        }
        Question::SparkVersion(_) => Answer::SparkVersion(VersionAnswer {
            version: SPARK_VERSION.into(),
        }),
        Question::DdlParse(ddl) => Answer::DdlParse(TypeAnswer {
            parsed: Some(Box::new(json_types::parse(&ddl.ddl_string)?)),
        }),
        Question::JsonToDdl(json) => Answer::JsonToDdl(Ddl {
            ddl_string: columns_of(Some(&json_types::parse(&json.json_string)?))?.to_string(),
        }),
        Question::Persist(persist) => {
            keep(translator, persist)?;
            Answer::Persist(Empty {})
        }
        Question::Unpersist(of) => {
            client.frames.lock().cached.remove(&plan_id(&of.relation)?);
            Answer::Unpersist(Empty {})
        }
        Question::GetStorageLevel(of) => {
            let level = client
                .frames
                .lock()
                .cached
                .get(&plan_id(&of.relation)?)
                .map(|cached| cached.level.clone());
            let none = StorageLevel {
                replication: 1,
                ..StorageLevel::default()
            };
            Answer::GetStorageLevel(LevelAnswer {
                storage_level: Some(Box::new(level.unwrap_or(none))),
            })
        }
        Question::SameSemantics(_) | Question::SemanticHash(_) => {
            return unsupported("sameSemantics and semanticHash");
        }
    })
}

/// Has later requests use the kept rows of a relation. Whatever the level, they stay in memory while there
/// is room, and otherwise on disk.
fn keep(mut translator: Translator, persist: Persist) -> Result<()> {
    let frames = &translator.client.frames;
    let id = plan_id(&persist.relation)?;
    if frames.lock().cached.contains_key(&id) {
        return Ok(());
    }
    let changes = frames.lock().changes;
    let rows = translator.relation(&persist.relation)?;
    let usual = StorageLevel {
        use_disk: true,
        use_memory: true,
        use_off_heap: false,
        deserialized: true,
        replication: 1,
    };
    let cached = Cached {
        files: rows.input_files()?,
        rows: rows.cache()?,
        relation: persist.relation,
        level: persist.storage_level.map_or(usual, |level| *level),
        known: translator.known,
        changes,
    };
    frames.lock().cached.insert(id, cached);
    Ok(())
}

fn relation_in(plan: Option<Box<Plan>>) -> Result<Encoded> {
    match plan.and_then(|plan| plan.kind) {
        Some(PlanKind::Root(relation)) => Ok(relation),
        _ => Err(invalid("the question needs a relation")),
    }
}

fn plan_id(relation: &Encoded) -> Result<i64> {
    let common = decode::<Relation>(relation)?.common;
    required(common.and_then(|common| common.plan_id), "the id of a plan")
}
