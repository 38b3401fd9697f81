//! Ends a query with a limit when it has its rows, though the pipe that it reads is still open.

use fatwood_sql::{DataFrame, Session};

use crate::failure::Result;

/// A larger limit waits for the end of the pipe, since each try collects the rows.
const MAX_ROWS: usize = 1_000_000;

/// The rows that `plan` gives for as much of its pipes as it needs.
///
/// It is tried on ever more of their lines. A failure counts only when they have ended, since the next
/// lines may close a quote, or settle what is ambiguous.
pub fn with_enough_input(
    session: &Session,
    plan: impl Fn() -> Result<DataFrame>,
) -> Result<DataFrame> {
    let context = session.context();
    context.copy_pipes_in_steps(true);
    loop {
        let rows = plan();
        let limit = rows
            .as_ref()
            .ok()
            .and_then(|rows| rows.streaming_limit().ok());
        context.copy_pipes_in_steps(false);
        if !context.has_open_pipe() {
            return rows;
        }

        match (rows, limit) {
            (Ok(rows), Some(Some(limit @ ..=MAX_ROWS))) => {
                if rows.collect().is_ok_and(|first| first.len() == limit) {
                    return Ok(rows);
                }
            }
            (_, Some(_)) => {
                while context.has_open_pipe() {
                    context.copy_more_of_pipes()?;
                }
            }
            (_, None) => {}
        }
        context.copy_more_of_pipes()?;
    }
}
