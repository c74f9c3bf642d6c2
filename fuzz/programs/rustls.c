/* A stand-in with the landmarks of rustls: two vtables beside a panic location. It is never run. */
#define FILE_NAME "rustls-0.23/src/crypto/ring/tls13.rs"

struct vtable {
    void *drop;
    long size, alignment;
    long (*method)(void *, void *, long *);
};

static long encrypt(void *result, void *cipher, long *message) { return message[0]; }
static long decrypt(void *result, void *cipher, long *message) { return message[1]; }

__attribute__((used)) const struct {
    struct vtable encrypter;
    const char *file;
    long length, line;
    struct vtable decrypter;
} data = {{0, 64, 16, encrypt}, FILE_NAME, sizeof FILE_NAME - 1, 1, {0, 64, 16, decrypt}};
