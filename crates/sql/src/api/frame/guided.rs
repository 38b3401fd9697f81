//! Reading a column of a file as text after all, because a record's type wants text there.

use super::Analyzed;
use crate::{
    DataFrame, Result,
    environment::Unresolved,
    plan::{Operation, Plan, RecordType},
};

impl DataFrame {
    /// This DataFrame, with text as its files spell it in each column that `record` wants as text,
    /// and that inference took for numbers or booleans.
    ///
    /// The change is made to the plan's source, so that it holds wherever the plan is analysed again.
    pub(crate) fn guided_by(&self, record: &RecordType) -> Result<Self> {
        let Analyzed {
            unresolved,
            rows,
            analyzer,
        } = self.analyzed()?;
        let names = record.columns_to_read_as_text(rows);
        if names.is_empty() {
            return Ok(self.clone());
        }

        let ancestry = unresolved.plan.ancestry();
        let mut steps: Vec<_> = ancestry.map(|plan| plan.last_step().clone()).collect();
        let mut first = steps.pop().expect("a plan has a source");
        let Operation::Read(source) = &mut first.operation else {
            return Ok(self.clone());
        };
        for name in names {
            source.files = source.files.clone().with_text_column(&name);
        }

        let mut plan = Plan::source(first);
        for step in steps.into_iter().rev() {
            plan = plan.then(step)?;
        }
        let side_table = unresolved.side_table.clone();
        let guided = Unresolved { plan, side_table };
        Self::unchecked(&self.session, &analyzer.environment, guided)
    }
}
