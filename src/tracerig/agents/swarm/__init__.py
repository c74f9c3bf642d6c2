"""Long-lived background agents, each under a watcher of its own. There is no central daemon."""

from tracerig.agents.swarm.inbox import NotReady
from tracerig.agents.swarm.log import Event
from tracerig.agents.swarm.state import Status
from tracerig.agents.swarm.supervisor import Info, Sent, Swarm, TimedOut
from tracerig.agents.swarm.transcript import Reply

__all__ = ["Event", "Info", "NotReady", "Reply", "Sent", "Status", "Swarm", "TimedOut"]
