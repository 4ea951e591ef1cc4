# Catch2's macros are slow to optimise, and nothing here is timed.
add_compile_options(-O0)

find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
else()
  add_library(catch_main INTERFACE)
  target_link_libraries(catch_main INTERFACE Catch2::Catch2WithMain)
endif()

# Each folder here tests the library of the same name, as the program unit_NAME.
add_custom_target(unit_tests)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(name IN LISTS entries)
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${name})
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
    add_executable(unit_${name} ${sources})
    target_link_libraries(unit_${name} PRIVATE cugate_${name} catch_main)
    set_target_properties(unit_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(unit_tests unit_${name})
    add_test(NAME unit_${name} COMMAND unit_${name})
  endif()
endforeach()
# What the log writes is checked with the command's reader.
target_link_libraries(unit_log PRIVATE cugate_records)
