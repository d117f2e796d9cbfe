# Each file is a whole program, linked with whichever libraries it turns out to use.
respite_find(libpq libuv)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example-${name} ${source})
  target_link_options(example-${name} PRIVATE LINKER:--as-needed)
  target_link_libraries(example-${name} PRIVATE respite::curl_static respite::config_static
                        respite::ledger_static PkgConfig::libpq PkgConfig::libuv PkgConfig::sqlite3)
endforeach()
