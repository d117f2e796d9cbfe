respite_test(test-check-memory SOURCES test_memory.c LINK respite-check failing-alloc)
