"""A trace as one self-contained HTML page."""

from tracerig.present.view.page import is_page, render

__all__ = ["is_page", "render"]
