module tracerig/workloads

go 1.21
