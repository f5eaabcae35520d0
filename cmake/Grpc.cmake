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

# Debian has gRPC as static archives too, and conda-forge has not.
list(GET GRPC_LINK_LIBRARIES 0 grpc_library)
cmake_path(GET grpc_library PARENT_PATH grpc_folder)
if(EXISTS "${grpc_folder}/libgrpc++.a")
  set(grpc_has_archives ON)
endif()

# Sets `out` to the static archive of each of gRPC's libraries that has one. The C library's parts,
# and the libraries that get security updates, are left to the linker, which prefers shared ones.
function(tether_prefer_static out)
  set(names ${ARGN})
  list(REMOVE_DUPLICATES names)
  set(found "")
  foreach(name IN LISTS names)
    set(archive "${grpc_folder}/lib${name}.a")
    if(grpc_has_archives AND EXISTS "${archive}"
       AND NOT name MATCHES "^(dl|rt|m|pthread|atomic|ssl|crypto|z)$")
      list(APPEND found "${archive}")
    else()
      list(APPEND found "-l${name}")
    endif()
  endforeach()
  if(NOT grpc_has_archives)
    list(APPEND found "-L${grpc_folder}" ${GRPC_LINK_LIBRARIES})
  endif()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

# The programs that load no shared library at all; deploy/static/ links them. To load OpenSSL and
# the C library is a quarter of a short command, and the loader's pages a quarter of a keeper.
if(TETHER_STATIC)
  set(tether_static_programs ${tether_programs})
elseif(grpc_has_archives AND NOT TETHER_SANITIZE AND NOT TETHER_PIE)
  set(tether_static_programs tether tether-keeper)
endif()

# Links the C++ runtime into the others, unless shared libraries bring their own. With -static-pie,
# these flags would switch the linker back to a shared C library.
add_library(tether_static_runtime INTERFACE)
if(grpc_has_archives AND NOT TETHER_SANITIZE)
  set(is_static "$<IN_LIST:$<TARGET_PROPERTY:NAME>,${tether_static_programs}>")
  target_link_options(tether_static_runtime INTERFACE
                      "$<$<NOT:${is_static}>:-static-libstdc++;-static-libgcc>")
endif()

add_library(tether_grpc_static INTERFACE)
if(grpc_has_archives)
  tether_prefer_static(grpc_archives ${GRPC_STATIC_LIBRARIES})
  list(JOIN grpc_archives "," grpc_archives)
  set(CMAKE_LINK_GROUP_USING_RESCAN "LINKER:--start-group" "LINKER:--end-group")
  target_link_libraries(tether_grpc_static INTERFACE "$<LINK_GROUP:RESCAN,${grpc_archives}>")
else()
  target_link_libraries(tether_grpc_static INTERFACE PkgConfig::GRPC)
endif()
target_link_libraries(tether_grpc_static INTERFACE tether_static_runtime Threads::Threads)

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
