# Finds gRPC and Protobuf, and generates code from .proto files.
#
# Libraries link against `tether_grpc_headers` only, and each program picks the code itself:
#   tether_grpc_static   for our own programs: loading some sixty shared libraries would take
#                        several times as long as all the rest of `tether run -- true`
#   PkgConfig::GRPC      the shared libraries

pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

add_library(tether_grpc_headers INTERFACE)
target_include_directories(tether_grpc_headers SYSTEM INTERFACE ${GRPC_INCLUDE_DIRS})

# Sets `out` to the static archive of each library that has one. The C library's parts, and the
# libraries that get security updates, stay shared.
function(tether_prefer_static out)
  set(names ${ARGN})
  list(REMOVE_DUPLICATES names)
  set(found "")
  foreach(name IN LISTS names)
    if(NOT name MATCHES "^(dl|rt|m|pthread|atomic|ssl|crypto|z)$")
      find_library(TETHER_ARCHIVE_${name} "lib${name}.a" HINTS ${GRPC_STATIC_LIBRARY_DIRS})
      mark_as_advanced(TETHER_ARCHIVE_${name})
    endif()
    if(TETHER_ARCHIVE_${name})
      list(APPEND found "${TETHER_ARCHIVE_${name}}")
    else()
      list(APPEND found "-l${name}")
    endif()
  endforeach()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

tether_prefer_static(grpc_archives ${GRPC_STATIC_LIBRARIES})
list(JOIN grpc_archives "," grpc_archives)
set(CMAKE_LINK_GROUP_USING_RESCAN "LINKER:--start-group" "LINKER:--end-group")
add_library(tether_grpc_static INTERFACE)
target_link_libraries(tether_grpc_static INTERFACE
                      "$<LINK_GROUP:RESCAN,${grpc_archives}>" Threads::Threads)
if(NOT TETHER_SANITIZE)
  target_link_options(tether_grpc_static INTERFACE -static-libstdc++ -static-libgcc)
endif()

# tether_add_proto(TARGET ROOT DIR FILES... [SERVICES FILES...])
# Makes a static library of the generated code. Files are named relative to ROOT.
function(tether_add_proto target)
  cmake_parse_arguments(arg "" "ROOT" "FILES;SERVICES" ${ARGN})
  set(out "${PROJECT_BINARY_DIR}/generated")
  file(MAKE_DIRECTORY "${out}")
  set(inputs ${arg_FILES} ${arg_SERVICES})
  list(TRANSFORM inputs PREPEND "${arg_ROOT}/")
  set(sources "")
  foreach(file IN LISTS arg_FILES arg_SERVICES)
    string(REGEX REPLACE "\\.proto$" "" stem "${out}/${file}")
    set(outputs "${stem}.pb.cc" "${stem}.pb.h")
    set(flags "--cpp_out=${out}")
    if(file IN_LIST arg_SERVICES)
      list(APPEND outputs "${stem}.grpc.pb.cc" "${stem}.grpc.pb.h")
      list(APPEND flags "--grpc_out=${out}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}")
    endif()
    add_custom_command(OUTPUT ${outputs} DEPENDS ${inputs} VERBATIM
                       COMMAND "${PROTOC}" -I "${arg_ROOT}" ${flags} "${arg_ROOT}/${file}")
    list(APPEND sources ${outputs})
  endforeach()
  add_library(${target} STATIC ${sources})
  target_compile_options(${target} PRIVATE -w -O1)
  # Generated files share their private names.
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${target} SYSTEM PUBLIC "$<BUILD_INTERFACE:${out}>")
  target_link_libraries(${target} PUBLIC "$<BUILD_INTERFACE:tether_grpc_headers>")
endfunction()
