include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "Respite: no C++ compiler, so the tests of respite.hpp will fail")
  return()
endif()
enable_language(CXX)

get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options};-Wold-style-cast")

respite_find(sqlite3)
respite_tool(cxx-cases SOURCES cases.cpp
             LINK respite-curl-static respite-config-static respite-ledger-static PkgConfig::sqlite3)
set_target_properties(cxx-cases PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
