# The doubles stand in for the loop, the telemetry and the ledger's threads, so the linker takes
# none of those from the libraries.
foreach(name examples random)
  respite_test(test_exchange_${name} SOURCES test_${name}.c rig.c doubles.c
               LINK respite-proxy failing-alloc)
  target_link_options(test_exchange_${name} PRIVATE LINKER:--wrap=pthread_mutex_lock)
endforeach()
