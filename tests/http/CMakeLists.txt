foreach(name answer request)
  respite_test(test_http_${name} SOURCES test_${name}.c ../engine/rig.c)
endforeach()
