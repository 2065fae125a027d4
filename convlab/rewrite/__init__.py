"""The rule interface, steps and traces, and the driver. The rules are in convlab.rules."""

from convlab.rewrite.driver import attempt, rewrite_fully, survey
from convlab.rewrite.outcomes import Explanation, Fault, Refusal, Step, Trace
from convlab.rewrite.rule import RULES, Rule, find_rule, rule
from convlab.rewrite.site import Condition, Replacement, Site

__all__ = [
    "RULES",
    "Condition",
    "Explanation",
    "Fault",
    "Refusal",
    "Replacement",
    "Rule",
    "Site",
    "Step",
    "Trace",
    "attempt",
    "find_rule",
    "rewrite_fully",
    "rule",
    "survey",
]
