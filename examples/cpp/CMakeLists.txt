# cmake -B build -Dgdcore_DIR="$(python -m gdcore --cmake-dir)" && cmake --build build && build/circle
cmake_minimum_required(VERSION 3.21)
project(circle LANGUAGES CXX)

set(GDCORE_TARGET gdcore::gdcore CACHE STRING "gdcore::gdcore or gdcore::static")
find_package(gdcore 0.1 REQUIRED)

add_executable(circle circle.cpp)
target_compile_features(circle PRIVATE cxx_std_17)
target_link_libraries(circle PRIVATE ${GDCORE_TARGET})

# Windows has no run-time search path, so the library goes beside the program.
if(WIN32 AND GDCORE_TARGET STREQUAL "gdcore::gdcore")
  add_custom_command(TARGET circle POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_RUNTIME_DLLS:circle> $<TARGET_FILE_DIR:circle>
    COMMAND_EXPAND_LISTS)
endif()
