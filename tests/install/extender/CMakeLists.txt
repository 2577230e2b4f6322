cmake_minimum_required(VERSION 3.25)
project(extender LANGUAGES CXX)

find_package(shoal 0.1 REQUIRED)

shoal_add_plugin(public_names public_names.cu)

add_executable(check_types check_types.cpp)
target_link_libraries(check_types PRIVATE shoal::shoal)

add_executable(retrieve ../consumer/retrieve.cpp)
target_link_libraries(retrieve PRIVATE shoal::engine)
