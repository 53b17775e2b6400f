set(KERF_BENCH_CCCL "" CACHE STRING "Include folders of another CCCL, searched before the toolkit's")

kerf_require_header(stb stb_image.h libstb-dev)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
set(runs "")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  kerf_add_program(${name}.bench "${source}" gpu)
  target_link_libraries(${name}.bench PRIVATE kerf_stb)
  # Not SYSTEM: nvcc's own folders would come first.
  target_include_directories(${name}.bench PRIVATE ${KERF_BENCH_CCCL})
  list(APPEND runs COMMAND ${name}.bench --json "${PROJECT_BINARY_DIR}/${name}.json")
endforeach()

file(GLOB families CONFIGURE_DEPENDS survey/*.cu)
target_sources(survey.bench PRIVATE ${families})

# One target, so that the benchmarks run one after another, and only when all compiling is over.
add_custom_target(run_bench ${runs} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
