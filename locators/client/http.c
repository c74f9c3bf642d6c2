#include "http.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "transport.h"

enum { LINE_SIZE = 8192 };

static void write_all(const char *text)
{
    for (size_t left = strlen(text); left;) {
        ssize_t written = transport_write(text, left);
        if (written <= 0)
            errx(1, "cannot send the request");
        text += written;
        left -= (size_t)written;
    }
}

void http_post(const char *host, const char *port, const char *path, const char *key, const char *body)
{
    char *head;
    if (asprintf(&head,
                 "POST %s HTTP/1.1\r\nHost: %s:%s\r\nAuthorization: Bearer %s\r\n"
                 "Accept: text/event-stream\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                 path, host, port, key, strlen(body)) < 0)
        err(1, "asprintf");
    write_all(head);
    write_all(body);
    free(head);
}

static ssize_t read_transport(void *cookie, char *buffer, size_t size)
{
    (void)cookie;
    ssize_t count = transport_read(buffer, size);
    return count < 0 ? -1 : count;
}

/* False for the empty line that ends a head or a chunk. */
static bool read_line(FILE *in, char line[LINE_SIZE])
{
    if (!fgets(line, LINE_SIZE, in))
        errx(1, "the response was cut short");
    return strcmp(line, "\r\n") != 0;
}

static void copy(FILE *in, FILE *out, size_t size)
{
    for (int byte; size; size--) {
        if ((byte = fgetc(in)) == EOF)
            errx(1, "the response was cut short");
        fputc(byte, out);
    }
}

static void copy_chunks(FILE *in, FILE *out)
{
    char line[LINE_SIZE];
    size_t size;
    do {
        read_line(in, line);
        if (sscanf(line, "%zx", &size) != 1)
            errx(1, "the response has a broken chunk");
        copy(in, out, size);
        while (read_line(in, line)) /* trailers, after the last chunk */
            continue;
    } while (size);
}

static const char *field_value(const char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

int http_response(char **body)
{
    size_t body_size, length = 0;
    FILE *in = fopencookie(NULL, "r", (cookie_io_functions_t){.read = read_transport});
    FILE *out = open_memstream(body, &body_size);
    if (!in || !out)
        err(1, "cannot open a stream");

    char line[LINE_SIZE];
    int status;
    read_line(in, line);
    if (sscanf(line, "HTTP/1.1 %d", &status) != 1)
        errx(1, "the response is not HTTP/1.1");

    bool chunked = false;
    for (const char *value; read_line(in, line);) {
        if ((value = field_value(line, "content-length:")))
            length = strtoul(value, NULL, 10);
        else if ((value = field_value(line, "transfer-encoding:")))
            chunked = strcasestr(value, "chunked");
    }
    if (chunked)
        copy_chunks(in, out);
    else
        copy(in, out, length);
    fclose(in);
    fclose(out);
    return status;
}
