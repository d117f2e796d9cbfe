file(GLOB sources CONFIGURE_DEPENDS *.c)
respite_find(jansson)
add_executable(respite-cli ${sources})
set_target_properties(respite-cli PROPERTIES OUTPUT_NAME respite)
target_link_libraries(respite-cli PRIVATE respite-proxy respite-sim respite-check respite-curl-static
                      respite-config-static respite-ledger-static PkgConfig::jansson)
