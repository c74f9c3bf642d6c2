"""The proof levels: holding a tracer's evidence against the provider's ledger."""

from tracerig.checks.damage import SABOTAGE, sabotage
from tracerig.checks.damage.choosing import NothingToDamage
from tracerig.checks.judging import judge, took_place, what_went_wrong
from tracerig.checks.subject import Subject

__all__ = ["SABOTAGE", "NothingToDamage", "Subject", "judge", "sabotage", "took_place", "what_went_wrong"]
