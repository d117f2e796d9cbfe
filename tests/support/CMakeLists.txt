respite_find(libcares)
add_library(mock-resolver MODULE mock_resolver.c)
set_target_properties(mock-resolver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
target_link_libraries(mock-resolver PRIVATE PkgConfig::libcares ${CMAKE_DL_LIBS})
# It is loaded ahead of any sanitizer's runtime, and also into shells that have none.
target_compile_options(mock-resolver PRIVATE -fno-sanitize=all)
target_link_options(mock-resolver PRIVATE -fno-sanitize=all)
