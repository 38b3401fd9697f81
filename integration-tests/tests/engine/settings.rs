//! The settings that change how a query runs, and must never change its answer.

use fatwood_sql::Session;

/// The settings that each turn one adaptive rule on or off.
pub const RULES: [&str; 7] = [
    "merge_tasks",
    "order_joins",
    "reuse_exchanges",
    "runtime_filters",
    "skip_needless",
    "split_skew",
    "switch_joins",
];

const THREADS: [usize; 4] = [2, 7, 16, 64];

/// One combination of settings, threads and faults.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    rules_off: &'static [&'static str],
    codegen: &'static str,
    pub has_faults: bool,
    pub threads: usize,
}

impl Variant {
    /// The variants to try: each rule off, all of them off, and all code compiled, with and without
    /// failures, on few threads or many. Unless `FATWOOD_TEST_SEEDS` is set, only the one that
    /// `subject` picks.
    pub fn for_testing(subject: &str) -> Vec<Self> {
        let settings = RULES
            .chunks(1)
            .map(|rule| (rule, "on"))
            .chain([(&RULES[..], "off"), (&[], "always")]);
        let seed = subject.bytes().fold(0_u64, |seed, byte| {
            seed.wrapping_mul(31).wrapping_add(byte.into())
        });
        let mut random = fastrand::Rng::with_seed(seed);
        let mut all = Vec::new();
        for (rules_off, codegen) in settings {
            for has_faults in [false, true] {
                all.push(Self {
                    rules_off,
                    codegen,
                    has_faults,
                    threads: THREADS[random.usize(..THREADS.len())],
                });
            }
        }
        match std::env::var_os("FATWOOD_TEST_SEEDS") {
            Some(_) => all,
            None => Vec::from_iter(random.choice(all)),
        }
    }

    /// Applies this variant's settings to `session`. Threads and faults are the caller's to set.
    pub fn set(&self, session: Session) -> Session {
        for rule in self.rules_off {
            session.set(rule, "off").unwrap();
        }
        session.set("codegen", self.codegen).unwrap();
        session
    }
}
