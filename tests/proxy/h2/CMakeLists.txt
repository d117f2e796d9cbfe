foreach(name liveness outbound screen)
  respite_test(test_h2_${name} SOURCES test_${name}.c LINK respite-proxy)
endforeach()
