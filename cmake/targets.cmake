# The kinds of target that this project builds.

# respite_find(PACKAGE...): makes PkgConfig::PACKAGE of each pkg-config name.
function(respite_find)
  foreach(package ${ARGN})
    if(NOT TARGET PkgConfig::${package})
      pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
    endif()
  endforeach()
endfunction()

# Installs the library that respite_library() is making, with its headers and pkg-config file.
function(respite_install_library)
  if(NOT RESPITE_INSTALL)
    return()
  endif()
  set(requires ${arg_PUBLIC_PACKAGES})
  if(NOT name STREQUAL respite)
    list(PREPEND requires "respite = ${PROJECT_VERSION}")
  endif()
  list(JOIN requires ", " requires)
  list(JOIN arg_PACKAGES ", " requires_private)
  # Relative to the file itself, so that it is right under `cmake --install --prefix` too.
  file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)

  list(TRANSFORM arg_HEADERS PREPEND include/respite/)
  install(TARGETS ${name} ${name}-static EXPORT respite)
  install(FILES ${arg_HEADERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/respite)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Has librespite.so export its private functions too, under a version of their own.
function(respite_export_engine)
  list(TRANSFORM arg_FOLDERS REPLACE "(.+)" "src/\\1/*.h" OUTPUT_VARIABLE patterns)
  file(GLOB headers CONFIGURE_DEPENDS ${patterns} include/respite/*.h)
  set(script ${PROJECT_BINARY_DIR}/private-version.map)
  set(writer ${PROJECT_SOURCE_DIR}/cmake/private-version.cmake)
  add_custom_command(OUTPUT ${script} DEPENDS ${headers} ${writer} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${script} "-DHEADERS=${headers}" -P ${writer})
  target_sources(respite PRIVATE ${script})
  target_link_options(respite PRIVATE LINKER:--version-script=${script} LINKER:-Bsymbolic-functions)
  target_compile_definitions(respite PRIVATE RSP_IS_SHARED)
  set_target_properties(respite PROPERTIES LINK_DEPENDS ${script})
  set_target_properties(respite respite-objects PROPERTIES C_VISIBILITY_PRESET default)
  foreach(target respite respite-static)
    target_sources(${target} PRIVATE src/base/libraries.c)
    target_include_directories(${target} PRIVATE include src)
  endforeach()
endfunction()

# Has the library that respite_library() is making use librespite's engine, and no copy of it.
function(respite_import_engine)
  configure_file(cmake/shares-engine.c.in ${name}-shares-engine.c @ONLY)
  target_sources(${name} PRIVATE ${PROJECT_BINARY_DIR}/${name}-shares-engine.c)
  target_link_libraries(${name} PUBLIC respite)
  target_link_libraries(${name}-static PUBLIC respite-static)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
endfunction()

# respite_library(NAME ...): a library, as respite::ALIAS and respite::ALIAS_static. When the
# programs are not being built, one whose packages are missing is left out.
function(respite_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ALIAS;ABOUT" "FOLDERS;HEADERS;PACKAGES;PUBLIC_PACKAGES")
  list(TRANSFORM arg_FOLDERS REPLACE "(.+)" "src/\\1/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/src/base/libraries\\.c$") # It differs in the shared library.
  set(packages ${arg_PACKAGES} ${arg_PUBLIC_PACKAGES})
  if(packages AND NOT RESPITE_PROGRAMS)
    pkg_check_modules(for_${arg_ALIAS} QUIET ${packages})
    if(NOT for_${arg_ALIAS}_FOUND)
      message(STATUS "Respite: leaving out respite::${arg_ALIAS}, which needs ${packages}")
      return()
    endif()
  endif()
  respite_find(${packages})
  set_property(GLOBAL APPEND PROPERTY RESPITE_PACKAGES ${packages})
  list(TRANSFORM arg_PACKAGES PREPEND PkgConfig:: OUTPUT_VARIABLE private)
  list(TRANSFORM arg_PUBLIC_PACKAGES PREPEND PkgConfig:: OUTPUT_VARIABLE public)

  add_library(${name}-objects OBJECT ${sources})
  target_include_directories(${name}-objects PRIVATE include src)
  target_link_libraries(${name}-objects PRIVATE ${private} ${public})

  add_library(${name} SHARED $<TARGET_OBJECTS:${name}-objects>)
  add_library(${name}-static STATIC $<TARGET_OBJECTS:${name}-objects>)
  add_library(respite::${arg_ALIAS} ALIAS ${name})
  add_library(respite::${arg_ALIAS}_static ALIAS ${name}-static)
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${arg_ALIAS} VERSION ${PROJECT_VERSION}
                        SOVERSION 0)
  set_target_properties(${name}-static PROPERTIES EXPORT_NAME ${arg_ALIAS}_static
                        OUTPUT_NAME ${name})
  foreach(target ${name} ${name}-static)
    target_include_directories(${target} INTERFACE
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} PUBLIC ${public} PRIVATE ${private} Threads::Threads)
  endforeach()

  if(name STREQUAL respite)
    respite_export_engine()
  else()
    respite_import_engine()
  endif()
  add_dependencies(respite-product ${name} ${name}-static)
  respite_install_library()
endfunction()

# respite_part(NAME LIBRARY...): the C files of this folder, as a part of the `respite` program.
function(respite_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC respite-static ${ARGN})
endfunction()

# respite_tool(NAME SOURCES ... LINK ...): a benchmark or a test's helper, built into tools/.
function(respite_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LINK} respite-static)
endfunction()

# respite_test(NAME SOURCES ... LINK ...): a cmocka program that ctest runs. It is labelled with
# its folder, and with "threads" if it or the ledger may start one.
function(respite_test name)
  respite_tool(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE PkgConfig::cmocka)
  # cmocka 2 deprecates names whose replacements cmocka 1 lacks.
  target_compile_options(${name} PRIVATE -Wno-deprecated-declarations)
  add_test(NAME ${name} COMMAND ${name})
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  file(RELATIVE_PATH labels ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(source ${arg_SOURCES})
    file(STRINGS ${source} starts_thread REGEX "pthread_create")
    if(starts_thread OR arg_LINK MATCHES ledger)
      list(APPEND labels threads)
    endif()
  endforeach()
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS "${labels}")
endfunction()
