find_package(GTest REQUIRED)

# tether_add_test(NAME SOURCES FILES... [LIBRARIES TARGETS...])
# A GoogleTest program that CTest runs as one test. Its own code is not optimised, to build quickly.
function(tether_add_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  # Only the product's programs belong in bin/.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()

# Builds each library under `folder` that has generated sources, as part of `generated_code`.
function(tether_collect_generated folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    if(sources MATCHES "\\.pb\\.h")
      add_dependencies(generated_code ${target})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    tether_collect_generated("${subfolder}")
  endforeach()
endfunction()

# What must exist before clang-tidy can read our sources.
add_custom_target(generated_code)
tether_collect_generated("${PROJECT_SOURCE_DIR}")
