//! `CACHE TABLE`. A cached table is dropped and cached again after any change that it may depend
//! on.

use super::Run;
use crate::{Result, Session, parser::ast};

impl Run<'_> {
    /// Caches the table or view `name`. With a `query`, it first makes that a temporary view of
    /// this name.
    pub(super) fn cache(
        &self,
        name: &str,
        is_lazy: bool,
        query: Option<&ast::Query>,
    ) -> Result<()> {
        let rows = match query {
            Some(query) => self.query(query)?,
            None => self.table(name)?,
        };
        if query.is_some() {
            self.check_view_name(name, false)?;
            let view = rows.unresolved()?.clone();
            self.session
                .change(|environment| environment.set_view(name, view));
        } else if self
            .environment
            .cached
            .contains_key(&self.environment.full_name(name))
        {
            return Ok(());
        }

        let cached = rows.cache()?;
        if !is_lazy {
            // Counting the rows fills the cache.
            cached.count()?;
        }
        let view = cached.unresolved()?.clone();
        self.session
            .change(|environment| environment.cached.insert(environment.full_name(name), view));
        Ok(())
    }
}

impl Session {
    /// Discards the rows of every cached table, so that each is read again when it is next used.
    pub(super) fn recache(&self) {
        let cached = self.change(|environment| std::mem::take(&mut environment.cached));
        for name in cached.into_keys() {
            // A table that can no longer be planned says why when it is used.
            let _ = Run::new(self).and_then(|run| run.cache(&name, true, None));
        }
    }
}
