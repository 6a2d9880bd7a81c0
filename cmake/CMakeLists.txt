# Builds the C++ kernels. pip runs this, and goes on without them if it fails (see pyproject.toml).
# To rebuild them inside a checkout:
#   cmake -S cmake -B build && cmake --build build && cmake --install build --prefix .
cmake_minimum_required(VERSION 3.18)
project(deployrt_kernels LANGUAGES CXX)

option(DEPLOYRT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

get_filename_component(ROOT "${CMAKE_CURRENT_SOURCE_DIR}" DIRECTORY)
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS "${ROOT}/deployrt/ops/*.cpp")
find_package(Threads REQUIRED)

add_library(deployrt_kernels SHARED ${SOURCES})
target_include_directories(deployrt_kernels PRIVATE "${ROOT}")
target_compile_features(deployrt_kernels PRIVATE cxx_std_17)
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
  LIBRARY DESTINATION deployrt/ops
  RUNTIME DESTINATION deployrt/ops)
