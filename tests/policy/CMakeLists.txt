foreach(name settings backoff)
  respite_test(test_policy_${name} SOURCES test_${name}.c ../engine/rig.c)
endforeach()
