cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(cogo 99 QUIET)
if(cogo_FOUND)
  message(FATAL_ERROR "cogo ${cogo_VERSION} was taken for version 99")
endif()
find_package(cogo 0.1 REQUIRED)

foreach(library cogo cogo_static core core_static)
  add_executable(${library} server.c)
  target_link_libraries(${library} PRIVATE cogo::${library})
endforeach()
target_compile_definitions(cogo PRIVATE USE_HOOKS)
target_compile_definitions(cogo_static PRIVATE USE_HOOKS)

add_executable(libco libco.c)
target_link_libraries(libco PRIVATE cogo::libco)

add_executable(run threads.c)
target_link_libraries(run PRIVATE cogo::run)
