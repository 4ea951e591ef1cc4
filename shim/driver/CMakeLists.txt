cugate_folder(driver cugate_base ${CMAKE_DL_LIBS})
target_include_directories(cugate_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
