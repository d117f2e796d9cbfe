respite_test(test_h2_liveness SOURCES test_liveness.c ${PROJECT_SOURCE_DIR}/src/proxy/h2/liveness.c)
