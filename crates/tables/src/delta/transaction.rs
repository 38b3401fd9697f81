//! Changing a table: one more commit in its log, under the first version that no other writer has taken.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use arrow::datatypes::{Fields, Schema};
use delta_kernel::table_configuration::TableConfiguration;
use fatwood_formats::{
    Error, Result,
    table::{Change, Definition, Effect, Layout, NewFile, Snapshot, Transaction, store},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    actions::{Action, Add, Metadata, Protocol, recast},
    conflicts::{Premises, conflict},
    definition,
    engine::{Stores, from_kernel, milliseconds},
    features::{self, CHECKPOINT_INTERVAL, COMMIT_TIMESTAMPS},
    log::{LOG_FOLDER, Log, no_table},
    retention, schema,
    snapshot::DeltaSnapshot,
    statistics::Statistics,
    vacuum, values,
};

const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;
/// What is escaped in the URL of a file.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'=')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_');

pub(super) struct DeltaTransaction {
    log: Log,
    base: Option<Arc<DeltaSnapshot>>,
    /// What the table will be after the commit. `None` if there is no table, and none has been defined.
    target: Option<Target>,
}

struct Target {
    protocol: Protocol,
    metadata: Metadata,
}

impl DeltaTransaction {
    pub fn begin(log: Log) -> Result<Self> {
        let base = DeltaSnapshot::load(&log, None)?.map(Arc::new);
        let target = base.as_ref().map(|base| Target {
            protocol: base.protocol.clone(),
            metadata: base.metadata.clone(),
        });
        Ok(Self { log, base, target })
    }

    /// The table as it will be, if we have the features to change it.
    fn writable_target(&self) -> Result<&Target> {
        let target = self.target.as_ref().ok_or_else(no_table)?;
        features::check_writable(&target.protocol)?;
        Ok(target)
    }

    /// Makes `metadata` the table's, with the protocol that it needs, if the kernel can read such a table.
    fn aim_at(&mut self, metadata: Metadata) -> Result<()> {
        let old = self.target.as_ref().map(|target| &target.protocol);
        let protocol = features::protocol_for(old, &metadata)?;
        TableConfiguration::try_new(
            recast(&metadata)?,
            recast(&protocol)?,
            self.log.root.clone(),
            0,
        )
        .map_err(from_kernel)?;
        self.target = Some(Target { protocol, metadata });
        Ok(())
    }

    /// Fails if the folder of a new table has data, which the table would hide and `VACUUM` would delete.
    fn check_folder_is_free(&self) -> Result<()> {
        let is_shown = |name: &str| !name.starts_with(['_', '.']) || name.contains('=');
        let files = store::files_beneath(&self.log.folder(), &is_shown)?;
        match files.iter().find(|file| !store::is_for_table(&file.path)) {
            Some(file) if self.log.commits()?.is_empty() => Err(Error::refused(format!(
                "the folder has no {LOG_FOLDER}, and holds files such as {}; a new Delta table needs a \
                 folder of its own",
                file.path
            ))),
            _ => Ok(()),
        }
    }

    /// The columns as files have them.
    fn stored_schema(&self) -> Result<Schema> {
        let Target { protocol, metadata } = self.writable_target()?;
        let mapping = features::mapping(protocol, metadata)?;
        let columns = schema::parse(&metadata.schema_string)?;
        let fields = columns.iter().map(|column| column.field_with(mapping));
        Ok(Schema::new(fields.collect::<Result<Fields>>()?))
    }

    /// The action for each new file, with the statistics in its footer.
    fn additions(&self, change: &Change, time: i64) -> Result<Vec<Add>> {
        let metadata = &self.writable_target()?.metadata;
        let stored = self.stored_schema()?;
        let definition = definition::of(metadata)?;
        let keys = definition.partition_positions();

        store::in_parallel(&change.added, &self.log.folder(), |new: &NewFile| {
            let statistics = Statistics::of_file(&store::open(new.file.clone()), &stored)?;
            let mut partition_values = BTreeMap::new();
            for (&key, value) in keys.iter().zip(&new.partition) {
                partition_values.insert(stored.field(key).name().clone(), values::spell(value)?);
            }
            Ok(Add {
                path: utf8_percent_encode(&new.name, ESCAPED).to_string(),
                partition_values,
                size: new.file.size,
                modification_time: time,
                data_change: !change.keeps_rows,
                stats: Some(serde_json::to_string(&statistics).map_err(Error::refused)?),
                deletion_vector: None,
            })
        })
    }

