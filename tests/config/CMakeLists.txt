foreach(name document config route)
  respite_test(test-config-${name} SOURCES test_${name}.c LINK respite-config-static)
endforeach()
respite_test(test-config-memory SOURCES test_memory.c LINK respite-config-static failing-alloc)
