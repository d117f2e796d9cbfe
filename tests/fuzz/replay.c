/* Stands in for libFuzzer: gives the target each file that is named, once. */
#include "fuzz/fuzz.h"

#include <sys/stat.h>

static void replay(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fstat(fileno(file), &status) == 0 && status.st_size > 0);
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size); /* No byte to spare, so that a sanitizer sees an overrun. */
    REQUIRE(data && fread(data, 1, size, file) == size && fclose(file) == 0);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int count, char **arguments)
{
    REQUIRE(count > 1);
    for (int i = 1; i < count; i++)
        replay(arguments[i]);
    return 0;
}
