"""One task on an Agent Client Protocol agent, with one result: what `tracerig run` does.

The ACP and Nostr libraries are slow to import, so nothing here loads them before the input is read.
"""