    /// The actions that change the protocol and the metadata, if those change.
    fn definition_actions(&self) -> Result<Vec<Action>> {
        let Target { protocol, metadata } = self.writable_target()?;
        let mut actions = Vec::new();
        if self
            .base
            .as_ref()
            .is_none_or(|base| base.protocol != *protocol)
        {
            actions.push(Action {
                protocol: Some(protocol.clone()),
                ..Action::default()
            });
        }
        if self
            .base
            .as_ref()
            .is_none_or(|base| base.metadata != *metadata)
        {
            actions.push(Action {
                meta_data: Some(metadata.clone()),
                ..Action::default()
            });
        }
        Ok(actions)
    }

    /// Fails if rows have changed between the `version` that a statement has read, and the transaction's.
    fn check_unchanged_since(&self, version: u64, base: &DeltaSnapshot) -> Result<()> {
        for later in version + 1..=base.state.version() {
            let changes_rows = |action: &Action| {
                action.add.as_ref().is_some_and(|add| add.data_change)
                    || action
                        .remove
                        .as_ref()
                        .is_some_and(|remove| remove.data_change)
            };
            let actions = self.log.read_commit(later)?;
            if actions.is_none_or(|actions| actions.iter().any(changes_rows)) {
                return Err(conflict(
                    later,
                    "changed rows since this statement has read them",
                ));
            }
        }
        Ok(())
    }

    /// Writes `info` and `actions` as the next version, unless a commit before it upsets the `premises`.
    fn append(
        &self,
        mut info: Value,
        mut actions: Vec<Action>,
        premises: &Premises,
    ) -> Result<u64> {
        let has_timestamps = features::is_on(&self.writable_target()?.metadata, COMMIT_TIMESTAMPS);
        let mut last_time = match &self.base {
            Some(base) if has_timestamps => {
                base.state.get_timestamp(&Stores).map_err(from_kernel)?
            }
            _ => 0,
        };
        let mut version = self
            .base
            .as_ref()
            .map_or(0, |base| base.state.version() + 1);
        actions.insert(0, Action::default());
        loop {
            let now = milliseconds(SystemTime::now());
            info["timestamp"] = now.into();
            if has_timestamps {
                info["inCommitTimestamp"] = now.max(last_time + 1).into();
            }
            actions[0].commit_info = Some(info.clone());
            if self.log.write_commit(version, &actions)? {
                return Ok(version);
            }

            let first_taken = version;
            while let Some(theirs) = self.log.read_commit(version)? {
                let their_info = theirs.iter().find_map(|action| action.commit_info.as_ref());
                let their_info = their_info.unwrap_or(&Value::Null);
                // A store may have taken our request, and then refused its repetition.
                if their_info["txnId"] == info["txnId"] {
                    return Ok(version);
                }
                premises.check(version, &theirs)?;
                last_time = their_info["inCommitTimestamp"]
                    .as_i64()
                    .unwrap_or(last_time);
                version += 1;
            }
            if version == first_taken {
                return Err(conflict(version, "begun a commit that cannot be read yet"));
            }
        }
    }

    /// Writes a checkpoint if `version` is due for one. Gives a warning if that fails.
    fn checkpoint_if_due(&self, version: u64) -> Option<String> {
        let metadata = &self.target.as_ref()?.metadata;
        let interval = (metadata.configuration.get(CHECKPOINT_INTERVAL))
            .and_then(|interval| interval.parse().ok())
            .unwrap_or(DEFAULT_CHECKPOINT_INTERVAL);
        if version == 0 || !version.is_multiple_of(interval) {
            return None;
        }
        let error = if retention::is_known_to_kernel(metadata) {
            self.log.write_checkpoint(version).err()?.to_string()
        } else {
            let key = retention::DELETED_FILES;
            format!("for that, set {key} again, so that it is spelled as all engines read it")
        };
        Some(format!(
            "version {version} is committed, but has no checkpoint: {error}"
        ))
    }
}

