/* Make one streamed Chat Completions call, and print this process's id and the reply. */
#include <err.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "http.h"
#include "json.h"
#include "transport.h"

struct options {
    char host[256], port[6], path[512];
    const char *key, *model, *prompt;
    /* Leave as soon as the reply is printed: no TLS shutdown, no close, no exit handlers. */
    bool exit_at_once;
};

static _Noreturn void usage(void)
{
    errx(2, "give --url https://HOST:PORT/v1 [--model M] [--prompt TEXT] [--exit-at-once], "
            "and set OPENAI_API_KEY and SSL_CERT_FILE");
}

static struct options parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"url", required_argument, NULL, 'u'},
        {"model", required_argument, NULL, 'm'},
        {"prompt", required_argument, NULL, 'p'},
        {"exit-at-once", no_argument, NULL, 'x'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.key = getenv("OPENAI_API_KEY"), .model = "tracerig-model", .prompt = "Hello."};
    const char *url = "";
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (letter) {
        case 'u': url = optarg; break;
        case 'm': options.model = optarg; break;
        case 'p': options.prompt = optarg; break;
        case 'x': options.exit_at_once = true; break;
        default: usage();
        }
    }
    char base[256] = "";
    int parts = sscanf(url, "https://%255[^:/]:%5[0-9]%255s", options.host, options.port, base);
    if (parts < 2 || !options.key || !getenv("SSL_CERT_FILE"))
        usage();
    snprintf(options.path, sizeof options.path, "%s/chat/completions", base);
    return options;
}

static char *request_body(const struct options *options)
{
    char *body;
    size_t size;
    FILE *out = open_memstream(&body, &size);
    if (!out)
        err(1, "open_memstream");
    fputs("{\"model\":", out);
    json_quote(out, options->model);
    fputs(",\"stream\":true,\"stream_options\":{\"include_usage\":true},", out);
    fputs("\"messages\":[{\"role\":\"user\",\"content\":", out);
    json_quote(out, options->prompt);
    fputs("}]}", out);
    fclose(out);
    return body;
}

int main(int argc, char **argv)
{
    struct options options = parse(argc, argv);
    setlinebuf(stdout);
    printf("pid=%d\n", getpid());

    char *request = request_body(&options), *events;
    transport_open(options.host, options.port);
    http_post(options.host, options.port, options.path, options.key, request);
    int status = http_response(&events);
    if (status != 200)
        errx(1, "HTTP %d: %s", status, events);
    json_print_members(stdout, events, "content");
    putchar('\n');

    if (options.exit_at_once)
        _exit(0);
    transport_close();
    free(request);
    free(events);
    return 0;
}
