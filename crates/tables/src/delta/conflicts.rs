//! Whether a change still holds after the commits that other writers have made in the meantime. The rules
//! give serializable isolation.

use std::collections::HashSet;

use fatwood_formats::{Error, Result, table::Read};

use super::{
    actions::{Action, Add},
    snapshot::DeltaSnapshot,
};

/// What a change rests on.
pub(super) struct Premises<'a> {
    /// The version that the transaction began with. `None` if it makes the table.
    pub base: Option<&'a DeltaSnapshot>,
    pub read: Option<&'a Read>,
    /// The files that the change removes.
    pub removed: &'a [&'a Add],
    /// The partitions that the change replaces, whatever they hold.
    pub replaced: &'a HashSet<Vec<Option<String>>>,
}

/// The error for a commit that stands in the way.
pub(super) fn conflict(version: u64, what: &str) -> Error {
    Error::refused(format!(
        "another writer has {what} in version {version}, so this statement has changed nothing; \
         run it again"
    ))
}

impl Premises<'_> {
    /// Fails if the commit of `version`, which has these `actions`, has changed one of the premises.
    pub fn check(&self, version: u64, actions: &[Action]) -> Result<()> {
        let Some(base) = self.base else {
            return Err(conflict(version, "made the table"));
        };
        if actions
            .iter()
            .any(|action| action.protocol.is_some() || action.meta_data.is_some())
        {
            return Err(conflict(version, "changed the table's definition"));
        }

        for add in actions.iter().filter_map(|action| action.add.as_ref()) {
            if add.data_change && self.matters(base, add)? {
                return Err(conflict(
                    version,
                    "added rows that this statement should have seen",
                ));
            }
        }

        let removals = actions.iter().filter_map(|action| action.remove.as_ref());
        let gone = removals
            .map(|remove| base.log.resolve(&remove.path))
            .collect::<Result<HashSet<_>>>()?;
        if gone.is_empty() {
            return Ok(());
        }
        for add in self.removed {
            if gone.contains(&base.log.resolve(&add.path)?) {
                return Err(conflict(version, "rewritten or removed the same file"));
            }
        }
        if self.read.is_some() {
            for file in base.files()? {
                if gone.contains(&file.part.path) && self.matters(base, &file.add)? {
                    return Err(conflict(
                        version,
                        "removed a file that this statement has read",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Whether the change might have been another with or without this file.
    fn matters(&self, base: &DeltaSnapshot, add: &Add) -> Result<bool> {
        let is_read = |read: &Read| base.may_match(add, read.predicate.as_ref());
        Ok(self.read.is_some_and(is_read)
            || (!self.replaced.is_empty() && self.replaced.contains(&base.partition_of(add)?)))
    }
}