impl Transaction for DeltaTransaction {
    fn snapshot(&self) -> Option<Arc<dyn Snapshot>> {
        Some(self.base.clone()?)
    }

    fn definition(&self) -> Result<Option<Definition>> {
        let target = self.target.as_ref();
        target
            .map(|target| definition::of(&target.metadata))
            .transpose()
    }

    fn define(&mut self, new: &Definition, replaces: bool) -> Result<()> {
        let metadata = if self.target.is_some() {
            definition::applied(&self.writable_target()?.metadata, new, replaces)?
        } else {
            self.check_folder_is_free()?;
            definition::applied(&definition::blank_metadata()?, new, true)?
        };
        self.aim_at(metadata)
    }

    fn rename_column(&mut self, old: &str, new: &str) -> Result<()> {
        self.aim_at(definition::renamed(
            &self.writable_target()?.metadata,
            old,
            new,
        )?)
    }

    fn layout(&self, effect: Effect) -> Result<Layout> {
        let metadata = &self.writable_target()?.metadata;
        // A new definition cannot lift what the old one forbids.
        for metadata in self
            .base
            .iter()
            .map(|base| &base.metadata)
            .chain([metadata])
        {
            features::check_effect(metadata, &schema::parse(&metadata.schema_string)?, effect)?;
        }
        let mut layout = Layout::new(&self.log.folder(), Arc::new(self.stored_schema()?));
        layout.checks = definition::checks(metadata)?;
        Ok(layout)
    }

    fn commit(self: Box<Self>, change: Change) -> Result<Vec<String>> {
        let now = milliseconds(SystemTime::now());
        let added = self.additions(&change, now)?;
        let mut removed = Vec::new();
        let mut replaced = HashSet::new();
        if let Some(base) = &self.base {
            if let Some(version) = change.read.as_ref().and_then(|read| read.version) {
                self.check_unchanged_since(version, base)?;
            }
            for part in &change.removed {
                removed.push(&base.file(part)?.add);
            }
            if change.replaces_partitions {
                replaced = added
                    .iter()
                    .map(|add| base.partition_of(add))
                    .collect::<Result<_>>()?;
                for file in base.files()? {
                    if replaced.contains(&base.partition_of(&file.add)?) {
                        removed.push(&file.add);
                    }
                }
            }
        }

        let mut actions = self.definition_actions()?;
        if actions.is_empty() && added.is_empty() && removed.is_empty() {
            return Ok(Vec::new());
        }
        let mut metrics = change.metrics.clone();
        metrics.insert("numAddedFiles".into(), added.len() as u64);
        metrics.insert("numRemovedFiles".into(), removed.len() as u64);
        let metrics = metrics
            .into_iter()
            .map(|(name, count)| (name, count.to_string()));
        let mut info = json!({
            "operation": change.operation,
            "operationParameters": change.parameters,
            "isolationLevel": if change.keeps_rows { "SnapshotIsolation" } else { "Serializable" },
            "isBlindAppend": change.read.is_none() && removed.is_empty() && replaced.is_empty(),
            "operationMetrics": BTreeMap::from_iter(metrics),
            "engineInfo": concat!("fatwood/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
        });
        if let Some(base) = &self.base {
            info["readVersion"] = base.state.version().into();
        }

        actions.extend(removed.iter().map(|add| Action {
            remove: Some(add.removal(now, !change.keeps_rows)),
            ..Action::default()
        }));
        actions.extend(added.into_iter().map(|add| Action {
            add: Some(add),
            ..Action::default()
        }));
        let premises = Premises {
            base: self.base.as_deref(),
            read: change.read.as_ref(),
            removed: &removed,
            replaced: &replaced,
        };
        store::check_conditional_writes(&self.log.log_folder())?;
        let version = self.append(info, actions, &premises)?;
        Ok(Vec::from_iter(self.checkpoint_if_due(version)))
    }

    fn vacuum(
        &self,
        retention: Option<Duration>,
        is_checked: bool,
        is_dry_run: bool,
    ) -> Result<Vec<String>> {
        self.writable_target()?;
        let base = self.base.as_ref().ok_or_else(no_table)?;
        let paths = vacuum::needless_files(base, retention, is_checked)?;
        if !is_dry_run {
            store::delete(&self.log.folder(), paths.clone())?;
        }
        Ok(paths)
    }
}
