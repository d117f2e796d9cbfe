# These take a ledger's location, so test_ledger_store.py runs them, once for each database.
respite_tool(ledger-store-test SOURCES store_test.c harness.c
             LINK respite-ledger-static PkgConfig::cmocka)
respite_tool(ledger-memory-test SOURCES memory_test.c harness.c
             LINK respite-ledger-static failing-alloc PkgConfig::cmocka)

# Preloaded into the programs under test, where it must not start a sanitizer of its own.
add_library(ledger-faults MODULE faults.c)
set_target_properties(ledger-faults PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
target_compile_options(ledger-faults PRIVATE -fno-sanitize=all)
target_link_options(ledger-faults PRIVATE -fno-sanitize=all)
target_link_libraries(ledger-faults PRIVATE ${CMAKE_DL_LIBS})
