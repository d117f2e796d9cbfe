foreach(name call budget breaker limit hedge endpoints properties threads metrics)
  respite_test(test_engine_${name} SOURCES test_${name}.c rig.c)
endforeach()
respite_test(test_engine_memory SOURCES test_memory.c LINK failing-alloc)
