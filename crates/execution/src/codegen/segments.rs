//! Which runs of a chain are compiled, and whether their code is faster than the kernels.

use std::{
    ops::Range,
    sync::OnceLock,
    time::{Duration, Instant},
};

use arrow::array::RecordBatch;
use datafusion_common::Result;
use parking_lot::Mutex;

use super::{Codegen, native::Native, term::Lowered};
use crate::select::Step;

/// How long the kernels run before any code is compiled, since compiling takes about a millisecond.
const WARM_UP: Duration = Duration::from_millis(3);
/// The fewest operations that are worth compiling. One operation is one kernel, which a loop of
/// ours cannot beat.
const MIN_OPERATIONS: usize = 2;
/// The kernels and the code take turns for this many batches.
const TRIALS: usize = 16;

/// The runs of a chain's steps that can be compiled. All tasks of a stage in one process share
/// them.
pub(crate) struct Segments {
    codegen: Codegen,
    /// The segments, which are found on first use.
    segments: OnceLock<Vec<Segment>>,
}

/// A run of neighbouring steps that compile to one loop.
struct Segment {
    steps: Range<usize>,
    native: Native,
    race: Mutex<Race>,
}

/// Which is faster on this data: the kernels, or the code.
#[derive(Default)]
struct Race {
    /// The time spent on batches before the trials.
    warm_up: Duration,
    /// The seconds for a row in each trial of the kernels.
    kernel_times: Vec<f64>,
    /// The seconds for a row in each trial of the code.
    code_times: Vec<f64>,
    /// `None` until the race is decided.
    code_has_won: Option<bool>,
}

impl Segments {
    pub fn new(codegen: Codegen) -> Self {
        Self {
            codegen,
            segments: OnceLock::new(),
        }
    }

    /// Runs `steps` on a batch, with native code for the segments in which that is faster.
    pub fn apply(&self, steps: &[Step], mut rows: RecordBatch) -> Result<RecordBatch> {
        let mut next_step = 0;
        for segment in self.segments(steps) {
            rows = Step::interpret(&steps[next_step..segment.steps.start], rows)?;
            rows = segment.apply(&steps[segment.steps.clone()], rows)?;
            next_step = segment.steps.end;
        }
        Step::interpret(&steps[next_step..], rows)
    }

    /// For each of `steps`, whether it lies in a segment.
    pub fn covered(&self, steps: &[Step]) -> Vec<bool> {
        let mut covered = vec![false; steps.len()];
        for segment in self.segments(steps) {
            covered[segment.steps.clone()].fill(true);
        }
        covered
    }

    /// Whether the code of some segment has won its race, and has computed a batch.
    pub fn is_compiled(&self) -> bool {
        let is_in_use = |segment: &Segment| {
            segment.race.lock().code_has_won == Some(true) && segment.native.has_run()
        };
        self.segments
            .get()
            .is_some_and(|segments| segments.iter().any(is_in_use))
    }

    fn segments(&self, steps: &[Step]) -> &[Segment] {
        self.segments
            .get_or_init(|| find_segments(steps, self.codegen))
    }
}

/// Finds each longest run of `steps` that can be compiled and has enough operations.
fn find_segments(steps: &[Step], codegen: Codegen) -> Vec<Segment> {
    if codegen == Codegen::Off {
        return Vec::new();
    }
    let is_forced = codegen == Codegen::Always;
    let min_operations = if is_forced { 1 } else { MIN_OPERATIONS };

    let mut segments = Vec::new();
    let mut start = 0;
    while start < steps.len() {
        let lowered: Vec<Lowered> = steps[start..].iter().map_while(Lowered::of).collect();
        let end = start + lowered.len();
        let operations: usize = lowered.iter().map(Lowered::operations).sum();
        if operations >= min_operations {
            let race = Race {
                code_has_won: is_forced.then_some(true),
                ..Race::default()
            };
            segments.push(Segment {
                steps: start..end,
                native: Native::new(lowered, &steps[start].input, &steps[end - 1].output),
                race: Mutex::new(race),
            });
        }
        // The step at `end` cannot be compiled.
        start = end + 1;
    }
    segments
}

impl Segment {
    fn apply(&self, steps: &[Step], rows: RecordBatch) -> Result<RecordBatch> {
        let is_turn_of_code = self.race.lock().is_turn_of_code();
        let count = rows.num_rows();
        // Compiling is no part of the time that is measured.
        let code = if is_turn_of_code {
            self.native.code_for(&rows)
        } else {
            None
        };

        let start = Instant::now();
        let output = if let Some(code) = code
            && let Some(output) = self.native.run(code, &rows)?
        {
            output
        } else {
            Step::interpret(steps, rows)?
        };
        self.race
            .lock()
            .record(is_turn_of_code, start.elapsed(), count);
        Ok(output)
    }
}

impl Race {
    /// Whether the code, and not the kernels, is to compute the next batch.
    fn is_turn_of_code(&self) -> bool {
        match self.code_has_won {
            Some(has_won) => has_won,
            None => self.warm_up >= WARM_UP && self.code_times.len() < self.kernel_times.len(),
        }
    }

    /// Notes the time that a batch took, and decides the race once each side has had its trials.
    fn record(&mut self, was_code: bool, time: Duration, rows: usize) {
        if self.warm_up < WARM_UP {
            self.warm_up += time;
            return;
        }
        if self.code_has_won.is_some() || rows == 0 {
            return;
        }

        let times = if was_code {
            &mut self.code_times
        } else {
            &mut self.kernel_times
        };
        times.push(time.as_secs_f64() / rows as f64);
        if self.kernel_times.len() >= TRIALS / 2 && self.code_times.len() >= TRIALS / 2 {
            self.code_has_won = Some(median(&mut self.code_times) < median(&mut self.kernel_times));
        }
    }
}

fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
