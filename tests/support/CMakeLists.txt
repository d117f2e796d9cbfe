respite_find(libcares)
add_library(mock-resolver MODULE mock_resolver.c)
set_target_properties(mock-resolver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
target_link_libraries(mock-resolver PRIVATE PkgConfig::libcares ${CMAKE_DL_LIBS})
# It is loaded ahead of any sanitizer's runtime, and also into shells that have none.
target_compile_options(mock-resolver PRIVATE -fno-sanitize=all)
target_link_options(mock-resolver PRIVATE -fno-sanitize=all)

add_library(failing-alloc OBJECT failing_alloc.c)
target_include_directories(failing-alloc PRIVATE ..)
foreach(function malloc calloc realloc reallocarray aligned_alloc strdup strndup)
  target_link_options(failing-alloc INTERFACE LINKER:--wrap=${function})
endforeach()

add_library(call-counter MODULE call_counter.c)
set_target_properties(call-counter PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
target_link_libraries(call-counter PRIVATE ${CMAKE_DL_LIBS})
