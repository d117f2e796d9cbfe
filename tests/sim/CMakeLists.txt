respite_test(test-sim-structures SOURCES structures.c LINK respite-sim)
