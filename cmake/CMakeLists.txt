# Builds one static library of C++: a dialect from its TableGen file, or the
# bridge. The ge-dialect-build crate drives this from a build script.
#
#   GE_LIBRARY      the library's name
#   GE_LLVM_PREFIX  where LLVM and MLIR are installed
#   GE_DIALECT_*    see Dialect.cmake; without them, the bridge is built
cmake_minimum_required(VERSION 3.20)
project(ge CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# This code only parses, prints and forwards, so compile time matters most.
set(CMAKE_CXX_FLAGS_DEBUG "-O0")
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Sources are compiled from the build folder, so that no path of the checkout
# reaches the compiler and ccache can share its work between checkouts.
set(GE_DIALECTS ${CMAKE_CURRENT_SOURCE_DIR}/../dialects)
if(GE_DIALECT_FILE)
  include(Dialect.cmake)
else()
  configure_file(${GE_DIALECTS}/Bridge.cpp Bridge.cpp COPYONLY)
  add_library(${GE_LIBRARY} STATIC ${CMAKE_BINARY_DIR}/Bridge.cpp)
endif()

target_include_directories(${GE_LIBRARY} SYSTEM PRIVATE ${GE_LLVM_PREFIX}/include)
target_compile_definitions(${GE_LIBRARY} PRIVATE NDEBUG)
target_compile_options(${GE_LIBRARY} PRIVATE -g0 -fno-exceptions)
install(TARGETS ${GE_LIBRARY} ARCHIVE DESTINATION lib)
