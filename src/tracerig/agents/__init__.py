"""Driving agent CLIs unattended: a turn and a session here; canaries, the swarm and ACP tasks below.

This file imports nothing, because `tracerig run` must take its signals before any library loads.
"""
