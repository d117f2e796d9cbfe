cmake_minimum_required(VERSION 3.18)

file(STRINGS include/respite/respite.h version_line REGEX "#define RESPITE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(respite VERSION ${version} LANGUAGES C
        DESCRIPTION "Timeouts, retries and idempotency for service calls")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(RESPITE_PROGRAMS "Build the program and the examples, not only the libraries" ${top_level})
option(RESPITE_INSTALL "Add the rules for installing and packaging" ${top_level})
option(RESPITE_WERROR "Treat warnings as errors" OFF)
set(RESPITE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
if(top_level)
  option(BUILD_TESTING "Build the tests and benchmarks" ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/targets.cmake)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Everything but the tests and benchmarks.
add_custom_target(respite-product)

respite_library(respite ALIAS respite FOLDERS base policy engine/admission engine http idempotency HEADERS respite.h respite.hpp http.h
                ABOUT "Respite's engine: timeouts, retries, budget, breaker and limit")
respite_library(respite-curl ALIAS curl FOLDERS dns client/pool client HEADERS curl.h
                PUBLIC_PACKAGES libcurl PACKAGES libcares
                ABOUT "Respite's HTTP client, on libcurl")
if(TARGET respite-curl)
  # A C++ exception from a callback must run the client's cleanups, or it would leak a slot.
  target_compile_options(respite-curl-objects PRIVATE -fexceptions)
endif()
respite_library(respite-config ALIAS config FOLDERS config HEADERS config.h PACKAGES yaml-0.1
                ABOUT "Respite's policies, read from YAML")
respite_library(respite-ledger ALIAS ledger FOLDERS ledger ledger/sql HEADERS ledger.h transaction.h
                PACKAGES sqlite3 libpq libcrypto jansson
                ABOUT "Respite's ledger of idempotency keys, on SQLite and PostgreSQL")

if(RESPITE_PROGRAMS)
  foreach(folder src/check src/sim src/tune src/io src/ledger/service src/proxy src/cli examples examples/payments)
    add_subdirectory(${folder})
  endforeach()
  add_dependencies(respite-product respite-cli example-payments)
endif()

if(RESPITE_INSTALL)
  include(cmake/package.cmake)
endif()

if(top_level AND RESPITE_PROGRAMS AND BUILD_TESTING)
  enable_testing()
  respite_find(cmocka)
  file(GLOB lists CONFIGURE_DEPENDS tests/*/CMakeLists.txt tests/*/*/CMakeLists.txt
       bench/*/CMakeLists.txt)
  list(FILTER lists EXCLUDE REGEX "/tests/install/") # Projects of their own, which tests build.
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endif()
