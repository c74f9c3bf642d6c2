#include "json.h"

#include <err.h>
#include <string.h>

void json_quote(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    }
    fputc('"', out);
}

static void print_utf8(FILE *out, unsigned code)
{
    static const unsigned lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    fputc((int)(lead[more] | code >> 6 * more), out);
    while (more--)
        fputc((int)(0x80 | (code >> 6 * more & 0x3f)), out);
}

static unsigned read_code_unit(const char **at)
{
    unsigned unit;
    int length = 0;
    if (sscanf(*at, "\\u%4x%n", &unit, &length) != 1 || length != 6)
        errx(1, "the reply has a broken JSON escape");
    *at += length;
    return unit;
}

static unsigned read_escape(const char **at)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, (*at)[1], sizeof letters - 1);
    if (letter) {
        *at += 2;
        return (unsigned)meanings[letter - letters];
    }
    unsigned code = read_code_unit(at);
    if (code >= 0xd800 && code < 0xdc00)
        code = 0x10000 + ((code & 0x3ff) << 10 | (read_code_unit(at) & 0x3ff));
    return code;
}

/* Pass the string whose opening quote is at `at`, writing its text to `out` unless that is NULL. */
static const char *read_string(const char *at, FILE *out)
{
    for (at++; *at != '"';) {
        if (!*at)
            errx(1, "the reply ends inside a JSON string");
        if (*at == '\\') {
            unsigned code = read_escape(&at);
            if (out)
                print_utf8(out, code);
        } else {
            if (out)
                fputc(*at, out);
            at++;
        }
    }
    return at + 1;
}

void json_print_members(FILE *out, const char *document, const char *key)
{
    for (const char *at = document; (at = strchr(at, '"'));) {
        const char *name = at + 1;
        at = read_string(at, NULL);
        if ((size_t)(at - 1 - name) != strlen(key) || strncmp(name, key, strlen(key)) != 0)
            continue;
        size_t gap = strspn(at, ": ");
        if (gap && at[gap] == '"')
            at = read_string(at + gap, out);
    }
}
