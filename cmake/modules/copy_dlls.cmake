# A build step of stoker_prepare_program: copies into FOLDER the DLLs in TORCH, and OTHERS, unless they are there.
cmake_minimum_required(VERSION 3.25)
file(GLOB dlls "${TORCH}/*.dll")
list(FILTER dlls EXCLUDE REGEX "/torch_python[.]dll$")
# Programs that share a folder are linked at the same time.
file(LOCK "${FOLDER}/.dlls.lock")
file(COPY ${dlls} ${OTHERS} DESTINATION "${FOLDER}")
