file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
respite_find(jansson)
add_executable(respite-cli ${sources} ../main.c)
set_target_properties(respite-cli PROPERTIES OUTPUT_NAME respite)
target_link_libraries(respite-cli PRIVATE respite-proxy respite-tune respite-sim respite-check respite-curl-static
                      respite-config-static respite-ledger-static PkgConfig::jansson)

# Inlining across the proxy's files saves CPU on every request. The libraries are left out, since
# their archives are linked by other people's compilers.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline LANGUAGES C)
if(can_inline AND CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT RESPITE_SANITIZE AND
   NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  set_target_properties(respite-io respite-proxy respite-cli PROPERTIES
                        INTERPROCEDURAL_OPTIMIZATION ON)
  target_compile_options(respite-io PUBLIC -fno-plt) # Calls to libc then take one jump, not two.
endif()
