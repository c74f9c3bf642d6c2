module tracerig/swarm-stub

go 1.21
