/* Forks when a FIFO is opened, so that a test can kill it inside fork. With a second argument it
 * does so in a child. The orphan and a helper call probed code that they have inherited. */
#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

/* Too short for a jump: without its tracer's table, the breakpoint would kill the caller. */
long four_bytes(void *, const char *, long);
__asm__(".text\n.globl four_bytes\n.type four_bytes,@function\nfour_bytes: mov %rdx, %rax; ret\n.size "
        "four_bytes,4");

int main(int count, char **words) {
    int ends[2];
    char byte;
    assert(pipe(ends) == 0);
    if (count > 2 && fork() != 0) {
        close(ends[1]);
        return read(ends[0], &byte, 1) != 0; /* until the whole family has ended */
    }
    assert(pipe(ends) == 0);
    if (fork() == 0) {
        assert(read(ends[0], &byte, 1) == 1);
        return four_bytes(NULL, "helper", 6) != 6;
    }
    assert(write(ends[1], "", 1) == 1);
    assert(open(words[1], O_RDONLY) >= 0);
    return fork() != 0 || four_bytes(NULL, "orphan", 6) != 6;
}
