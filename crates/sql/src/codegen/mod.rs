//! Native code for filters and projections over integers, decimals, doubles, dates and booleans.
//!
//! Neighbouring steps become one loop without branches. The loop reports no error of its own: where
//! a row overflows, divides by zero or meets a NaN, it gives up on the batch, and the vectorised
//! kernels compute that batch instead. So those alone define what such rows give.

mod emit;
mod native;
mod rows;
mod term;

use std::{
    ops::Range,
    sync::OnceLock,
    time::{Duration, Instant},
};

use datafusion::{arrow::array::RecordBatch, common::Result};
use native::Native;
use parking_lot::Mutex;
use term::Lowered;

use crate::operators::{Codegen, Step};

/// Compiling takes about a millisecond, so it waits until the kernels have spent this long.
const WORTH_COMPILING: Duration = Duration::from_millis(3);
/// One operation is one kernel, which a loop of ours cannot beat.
const FEWEST_OPERATIONS: usize = 2;
/// The kernels and the code take turns for this many batches.
const TRIALS: usize = 16;

/// The runs of a chain's steps that can be compiled. All tasks of a stage in one process share
/// them.
pub(crate) struct Segments {
    codegen: Codegen,
    found: OnceLock<Vec<Segment>>,
}

struct Segment {
    steps: Range<usize>,
    native: Native,
    race: Mutex<Race>,
}

/// Which is faster on this data: the kernels, or the code.
#[derive(Default)]
struct Race {
    warm_up: Duration,
    /// The seconds for a row in each trial, of the kernels and of the code.
    trials: [Vec<f64>; 2],
    code_has_won: Option<bool>,
}

impl Segments {
    pub fn new(codegen: Codegen) -> Self {
        Self {
            codegen,
            found: OnceLock::new(),
        }
    }

    pub fn apply(&self, steps: &[Step], mut rows: RecordBatch) -> Result<RecordBatch> {
        let mut done = 0;
        for segment in self.found(steps) {
            rows = Step::interpret(&steps[done..segment.steps.start], rows)?;
            rows = segment.apply(&steps[segment.steps.clone()], rows)?;
            done = segment.steps.end;
        }
        Step::interpret(&steps[done..], rows)
    }

    /// Whether each step is in one.
    pub fn covered(&self, steps: &[Step]) -> Vec<bool> {
        let mut covered = vec![false; steps.len()];
        self.found(steps)
            .iter()
            .for_each(|segment| covered[segment.steps.clone()].fill(true));
        covered
    }

    pub fn is_compiled(&self) -> bool {
        let is_in_use = |segment: &Segment| {
            segment.race.lock().code_has_won == Some(true) && segment.native.has_run()
        };
        self.found
            .get()
            .is_some_and(|segments| segments.iter().any(is_in_use))
    }

    fn found(&self, steps: &[Step]) -> &[Segment] {
        self.found.get_or_init(|| {
            let mut segments = Vec::new();
            let mut start = 0;
            let is_forced = self.codegen == Codegen::Always;
            while start < steps.len() && self.codegen != Codegen::Off {
                let lowered: Vec<Lowered> = steps[start..].iter().map_while(Lowered::of).collect();
                let end = start + lowered.len();
                if lowered.iter().map(Lowered::operations).sum::<usize>()
                    >= if is_forced { 1 } else { FEWEST_OPERATIONS }
                {
                    let race = Mutex::new(Race {
                        code_has_won: is_forced.then_some(true),
                        ..Race::default()
                    });
                    let native = Native::new(lowered, &steps[start].input, &steps[end - 1].output);
                    segments.push(Segment {
                        steps: start..end,
                        native,
                        race,
                    });
                }
                start = end + 1;
            }
            segments
        })
    }
}

impl Segment {
    fn apply(&self, steps: &[Step], rows: RecordBatch) -> Result<RecordBatch> {
        let (is_turn_of_code, count) = (self.race.lock().is_turn_of_code(), rows.num_rows());
        let code = is_turn_of_code
            .then(|| self.native.code_for(&rows))
            .flatten();
        let start = Instant::now();
        let output = match code
            .map(|code| self.native.run(code, &rows))
            .transpose()?
            .flatten()
        {
            Some(output) => output,
            None => Step::interpret(steps, rows)?,
        };
        self.race
            .lock()
            .record(is_turn_of_code, start.elapsed(), count);
        Ok(output)
    }
}

impl Race {
    fn is_turn_of_code(&self) -> bool {
        self.code_has_won.unwrap_or(
            self.warm_up >= WORTH_COMPILING && self.trials[1].len() < self.trials[0].len(),
        )
    }

    fn record(&mut self, was_code: bool, time: Duration, rows: usize) {
        if self.warm_up < WORTH_COMPILING {
            self.warm_up += time;
        } else if self.code_has_won.is_none() && rows > 0 {
            self.trials[usize::from(was_code)].push(time.as_secs_f64() / rows as f64);
            if self.trials.iter().all(|times| times.len() >= TRIALS / 2) {
                let [kernels, code] = self.trials.each_mut().map(|times| {
                    times.sort_by(f64::total_cmp);
                    times[times.len() / 2]
                });
                self.code_has_won = Some(code < kernels);
            }
        }
    }
}
