respite_find(jansson libnghttp2)

# On x86 GCC would clear each request's structs with `rep stos`, which is slow to start.
add_compile_options(-fno-builtin-memset)

# Debian 12 ships llhttp as C sources, and later systems as a library.
pkg_check_modules(libllhttp QUIET IMPORTED_TARGET GLOBAL libllhttp)
if(libllhttp_FOUND)
  set(llhttp PkgConfig::libllhttp)
else()
  find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp REQUIRED)
  find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
  set(llhttp respite-llhttp)
  add_library(${llhttp} STATIC ${LLHTTP_SOURCE_DIR}/llhttp.c ${LLHTTP_SOURCE_DIR}/api.c
              ${LLHTTP_SOURCE_DIR}/http.c)
  target_include_directories(${llhttp} SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
  target_compile_definitions(${llhttp} PUBLIC LLHTTP_STRICT_MODE=1)
  target_compile_options(${llhttp} PRIVATE -w)
  set_target_properties(${llhttp} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

respite_part(respite-proxy ${llhttp} respite-io respite-check respite-ledger-service
             PkgConfig::jansson PkgConfig::libnghttp2)
