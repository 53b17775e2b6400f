# cmake -DSOURCE=<test file> -DOUTPUT=<file> -P keep_races.cmake
#
# Copies a test file for ThreadSanitizer, which runs only the suite "races". The cases outside any suite, which are not
# indented, become templates that nothing uses. Their kernels are then not compiled.
cmake_minimum_required(VERSION 3.25)

file(READ "${SOURCE}" code)
string(REPLACE "\nTEST_CASE(" "\nUNUSED_CASE(" code "${code}")
file(WRITE "${OUTPUT}" "#define UNUSED_CASE(...) template <class> static void DOCTEST_ANONYMOUS(unused_case_)()\n"
                       "#line 1 \"${SOURCE}\"\n" "${code}")
