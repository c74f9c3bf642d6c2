/* Stand-ins for a TLS library's functions, to force what real ones do rarely. They move no bytes:
 * each takes (connection, buffer, length) and returns the length. The first argument picks a scene. */
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used))
#define FUNCTION(name, body)                                                                                 \
    long name(void *, const char *, long);                                                                   \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body "\n.size " #name         \
            ",.-" #name)

long counted = 1;
FUNCTION(rip_relative, "mov counted(%rip), %rax; imul %rdx, %rax; ret");
FUNCTION(wide_frame, "sub $0x1008, %rsp; mov %rdx, %rax; add $0x1008, %rsp; ret");
FUNCTION(branch_first, "test %rdx, %rdx; jz 1f; mov %rdx, %rax; ret; 1: xor %eax, %eax; ret");
FUNCTION(tail_jump, "jmp 1f; int3; int3; int3; int3; 1: mov %rdx, %rax; ret");
FUNCTION(call_first, "call 1f; ret; 1: mov %rdx, %rax; ret");
FUNCTION(loop_at_start, "xor %eax, %eax; 1: inc %rax; cmp %rdx, %rax; jb 1b; ret");
FUNCTION(four_bytes, "mov %rdx, %rax; ret");
FUNCTION(no_function, "ud2");

static long (*const shapes[])(void *, const char *, long) = {
    rip_relative, wide_frame, branch_first, tail_jump, call_first, loop_at_start, four_bytes};
static char connection[8];
static sem_t writing, replied;

PROBED long inner(void *object, const char *buffer, long length) {
    __asm__ volatile("" : : "r"(object), "r"(buffer) : "memory");
    return length;
}

PROBED long outer(void *object, const char *buffer, long length) {
    long result = inner(object, buffer, length);
    __asm__ volatile("");
    return result;
}

PROBED long slow_write(void *object, const char *buffer, long length) {
    sem_post(&writing);
    sem_wait(&replied);
    return wide_frame(object, buffer, length);
}

PROBED long nine_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    return a + b + c + d + e + f + 10 * g + 100 * h + 1000 * i;
}

static void *call_every_shape(void *object) {
    for (int round = 0; round < 100; round++)
        for (size_t index = 0; index < sizeof shapes / sizeof *shapes; index++)
            assert(shapes[index](object, &"abcdefg"[index], 1) == 1);
    return NULL;
}

static void *write_slowly(void *unused) {
    slow_write(connection, "request", 7);
    return unused;
}

static volatile sig_atomic_t traps;
static void count_trap(int signal) { traps += signal == SIGTRAP; }

static void trap_handling(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTRAP);
    signal(SIGTRAP, count_trap);
    sigprocmask(SIG_BLOCK, &set, NULL);
    wide_frame(connection, "blocked", 7);
    raise(SIGTRAP);
    assert(traps == 0);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    four_bytes(connection, " handled", 8);
    __asm__ volatile("int3");
    assert(traps == 2);
}

int main(int count, char **words) {
    assert(count == 2);
#define SCENE(name) (strcmp(words[1], name) == 0)
    pthread_t threads[8];
    if (SCENE("shapes")) {
        for (int index = 0; index < 8; index++)
            pthread_create(&threads[index], NULL, call_every_shape, connection + index);
        for (int index = 0; index < 8; index++) pthread_join(threads[index], NULL);
    } else if (SCENE("nested")) {
        static const char same[] = "x";
        outer(connection, same, 1);
        inner(connection, same, 1);
        outer(connection, same, 1);
    } else if (SCENE("overtaken") || SCENE("abandoned")) {
        sem_init(&writing, 0, 0);
        sem_init(&replied, 0, 0);
        pthread_create(threads, NULL, write_slowly, NULL);
        sem_wait(&writing);
        inner(connection, "reply", 5);
        if (SCENE("abandoned")) _exit(0);
        sem_post(&replied);
        pthread_join(threads[0], NULL);
    } else if (SCENE("traps")) {
        trap_handling();
    } else if (SCENE("unreadable")) {
        char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(pages + 4096, 4096);
        inner(connection, memcpy(pages + 4092, "seen", 4), 10);
    } else if (SCENE("misjudged")) {
        long (*volatile function)(long, long, long, long, long, long, long, long, long) = nine_arguments;
        assert(function(1, 1, 1, 1, 1, 1, 2, 3, 4) == 4326);
    } else if (SCENE("preface")) {
        for (int round = 0; round < 2; round++) wide_frame(connection, "PRI * HTTP/2.0\r\n", 16);
    }
    return 0;
}
