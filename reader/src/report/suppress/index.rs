//! Picks the few rules that may match a finding, so that the time does not grow with rules times findings.
//!
//! A pattern matches only a text that holds each of its *literals*, the pieces between its wildcards. A rule
//! is filed under the literal that the fewest other rules have, and one automaton finds them all in a text.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use aho_corasick::AhoCorasick;
use wildmatch::WildMatch;

use super::Rule;
use super::condition::Condition;
use super::subject::Subject;

#[derive(Debug, Clone)]
pub(super) struct Index {
    automaton: AhoCorasick,
    /// In the order of the automaton's literals.
    rules_by_literal: Vec<Vec<usize>>,
    /// The rules that have only wildcards.
    unfiled: Vec<usize>,
}

fn literals(pattern: &WildMatch) -> Vec<String> {
    pattern.pattern().split(['*', '?']).filter(|literal| !literal.is_empty()).map(String::from).collect()
}

/// How many patterns have each literal.
struct Frequencies(HashMap<String, usize>);

impl Frequencies {
    fn new(rules: &[Rule]) -> Self {
        let mut counts = HashMap::new();
        let conditions = rules.iter().flat_map(|rule| rule.conditions.iter());
        for literal in conditions.flat_map(|condition| &condition.patterns).flat_map(literals) {
            *counts.entry(literal).or_default() += 1;
        }
        Self(counts)
    }

    fn cost(&self, literal: &str) -> (usize, Reverse<usize>) {
        (self.0[literal], Reverse(literal.len()))
    }

    /// Literals of which a finding that the rule matches has at least one.
    fn rarest(&self, rule: &Rule) -> Option<Vec<String>> {
        let of_pattern = |pattern| literals(pattern).into_iter().min_by_key(|literal| self.cost(literal));
        let of_conditions = rule
            .conditions
            .iter()
            .filter_map(|Condition { patterns, .. }| patterns.iter().map(of_pattern).collect::<Option<Vec<_>>>());
        of_conditions.min_by_key(|choice| choice.iter().map(|literal| self.cost(literal)).max())
    }
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        let frequencies = Frequencies::new(rules);
        let (mut filed, mut unfiled) = (HashMap::<String, Vec<usize>>::new(), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            match frequencies.rarest(rule) {
                Some(choice) => choice.into_iter().for_each(|literal| filed.entry(literal).or_default().push(index)),
                None => unfiled.push(index),
            }
        }
        let (literals, rules_by_literal): (Vec<_>, Vec<_>) = filed.into_iter().unzip();
        let automaton = AhoCorasick::new(literals).expect("an automaton has room for gigabytes of rules");
        Self { automaton, rules_by_literal, unfiled }
    }

    /// The indices of the rules that may match, in order.
    pub fn candidates(&self, subject: &Subject) -> BTreeSet<usize> {
        let found = subject.texts().flat_map(|text| self.automaton.find_overlapping_iter(text));
        let literals: BTreeSet<_> = found.map(|each| each.pattern().as_usize()).collect();
        literals.into_iter().flat_map(|literal| &self.rules_by_literal[literal]).chain(&self.unfiled).copied().collect()
    }
}
