# Builds the C++ kernels. pip runs this; to rebuild them inside a checkout:
#   cmake -S cmake -B build && cmake --build build && cmake --install build --prefix .
cmake_minimum_required(VERSION 3.18)
project(deployrt_kernels LANGUAGES NONE)

option(DEPLOYRT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# A missing compiler must not fail the install: NumPy can do the kernels' work.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles(
    "#include <optional>\nnamespace a::b {}\nint main() { return std::optional<int>().value_or(0); }"
    HAS_CXX17)
endif()
if(NOT HAS_CXX17)
  message(WARNING "No C++17 compiler was found, so deployrt will use its slower NumPy kernels.")
  return()
endif()

get_filename_component(ROOT "${CMAKE_CURRENT_SOURCE_DIR}" DIRECTORY)
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS "${ROOT}/deployrt/ops/*.cpp")
find_package(Threads REQUIRED)

add_library(deployrt_kernels SHARED ${SOURCES})
target_include_directories(deployrt_kernels PRIVATE "${ROOT}")
target_link_libraries(deployrt_kernels PRIVATE Threads::Threads)
set_target_properties(deployrt_kernels PROPERTIES
  PREFIX lib CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# Fused multiply-add would round differently from NumPy and the CUDA kernels.
if(MSVC)
  target_compile_options(deployrt_kernels PRIVATE /fp:precise)
else()
  target_compile_options(deployrt_kernels PRIVATE
    -ffp-contract=off -fno-trapping-math -funroll-loops -Wall -Wextra)
endif()

if(DEPLOYRT_SANITIZE)
  set(SANITIZE -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(deployrt_kernels PRIVATE ${SANITIZE} -D_GLIBCXX_ASSERTIONS)
  target_link_options(deployrt_kernels PRIVATE ${SANITIZE})
endif()

install(TARGETS deployrt_kernels
  LIBRARY DESTINATION deployrt/ops COMPONENT kernels
  RUNTIME DESTINATION deployrt/ops COMPONENT kernels)
