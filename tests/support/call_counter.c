/* Preloaded: counts allocations and locks, as two 64-bit numbers in the file CALL_COUNTS names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { ALLOCATIONS, LOCKS, COUNTS };

static _Atomic uint64_t until_mapped[COUNTS], *counts = until_mapped;

__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("CALL_COUNTS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof until_mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    counts = mapped;
    close(fd);
}

#define COUNTED(count, type, name, parameters, arguments)                                          \
    type name parameters                                                                           \
    {                                                                                              \
        static __typeof__(name) *_Atomic real;                                                     \
        if (!real)                                                                                 \
            real = __extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name);                      \
        counts[count]++;                                                                           \
        return real arguments;                                                                     \
    }

COUNTED(ALLOCATIONS, void *, malloc, (size_t size), (size))
COUNTED(ALLOCATIONS, void *, calloc, (size_t nmemb, size_t size), (nmemb, size))
COUNTED(ALLOCATIONS, void *, realloc, (void *ptr, size_t size), (ptr, size))
COUNTED(LOCKS, int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
