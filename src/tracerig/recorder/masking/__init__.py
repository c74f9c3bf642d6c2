"""Credentials are taken out here, before the trace file sees them."""

from tracerig.recorder.masking.arguments import mask_arguments, mask_text
from tracerig.recorder.masking.environment import secrets_of
from tracerig.recorder.masking.rules import Secrets

__all__ = ["Secrets", "mask_arguments", "mask_text", "secrets_of"]
