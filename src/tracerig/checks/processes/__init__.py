"""Holding what a tracer says of processes against the census and the owners of the sockets."""
