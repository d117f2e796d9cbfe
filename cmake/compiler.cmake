# Flags for everything in this project. They do not reach a project that includes it.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes
  -Wmissing-prototypes -Wvla -Wno-missing-field-initializers -fstack-protector-strong
  -fno-semantic-interposition
  -fno-strict-aliasing) # A respite_call is opaque storage for another type.
add_link_options(LINKER:-z,relro,-z,now)

if(RESPITE_WERROR)
  add_compile_options(-Werror)
endif()
if(RESPITE_SANITIZE)
  add_compile_options(-fsanitize=${RESPITE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RESPITE_SANITIZE})
endif()
if(RESPITE_SANITIZE MATCHES address)
  add_compile_definitions(RSP_CHECKS_ADDRESSES) # GCC and Clang have no macro in common for it.
endif()
