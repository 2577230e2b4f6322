# A project of its own, for an installed Shoal:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   build/check_gate build/gate.so
cmake_minimum_required(VERSION 3.25)
project(own_layer LANGUAGES CXX)

find_package(shoal REQUIRED)

shoal_add_plugin(gate gate.cu)

add_executable(check_gate check_gate.cpp)
target_link_libraries(check_gate PRIVATE shoal::shoal)
