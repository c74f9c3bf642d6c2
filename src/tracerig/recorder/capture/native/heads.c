/* What a connection's first bytes say about it. */
#include "engine.h"

bool begins_with(const Head *head, const char *text) {
    return head->size >= strlen(text) && memcmp(head->bytes, text, strlen(text)) == 0;
}

/* Whether these bytes, however few, can begin a TLS record. */
bool begins_record(const Head *head) {
    const uint8_t *bytes = head->bytes;
    return head->size && bytes[0] >= 0x14 && bytes[0] <= 0x17 && (head->size < 2 || bytes[1] == 3) &&
           (head->size < 3 || bytes[2] <= 4);
}

bool begins_client_hello(const Head *head) {
    return head->size > 5 && begins_record(head) && head->bytes[0] == 0x16 && head->bytes[5] == 1;
}

bool begins_request(const Head *head) {
    static const char *const methods[] = {"GET ",    "POST ", "PUT ",     "PATCH ",
                                          "DELETE ", "HEAD ", "OPTIONS ", "PRI "};
    for (size_t index = 0; index < COUNT(methods); index++)
        if (begins_with(head, methods[index])) return true;
    return false;
}
