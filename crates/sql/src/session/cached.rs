//! `CACHE TABLE`. A cached table is dropped and cached again after any change that it may depend
//! on.

use super::Run;
use crate::{Result, Session, syntax::ast};

impl Run<'_> {
    pub(super) fn cache(
        &self,
        name: &str,
        is_lazy: bool,
        query: Option<&ast::Query>,
    ) -> Result<()> {
        let rows = query.map_or_else(|| self.table(name), |query| self.query(query))?;
        if query.is_some() {
            self.check_free(name, false)?;
            self.session
                .change(|environment| environment.set_view(name, rows.node()));
        } else if self.environment.cached.contains_key(&name.to_lowercase()) {
            return Ok(());
        }
        let cached = rows.cache()?;
        if !is_lazy {
            cached.count()?;
        }
        self.session.change(|environment| {
            environment
                .cached
                .insert(name.to_lowercase(), cached.node())
        });
        Ok(())
    }
}

impl Session {
    /// Each cached table is read again when it is next used.
    pub(super) fn recache(&self) {
        for name in self
            .change(|environment| std::mem::take(&mut environment.cached))
            .into_keys()
        {
            // One that can no longer be planned says why when it is used.
            let _ = Run::new(self).and_then(|run| run.cache(&name, true, None));
        }
    }
}
