/* Kills a process again and again while it forks, then waits for every orphan to close a pipe. */
#include <assert.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Probed, so an orphan runs patched code that it has inherited. */
long four_bytes(void *, const char *, long);
__asm__(".text\n.globl four_bytes\n.type four_bytes,@function\nfour_bytes: mov %rdx, %rax; ret\n.size four_bytes,4");

int main(void) {
    int ends[2];
    char byte;
    assert(pipe(ends) == 0);
    for (int round = 0; round < 150; round++) {
        pid_t forker = fork();
        if (forker == 0) {
            signal(SIGCHLD, SIG_IGN);
            while (fork() != 0) continue;
            four_bytes(ends, "x", 1);
            _exit(0);
        }
        usleep(500 + 13 * round); /* so that the kill lands at every phase of a fork */
        kill(forker, SIGKILL);
        waitpid(forker, NULL, 0);
    }
    close(ends[1]);
    return read(ends[0], &byte, 1) != 0;
}
