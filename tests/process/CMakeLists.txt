# Small programs that the process tests run. They link the simulated driver, or none, and never cugate.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})
link_libraries(${CMAKE_DL_LIBS})

foreach(name linked early_and_late cancelled)
  add_executable(${name} programs/${name}.c)
  target_link_libraries(${name} PRIVATE sim_cuda Threads::Threads)
endforeach()
add_library(constructor SHARED programs/constructor.c)
target_link_libraries(constructor PRIVATE sim_cuda)
target_link_libraries(early_and_late PRIVATE constructor)

foreach(name lookups interposer profiler)
  add_library(${name} SHARED programs/${name}.c)
endforeach()
add_library(lookups_too SHARED programs/lookups.c)
target_compile_options(interposer PRIVATE -O2)

# For the tests of faults. The referee alone reads the board, so it links the code for that.
add_executable(actor programs/actor.c)
target_link_libraries(actor PRIVATE sim_cuda cugate_api Threads::Threads)
add_library(tripwire SHARED programs/tripwire.c)
add_executable(referee programs/referee.cpp)
target_link_libraries(referee PRIVATE cugate_board)
target_compile_options(referee PRIVATE -O0)

foreach(runtime cudart cudart_static)
  add_executable(with_${runtime} programs/runtime.c)
  target_link_libraries(with_${runtime} PRIVATE CUDA::${runtime} stdc++)
endforeach()

file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cuda_include_dirs "${CUDAToolkit_INCLUDE_DIRS}")
