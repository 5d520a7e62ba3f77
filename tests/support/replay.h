/* Makes a kernel's source a program that runs one job: replay.py writes the job and its arrays to
 * standard input, and reads C and A's statistics back. It follows the kernel in one file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

kg_team kg_pool_run;

enum { JOB, CALL, PRODUCTS, A, B, WEIGHTS, B_STATS, A_STATS, C, PIECES };

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(2);
    }
}

#ifdef __SANITIZE_ADDRESS__
static char *reserve(size_t size, bool at_end)
{
    void *memory;
    (void)at_end;
    require(!posix_memalign(&memory, 64, size), "posix_memalign");
    return memory;
}
#else
/* Between two pages that cannot be touched, and against one of them. */
static char *reserve(size_t size, bool at_end)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    char *memory = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    require(!room || !mprotect(memory + page, room, PROT_READ | PROT_WRITE), "mprotect");
    return memory + page + (at_end ? room - size : 0);
}
#endif

int main(int count, char **arguments)
{
    bool at_end = count > 1 && !strcmp(arguments[1], "end");
    struct {
        size_t size, origin;
    } piece[PIECES];
    char *start[PIECES];
    void *at[PIECES];
    require(fread(piece, sizeof piece, 1, stdin) == 1, "the list of pieces");
    for (int n = 0; n < PIECES; n++) {
        start[n] = reserve(piece[n].size, at_end);
        require(fread(start[n], 1, piece[n].size, stdin) == piece[n].size, "a piece");
        at[n] = start[n] + piece[n].origin;
    }
    require(piece[JOB].size + piece[CALL].size == (size_t)kg_this_kernel.abi_bytes, "the ABI");

    kg_job *job = at[JOB];
    kg_call *call = at[CALL];
    job->product = at[PRODUCTS];
    size_t bytes = (size_t)kg_this_kernel.workspace(job);
    /* Whatever is used before it is written shows as NaN. */
    call->workspace = memset(reserve(bytes, at_end), 0xff, bytes);
    call->team = kg_pool_run;
    call->weights = at[WEIGHTS];
    call->a_stats = at[A_STATS];
    call->b_stats = at[B_STATS];
    int status = kg_this_kernel.run(job, call, at[A], at[B], at[C]);

    for (int n = A_STATS; n <= C; n++)
        fwrite(start[n], 1, piece[n].size, stdout);
    return status;
}
