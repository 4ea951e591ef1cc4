file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cugate_demo ${sources})
target_include_directories(cugate_demo PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/shim/include)
# The simulated driver stands in for libcuda.so.1 at link time. With no run path, the loader takes the machine's own.
target_link_libraries(cugate_demo PRIVATE sim_cuda Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(cugate_demo PRIVATE -static-libstdc++)
set_target_properties(cugate_demo PROPERTIES OUTPUT_NAME probe SKIP_BUILD_RPATH ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cugate/demo)
# The program's name chooses its role. The log names a program by its file, so these links are hard ones.
foreach(role server batch stream cache newcomer)
  add_custom_command(TARGET cugate_demo POST_BUILD COMMAND ln -f probe ${role}
                     WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cugate/demo)
endforeach()
