# Compiler and linker settings that all targets share.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Most of a file's time in the compiler, and in clang-tidy, goes into the headers that it shares with
# its neighbours. So several are compiled as one, and their private names must differ.
option(CMAKE_UNITY_BUILD "Compile several source files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
# Most of tether's time goes to the kernel and to its libraries, where -O2 would only slow the build.
# The targets that run for each task, or work through much data, ask for it with tether_optimize().
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

function(tether_optimize)
  if(NOT TETHER_SANITIZE)
    set_property(TARGET ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(posix_spawn_file_actions_addclosefrom_np spawn.h TETHER_HAS_GLIBC_2_34)
if(NOT TETHER_HAS_GLIBC_2_34
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12))
  message(FATAL_ERROR "Building tether needs GCC 12 and glibc 2.34, or later ones. On an older "
                      "system use the tarball: see docs/install.md.")
endif()

if(TETHER_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set(PKG_CONFIG_ARGN --static)
endif()
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# fmt is used as headers: its shared library would bring a second C++ runtime into programs that
# have their own linked in. To compile all of it again costs each file 3 s, so common/fmt.cc does
# that once, for the version whose parts it knows.
find_path(FMT_INCLUDE fmt/format.h REQUIRED)
include_directories(SYSTEM "${FMT_INCLUDE}")
file(STRINGS "${FMT_INCLUDE}/fmt/core.h" is_fmt_9 REGEX "^#define FMT_VERSION 901")
if(NOT is_fmt_9)
  add_compile_definitions(FMT_HEADER_ONLY)
endif()

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these inside std::string and std::optional, on correct code.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

if(TETHER_WERROR)
  add_compile_options(-Werror)
endif()

if(TETHER_SANITIZE)
  # NDEBUG stays: it changes the layout of types in Debian's gRPC and Abseil.
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -DNDEBUG")
  # At -Og, GCC does not see that msgpack's own operator new calls malloc.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS -Wno-mismatched-new-delete)
  add_link_options(-fsanitize=address,undefined)
endif()
