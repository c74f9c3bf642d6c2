#pragma once

/* A connected, blocking socket. Exits on failure. */
int tcp_connect(const char *host, const char *port);
