/* As much JSON as one chat call needs. */
#pragma once

#include <stdio.h>

/* Write `text` as a JSON string, quotes included. */
void json_quote(FILE *out, const char *text);

/* Write the decoded value of every string member of `document` that is named `key`. */
void json_print_members(FILE *out, const char *document, const char *key);
