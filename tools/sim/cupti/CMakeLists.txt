# For tests. It has a folder of its own, so a program gets it only by asking.
if(CUGATE_TESTS)
  add_library(sim_cupti SHARED cupti.cpp)
  target_include_directories(sim_cupti SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(sim_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${CUDAToolkit_VERSION_MAJOR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cugate/sim/cupti)
endif()
