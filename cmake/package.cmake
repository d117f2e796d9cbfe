# What is installed besides the libraries: the CMake package, the program with its manual and
# system files, and the Debian package of it all.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/respite)
get_property(packages GLOBAL PROPERTY RESPITE_PACKAGES)
configure_package_config_file(cmake/respite-config.cmake.in respite-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(respite-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT respite NAMESPACE respite:: FILE respite-targets.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/respite-config.cmake
        ${PROJECT_BINARY_DIR}/respite-config-version.cmake DESTINATION ${package_dir})

if(NOT RESPITE_PROGRAMS)
  return()
endif()

# write_help(FILE DESTINATION WORD...): installs what `respite help WORD...` prints.
function(write_help file destination)
  set(path ${PROJECT_BINARY_DIR}/share/${file})
  add_custom_command(OUTPUT ${path} COMMAND respite-cli help ${ARGN} > ${path} DEPENDS respite-cli)
  set_property(TARGET respite-help APPEND PROPERTY SOURCES ${path})
  install(FILES ${path} DESTINATION ${destination})
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
add_custom_target(respite-help ALL)
write_help(respite ${CMAKE_INSTALL_DATADIR}/bash-completion/completions bash)
write_help(respite.1 ${CMAKE_INSTALL_MANDIR}/man1 man)
foreach(command call run proxy ledger check sim tune)
  write_help(respite-${command}.1 ${CMAKE_INSTALL_MANDIR}/man1 man ${command})
endforeach()
add_dependencies(respite-product respite-help)

install(TARGETS respite-cli)
install(FILES packaging/respite.service packaging/respite.socket DESTINATION lib/systemd/system)
install(FILES packaging/respite.yaml packaging/prometheus/respite.rules.yml packaging/grafana/respite.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/respite)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(top_level)
  set(CPACK_PACKAGE_CONTACT "The Respite authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
  string(CONCAT CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "A C library, a libcurl client, a ledger of idempotency keys, a sidecar proxy, a plan\n"
      "checker and a simulator, all on one engine.")
  include(CPack)
endif()
