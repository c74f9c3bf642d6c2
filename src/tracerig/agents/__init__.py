"""Driving agent CLIs unattended: a turn and a session here; canaries, the swarm and ACP tasks below."""

from tracerig.agents.agent import Agent
from tracerig.agents.outcome import Outcome
from tracerig.agents.session import Session
from tracerig.agents.turn import Turn
from tracerig.agents.vendors import Endpoint, Event, Vendor, find_vendor

__all__ = ["Agent", "Endpoint", "Event", "Outcome", "Session", "Turn", "Vendor", "find_vendor"]
