find_package(CLI11 REQUIRED)

add_subdirectory(text)
add_subdirectory(passwd)
add_subdirectory(records)
add_subdirectory(live)
add_subdirectory(manual)
add_subdirectory(top)
add_subdirectory(report)
add_subdirectory(ucx)
add_subdirectory(doctor)
add_subdirectory(setup)

set(default_config_file ${PROJECT_SOURCE_DIR}/config/examples/default.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${default_config_file})
file(READ ${default_config_file} default_config)
file(CONFIGURE OUTPUT default_config.inc CONTENT "R\"toml(@default_config@)toml\"\n" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp common/*.cpp)
add_executable(cugate_command ${sources})
set_target_properties(cugate_command PROPERTIES OUTPUT_NAME cugate)
target_include_directories(cugate_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cugate_command PRIVATE cugate_config cugate_log cugate_records cugate_live cugate_top
                      cugate_report cugate_ucx cugate_doctor cugate_manual cugate_setup CLI11::CLI11)
# A copy of the build then runs on a machine with an older libstdc++.
target_link_options(cugate_command PRIVATE -static-libstdc++ -static-libgcc)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
