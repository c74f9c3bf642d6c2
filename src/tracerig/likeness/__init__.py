"""Whether two requests are the same but for times, ids and folders, and if not, where they part."""

from tracerig.likeness.forms import Form, Likeness
from tracerig.likeness.parting import Parting, excerpts, partings

__all__ = ["Form", "Likeness", "Parting", "excerpts", "partings"]
