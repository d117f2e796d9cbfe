respite_tool(bench-relay SOURCES relay.c)

add_library(bench-reno MODULE reno.c)
set_target_properties(bench-reno PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
