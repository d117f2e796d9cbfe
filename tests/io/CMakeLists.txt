respite_test(test_socket SOURCES test_socket.c LINK respite-io)
