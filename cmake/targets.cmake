# The kinds of target that this project builds.

# respite_find(PACKAGE...): makes PkgConfig::PACKAGE of each pkg-config name.
function(respite_find)
  foreach(package ${ARGN})
    if(NOT TARGET PkgConfig::${package})
      pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
    endif()
  endforeach()
endfunction()

# respite_library(NAME ...): an installed library, as respite::ALIAS and respite::ALIAS_static.
function(respite_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ALIAS;ABOUT" "FOLDERS;HEADERS;PACKAGES;PUBLIC_PACKAGES")
  list(TRANSFORM arg_FOLDERS REPLACE "(.+)" "src/\\1/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(NOT sources)
    return()
  endif()
  respite_find(${arg_PACKAGES} ${arg_PUBLIC_PACKAGES})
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

  if(NOT name STREQUAL respite)
    # librespite exports its public API alone, so the other shared libraries take the internal
    # functions that they need from its archive, and hide them. Those hold no global state.
    target_link_libraries(${name} PUBLIC respite PRIVATE respite-static)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
    target_link_libraries(${name}-static PUBLIC respite-static)
  endif()
endfunction()

# respite_part(NAME LIBRARY...): the C files of this folder, as a part of the `respite` program.
function(respite_part name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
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

# respite_test(NAME SOURCES ... LINK ...): a cmocka program that ctest runs.
function(respite_test name)
  respite_tool(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()
