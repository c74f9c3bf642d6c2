/* One HTTP/1.1 exchange over the transport. Both functions exit on failure. */
#pragma once

void http_post(const char *host, const char *port, const char *path, const char *key, const char *body);

/* Read the response to its last byte. Returns the status, and the body for the caller to free. */
int http_response(char **body);
