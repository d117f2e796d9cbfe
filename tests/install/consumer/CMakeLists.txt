# Someone else's project, which gets Respite from git if RESPITE_GIT is set, or else as installed.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)

if(RESPITE_GIT)
  include(FetchContent)
  FetchContent_Declare(respite GIT_REPOSITORY ${RESPITE_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(respite)
else()
  find_package(respite 0.1 REQUIRED COMPONENTS curl config ledger)
endif()

add_executable(shared main.c)
target_link_libraries(shared respite::curl respite::config respite::ledger)
add_executable(static main.c)
target_link_libraries(static respite::curl_static respite::config_static respite::ledger_static)
