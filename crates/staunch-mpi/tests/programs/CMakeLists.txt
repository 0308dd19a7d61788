cmake_minimum_required(VERSION 3.16)
project(pair C CXX)
find_package(MPI 5.0 REQUIRED)

add_executable(pair-c pair.c)
target_link_libraries(pair-c MPI::MPI_C)

configure_file(pair.c pair.cpp COPYONLY)
add_executable(pair-c++ pair.cpp)
target_link_libraries(pair-c++ MPI::MPI_CXX)
