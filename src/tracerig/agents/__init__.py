"""Driving agents unattended: vendor CLIs, their canaries, the swarm and ACP tasks."""
