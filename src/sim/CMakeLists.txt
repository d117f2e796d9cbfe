respite_find(jansson)
respite_part(respite-sim respite-config-static PkgConfig::jansson m)

# Each file in scenarios/ becomes a row of sim_builtins.
file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scenarios})
set(rows "")
foreach(scenario ${scenarios})
  get_filename_component(name ${scenario} NAME_WE)
  file(READ ${scenario} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  string(APPEND rows "    {\"${name}\", (const char[]){${bytes}0}},\n")
endforeach()
file(CONFIGURE OUTPUT builtin.c CONTENT
     "#include \"sim/scenario/builtin.h\"\n\nconst sim_builtin sim_builtins[] = {\n${rows}    {0, 0}};\n")
target_sources(respite-sim PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/builtin.c)
