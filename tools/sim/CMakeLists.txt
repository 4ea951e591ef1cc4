# The simulated driver: sim_cuda (libcuda.so.1) and sim_nvml (libnvidia-ml.so.1).

# sim_table(OUTPUT HEADER PATTERN ROW): one ROW for each line of a CUDA header that matches PATTERN.
function(sim_table output header pattern row)
  find_file(CUGATE_SIM_${output}_HEADER ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ ${CUGATE_SIM_${output}_HEADER} text)
  string(REGEX MATCHALL "${pattern}" rows "${text}")
  list(TRANSFORM rows REPLACE "${pattern}" "${row}")
  list(JOIN rows "\n" rows)
  file(CONFIGURE OUTPUT ${output}.inc CONTENT "${rows}\n")
endfunction()
sim_table(versions cudaTypedefs.h "\\*PFN_(cu[A-Za-z0-9]+)_v([0-9]+)([_a-z]*)\\)" "{\"\\1\", \\2, \"\\3\"},")
sim_table(errors cuda.h "\n +(CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+) += " "{\\1, \"\\1\"},")

file(GLOB common CONFIGURE_DEPENDS common/*.cpp)
file(GLOB driver CONFIGURE_DEPENDS core/*.cpp api/*.cpp)
add_library(sim_common OBJECT ${common})
add_library(sim_cuda SHARED ${driver} $<TARGET_OBJECTS:sim_common>)
add_library(sim_nvml SHARED nvml.cpp $<TARGET_OBJECTS:sim_common>)

foreach(target sim_common sim_cuda sim_nvml)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()
target_include_directories(sim_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# This makes cuda.h declare every version and flavour of a call under its exported name.
target_compile_definitions(sim_cuda PRIVATE __CUDA_API_VERSION_INTERNAL)

foreach(target sim_cuda sim_nvml)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:-Bsymbolic,-z,nodelete,-z,defs
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cugate/sim)
endforeach()
# core/ioctl_import.cpp needs `ioctl` to be an import through the PLT, bound at load.
set_source_files_properties(core/channels.cpp PROPERTIES COMPILE_OPTIONS -fplt)
target_link_options(sim_cuda PRIVATE LINKER:-z,now,-z,relro)
set_target_properties(sim_cuda PROPERTIES OUTPUT_NAME cuda)
set_target_properties(sim_nvml PROPERTIES OUTPUT_NAME nvidia-ml)

add_subdirectory(cupti)
