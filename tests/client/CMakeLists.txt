tether_add_test(cli_test SOURCES line_shaper_test.cc options_test.cc parse_test.cc
                                 presentation_test.cc progress_test.cc screen_test.cc
                                 slurm_step_test.cc
                LIBRARIES tether_cli tether_proto tether_grpc_static)

tether_add_test(client_test SOURCES client_test.cc
                LIBRARIES tether_client tether_common tether_grpc_static)
# The library finds tetherd beside the program, or else in PATH.
target_compile_definitions(client_test PRIVATE TETHERD_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# As a user would compile it: leaving out fields of the public structs must raise no warning.
target_compile_options(client_test PRIVATE -Wmissing-field-initializers)
if(TARGET tetherd)
  add_dependencies(client_test tetherd)
endif()

tether_add_test(files_test SOURCES env_file_test.cc group_file_test.cc start_time_test.cc
                LIBRARIES tether_files tether_common)
# The end-to-end tests run these, and build no more than `programs`.
add_executable(scripted_member scripted_member.cc)
add_executable(pipeline "${PROJECT_SOURCE_DIR}/config/examples/pipeline.cc")
# This one is the first example of the library's manual.
set(manual "${PROJECT_SOURCE_DIR}/docs/library.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manual}")
file(READ "${manual}" manual_text)
string(REGEX MATCH "```cpp\n([^`]*)```" example "${manual_text}")
file(CONFIGURE OUTPUT library_example.inc CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(documented_member documented_member.cc)
target_include_directories(documented_member PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
foreach(program scripted_member pipeline documented_member)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_options(${program} PRIVATE -O0 -Wmissing-field-initializers)
  target_link_libraries(${program} PRIVATE tether_client tether_common tether_grpc_static)
  add_dependencies(programs ${program})
endforeach()
