//! The ways in which a plan adapts to what its stages produce. Each is a setting, and none changes
//! an answer.

use std::fmt::Write;

use super::Compiler;

/// An adaptive rule, which a setting can turn off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    MergeTasks,
    OrderJoins,
    ReuseExchanges,
    RuntimeFilters,
    SkipNeedless,
    SplitSkew,
    SwitchJoins,
}

impl Rule {
    /// Each rule with the name of its setting, in the order of the variants.
    pub const ALL: [(Self, &str); 7] = [
        (Self::MergeTasks, "merge_tasks"),
        (Self::OrderJoins, "order_joins"),
        (Self::ReuseExchanges, "reuse_exchanges"),
        (Self::RuntimeFilters, "runtime_filters"),
        (Self::SkipNeedless, "skip_needless"),
        (Self::SplitSkew, "split_skew"),
        (Self::SwitchJoins, "switch_joins"),
    ];
}

impl Compiler<'_> {
    pub(super) fn is_enabled(&self, rule: Rule) -> bool {
        !self.settings.rules_off.contains(&rule)
    }

    /// Tells whoever listens what `rule` has done.
    pub(super) fn record_decision(&mut self, rule: Rule, decision: String) {
        let name = Rule::ALL[rule as usize].1;
        if let Some(explanation) = &mut self.explanation {
            let _ = writeln!(explanation, "{name}: {decision}");
        } else {
            self.decisions.push(format!("{name}: {decision}"));
            self.settings.context.announce_decision(name, decision);
        }
    }
}
