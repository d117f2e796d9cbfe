respite_test(test-h1-outbound SOURCES test_outbound.c LINK respite-proxy)
