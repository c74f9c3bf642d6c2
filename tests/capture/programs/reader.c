/* A stand-in for a TLS library, called through ctypes. Its reads find their bytes already in place. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

/* With room for a jump, since a breakpoint would be a stop. */
#define PROBED __attribute__((noipa, patchable_function_entry(5)))

/* The register that holds an int may have anything in its upper half. */
PROBED long returns_int(long connection, const char *buffer, long size) { return size | 1L << 40; }
PROBED long returns_ssize(long connection, const char *buffer, long size) { return size; }
PROBED int count_at_rcx(long connection, const char *buffer, long size, long *count) {
    *count = size;
    return 1;
}
PROBED int count_at_r8(long connection, const char *buffer, long size, long unused, long *count) {
    *count = size;
    return 1;
}

PROBED long outer(long connection, const char *buffer, long size) {
    return returns_ssize(connection, buffer, size);
}
PROBED long exaggerates(long connection, const char *buffer, long size) { return size + 1; }
PROBED long sends(long connection, const char *buffer, long size) { return size; }

typedef struct {
    long variant, kind;
    const char *bytes;
    long size;
} Result;

/* As rustls's decrypt. The message is the result that it is to give. */
PROBED Result *decrypts(Result *result, long cipher, const Result *message, long sequence) {
    *result = *message;
    return result;
}

static volatile sig_atomic_t alarms;
static void read_at_alarm(int signal) { alarms += returns_ssize(2, "!", 1); }

/* Reads 1,000 dots at a time, while a signal handler reads too. Returns how often it did. */
long read_under_alarms(const char *dots, long *reads) {
    signal(SIGALRM, read_at_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (*reads = 0; alarms < 100 || *reads < 1000; ++*reads) returns_ssize(1, dots, 1000);
    signal(SIGALRM, SIG_IGN);
    return alarms;
}

/* From now on, making a ring is fatal. */
long confine(long by_prctl) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    return by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                    : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}
