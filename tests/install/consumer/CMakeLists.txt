cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(shoal 0.1 REQUIRED)

add_executable(retrieve retrieve.cpp)
target_link_libraries(retrieve PRIVATE shoal::engine)

add_executable(retrieve_with_everything retrieve.cpp)
target_link_libraries(retrieve_with_everything PRIVATE shoal::shoal)
