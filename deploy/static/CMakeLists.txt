# What is linked into each fully static program, in place of the parts of the C library that would
# load the host's plug-ins.
add_library(tether_static_support STATIC EXCLUDE_FROM_ALL accounts.cc c_library.cc)
target_link_libraries(tether_static_support PRIVATE tether_common)

foreach(name getpwnam_r getpwuid_r getpwuid setpwent getpwent endpwent getgrnam_r getgrgid_r
             getgrgid getgrouplist getaddrinfo dlopen __clone3)
  target_link_options(tether_static_support INTERFACE "LINKER:--wrap=${name}")
endforeach()

foreach(program IN LISTS tether_static_programs)
  target_link_libraries(${program} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,tether_static_support>")
  get_target_property(is_pie ${program} POSITION_INDEPENDENT_CODE)
  # tools/dist.sh reads from the list of inputs whose notices are due.
  target_link_options(${program} PRIVATE $<IF:$<BOOL:${is_pie}>,-static-pie,-static>
                      "LINKER:--dependency-file=${PROJECT_BINARY_DIR}/${program}.inputs")
endforeach()
