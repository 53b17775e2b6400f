# Libraries that the tests and examples need. They are looked for in KERF_DEPENDENCIES, and then on the system.
# Otherwise they are put into the build folder: from the distribution's package, or else from their own repository.
# None of this needs root.

include(FetchContent)

set(KERF_DEPENDENCIES "" CACHE PATH "A folder that holds doctest, stb and libexif, as docs/contributing.md describes")

set(KERF_DOCTEST_URL https://github.com/doctest/doctest.git CACHE STRING "The repository of doctest")
set(KERF_DOCTEST_COMMIT 1da23a3e8119ec5cce4f9388e91b065e20bf06f5 CACHE STRING "The commit to fetch; this is v2.4.12")
set(KERF_STB_URL https://github.com/nothings/stb.git CACHE STRING "The repository of stb")
set(KERF_STB_COMMIT 013ac3beddff3dbffafd5177e7972067cd2b5083 CACHE STRING "The commit to fetch; it has stb_image 2.30")
set(KERF_EXIF_URL https://github.com/libexif/libexif.git CACHE STRING "The repository of libexif")
set(KERF_EXIF_COMMIT b2edc5a8adf4d1b79ce9413a9c9d8f3ab871c082 CACHE STRING "The commit to fetch; this is v0.6.26")

# Sets `result` to a checkout of the pinned commit.
function(kerf_fetch_repository name result)
  string(TOUPPER KERF_${name} prefix)
  message(STATUS "Fetching ${name} from ${${prefix}_URL}. To work offline, set KERF_DEPENDENCIES.")
  # A SOURCE_SUBDIR that does not exist keeps the repository's own build out of this one.
  FetchContent_Declare(kerf_${name} GIT_REPOSITORY "${${prefix}_URL}" GIT_TAG "${${prefix}_COMMIT}" SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(kerf_${name})
  set(${result} "${kerf_${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# Gives up quietly: the caller finds the header missing, and tries the repository.
function(kerf_unpack_package package destination)
  find_program(KERF_APT_GET apt-get)
  if(NOT KERF_APT_GET)
    return()
  endif()
  message(STATUS "Downloading ${package} into ${destination}")
  # The system's package lists may be absent, stale or read-only.
  set(work "${destination}/apt")
  file(MAKE_DIRECTORY "${work}/lists/partial" "${work}/cache")
  set(apt "${KERF_APT_GET}" -qq -o "Dir::State::Lists=${work}/lists" -o "Dir::Cache=${work}/cache")
  execute_process(COMMAND ${apt} update TIMEOUT 300)
  execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY "${work}" TIMEOUT 300)
  file(GLOB archives "${work}/${package}_*.deb")
  foreach(archive IN LISTS archives)
    execute_process(COMMAND dpkg-deb --extract "${archive}" "${destination}")
  endforeach()
  file(REMOVE_RECURSE "${work}")
endfunction()

# Sets `result` to the folder that holds `header`.
function(kerf_find_header name header package result)
  set(unpacked "${PROJECT_BINARY_DIR}/dependencies")
  set(given ${KERF_DEPENDENCIES} $ENV{KERF_DEPENDENCIES})
  list(TRANSFORM given PREPEND "${PROJECT_SOURCE_DIR}/" REGEX "^[^/]")
  set(search NAMES ${header} HINTS ${given} "${unpacked}/usr/include" PATH_SUFFIXES ${name} NO_CACHE)
  find_path(header_folder ${search})
  # A given folder means that the machine is offline.
  if(NOT header_folder AND NOT given)
    kerf_unpack_package(${package} "${unpacked}")
    find_path(header_folder ${search})
  endif()
  if(NOT header_folder AND NOT given)
    kerf_fetch_repository(${name} checkout)
    find_path(header_folder NAMES ${header} HINTS "${checkout}" NO_CACHE)
  endif()
  if(NOT header_folder)
    message(FATAL_ERROR "${header} was not found. Install it (on Debian and Ubuntu, ${package}), or set "
                        "KERF_DEPENDENCIES to a folder that holds ${header}.")
  endif()
  set(${result} "${header_folder}" PARENT_SCOPE)
endfunction()

# Defines the target kerf_<name>, which puts the folder that holds `header` on the system include path.
function(kerf_require_header name header package)
  if(NOT TARGET kerf_${name})
    kerf_find_header(${name} ${header} ${package} folder)
    add_library(kerf_${name} INTERFACE)
    target_include_directories(kerf_${name} SYSTEM INTERFACE "${folder}")
  endif()
endfunction()

# Defines the target kerf_exif: libexif's library, or else a build of its sources. C is enabled only for the latter,
# which a function cannot do.
macro(kerf_require_exif)
  kerf_find_header(exif libexif/exif-data.h libexif-dev KERF_EXIF_FOLDER)
  if(EXISTS "${KERF_EXIF_FOLDER}/libexif/exif-data.c")
    enable_language(C)
    kerf_build_exif("${KERF_EXIF_FOLDER}")
  else()
    kerf_import_exif("${KERF_EXIF_FOLDER}")
  endif()
endmacro()

function(kerf_import_exif folder)
  # An unpacked package has the static library, and only a broken link to the shared one.
  find_library(library NAMES exif NO_CACHE
               HINTS "${folder}" "${folder}/../lib/${CMAKE_LIBRARY_ARCHITECTURE}" "${folder}/../lib")
  if(NOT library)
    message(FATAL_ERROR "libexif's headers are in ${folder}, but its library was not found. Put libexif.a there.")
  endif()
  add_library(kerf_exif UNKNOWN IMPORTED GLOBAL)
  set_target_properties(kerf_exif PROPERTIES IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")
endfunction()

# libexif's own build needs Autotools, only to write these two headers.
function(kerf_build_exif folder)
  set(generated "${PROJECT_BINARY_DIR}/dependencies/exif")
  file(CONFIGURE OUTPUT "${generated}/config.h" CONTENT "#define GETTEXT_PACKAGE \"libexif\"\n")
  file(CONFIGURE OUTPUT "${generated}/libexif/_stdint.h" CONTENT "#include <stdint.h>\n")
  file(GLOB_RECURSE sources "${folder}/libexif/*.c")
  add_library(kerf_exif STATIC ${sources})
  target_include_directories(kerf_exif SYSTEM PUBLIC "${folder}" "${generated}")
endfunction()
