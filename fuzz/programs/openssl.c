/* A stand-in with the landmarks of a stripped OpenSSL 3. It is never run. */
#define KEPT __attribute__((noinline, used))

struct method {
    int version, flags;
    long mask;
    int (*functions[3])(const struct method *, char *, long, long *);
};

const char *volatile cited;

#define FUNCTION(name)                                                                                       \
    KEPT int name(const struct method *method, char *buffer, long length, long *count) {                     \
        cited = #name;                                                                                       \
        return method->functions[0](method, buffer, length, count) + 1;                                      \
    }

FUNCTION(ssl_write_internal)
FUNCTION(ssl_read_internal)
FUNCTION(ssl3_read_bytes)
FUNCTION(tls1_free)

__attribute__((used)) const struct method tls = {0x10000, 0, 0, {ssl_read_internal, ssl3_read_bytes, tls1_free}};
